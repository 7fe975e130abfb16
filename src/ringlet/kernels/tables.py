"""Recognises tables of integers that are plain arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ringlet.kernels.index import Index, combine


def as_formula(table: np.ndarray) -> Callable[[Sequence[Index]], Index] | None:
    """The element at some indices, if the table is `start + sum(stride * index)`."""
    if not table.size:
        return None
    start = int(table.flat[0])
    strides = [int(table.take(1, axis).flat[0]) - start if size > 1 else 0 for axis, size in enumerate(table.shape)]
    fitted = np.full([1] * table.ndim, start)
    grids: tuple[np.ndarray, ...] = np.indices(table.shape, sparse=True)
    for grid, stride in zip(grids, strides):
        fitted = fitted + grid * stride
    return (lambda indices: combine(zip(indices, strides), start)) if (table == fitted).all() else None
