"""One function per ONNX operator, which translates it to `ringlet.operators`. Importing this registers them all."""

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
