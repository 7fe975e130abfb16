"""Ogg (RFC 3533). libsndfile reads only the first link of a chain, and passes over lost pages without a word."""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass

from ringlet.formats.containers.segments import FileBytes, Scan, Segment

_CAPTURE_PATTERN = b"OggS"
_HEADER = struct.Struct("<4sBBqIIIB")
_CHECKSUM = slice(22, 26)
_BEGINS_STREAM = 2
_ENDS_STREAM = 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class _Page:
    flags: int
    serial: int
    sequence: int
    end: int


def starts_ogg(data: FileBytes, offset: int) -> bool:
    return _page_at(data, offset) is not None


def scan_ogg(data: FileBytes, start: int) -> Scan:
    """One link of a chain: the streams that begin together."""
    last = _page_at(data, start)  # the latest page of the first stream, which is the one that libsndfile reads
    assert last is not None
    end = last.end
    streams = 1
    is_past_beginnings = False
    faults: list[str] = []
    while page := _next_page(data, end):
        is_first_stream = page.serial == last.serial
        if not page.flags & _BEGINS_STREAM:
            is_past_beginnings = True
        elif is_past_beginnings or is_first_stream:
            break
        else:
            streams += 1
        if is_first_stream:
            if page.sequence != last.sequence + 1 and not faults:
                faults.append(f"is damaged near byte {end}: the audio there is lost, and what follows may be too")
            last = page
        end = page.end
    if streams > 1:
        faults.append(f"holds {streams} streams side by side: only the first is read")
    if last.flags & _ENDS_STREAM:
        return Scan([Segment(start, end)], end, faults)
    faults.append(f"is cut short: its Ogg stream breaks off at byte {end}")
    return Scan([Segment(start, end)], _next_page_offset(data, end), faults)


def _next_page(data: FileBytes, offset: int) -> _Page | None:
    return _page_at(data, offset) or _page_at(data, _next_page_offset(data, offset))


def _next_page_offset(data: FileBytes, offset: int) -> int:
    return data.find(_CAPTURE_PATTERN, offset, starts_ogg)


def _page_at(data: FileBytes, offset: int) -> _Page | None:
    """None unless a whole, undamaged page starts here."""
    header = data.read(offset, _HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_CAPTURE_PATTERN):
        return None
    _, _, flags, _, serial, sequence, checksum, lacing_count = _HEADER.unpack(header)
    size = _HEADER.size + lacing_count + sum(data.read(offset + _HEADER.size, lacing_count))
    page = bytearray(data.read(offset, size))
    page[_CHECKSUM] = bytes(4)
    if len(page) < size or _checksum(page) != checksum:
        return None
    return _Page(flags, serial, sequence, offset + size)


def _checksum(page: bytearray) -> int:
    """Ogg's CRC is zlib's with every bit order reversed, and with no inversion before or after."""
    mirrored = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED_BITS), "big")
