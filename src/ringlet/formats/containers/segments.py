"""The parts of an audio file that libsndfile can read whole, and the views through which it reads them."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal

ByteOrder = Literal["little", "big"]

_SEARCH_BYTES = 1 << 16
_LONGEST_MATCH = 4


@dataclass(frozen=True)
class Segment:
    """Bytes of a file that make one recording."""

    start: int
    end: int
    patches: Mapping[int, bytes] = field(default_factory=dict)  # corrections to the header, by offset in the file
    stated_frames: int | None = None  # where a patch hides the header's count from libsndfile
    apparent_size: int | None = None  # where libsndfile would guess too short a length from the true size


@dataclass(frozen=True)
class Scan:
    """What was found from some offset on."""

    segments: list[Segment]
    end: int  # the first byte that is not accounted for
    faults: list[str] = field(default_factory=list)  # each completes a sentence that starts with the file's name


class FileBytes:
    """Reads a file at any offset. A read past its end comes back short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def read(self, offset: int, count: int) -> bytes:
        self._file.seek(min(offset, self.size))
        return self._file.read(count)

    def number(self, offset: int, width: int, order: ByteOrder) -> int:
        return int.from_bytes(self.read(offset, width), order)

    def has(self, offset: int, signature: bytes) -> bool:
        return self.read(offset, len(signature)) == signature

    def find(self, pattern: bytes, start: int, is_genuine: Callable[[FileBytes, int], bool]) -> int:
        """The first offset at which a regular expression matches and the test holds, or else the file's size."""
        for offset in range(start, self.size, _SEARCH_BYTES):
            for match in re.finditer(pattern, self.read(offset, _SEARCH_BYTES + _LONGEST_MATCH - 1)):
                if is_genuine(self, offset + match.start()):
                    return offset + match.start()
        return self.size


class SegmentFile(io.RawIOBase):
    """A segment, patched, as a file of its own."""

    def __init__(self, data: FileBytes, segment: Segment) -> None:
        self._data = data
        self._segment = segment
        self._size = segment.end - segment.start
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._segment.apparent_size or self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._segment.apparent_size and self._position > self._size:
            contents = bytes(len(buffer))  # the decoder looks for a tag at the end that it was told
        else:
            count = max(0, min(len(buffer), self._size - self._position))
            contents = self._patched(self._segment.start + self._position, count)
        buffer[: len(contents)] = contents
        self._position += len(contents)
        return len(contents)

    def _patched(self, start: int, count: int) -> bytes:
        contents = bytearray(self._data.read(start, count))
        for offset, patch in self._segment.patches.items():
            for index, byte in enumerate(patch, offset - start):
                if 0 <= index < len(contents):
                    contents[index] = byte
        return bytes(contents)
