"""What readers and writers are told about a model, and what readers hand back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import DTypeLike

Notify = Callable[[str], None]
Piece = Mapping[str, np.ndarray]

BLOCK_ELEMENTS = 1 << 16


def block_frames(channels: int) -> int:
    return max(1, BLOCK_ELEMENTS // max(1, channels))


@dataclass(frozen=True)
class Input:
    """A model input. None in `shape` is an open axis; the size given for the time axis is ignored."""

    name: str
    dtype: DTypeLike
    shape: Sequence[int | None]
    time_axis: int | None = None

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The axes other than time. In a stream, an open one is 1."""
        return tuple(1 if size is None else size for axis, size in enumerate(self.shape) if axis != self.time_axis)

    @property
    def channels(self) -> int | None:
        """The values in one frame; None without a time axis."""
        return None if self.time_axis is None else math.prod(self.frame_shape)

    def __str__(self) -> str:
        sizes = [
            "time" if axis == self.time_axis else "?" if size is None else str(size)
            for axis, size in enumerate(self.shape)
        ]
        return f"input {self.name!r} of shape [{', '.join(sizes)}]"


@dataclass(frozen=True)
class Timestamps:
    """The times that a table gives its rows, as text."""

    name: str
    every: Callable[[Fraction], Iterator[str]]  # those of the first row and of rows this far apart, without end
    stride: Fraction = Fraction(1)  # rows of the table for each entry that is labelled

    def __iter__(self) -> Iterator[str]:
        return self.every(self.stride)


@dataclass(frozen=True)
class Output:
    """How a model output arrives."""

    axis: int | None = None  # the axis along which it grows; None if it arrives once
    rate: float | None = None  # entries per second along that axis; without an axis, its sample rate as audio
    hop: int | None = None  # only where each entry is one step of a per-call model: the input frames per step
    channel_names: tuple[str, ...] = ()
    timestamps: Timestamps | None = None


@dataclass(frozen=True)
class Recording:
    """A file being read. An input without a time axis gets exactly one block."""

    blocks: Iterator[np.ndarray]
    frames: int | None = None  # the total along time where known, for progress; an estimate for MP3
    rate: float | None = None  # frames per second of the blocks, where known
    channel_names: tuple[str, ...] = ()
    timestamps: Timestamps | None = None
