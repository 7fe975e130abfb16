"""Writes one output as samples: to a WAV file, or raw to standard output."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from ringlet import files
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify, Output, Piece
from ringlet.formats.pieces import PieceChecker
from ringlet.formats.samples import sample_table, sample_type, to_float32, to_int16

_WAV_BYTES = (1 << 32) - 4096  # lengths in the header have 32 bits
_WAV_CHANNELS = 64


def write_wav(
    path: Path, pieces: Iterable[Piece], name: str, output: Output, sample_format: str, notify: Notify
) -> None:
    subtype = "PCM_16" if sample_type(sample_format).kind == "i" else "FLOAT"
    if output.rate is None:
        raise RingletError(f"cannot write {path}: the sample rate of output {name!r} is unknown; set --rate")
    try:
        with files.replacing(path) as temporary, ExitStack() as stack:
            sound, size = None, 0
            for table, samples_per_entry in _encoded(pieces, name, output, sample_format, notify):
                if sound is None:
                    rate = _wav_rate(path, name, output.rate * samples_per_entry, table.shape[1])
                    sound = stack.enter_context(
                        soundfile.SoundFile(
                            files.for_library(temporary), "w", rate, table.shape[1], subtype, format="WAV"
                        )
                    )
                size += table.nbytes
                if size > _WAV_BYTES:
                    raise RingletError(f"cannot write {path}: a WAV file holds at most 4 GiB; write .npy or -")
                sound.write(table)
            if sound is None:
                raise RingletError(f"cannot write {path}: output {name!r} has no samples; give a longer input")
    except soundfile.LibsndfileError as failure:
        raise RingletError(f"cannot write {path}: {failure.error_string} Check the free space there") from None


def write_raw(pieces: Iterable[Piece], name: str, output: Output, sample_format: str, notify: Notify) -> None:
    """Returns early, and quietly, once the reader closes the pipe."""
    sample_type(sample_format)
    if sys.stdout is None or sys.stdout.isatty():
        raise RingletError("standard output is not a pipe or a file; redirect the raw samples, or give -o a file")
    for table, _ in _encoded(pieces, name, output, sample_format, notify):
        try:
            data = memoryview(table.tobytes())
            while data:  # an unbuffered stream may take only a part
                data = data[sys.stdout.buffer.write(data) or 0 :]
            sys.stdout.buffer.flush()
        except OSError as failure:
            files.abandon_standard_output(failure)
            return


def _encoded(
    pieces: Iterable[Piece], name: str, output: Output, sample_format: str, notify: Notify
) -> Iterator[tuple[np.ndarray, int]]:
    """[samples, channels] tables, each with the number of samples in one entry of the output."""
    checker, label = PieceChecker({name: output}), f"output {name!r}"
    clipped, peak = 0, 0.0
    for piece in pieces:
        for _, array in checker.arrays(piece):
            if not array.size:
                continue
            if array.dtype.kind in "iu" and array.dtype != np.int16:
                raise RingletError(f"{label} holds {array.dtype}, not float or int16 samples; write .npy or .csv")
            table = to_float32(sample_table(array, output))
            if sample_format == "int16":
                peak = max(peak, float(np.abs(table).max()))
                table, count = to_int16(table, label)
                if count and not clipped:  # at once, since a live stream may never end
                    notify(f"{label} is clipping; lower the level, or write float32 samples")
                clipped += count
            yield table, 1 if output.axis is None else len(table) // array.shape[output.axis]
    if clipped:
        notify(f"{label}: clipped {clipped} sample(s); the peak was {peak:.3g} times full scale")


def _wav_rate(path: Path, name: str, rate: float, channels: int) -> int:
    if channels > _WAV_CHANNELS or not 1 <= rate < 1 << 31 or abs(rate - round(rate)) > 1e-9 * rate:
        raise RingletError(
            f"cannot write {path}: output {name!r} has {channels} channel(s) at {rate:g} Hz, which is not audio; "
            "write .npz or .csv, or choose another with --output"
        )
    return round(rate)
