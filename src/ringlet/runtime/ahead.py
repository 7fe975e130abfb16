"""Saves the frames that Python holds for inputs that have run ahead of the others.

They are wrapped around the runtime's own bytes, so that neither part can be lost unnoticed; see docs/formats.md.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime.tensors import Argument

_MARK = b"RLAHEAD1"
Inputs = Mapping[str, tuple[int, Argument]]


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


def _count(number: int) -> bytes:
    return number.to_bytes(8, "little")


def pack_ahead(inputs: Inputs, own: bytes, ahead: Mapping[str, np.ndarray]) -> bytes:
    """`own` is what the runtime saved."""
    if not ahead:
        return own
    data = _count(len(own)) + own
    for name, (_, argument) in inputs.items():
        frames = ahead[name].shape[argument.time_axis or 0] if name in ahead else 0
        data += _count(frames) + (ahead[name].tobytes() if frames else b"")
    return _MARK + _checksum(data) + data


def unpack_ahead(inputs: Inputs, saved: bytes) -> tuple[bytes, dict[str, np.ndarray]]:
    """The runtime's part, and the frames."""
    if not saved.startswith(_MARK):
        return saved, {}
    refusal = RingletError("the saved stream is cut short, damaged or from another program; pass all that `save` gave")
    position = len(_MARK)

    def take(size: int) -> bytes:
        nonlocal position
        if (position := position + size) > len(saved):
            raise refusal
        return saved[position - size : position]

    if take(4) != _checksum(saved[position:]):
        raise refusal
    own, ahead = take(int.from_bytes(take(8), "little")), {}
    for name, (_, argument) in inputs.items():
        shape, frames = list(argument.shape), int.from_bytes(take(8), "little")
        shape[argument.time_axis or 0] = frames
        if data := take(math.prod(shape) * argument.dtype.itemsize):
            ahead[name] = np.frombuffer(data, argument.dtype).reshape(shape)
    if position < len(saved):
        raise refusal
    return own, ahead
