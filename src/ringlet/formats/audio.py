"""Reads audio files at a model's sample rate and channel count."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ringlet.errors import RingletError
from ringlet.formats.descriptions import Input, Notify, Recording, block_frames

_UNKNOWN_FRAMES = 1 << 62  # libsndfile reports more than this for a file that does not state its length
_PLACEHOLDER_BYTES = 0x7FFF0000  # programs that write WAV to a pipe state at least this length, or zero


def read_audio(path: Path, target: Input, rate: int | None, notify: Notify) -> Recording:
    """Blocks are float32 [frames, channels]."""
    length_field = _check_wav_length(path, notify)
    with _opened(path, length_field) as sound:
        channels, file_rate, frames = sound.channels, sound.samplerate, sound.frames
    mono = target.channels == 1 or (target.channels is None and channels not in target.shape)
    tables = _tables(path, length_field, notify)
    if channels > 1 and mono:
        notify(f"{path}: mixing {channels} channels down to mono")
        tables, channels = (table.mean(axis=1, keepdims=True) for table in tables), 1
    if rate is None:
        notify(f"{path}: the model's sample rate is unknown, so {file_rate} Hz audio goes in as it is; set --rate")
    elif rate != file_rate:
        notify(f"{path}: resampling from {file_rate} Hz to the model's {rate} Hz")
        tables = _resampled(tables, file_rate, rate, channels)
    rate = rate or file_rate
    return Recording(tables, int(frames * rate / file_rate + 0.5) if frames < _UNKNOWN_FRAMES else None, rate)


def _tables(path: Path, length_field: int | None, notify: Notify) -> Iterator[np.ndarray]:
    total = 0
    with _opened(path, length_field) as sound:
        while len(table := sound.read(block_frames(sound.channels), dtype="float32", always_2d=True)):
            total += len(table)
            yield table
        if not total:
            raise RingletError(f"{path} holds no samples; record or export it again")
        if total < sound.frames < _UNKNOWN_FRAMES and sound.format != "MP3":
            notify(f"{path} is cut short: it holds {total} of the {sound.frames} frames that its header states")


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


class _EndlessWav(io.FileIO):
    """Shows a data length of zero as the largest one, which libsndfile takes to mean "up to the end"."""

    def __init__(self, path: Path, length_field: int) -> None:
        super().__init__(path)
        self._length_field = length_field

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        for position in range(max(start, self._length_field), min(start + count, self._length_field + 4)):
            memoryview(buffer)[position - start] = 0xFF
        return count


@contextmanager
def _opened(path: Path, length_field: int | None) -> Iterator[soundfile.SoundFile]:
    try:
        with ExitStack() as stack:
            file = os.fsencode(path) if length_field is None else stack.enter_context(_EndlessWav(path, length_field))
            yield stack.enter_context(_ForwardSound(file))
    except soundfile.LibsndfileError as failure:
        raise RingletError(
            f"cannot read {path} as audio: {failure.error_string.rstrip('.')}; "
            "give a whole WAV, FLAC, Ogg, MP3 or AIFF file, or a .npy, .csv, .png or .jpg file"
        ) from None


def _check_wav_length(path: Path, notify: Notify) -> int | None:
    """Reports a WAV file that is cut short. For one whose length was left at zero, returns that field's offset."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(12)
        if start[:4] != b"RIFF" or start[8:] != b"WAVE":
            return None
        finished = int.from_bytes(start[4:8], "little") == size - 8
        while len(chunk := file.read(8)) == 8:
            stated, present = int.from_bytes(chunk[4:], "little"), size - file.tell()
            if chunk[:4] == b"data":
                if present < stated < _PLACEHOLDER_BYTES:
                    notify(f"{path} is cut short: it holds {present} of the {stated} bytes that its header states")
                return file.tell() - 4 if stated == 0 and not finished else None
            file.seek(stated + stated % 2, os.SEEK_CUR)
    return None
