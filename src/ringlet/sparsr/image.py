"""Kernel images and their `.spex` files. The host library's reader of the same format is `host/image.c`."""

from __future__ import annotations

import os
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from ringlet import files
from ringlet.errors import RingletError

_MAGIC = b"\x7fSPX"
_VERSION = 1
_RUNS_ONLY_AT_ZERO = 1
_PREFIX = struct.Struct("<4sI")  # the magic, and the CRC-32 of all that follows it
_FIELDS = struct.Struct("<5I")  # version, flags, words of code, data address, words of data
_OPCODES = frozenset((0x03, 0x0B, 0x0F, 0x13, 0x17, 0x23, 0x33, 0x37, 0x63, 0x67, 0x6F, 0x73))


@dataclass(frozen=True)
class Image:
    """Little-endian instruction words, and the initialised data that belongs at a word address of DMEM."""

    code: bytes = field(repr=False)
    data: bytes = field(default=b"", repr=False)
    data_address: int = 0
    runs_only_at_zero: bool = False  # true if it holds addresses of its own code, as function pointers are

    def __post_init__(self) -> None:
        if not all(isinstance(part, bytes) and len(part) % 4 == 0 for part in (self.code, self.data)) or not self.code:
            raise RingletError("an image needs code, and its code and data must be bytes in whole 32-bit words")
        if not isinstance(self.data_address, int) or not 0 <= self.data_address < 1 << 32:
            raise RingletError(f"the data address is {self.data_address!r}; give the index of a word of DMEM")

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Image:
        content = files.read_bytes(Path(path))
        try:
            return _parse(content)
        except ValueError as problem:
            raise RingletError(f"cannot load {path}: {problem}; build it with `ringlet sparsr build`") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes bare words where those say everything, since any Sparsr host library reads them."""
        if not self.data and not self.runs_only_at_zero and self.code[0] & 0x7F in _OPCODES:
            files.write_bytes(Path(path), self.code)
            return
        flags = _RUNS_ONLY_AT_ZERO if self.runs_only_at_zero else 0
        fields = _FIELDS.pack(_VERSION, flags, len(self.code) // 4, self.data_address, len(self.data) // 4)
        body = fields + self.code + self.data
        files.write_bytes(Path(path), _PREFIX.pack(_MAGIC, zlib.crc32(body)), body)


def _parse(content: bytes) -> Image:
    if not content:
        raise ValueError("it is empty")
    if len(content) % 4:
        raise ValueError("its size is not a whole number of 32-bit words")
    if not content.startswith(_MAGIC):
        if content[0] & 0x7F not in _OPCODES:
            raise ValueError("it starts with neither an instruction nor an image header")
        return Image(content)
    body = content[_PREFIX.size :]
    if len(body) < _FIELDS.size:
        raise ValueError("its header is cut short")
    version, flags, code_words, data_address, data_words = _FIELDS.unpack_from(body)
    words = body[_FIELDS.size :]
    if version != _VERSION or flags & ~_RUNS_ONLY_AT_ZERO:
        raise ValueError("its format is unknown")
    if len(words) != 4 * (code_words + data_words):
        raise ValueError("its size is not what its header says")
    if zlib.crc32(body) != _PREFIX.unpack_from(content)[1]:
        raise ValueError("its checksum is wrong")
    if not code_words:
        raise ValueError("it has no code")
    return Image(words[: 4 * code_words], words[4 * code_words :], data_address, bool(flags))
