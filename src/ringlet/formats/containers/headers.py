"""Finds the stated length of the samples, in WAV, Wave64, AIFF, CAF, AU and NIST SPHERE headers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ringlet.formats.containers.segments import ByteOrder, FileBytes

_WAVE_FORMAT_MP3 = 0x55


@dataclass(frozen=True)
class Chunks:
    """The form of a container's chunks: a name, a size and a body."""

    order: ByteOrder
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    size_includes_header: bool = False

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def walk(self, data: FileBytes, offset: int) -> Iterator[tuple[bytes, int, int]]:
        """The first four bytes of each chunk's name, and the offset and size of its body."""
        while offset + self.header_bytes <= data.size:
            size = data.number(offset + self.name_bytes, self.size_bytes, self.order)
            if self.size_includes_header:
                size = max(0, size - self.header_bytes)
            name = data.read(offset, 4)
            if not re.fullmatch(rb"[ -~]{4}", name):
                return
            yield name, offset + self.header_bytes, size
            offset += self.header_bytes + size + -size % self.alignment

    def find(self, data: FileBytes, offset: int, wanted: bytes) -> int | None:
        """The offset of a chunk's body."""
        return next((body for name, body, _ in self.walk(data, offset) if name == wanted), None)


@dataclass(frozen=True)
class LengthField:
    """A number in a header, which is `bias + bytes of samples / unit`."""

    offset: int
    width: int
    order: ByteOrder
    unit: int = 1
    bias: int = 0

    def read(self, data: FileBytes) -> int:
        return max(0, data.number(self.offset, self.width, self.order) - self.bias) * self.unit

    @property
    def capacity(self) -> int:
        return ((1 << 8 * self.width) - 1 - self.bias) * self.unit

    def patches(self, length: int) -> dict[int, bytes]:
        number = self.bias + min(length, self.capacity) // self.unit
        return {self.offset: number.to_bytes(self.width, self.order)}


@dataclass(frozen=True)
class Header:
    data_start: int
    stated_bytes: int
    patches_for: Callable[[int], dict[int, bytes]] = lambda _: {}  # makes the header state this many bytes
    capacity: float = math.inf  # the most bytes that libsndfile can be made to read
    chunks: Chunks | None = None  # the form of those that may follow the samples
    needs_later_chunks: bool = False  # whether they may describe the samples
    padding: int = 0  # bytes after the samples that belong to the container
    holds_mpeg: bool = False


def read_header(data: FileBytes, start: int) -> Header | None:
    """None unless a header that states a length starts here."""
    opening = data.read(start, 32)
    for signature, reader in _READERS:
        if re.match(signature, opening, re.DOTALL):
            header = reader(data, start)
            return header if header and start < header.data_start <= data.size else None
    return None


def _wav(data: FileBytes, start: int) -> Header | None:
    chunks = Chunks("big" if data.has(start, b"RIFX") else "little")
    description = chunks.find(data, start + 12, b"fmt ")
    body = chunks.find(data, start + 12, b"data")
    if description is None or body is None:
        return None
    length = LengthField(body - 4, 4, chunks.order)
    if data.has(start, b"RF64") and (sizes := chunks.find(data, start + 12, b"ds64")):
        length = LengthField(sizes + 8, 8, "little")
    holds_mpeg = data.number(description, 2, chunks.order) == _WAVE_FORMAT_MP3
    return Header(body, length.read(data), length.patches, length.capacity, chunks, holds_mpeg=holds_mpeg)


def _wave64(data: FileBytes, start: int) -> Header | None:
    chunks = Chunks("little", name_bytes=16, size_bytes=8, alignment=8, size_includes_header=True)
    if (body := chunks.find(data, start + 40, b"data")) is None:
        return None
    length = LengthField(body - 8, 8, "little", bias=chunks.header_bytes)
    return Header(body, length.read(data), length.patches, chunks=chunks)


def _aiff(data: FileBytes, start: int) -> Header | None:
    chunks = Chunks("big")
    if (body := chunks.find(data, start + 12, b"SSND")) is None:
        return None
    description = chunks.find(data, start + 12, b"COMM")
    length = LengthField(body - 4, 4, "big", bias=8)  # an offset and a block size come before the samples

    def patches_for(size: int) -> dict[int, bytes]:
        patches = length.patches(size)
        if description:  # some codecs also stop at its count of frames
            patches[description + 2] = b"\x7f\xff\xff\xff"
        return patches

    return Header(body + 8, length.read(data), patches_for, length.capacity, chunks, needs_later_chunks=True)


def _caf(data: FileBytes, start: int) -> Header | None:
    chunks = Chunks("big", size_bytes=8, alignment=1)
    if (body := chunks.find(data, start + 8, b"data")) is None:
        return None
    length = LengthField(body - 8, 8, "big", bias=4)  # a count of edits comes before the samples
    stated = length.read(data)
    padding = stated % 2 if body + 4 + stated + 1 == data.size else 0  # libsndfile's own, against the specification
    return Header(body + 4, stated, length.patches, chunks=chunks, needs_later_chunks=True, padding=padding)


def _au(data: FileBytes, start: int) -> Header:
    order: ByteOrder = "big" if data.has(start, b".snd") else "little"
    length = LengthField(start + 8, 4, order)
    unknown = {length.offset: b"\xff" * 4}
    return Header(start + data.number(start + 4, 4, order), length.read(data), lambda _: unknown)


def _sphere(data: FileBytes, start: int) -> Header | None:
    text = data.read(start, 1024)
    fields = dict(re.findall(rb"(\w+) -\w+ (\d+)", text))
    header_bytes = re.match(rb"NIST_1A\s+(\d+)", text)
    if header_bytes is None or b"sample_count" not in fields:
        return None
    factors = (int(fields.get(name, 1)) for name in (b"sample_count", b"channel_count", b"sample_n_bytes"))
    return Header(start + int(header_bytes[1]), math.prod(factors))


_READERS: list[tuple[bytes, Callable[[FileBytes, int], Header | None]]] = [
    (rb"(RIFF|RIFX|RF64)....WAVE", _wav),
    (rb"riff.{20}wave", _wave64),
    (rb"FORM....AIF[FC]", _aiff),
    (rb"caff", _caf),
    (rb"\.snd|dns\.", _au),
    (rb"NIST_1A", _sphere),
]
