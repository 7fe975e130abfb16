"""Accounts for every byte of an audio file: it is a header, a tag or audio that will be read, or it is reported."""

from __future__ import annotations

from dataclasses import replace

from ringlet.formats.containers.flac import scan_flac, starts_flac
from ringlet.formats.containers.headers import Header, read_header
from ringlet.formats.containers.mpeg import find_mpeg, scan_mpeg, starts_mpeg
from ringlet.formats.containers.ogg import scan_ogg, starts_ogg
from ringlet.formats.containers.segments import FileBytes, Scan, Segment
from ringlet.formats.containers.tags import after_tags, before_tags

# A program that writes to a pipe cannot know the length. It states zero, or a number near one of these.
_PLACEHOLDERS = (0x7F000000, 1 << 31, 1 << 32, 1 << 63, 1 << 64)
_PLACEHOLDER_TOLERANCE = 1 << 16


def scan_file(data: FileBytes, is_named_mp3: bool) -> Scan:
    """A file in any other container is one segment, for libsndfile to judge."""
    offset = after_tags(data, 0)
    segments: list[Segment] = []
    faults: list[str] = []
    if is_named_mp3 and not _starts_recording(data, offset):  # libsndfile too would look for frames further on
        offset = find_mpeg(data, offset)
    while scan := _scan_recording(data, offset):
        segments += scan.segments
        faults += scan.faults
        offset = after_tags(data, scan.end)
    if not segments:
        return Scan(
            [Segment(0, data.size)], data.size, ["is of a kind whose length is not checked: it may be cut short"]
        )
    if unread := before_tags(data, offset, data.size) - offset:
        faults.append(f"ends with {unread} byte(s) that cannot be read as part of its audio: skipped them")
    return Scan(segments, data.size, faults)


def _starts_recording(data: FileBytes, offset: int) -> bool:
    if read_header(data, offset):
        return True
    return starts_ogg(data, offset) or starts_flac(data, offset) or starts_mpeg(data, offset)


def _scan_recording(data: FileBytes, start: int) -> Scan | None:
    if header := read_header(data, start):
        if header.holds_mpeg and starts_mpeg(data, header.data_start):
            scan = scan_mpeg(data, header.data_start)
            return replace(scan, end=_after_chunks(data, header, scan.end))
        return _scan_stated(data, start, header)
    if starts_ogg(data, start):
        return scan_ogg(data, start)
    if starts_flac(data, start):
        return scan_flac(data, start)
    if starts_mpeg(data, start):
        return scan_mpeg(data, start)
    return None


def _scan_stated(data: FileBytes, start: int, header: Header) -> Scan:
    """Holds the length in the header against what the file has."""
    stated = header.stated_bytes
    present = data.size - header.data_start
    is_placeholder = stated == 0 or any(abs(stated - usual) <= _PLACEHOLDER_TOLERANCE for usual in _PLACEHOLDERS)
    if stated > present:
        segment = Segment(start, data.size, header.patches_for(present))
        fault = f"is cut short: it holds {present} of the {stated} bytes that its header states"
        return Scan([segment], data.size, [] if is_placeholder else [fault])

    data_end = min(header.data_start + stated + header.padding, data.size)
    end = _after_chunks(data, header, data_end)
    # A stale length leaves samples where a chunk, a tag, another recording or the end of the file should be.
    following = after_tags(data, end)
    is_followed_by_chunks = header.chunks is not None and end >= data_end + header.chunks.header_bytes
    is_accounted_for = before_tags(data, following, data.size) == following or _starts_recording(data, following)
    if is_followed_by_chunks or is_accounted_for:
        return Scan([Segment(start, end if header.needs_later_chunks else data_end)], end)

    readable = int(min(present, header.capacity))
    end = header.data_start + readable
    fault = f"has {present} bytes of samples where its header states {stated}: reading past the stated length"
    return Scan([Segment(start, end, header.patches_for(readable))], end, [] if is_placeholder else [fault])


def _after_chunks(data: FileBytes, header: Header, offset: int) -> int:
    """The end of the whole chunks that follow the samples. Some programs leave out the padding between them."""
    if header.chunks is None:
        return offset
    chunks = header.chunks
    padded = min(offset + (header.data_start - offset) % chunks.alignment, data.size)
    for first in padded, offset:
        end = first
        for _, body, size in chunks.walk(data, first):
            if body + size > data.size or _starts_recording(data, after_tags(data, end)):
                break
            end = min(body + size + -size % chunks.alignment, data.size)
        if end > first or after_tags(data, first) > first or _starts_recording(data, first):
            return end
    return padded
