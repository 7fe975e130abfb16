"""Reads .npy files through a memory map, which also rules out pickles."""

from __future__ import annotations

import tokenize
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.arrangement import arrange_array, convert, view_array
from ringlet.formats.descriptions import Input, Recording, block_frames


def read_npy(path: Path, target: Input) -> Recording:
    axis = target.time_axis
    if axis is None:
        return Recording(iter([arrange_array(mapped_array(path), target, str(path))]))
    frames = view_array(mapped_array(path), target, str(path)).shape[axis]
    if not frames:
        raise RingletError(f"{path} holds no frames; save it again with data")
    return Recording(_blocks(path, target, axis, frames), frames)


def _blocks(path: Path, target: Input, axis: int, frames: int) -> Iterator[np.ndarray]:
    step = block_frames(target.channels or 1)
    for start in range(0, frames, step):
        # A fresh map for each block, since the pages of a lasting one would stay resident.
        view = view_array(mapped_array(path), target, str(path))
        yield convert(view[(slice(None),) * axis + (slice(start, start + step),)], target, str(path))


def mapped_array(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as failure:
        if "Python objects" in str(failure):
            raise RingletError(f"{path} holds pickled objects, which are never loaded; save a numeric array") from None
        raise RingletError(f"{path} is not a whole .npy file ({failure}); save it again with numpy.save") from None
