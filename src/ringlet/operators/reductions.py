"""Operators that join the elements along some axes. Those axes stay, with size 1; `movement.squeeze` drops them."""

from __future__ import annotations

import math
from collections.abc import Collection

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.count import Count
from ringlet.kernels.expression import (
    FLOAT64,
    INT64,
    Expression,
    Tensor,
    apply,
    cast,
    is_number,
    lookup,
    position,
    reduce_over,
)
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index
from ringlet.kernels.length import Length
from ringlet.kernels.scan import scan
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import require
from ringlet.operators.scalars import as_number, is_nan, where_less

_JOINS_TIME = (
    "it joins all of time into one value, which is not known until the signal ends; use a running or windowed "
    "statistic in the model, or stream it per call with `window`"
)


def reduce(builder: Builder, kind: str, data: Tensor, axes: Collection[int]) -> Tensor:
    """`kind` is "sum", "product", "max" or "min"."""
    shape = [1 if axis in axes else size for axis, size in enumerate(data.shape)]
    kernel = builder.producer(data)
    if kind == "sum" and kernel and is_number(kernel.body, 0):  # how Keras makes an initial state
        return movement.full(builder, shape, 0, data.dtype)
    stays_along_time = any(isinstance(size, Length) for size in shape)  # as the rows of attention do
    require(stays_along_time or data.time_axis not in axes, _JOINS_TIME)
    ordered = sorted(axes)

    def element(*at: Index) -> Expression:
        def term(*inner: Index) -> Expression:
            return data[(inner[ordered.index(axis)] if axis in axes else index for axis, index in enumerate(at))]

        return reduce_over(kind, [data.shape[axis] for axis in ordered], term)

    return builder.compute(shape, element)


def mean(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    """That of integers is exact, and rounded towards zero."""
    if data.dtype.kind == "f":
        total = reduce(builder, "sum", data, axes)
        return elementwise(
            builder, lambda x: x / as_number(math.prod(data.shape[axis] for axis in axes), x.dtype), total
        )
    # The quotients add up to about the mean, and the remainders to less than the count squared, so neither overflows.
    wide = arithmetic.converted(builder, data, data.dtype if data.dtype.itemsize == 8 else INT64)
    require(data.time_axis not in axes, _JOINS_TIME)
    terms = math.prod(data.shape[axis] for axis in axes)
    require(terms != 0, "it takes the mean of no integers")
    count = as_number(terms, wide.dtype)
    quotients = reduce(builder, "sum", elementwise(builder, lambda x: x / count, wide), axes)
    remainders = reduce(builder, "sum", elementwise(builder, lambda x: apply("remainder", x, count), wide), axes)

    def rounded(quotient: Expression, remainder: Expression) -> Expression:
        left_over = apply("modulo", remainder, count)
        floor = quotient + (remainder - left_over) / count
        return cast(where_less(floor, 0, floor + apply("minimum", left_over, 1), floor), data.dtype)

    return elementwise(builder, rounded, quotients, remainders)


def sum_of_squares(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    return reduce(builder, "sum", elementwise(builder, lambda x: x * x, data), axes)


def l1_norm(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    return reduce(builder, "sum", arithmetic.unary(builder, "abs", data), axes)


def _real(builder: Builder, data: Tensor) -> Tensor:
    """Integers become float64, in which their sums and squares do not wrap."""
    return data if data.dtype.kind == "f" else arithmetic.converted(builder, data, FLOAT64)


def l2_norm(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    squares = sum_of_squares(builder, _real(builder, data), axes)
    return elementwise(builder, lambda x: cast(apply("sqrt", x), data.dtype), squares)


def log_sum(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    total = reduce(builder, "sum", _real(builder, data), axes)
    return elementwise(builder, lambda x: cast(apply("log", x), data.dtype), total)


def log_sum_exp(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    def finite(x: Expression) -> Expression:
        return where_less(apply("abs", x), math.inf, x, 0)

    real = _real(builder, data)
    peak = elementwise(builder, finite, reduce(builder, "max", real, axes))
    total = reduce(builder, "sum", elementwise(builder, lambda x, top: apply("exp", x - top), real, peak), axes)
    return elementwise(builder, lambda x, top: cast(apply("log", x) + top, data.dtype), total, peak)


def first_extreme(builder: Builder, kind: str, data: Tensor, axis: int, last: bool = False) -> Tensor:
    """Where the first or `last` "max" or "min" is. NaN counts as the extreme, as in NumPy. An empty axis gives junk."""
    extreme = reduce(builder, kind, data, [axis])
    loser = position(0 if last else data.shape[axis] - 1)

    def candidate(*at: Index) -> Expression:
        matches = apply("or", apply("equal", data[at], extreme[at]), is_nan(data[at]))
        return apply("where", matches, position(at[axis]), loser)

    return reduce(builder, "max" if last else "min", builder.compute(data.shape, candidate), [axis])


def position_of_extreme(builder: Builder, kind: str, data: Tensor, axis: int, last: bool = False) -> Tensor:
    """As `first_extreme`, but an empty axis is refused, or fails the run."""
    found, size = first_extreme(builder, kind, data, axis, last), data.shape[axis]
    require(size != 0 or 0 in found.shape, "it looks for an extreme along an empty axis")
    may_be_empty = isinstance(size, Count) and not size.least
    return elementwise(builder, lambda place: position(lookup(place, size)), found) if may_be_empty else found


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
