"""Operators that join the elements along some axes. Those axes stay, with size 1; `movement.squeeze` drops them."""

from __future__ import annotations

import math
from collections.abc import Collection

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import FLOAT64, Expression, Tensor, apply, cast, position, reduce_over
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed
from ringlet.kernels.scan import scan
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import require
from ringlet.operators.scalars import is_nan, where_less


def reduce(builder: Builder, kind: str, data: Tensor, axes: Collection[int]) -> Tensor:
    """`kind` is "sum", "product", "max" or "min"."""
    require(
        data.time_axis not in axes,
        "it joins all of time into one value, which is not known until the signal ends; use a running or windowed "
        "statistic in the model, or stream it per call with `window`",
    )
    ordered = sorted(axes)

    def element(*at: Index) -> Expression:
        def term(*inner: Index) -> Expression:
            return data[(inner[ordered.index(axis)] if axis in axes else index for axis, index in enumerate(at))]

        return reduce_over(kind, [data.shape[axis] for axis in ordered], term)

    return builder.compute([1 if axis in axes else size for axis, size in enumerate(data.shape)], element)


def mean(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    total = reduce(builder, "sum", data, axes)
    count = math.prod(fixed(data.shape[axis]) for axis in axes)
    return elementwise(builder, lambda x: x / count, total)


def sum_of_squares(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    return reduce(builder, "sum", elementwise(builder, lambda x: x * x, data), axes)


def l1_norm(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    return reduce(builder, "sum", arithmetic.unary(builder, "abs", data), axes)


def l2_norm(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    return _real_function(builder, "sqrt", sum_of_squares(builder, data, axes))


def log_sum(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    return _real_function(builder, "log", reduce(builder, "sum", data, axes))


def _real_function(builder: Builder, function: str, data: Tensor) -> Tensor:
    if data.dtype.kind == "f":
        return arithmetic.unary(builder, function, data)
    return elementwise(builder, lambda x: cast(apply(function, cast(x, FLOAT64)), x.dtype), data)


def log_sum_exp(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    def finite(x: Expression) -> Expression:
        return where_less(apply("abs", x), math.inf, x, 0)

    peak = elementwise(builder, finite, reduce(builder, "max", data, axes))
    powers = elementwise(builder, lambda x, top: apply("exp", x - top), data, peak)
    return elementwise(
        builder, lambda total, top: apply("log", total) + top, reduce(builder, "sum", powers, axes), peak
    )


def position_of_extreme(builder: Builder, kind: str, data: Tensor, axis: int, last: bool = False) -> Tensor:
    """Where the first or `last` "max" or "min" is. NaN counts as the extreme, as in NumPy."""
    extreme = reduce(builder, kind, data, [axis])
    require(data.shape[axis] != 0, "it looks for an extreme along an empty axis")
    loser = 0 if last else fixed(data.shape[axis]) - 1

    def candidate(*at: Index) -> Expression:
        matches = apply("or", apply("equal", data[at], extreme[at]), is_nan(data[at]))
        return apply("where", matches, position(at[axis]), loser)

    return reduce(builder, "max" if last else "min", builder.compute(data.shape, candidate), [axis])


def cumulative(
    builder: Builder, kind: str, data: Tensor, axis: int, *, exclusive: bool = False, backward: bool = False
) -> Tensor:
    """The running "sum" or "product". An `exclusive` one leaves out each element's own term."""

    def step(inner: Builder, carried: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        total = arithmetic.combine(inner, REDUCTIONS[kind], carried[0], slices[0])
        return [total], carried if exclusive else [total]

    def ordered(tensor: Tensor) -> Tensor:
        return movement.reverse(builder, tensor, 0) if backward else tensor

    terms = arrays.move_axis(builder, data, axis, 0)
    start = movement.full(builder, terms.shape[1:], neutral_value(kind, data.dtype), data.dtype)
    _, (totals,) = scan(builder, terms.shape[0], [start], [ordered(terms)], step)
    return arrays.move_axis(builder, ordered(totals), 0, axis)
