"""Reads audio files at a model's sample rate and channel count."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from ringlet.errors import RingletError
from ringlet.formats.audio_lengths import Mend, mend_for
from ringlet.formats.descriptions import Input, Notify, Recording, block_frames

_NOT_MP3 = 7  # libsndfile's error for a file that only starts like one. Its text says that there is no such file.
_UNKNOWN_FRAMES = 1 << 62  # libsndfile reports more than this for a file that does not state its length


def read_audio(path: Path, target: Input, rate: int | None, notify: Notify) -> Recording:
    """Blocks are float32 [frames, channels]."""
    mend = mend_for(path, notify)
    with _opened(path, mend) as sound:
        channels, file_rate, frames = sound.channels, sound.samplerate, sound.frames
    mono = target.channels == 1 or (target.channels is None and channels not in target.shape)
    tables = _tables(path, mend, notify)
    if channels > 1 and mono:
        notify(f"{path}: mixing {channels} channels down to mono")
        tables, channels = (table.mean(axis=1, keepdims=True) for table in tables), 1
    if rate is None:
        notify(f"{path}: the model's sample rate is unknown, so {file_rate} Hz audio goes in as it is; set --rate")
    elif rate != file_rate:
        notify(f"{path}: resampling from {file_rate} Hz to the model's {rate} Hz")
        tables = _resampled(tables, file_rate, rate, channels)
    rate = rate or file_rate
    is_known = frames < _UNKNOWN_FRAMES and not mend
    return Recording(tables, int(frames * rate / file_rate + 0.5) if is_known else None, rate)


def _tables(path: Path, mend: Mend | None, notify: Notify) -> Iterator[np.ndarray]:
    total = 0
    with _opened(path, mend) as sound:
        is_broken = False
        while not is_broken:
            table, is_broken = _next_table(sound)
            if not len(table):
                break
            total += len(table)
            yield table
        if not total:
            raise RingletError(f"{path} holds no samples; record or export it again")
        if is_broken:
            notify(f"{path} is cut short or damaged: only its first {total / sound.samplerate:.2f} s can be decoded")
        elif total < sound.frames < _UNKNOWN_FRAMES and not mend:
            notify(f"{path} is cut short: it holds {total} of the {sound.frames} frames that its header states")


def _next_table(sound: soundfile.SoundFile) -> tuple[np.ndarray, bool]:
    """And whether an MP3 file broke off. libsndfile then gives no count, but what it decoded is in the table."""
    table = np.full((block_frames(sound.channels), sound.channels), np.nan, np.float32)
    try:
        return sound.read(out=table), False
    except soundfile.LibsndfileError:
        if sound.format != "MP3":
            raise
        return table[~np.isnan(table[:, 0])], True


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
def _opened(path: Path, mend: Mend | None) -> Iterator[soundfile.SoundFile]:
    try:
        with ExitStack() as stack:
            file = stack.enter_context(mend(path)) if mend else os.fsencode(path)
            yield stack.enter_context(_ForwardSound(file))
    except soundfile.LibsndfileError as failure:
        cause = "Format not recognised" if failure.code == _NOT_MP3 else failure.error_string.rstrip(".")
        raise RingletError(
            f"cannot read {path} as audio: {cause}; "
            "give a whole WAV, FLAC, Ogg, MP3 or AIFF file (ffmpeg converts others), or a .npy, .csv, .png or .jpg file"
        ) from None
