"""Saves the frames that Python holds for inputs that have run ahead of the others.

They follow the runtime's own bytes: a mark, a CRC-32 of the rest, and for each streamed input a 64-bit count of frames
and those frames, dense.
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


def pack_ahead(inputs: Inputs, ahead: Mapping[str, np.ndarray]) -> bytes:
    data = b""
    for name, (_, argument) in inputs.items():
        frames = ahead[name].shape[argument.time_axis or 0] if name in ahead else 0
        data += frames.to_bytes(8, "little") + (ahead[name].tobytes() if frames else b"")
    return _MARK + _checksum(data) + data if ahead else b""


def unpack_ahead(inputs: Inputs, saved: bytes, own_size: int) -> tuple[bytes, dict[str, np.ndarray]]:
    """The runtime's part, and the frames."""
    if not saved[own_size:].startswith(_MARK):
        return saved, {}
    checksum, data = saved[own_size + len(_MARK) :][:4], saved[own_size + len(_MARK) + 4 :]
    ahead, is_sound = {}, checksum == _checksum(data)
    for name, (_, argument) in inputs.items():
        shape, frames = list(argument.shape), int.from_bytes(data[:8], "little")
        shape[argument.time_axis or 0] = frames
        end = 8 + math.prod(shape) * argument.dtype.itemsize
        if not (is_sound and end <= len(data)):
            raise RingletError("the saved stream is cut short or damaged")
        if frames:
            ahead[name] = np.frombuffer(data[8:end], argument.dtype).reshape(shape)
        data = data[end:]
    return saved[:own_size], ahead
