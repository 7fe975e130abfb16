"""Audio samples: their two encodings, and where they lie in a model's output."""

from __future__ import annotations

import math

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.descriptions import Output

FULL_SCALE = 32768
_USUAL_CHANNELS = 8


def sample_type(name: str) -> np.dtype:
    if name not in ("float32", "int16"):
        raise RingletError(f"the sample format {name!r} is unknown; use float32 or int16")
    return np.dtype(name).newbyteorder("<")


def to_float32(samples: np.ndarray) -> np.ndarray:
    result = samples.astype(np.float32)
    return result / FULL_SCALE if samples.dtype.name == "int16" else result


def to_int16(samples: np.ndarray, label: str) -> tuple[np.ndarray, int]:
    """The samples, and how many lay outside [-1, 1]."""
    values = to_float32(samples)
    if np.isnan(values).any():
        raise RingletError(f"{label} holds NaN, which int16 cannot store; check the input, or use float32 samples")
    scaled = np.rint(np.clip(values, -1, 1) * FULL_SCALE)
    return np.minimum(scaled, FULL_SCALE - 1).astype("<i2"), int(np.count_nonzero(np.abs(values) > 1))


def sample_table(array: np.ndarray, output: Output) -> np.ndarray:
    """A piece of output, not empty, as [samples, channels]. The steps of a per-call model are laid end to end."""
    entries = array[np.newaxis] if output.axis is None else np.moveaxis(array, output.axis, 0)
    inner = entries.shape[1:]
    if not inner or (output.axis is not None and output.hop is None):
        return entries.reshape(len(entries), -1)
    size = math.prod(inner)
    length = output.hop if output.hop in inner and size <= _USUAL_CHANNELS * (output.hop or 0) else max(inner)
    time_axis = inner.index(length)
    return np.moveaxis(entries, time_axis + 1, 1).reshape(-1, size // inner[time_axis])
