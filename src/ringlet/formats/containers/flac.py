"""Native FLAC. libsndfile stops at the count in the header, so that count is hidden from it."""

from __future__ import annotations

from ringlet.formats.containers.segments import FileBytes, Scan, Segment
from ringlet.formats.containers.tags import before_tags

_MARKER = b"fLaC"
_STREAM_INFO_HEADERS = (b"\x00\x00\x00\x22", b"\x80\x00\x00\x22")
_COUNT_OFFSET = 21  # of five bytes, whose low 36 bits count the frames. Zero means unknown
_COUNT_MASK = (1 << 36) - 1


def starts_flac(data: FileBytes, offset: int) -> bool:
    return data.has(offset, _MARKER) and data.read(offset + 4, 4) in _STREAM_INFO_HEADERS


def scan_flac(data: FileBytes, start: int) -> Scan:
    end = data.find(_MARKER, start + 1, starts_flac)
    packed = data.number(start + _COUNT_OFFSET, 5, "big")
    patches = {start + _COUNT_OFFSET: (packed & ~_COUNT_MASK).to_bytes(5, "big")}
    return Scan([Segment(start, before_tags(data, start, end), patches, packed & _COUNT_MASK or None)], end)
