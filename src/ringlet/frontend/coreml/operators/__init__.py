"""One function per MIL operator, which translates it to `ringlet.operators`. Importing this registers them all."""

from ringlet.frontend.coreml.operators import (
    compression,
    control,
    elementwise,
    images,
    indexing,
    layers,
    lists,
    movement,
    noise,
    normalisation,
    recurrent,
    reductions,
    slicing,
)

__all__ = [
    "compression",
    "control",
    "elementwise",
    "images",
    "indexing",
    "layers",
    "lists",
    "movement",
    "noise",
    "normalisation",
    "recurrent",
    "reductions",
    "slicing",
]
