"""Reads raw samples from standard input as they arrive."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from typing import cast

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.descriptions import BLOCK_ELEMENTS
from ringlet.formats.samples import sample_type, to_float32

_SIGNATURES = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"\x93NUMPY")
_LARGEST_SAMPLE = 1e30  # a small negative int16 is beyond this, or NaN, as the upper half of a float32


def read_raw(sample_format: str, channels: int) -> Iterator[np.ndarray]:
    """Float32 [frames, channels] tables from interleaved little-endian samples."""
    encoding = sample_type(sample_format)
    if sys.stdin is None or sys.stdin.isatty():
        raise RingletError("nothing is piped to standard input; pipe raw samples in, or give a file instead of -")
    return _tables(cast(io.BufferedReader, sys.stdin.buffer), encoding, channels)


def _tables(pipe: io.BufferedReader, encoding: np.dtype, channels: int) -> Iterator[np.ndarray]:
    frame_bytes = encoding.itemsize * channels
    pending, started = b"", False
    while arrived := pipe.read1(BLOCK_ELEMENTS * encoding.itemsize):
        pending += arrived
        if not started and pending.startswith(_SIGNATURES):
            raise RingletError("standard input starts with a file header; pipe raw samples, or give the file by name")
        if whole := len(pending) - len(pending) % frame_bytes:
            yield _plausible(to_float32(np.frombuffer(pending[:whole], encoding).reshape(-1, channels)))
            pending, started = pending[whole:], True
    if pending:
        raise RingletError(
            f"standard input ended {len(pending)} byte(s) into a frame of {channels} {encoding.name} sample(s); "
            "check --raw-format and the number of channels"
        )
    if not started:
        raise RingletError("standard input ended before any sample; check the command that feeds the pipe")


def _plausible(table: np.ndarray) -> np.ndarray:
    if (wild := table[~(np.abs(table) <= _LARGEST_SAMPLE)]).size:
        raise RingletError(
            f"standard input holds the sample {wild[0]:g}; if its samples are 16-bit, give --raw-format int16"
        )
    return table
