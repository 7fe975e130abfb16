"""Audio that was written to a pipe states no length. These views of it make libsndfile read to the end."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from ringlet.formats.descriptions import Notify

Mend = Callable[[Path], io.FileIO]

_PLACEHOLDER_BYTES = 0x7FFF0000  # programs that write WAV to a pipe state at least this length, or zero
_RF64_LENGTH_OFFSET = 28  # of the data's length, in the ds64 chunk
_BIT_RATE_SPAN = 32  # no MP3 frame has this many times the bytes of another in its file


def mend_for(path: Path, notify: Notify) -> Mend | None:
    """None for a file that is read as it is. Reports a WAV file that is cut short."""
    with path.open("rb") as file:
        start = file.read(12)
        if start[:4] in (b"RIFF", b"RF64") and start[8:] == b"WAVE":
            return _mend_for_wav(path, file, start, notify)
        return _LongerMp3 if _is_mp3_without_length(file) else None


def _mend_for_wav(path: Path, file: BinaryIO, start: bytes, notify: Notify) -> Mend | None:
    size = path.stat().st_size
    is_finished = int.from_bytes(start[4:8], "little") == size - 8
    while len(chunk := file.read(8)) == 8 and chunk[:4] != b"data":
        skipped = int.from_bytes(chunk[4:], "little")
        file.seek(skipped + skipped % 2, os.SEEK_CUR)
    if len(chunk) < 8:
        return None
    present = size - file.tell()
    offset, width = (_RF64_LENGTH_OFFSET, 8) if start.startswith(b"RF64") else (file.tell() - 4, 4)
    file.seek(offset)
    stated = int.from_bytes(file.read(width), "little")
    if present < stated and (width == 8 or stated < _PLACEHOLDER_BYTES):
        notify(f"{path} is cut short: it holds {present} of the {stated} bytes that its header states")
    if stated or is_finished:
        return None
    length = min(present, (1 << 8 * width) - 1).to_bytes(width, "little")
    return functools.partial(_Patched, offset=offset, patch=length)


def _is_mp3_without_length(file: BinaryIO) -> bool:
    """An MP3 file states its length in a first frame that is marked Xing or Info."""
    offset = 0
    while True:
        file.seek(offset)
        start = file.read(48)
        if not start.startswith(b"ID3"):
            return start[:2] >= b"\xff\xe0" and b"Xing" not in start and b"Info" not in start
        offset += 10 + functools.reduce(lambda size, digit: size << 7 | digit, start[6:10], 0)


class _Patched(io.FileIO):
    def __init__(self, path: Path, offset: int, patch: bytes) -> None:
        super().__init__(path)
        self._patch = dict(enumerate(patch, offset))

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        for position, byte in self._patch.items():
            if start <= position < start + count:
                memoryview(buffer)[position - start] = byte
        return count


class _LongerMp3(io.FileIO):
    """libsndfile guesses the length from the file's size and the first frame's bit rate, and stops there."""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            return super().seek(_BIT_RATE_SPAN * os.fstat(self.fileno()).st_size + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        """The decoder looks for a tag at the end that it was told."""
        if self.tell() <= os.fstat(self.fileno()).st_size:
            return super().readinto(buffer) or 0
        buffer[:] = bytes(len(buffer))
        return len(buffer)
