"""ID3 and APE tags, which taggers put before or after audio of any format."""

from __future__ import annotations

from ringlet.formats.containers.segments import FileBytes

_ID3V1_BYTES = 128
_ID3V2_HEADER_BYTES = 10
_ID3V2_HAS_FOOTER = 0x10
_APE_HEADER_BYTES = 32
_APE_HAS_HEADER = 1 << 31


def after_tags(data: FileBytes, offset: int) -> int:
    """The offset after the tags, if any, that start at this one."""
    while (size := _tag_size(data, offset)) and offset + size <= data.size:
        offset += size
    return offset


def before_tags(data: FileBytes, start: int, end: int) -> int:
    """Where the bytes from `start` to `end` stop without their closing tags."""
    if end - _ID3V1_BYTES >= start and data.has(end - _ID3V1_BYTES, b"TAG"):
        end -= _ID3V1_BYTES
    footer = end - _APE_HEADER_BYTES
    if footer >= start and data.has(footer, b"APETAGEX"):
        size = data.number(footer + 12, 4, "little")
        if data.number(footer + 20, 4, "little") & _APE_HAS_HEADER:
            size += _APE_HEADER_BYTES
        end = max(start, end - size)
    return end


def _tag_size(data: FileBytes, offset: int) -> int:
    header = data.read(offset, 16)
    if header.startswith(b"TAG"):
        return _ID3V1_BYTES
    if header.startswith(b"APETAGEX"):
        return _APE_HEADER_BYTES + int.from_bytes(header[12:16], "little")
    if header.startswith(b"ID3") and len(header) >= _ID3V2_HEADER_BYTES:
        size = 0
        for digit in header[6:10]:
            size = size << 7 | digit
        footer = _ID3V2_HEADER_BYTES if header[5] & _ID3V2_HAS_FOOTER else 0
        return _ID3V2_HEADER_BYTES + size + footer
    return 0
