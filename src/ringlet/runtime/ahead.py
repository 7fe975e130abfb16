"""Reads the wrapper in which the first release saved inputs that had run ahead; see docs/formats.md."""

from __future__ import annotations

import io
import math
import struct
import zlib
from collections.abc import Iterable

from ringlet.errors import RingletError
from ringlet.runtime.tensors import Argument

_MARK = b"RLAHEAD1"
_VERSION, _CHECKSUM, _CHECKED, _COUNTS = 8, 12, 16, 80  # offsets in a saved stream
_AHEAD_VERSION = 2


def _refusal() -> RingletError:
    return RingletError("the saved stream is cut short, damaged or from another program; pass all that `save` gave")


def unwrapped(saved: bytes, inputs: Iterable[tuple[int, Argument]]) -> bytes:
    """The same stream in the runtime's own format. `inputs` are the streamed ones, each with its position."""
    if not saved.startswith(_MARK):
        return saved
    reader = io.BytesIO(saved)

    def take(size: int) -> bytes:
        if size > len(saved) - reader.tell():
            raise _refusal()
        return reader.read(size)

    def take_number(size: int) -> int:
        return int.from_bytes(take(size), "little")

    take(len(_MARK))
    if take_number(4) != zlib.crc32(saved[reader.tell() :]):
        raise _refusal()
    stream = bytearray(take(take_number(8)))
    try:
        if struct.unpack_from("<I", stream, _CHECKSUM)[0] != zlib.crc32(stream[_CHECKED:]):
            raise _refusal()
        for index, argument in inputs:
            frames = take_number(8)
            (waiting,) = struct.unpack_from("<q", stream, _COUNTS + 8 * index)
            struct.pack_into("<q", stream, _COUNTS + 8 * index, waiting + frames)
            stream += take(math.prod(argument.with_frames(frames)) * argument.dtype.itemsize)
    except struct.error:
        raise _refusal() from None
    if reader.tell() < len(saved):
        raise _refusal()
    struct.pack_into("<II", stream, _VERSION, _AHEAD_VERSION, zlib.crc32(stream[_CHECKED:]))
    return bytes(stream)
