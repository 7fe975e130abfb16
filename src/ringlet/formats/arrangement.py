"""Gives data the shape and type of a model input, or refuses."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.descriptions import Input


def arrange_table(table: np.ndarray, target: Input, source: str) -> np.ndarray:
    """`table` is [frames, channels]. Channels fill the input's other axes in row-major order."""
    return convert(_view_table(table, target, source), target, source)


def arrange_array(array: np.ndarray, target: Input, source: str) -> np.ndarray:
    """`array` has the input's axes in order, less any of size 1, or else is a [frames, channels] table."""
    return convert(view_array(array, target, source), target, source)


def view_array(array: np.ndarray, target: Input, source: str) -> np.ndarray:
    """The shape half of `arrange_array`. It copies nothing, so it suits a mapped file."""
    shapes = _placements(array.shape, target)
    if len(shapes) > 1:
        raise _ambiguous(array.shape, target, source)
    if shapes:
        view = array.reshape(shapes[0])
        if array.ndim == 2 < view.ndim and target.time_axis is not None and array.shape[1] == target.channels != 1:
            rows_are_frames = view.shape[target.time_axis] == len(array) and all(
                size == 1 for size in view.shape[: target.time_axis]
            )
            if not rows_are_frames:
                raise _ambiguous(array.shape, target, source)
        return view
    if array.ndim == 2 and (target.channels == array.shape[1] or _whole_table_views(array, target)):
        return _view_table(array, target, source)
    raise RingletError(
        f"{source} has shape {list(array.shape)}, which does not fit {target}; "
        "save it with the input's axes (those of size 1 may be left out) or as [frames, channels]"
    )


def convert(array: np.ndarray, target: Input, source: str) -> np.ndarray:
    """A contiguous copy of the input's type. Rounding to a float type is the only change of value allowed."""
    wanted = np.dtype(target.dtype)
    if array.dtype.kind not in "biuf":
        raise RingletError(f"{source} holds {array.dtype} values, but {target} takes {wanted}; save real numbers")
    with np.errstate(all="ignore"):
        result = np.array(array, dtype=wanted, order="C")
        if wanted.kind in "biu":
            lost = result != array
            if array.dtype.kind == "f":  # from here on a float no longer tells neighbouring integers apart
                lost |= np.abs(array) >= np.float64(2**53)
        else:
            lost = np.isfinite(array) & ~np.isfinite(result)
    if lost.any():
        raise RingletError(
            f"{source} holds the value {array[lost][0]}, which cannot be read as the {wanted} that {target} takes; "
            f"scale the data or save it as {wanted}"
        )
    return result


def _view_table(table: np.ndarray, target: Input, source: str) -> np.ndarray:
    frames, channels = table.shape
    if target.time_axis is not None:
        if channels != target.channels:
            raise RingletError(
                f"{source} has {channels} channel(s), but {target} takes {target.channels} per frame; "
                "give data with that many, or name another time axis with --time"
            )
        return np.moveaxis(table.reshape(frames, *target.frame_shape), 0, target.time_axis)
    views = _whole_table_views(table, target)
    if len(views) > 1:
        raise _ambiguous(table.shape, target, source)
    if not views:
        raise RingletError(
            f"{source} has {frames} frames of {channels} channel(s), which do not fit {target}; "
            "give data of that size, or stream it by naming the time axis with --time"
        )
    return views[0]


def _whole_table_views(table: np.ndarray, target: Input) -> list[np.ndarray]:
    """Every way to read a table as an input that has no time axis."""
    if target.time_axis is not None:
        return []
    if len(target.shape) == 2 and target.shape[1] == table.shape[1] and _placements(table.shape, target):
        return [table]
    if table.shape[1] == 1 or (len(table) == 1 and len(target.shape) == 1):
        return [table.reshape(shape) for shape in _placements([table.size], target)]
    views = [side.reshape(shape) for side in (table, table.T) for shape in _placements(side.shape, target)]
    views = [view for view in views if view.ndim < 3 or len(view) == 1] or views  # frames are not a batch
    return list({view.shape: view for view in views}.values()) if len(table) == 1 else views


def _placements(sizes: Sequence[int], target: Input) -> list[tuple[int, ...]]:
    """The shapes that `target` accepts and that are `sizes` with axes of size 1 added. Adding them in front wins."""
    rank = len(target.shape)
    allowed = list(target.shape)
    if target.time_axis is not None:
        allowed = list(target.frame_shape)
        allowed.insert(target.time_axis, None)
    found = set()
    for axes in itertools.combinations(range(rank), len(sizes)):
        placed = dict(zip(axes, sizes))
        shape = tuple(placed.get(axis, 1) for axis in range(rank))
        if target.time_axis in (None, *axes) and all(limit in (None, size) for limit, size in zip(allowed, shape)):
            found.add(shape)
    leading = (1,) * (rank - len(sizes)) + tuple(sizes)
    return [leading] if leading in found else sorted(found)


def _ambiguous(shape: Sequence[int], target: Input, source: str) -> RingletError:
    return RingletError(
        f"{source} has shape {list(shape)}, which fits {target} in more than one way; "
        f"save it as .npy with all {len(target.shape)} axes, or fix the open axes with --shape"
    )
