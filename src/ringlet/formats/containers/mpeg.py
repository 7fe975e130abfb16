"""MPEG audio, such as MP3: a run of frames. The first may be a Xing frame, which holds their count and no sound.

libsndfile stops at that count. With none, it guesses a length from the file's size and the first frame's bit rate.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from ringlet.formats.containers.segments import FileBytes, Scan, Segment
from ringlet.formats.containers.tags import after_tags

_MPEG_1, _MPEG_2, _MPEG_2_5 = 3, 2, 0  # as the header numbers them
_SAMPLE_RATES = {_MPEG_1: (44100, 48000, 32000), _MPEG_2: (22050, 24000, 16000), _MPEG_2_5: (11025, 12000, 8000)}
# Kilobits per second for the indices from 1 to 14, by layer.
_MPEG_1_BIT_RATES = {
    1: (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_MPEG_2_BIT_RATES = {
    1: (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    2: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    3: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_FRAME_START = rb"\xff(?=[\xe0-\xff][\x10-\xef])"  # eleven set bits, and then a standard bit rate
_XING_MARKS = (b"Xing", b"Info")
_XING_HAS_COUNT = 1
_BIT_RATE_SPAN = 32  # no frame has this many times the bytes of another in its file
_CONVINCING_RUN = 4  # frames in a row, which other data does not imitate by chance


@dataclass(frozen=True)
class _Frame:
    size: int
    encoding: tuple[int, int, bool]  # the layer, the sample rate, and whether it is mono
    xing_offset: int  # where a Xing frame has its mark


def starts_mpeg(data: FileBytes, offset: int) -> bool:
    """Whether several frames follow one another from here, or fewer that reach the end of the file."""
    for count in range(_CONVINCING_RUN):
        frame = _frame_at(data, offset)
        if frame is None:
            return count > 0 and offset == data.size
        offset = after_tags(data, offset + frame.size)
    return True


def find_mpeg(data: FileBytes, offset: int) -> int:
    """The file's size if no frames follow."""
    return data.find(_FRAME_START, offset, starts_mpeg)


def scan_mpeg(data: FileBytes, start: int) -> Scan:
    """The frames up to a gap, a change of encoding or the next Xing frame."""
    first = _frame_at(data, start)
    assert first is not None
    end = min(start + first.size, data.size)
    later_frames = 0
    faults = []
    offset = end
    while offset < data.size:
        frame = _frame_at(data, offset)
        if frame is None:
            if after_tags(data, offset) == offset:
                break
            offset = after_tags(data, offset)
        elif frame.encoding != first.encoding or _is_xing(data, offset, frame):
            break
        elif offset + frame.size > data.size:
            faults.append("is cut short: it ends inside an MPEG frame")
            offset = data.size
        else:
            offset = end = offset + frame.size
            later_frames += 1

    resumption = find_mpeg(data, offset)
    if offset < resumption < data.size:
        faults.append(f"is damaged: skipped the {resumption - offset} bytes from byte {offset}, which are not audio")
        offset = resumption
    return Scan([_segment(data, start, end, first, later_frames)], offset, faults)


def _segment(data: FileBytes, start: int, end: int, first: _Frame, later_frames: int) -> Segment:
    mark = start + first.xing_offset
    has_count = _is_xing(data, start, first) and data.number(mark + 4, 4, "big") & _XING_HAS_COUNT
    if not has_count:
        return Segment(start, end, apparent_size=_BIT_RATE_SPAN * (end - start))
    if data.number(mark + 8, 4, "big") < later_frames:
        return Segment(start, end, {mark + 8: later_frames.to_bytes(4, "big")})
    return Segment(start, end)


def _is_xing(data: FileBytes, offset: int, frame: _Frame) -> bool:
    return data.read(offset + frame.xing_offset, 4) in _XING_MARKS


def _frame_at(data: FileBytes, offset: int) -> _Frame | None:
    return _parse_header(data.read(offset, 4))


@functools.lru_cache(maxsize=1024)
def _parse_header(header: bytes) -> _Frame | None:
    """None for anything but a header with a standard bit rate."""
    if len(header) < 4 or header[:2] < b"\xff\xe0":
        return None
    version = header[1] >> 3 & 3
    layer = 4 - (header[1] >> 1 & 3)
    bit_rate_index = header[2] >> 4
    sample_rate_index = header[2] >> 2 & 3
    padding = header[2] >> 1 & 1
    is_mono = header[3] >> 6 == 3
    if version not in _SAMPLE_RATES or layer == 4 or bit_rate_index in (0, 15) or sample_rate_index == 3:
        return None

    is_mpeg_1 = version == _MPEG_1
    bit_rate = 1000 * (_MPEG_1_BIT_RATES if is_mpeg_1 else _MPEG_2_BIT_RATES)[layer][bit_rate_index - 1]
    sample_rate = _SAMPLE_RATES[version][sample_rate_index]
    if layer == 1:
        size = 4 * (12 * bit_rate // sample_rate + padding)
    else:
        samples = 1152 if is_mpeg_1 or layer == 2 else 576
        size = samples // 8 * bit_rate // sample_rate + padding
    mono_side_bytes, stereo_side_bytes = (17, 32) if is_mpeg_1 else (9, 17)
    side_bytes = mono_side_bytes if is_mono else stereo_side_bytes
    return _Frame(size, (layer, sample_rate, is_mono), len(header) + side_bytes)
