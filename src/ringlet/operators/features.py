"""Prepares the features of classical models, and looks up their labels."""

from __future__ import annotations

import numpy as np

from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import INT32, Expression, Tensor, apply, cast, literal, lookup, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.operators import reductions
from ringlet.operators.scalars import is_nan, where_equal


def is_same(x: Expression, value: Expression) -> Expression:
    """Equality, under which NaN equals NaN."""
    is_equal = apply("equal", x, value)
    return apply("or", is_equal, apply("and", is_nan(x), is_nan(value))) if x.dtype.kind == "f" else is_equal


def imputed(builder: Builder, data: Tensor, missing: float, fill: Tensor) -> Tensor:
    return elementwise(
        builder, lambda x, new: apply("where", is_same(x, literal(missing, x.dtype)), new, x), data, fill
    )


def normalised(builder: Builder, data: Tensor, norm: str) -> Tensor:
    """Divides the last axis by its "max", or by its "l1" or "l2" norm, unless that is zero."""
    axes = [data.rank - 1]
    if norm == "max":
        size = reductions.reduce(builder, "max", data, axes)
    else:
        size = (reductions.l1_norm if norm == "l1" else reductions.l2_norm)(builder, data, axes)
    return elementwise(builder, lambda x, divisor: where_equal(divisor, 0, x, x / divisor), data, size)


def positions_among(builder: Builder, data: Tensor, keys: np.ndarray) -> Tensor:
    """For each element, the position of the last key that is the same, or -1."""
    table = constant(keys, data.dtype)

    def element(*at: Index) -> Expression:
        return reduce_over(
            "max", [len(keys)], lambda k: apply("where", is_same(data[at], table[k]), cast(position(k), INT32), -1)
        )

    return builder.compute(data.shape, element)


def picked(builder: Builder, values: np.ndarray, positions: Tensor) -> Tensor:
    """Negative positions count from the end, and any outside the values fails the run."""
    table = constant(values)
    return elementwise(builder, lambda at: table[lookup(at, len(values))], positions)
