"""One function per operator, which lowers it to kernels. Importing this package registers them all."""

from ringlet.frontend.onnx.operators import (
    branching,
    control,
    convolution,
    elementwise,
    indexing,
    linear,
    microsoft,
    movement,
    normalisation,
    quantised,
    recurrent,
    reductions,
    resize,
    sampling,
    selection,
    spectral,
)

__all__ = [
    "branching",
    "control",
    "convolution",
    "elementwise",
    "indexing",
    "linear",
    "microsoft",
    "movement",
    "normalisation",
    "quantised",
    "recurrent",
    "reductions",
    "resize",
    "sampling",
    "selection",
    "spectral",
]
