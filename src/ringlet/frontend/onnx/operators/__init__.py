"""One function per operator, which lowers it to kernels. Importing this package registers them all."""

from ringlet.frontend.onnx.operators import (
    control,
    convolution,
    elementwise,
    indexing,
    linear,
    movement,
    normalisation,
    recurrent,
    reductions,
    resize,
    spectral,
)

__all__ = [
    "control",
    "convolution",
    "elementwise",
    "indexing",
    "linear",
    "movement",
    "normalisation",
    "recurrent",
    "reductions",
    "resize",
    "spectral",
]
