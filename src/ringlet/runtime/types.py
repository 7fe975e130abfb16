"""The numbers that ringlet.h gives to element types, kinds and roles."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

PROGRAM_MAGIC = b"\x89RINGLET"

_NAMES = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64"
DTYPES = {number: np.dtype(name) for number, name in enumerate(_NAMES.split()) if name != "-"}
TYPE_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


class Kind(IntEnum):
    PLAIN = 0
    STREAMING = 1


class Role(IntEnum):
    INPUT = 0
    OUTPUT = 1
    CONTROL = 2
    STATE = 3
