"""Lays out arrays from another source as a program has them."""

from __future__ import annotations

import numpy as np

from ringlet.tools.reference.expectation import Arrays


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def fitted(values: Arrays, got: Arrays, is_stacked: bool) -> Arrays:
    """Each array in the shape and the type of the program's result, where that keeps its meaning."""
    arrays = {name: _rearranged(array, got[name].shape, is_stacked) for name, array in values.items()}
    return {name: _converted(array, got[name].dtype) for name, array in arrays.items()}


def _converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    return converted if dtype.kind == "f" or np.array_equal(converted, array) else array


def _rearranged(array: np.ndarray, shape: tuple[int, ...], is_stacked: bool) -> np.ndarray:
    """The array in this shape if it holds the same values, and otherwise as it is.

    Axes of size 1 may come and go. If the shape stacks steps on its first axis, the array may have them joined along
    any axis of one step.
    """
    if _long_axes(array.shape) == _long_axes(shape):
        return array.reshape(shape)
    if is_stacked:
        for axis in range(1, len(shape)):
            before, after = shape[1:axis], shape[axis + 1 :]
            if _long_axes(array.shape) == _long_axes((*before, shape[0] * shape[axis], *after)):
                return np.moveaxis(array.reshape(*before, shape[0], shape[axis], *after), axis - 1, 0)
    return array
