"""Reads audio files at a model's sample rate and channel count."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ringlet import files
from ringlet.errors import RingletError
from ringlet.formats.containers import FileBytes, Segment, SegmentFile, scan_file
from ringlet.formats.descriptions import Input, Notify, Recording, block_frames

_NOT_MP3 = 7  # libsndfile's error for a file that only starts like one. Its text says that there is no such file.
_UNKNOWN_FRAMES = 1 << 62  # libsndfile reports more than this for a file that does not state its length
_MOST_FAULTS = 5  # that are reported one by one


@dataclass(frozen=True)
class _Part:
    """One of the recordings that a file holds end to end. Most files hold one."""

    segment: Segment
    channels: int
    rate: int
    stated_frames: int | None


def read_audio(path: Path, target: Input, rate: int | None, notify: Notify) -> Recording:
    """Blocks are float32 [frames, channels]."""
    parts = _parts(path, notify)
    channel_counts = sorted({part.channels for part in parts})
    is_mono = target.channels == 1 or (target.channels is None and parts[0].channels not in target.shape)
    if len(channel_counts) > 1 and not is_mono:
        raise RingletError(
            f"{path} joins recordings of {' and '.join(map(str, channel_counts))} channels; "
            "convert it to one number of channels, as ffmpeg's -ac does"
        )
    if is_mono and channel_counts[-1] > 1:
        notify(f"{path}: mixing {channel_counts[-1]} channels down to mono")
    if rate is None:
        rate = parts[0].rate
        notify(f"{path}: the model's sample rate is unknown, so {rate} Hz audio goes in as it is; set --rate")
    for other_rate in sorted({part.rate for part in parts} - {rate}):
        notify(f"{path}: resampling from {other_rate} Hz to the model's {rate} Hz")
    seconds = [part.stated_frames / part.rate for part in parts if part.stated_frames is not None]
    frames = int(sum(seconds) * rate + 0.5) if len(seconds) == len(parts) else None
    return Recording(_tables(path, parts, rate, is_mono, notify), frames, rate)


def _parts(path: Path, notify: Notify) -> list[_Part]:
    with path.open("rb") as file:
        scan = scan_file(FileBytes(file), is_named_mp3=path.suffix.lower() == ".mp3")
    parts = []
    faults = list(scan.faults)
    refusals = []
    for segment in scan.segments:
        try:
            with _opened(path, segment) as sound:
                is_stated = sound.frames < _UNKNOWN_FRAMES and segment.apparent_size is None
                stated_frames = sound.frames if is_stated else segment.stated_frames
                parts.append(_Part(segment, sound.channels, sound.samplerate, stated_frames))
        except RingletError as refusal:
            refusals.append(refusal)
            faults.append(f"is damaged: skipped bytes {segment.start} to {segment.end}, which cannot be decoded")
    if not parts:
        raise refusals[0]
    if len(parts) > 1:
        notify(f"{path} is made of {len(parts)} parts: reading them end to end")
    for fault in faults[:_MOST_FAULTS]:
        notify(f"{path} {fault}")
    if len(faults) > _MOST_FAULTS:
        notify(f"{path} has {len(faults) - _MOST_FAULTS} more such fault(s)")
    return parts


def _tables(path: Path, parts: list[_Part], rate: int, is_mono: bool, notify: Notify) -> Iterator[np.ndarray]:
    is_empty = True
    for own_rate, run in itertools.groupby(parts, lambda part: part.rate):
        tables: Iterator[np.ndarray] = (table for part in run for table in _decoded(path, part, notify))
        if is_mono:
            tables = map(_mixed_down, tables)
        if own_rate != rate:
            tables = _resampled(tables, own_rate, rate, 1 if is_mono else parts[0].channels)
        for table in tables:
            if len(table):
                is_empty = False
                yield table
    if is_empty:
        raise RingletError(f"{path} holds no samples that can be decoded; record or export it again")


def _decoded(path: Path, part: _Part, notify: Notify) -> Iterator[np.ndarray]:
    total = 0
    is_broken = False
    with _opened(path, part.segment) as sound:
        while not is_broken:
            table, is_broken = _next_table(sound)
            if not len(table):
                break
            total += len(table)
            yield table
    if total == part.stated_frames:
        return
    subject = f"the part of {path} from byte {part.segment.start}" if part.segment.start else str(path)
    if is_broken:
        notify(f"{subject} is cut short or damaged: only its first {total / part.rate:.2f} s can be decoded")
    elif part.stated_frames is not None and total < part.stated_frames:
        notify(f"{subject} is cut short: it holds {total} of the {part.stated_frames} frames that its header states")
    elif part.stated_frames is not None:
        notify(f"{subject} has {total} frames where its header states {part.stated_frames}: read them all")


def _next_table(sound: soundfile.SoundFile) -> tuple[np.ndarray, bool]:
    """And whether the decoder gave up. soundfile then gives no count, but what was decoded is in the table."""
    table = np.full((block_frames(sound.channels), sound.channels), np.nan, np.float32)
    try:
        return sound.read(out=table), False
    except soundfile.LibsndfileError:
        if sound.format not in ("MP3", "FLAC", "OGG"):
            raise
        return table[~np.isnan(table[:, 0])], True


def _mixed_down(table: np.ndarray) -> np.ndarray:
    return table.mean(axis=1, keepdims=True) if table.shape[1] > 1 else table


def _resampled(tables: Iterator[np.ndarray], old_rate: int, new_rate: int, channels: int) -> Iterator[np.ndarray]:
    resampler = soxr.ResampleStream(old_rate, new_rate, channels, dtype="float32")
    step = max(1, block_frames(channels) * old_rate // new_rate)
    for table in tables:
        for start in range(0, len(table), step):
            yield resampler.resample_chunk(table[start : start + step])
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


class _ForwardSound(soundfile.SoundFile):
    """soundfile seeks after each read where it can, which disturbs MP3 decoding and fails in FLAC of no length."""

    def seekable(self) -> bool:
        return False


@contextmanager
def _opened(path: Path, segment: Segment) -> Iterator[soundfile.SoundFile]:
    """A file that needs no correction is opened by name, which is faster, and tells libsndfile its suffix."""
    try:
        with ExitStack() as stack:
            data = FileBytes(stack.enter_context(path.open("rb")))
            source = files.for_library(path) if segment == Segment(0, data.size) else SegmentFile(data, segment)
            yield stack.enter_context(_ForwardSound(source))
    except soundfile.LibsndfileError as failure:
        cause = "Format not recognised" if failure.code == _NOT_MP3 else failure.error_string.rstrip(".")
        raise RingletError(
            f"cannot read {path} as audio: {cause}; "
            "give a whole WAV, FLAC, Ogg, MP3 or AIFF file (ffmpeg converts others), or a .npy, .csv, .png or .jpg file"
        ) from None
