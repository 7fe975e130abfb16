"""Operators that make or rearrange tensors. The simplest ones, such as `transpose`, are in `kernels.arrays`."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ringlet.kernels import arrays, routines, symbolic
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.count import Count
from ringlet.kernels.expression import (
    FLOAT32,
    INT64,
    Expression,
    Operand,
    Routine,
    Tensor,
    apply,
    cast,
    choose,
    literal,
    lookup,
    position,
)
from ringlet.kernels.index import Index
from ringlet.kernels.length import (
    OPEN_END,
    Length,
    Size,
    Symbolic,
    assume_equal,
    assume_nonnegative,
    assume_short,
    fixed,
    is_less_assuming_long,
    larger,
    smaller,
)
from ringlet.kernels.unknowns import at_capacity
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import assume_shape, require, require_least_rank


def size_tensor(sizes: Sequence[Size] | Size) -> Tensor:
    """A constant whose elements may depend on the signal's length."""
    array = np.array(sizes, object)
    return Tensor("sizes", INT64, array.shape, symbolic.settled(array, INT64))


def full(builder: Builder, shape: Sequence[Size], value: Any, dtype: np.dtype) -> Tensor:
    return builder.compute(shape, lambda *_: literal(value, dtype))


def eye(builder: Builder, rows: Size, columns: Size, diagonal: int, dtype: np.dtype) -> Tensor:
    def element(row: Index, column: Index) -> Expression:
        above = column - row - diagonal
        return choose([above, -above], literal(1, dtype), 0)

    return builder.compute((rows, columns), element)


def triangle(builder: Builder, data: Tensor, diagonal: Expression, *, upper: bool) -> Tensor:
    """Keeps what lies on a diagonal and on one side of it. The main diagonal is 0, and those above it are positive."""
    require_least_rank(data, 2)

    def element(*at: Index) -> Expression:
        own = position(at[-1] - at[-2])
        is_kept = apply("less_equal", diagonal, own) if upper else apply("less_equal", own, diagonal)
        return apply("where", is_kept, data[at], 0)

    return builder.compute(data.shape, element)


def arange(builder: Builder, start: Any, limit: Any, step: Any, dtype: np.dtype) -> Tensor:
    """The limit may depend on the signal's length, and so may the start of integers."""
    require(step != 0, "its step is zero")
    if dtype.kind != "f":
        count = larger(-((start - limit) // step), 0)
        return builder.compute([count], lambda at: cast(position(at * step + start), dtype))
    require(not isinstance(start, symbolic.Ratio), "its start depends on the signal's length")
    if isinstance(limit, symbolic.Ratio):
        distance = symbolic.function("subtract", 2, FLOAT32)(limit, start)
        count = symbolic.function("ceil", 1, INT64)(symbolic.function("divide", 2, FLOAT32)(distance, step))
    else:
        require(math.isfinite((limit - start) / step), f"it cannot count from {start} to {limit} by {step}")
        count = math.ceil((limit - start) / step)
    return builder.compute([larger(count, 0)], lambda at: cast(position(at), dtype) * step + start)


def reinterpret(builder: Builder, data: Tensor, dtype: np.dtype) -> Tensor:
    """The same bits, as another type."""
    require(dtype.itemsize == data.dtype.itemsize, f"{data.dtype} and {dtype} differ in width")
    if data.value is not None:
        require(data.value.dtype != object, "it takes the bits of the signal's length, which a stream does not know")
        return constant(data.value.view(dtype))
    if (dtype.kind != "f" and data.dtype.kind != "f") or not data.elements:
        return converted(builder, data, dtype)
    room = at_capacity(builder, data, 0)
    outer = 0 if data.time_axis is None else data.time_axis + 1
    batch, count = room.shape[:outer], math.prod(map(fixed, room.shape[outer:]))
    rows = arrays.reshape(builder, room, (*batch, count))
    size = count * dtype.itemsize
    (copy,) = routines.call(builder, Routine("copy_bytes"), batch, [(rows, 1)], [(dtype, [count])], [size])
    return leading_part(builder, arrays.reshape(builder, copy, room.shape), data.shape)


def leading_part(builder: Builder, data: Tensor, shape: Sequence[Size]) -> Tensor:
    """The first so many elements along each axis."""
    return data if data.shape == tuple(shape) else builder.compute(shape, lambda *at: data[at])


def with_shape(builder: Builder, data: Tensor, shape: Sequence[Size], problem: str) -> Tensor:
    """The data with just these sizes, which its own must equal. Equal counts may have different capacities."""
    require(assume_shape(data, shape), problem)
    return leading_part(builder, data, shape)


def reshape(builder: Builder, data: Tensor, shape: Sequence[Size]) -> Tensor:
    """One size may be -1, for whatever the others leave."""
    sizes = list(shape)
    is_negative = [isinstance(size, int) and size < 0 for size in sizes]
    require(sum(is_negative) == sizes.count(-1) <= 1, f"{sizes} is not a shape")
    if -1 in sizes:
        require(0 not in sizes, f"the shape {sizes} does not say what its -1 stands for")
        given, taken = Counter(data.shape), Counter(size for size in sizes if size != -1)
        sizes[sizes.index(-1)] = math.prod((given - taken).elements()) // math.prod((taken - given).elements())
    return arrays.reshape(builder, data, sizes)


def as_matrix(builder: Builder, data: Tensor, axis: int) -> Tensor:
    """The axes before this one become the rows, and the others the columns."""
    return arrays.reshape(builder, data, (math.prod(data.shape[:axis]), math.prod(data.shape[axis:])))


def end_to_end(builder: Builder, stacked: Tensor, axis: int) -> Tensor:
    """Joins the slices along the first axis, along one of their own axes."""
    shape = arrays.replaced(stacked.shape[1:], axis, stacked.shape[0] * stacked.shape[axis + 1])
    return arrays.reshape(builder, arrays.move_axis(builder, stacked, 0, axis), shape)


def squeeze(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    require(
        all(assume_equal(data.shape[axis], 1) for axis in axes),
        f"it cannot remove the axes {sorted(axes)} from the shape {list(data.shape)}",
    )
    for axis in (axis for axis in axes if isinstance(data.shape[axis], Count)):
        data = arrays.take(builder, data, axis, 0, 1)
    return arrays.reshape(builder, data, [size for axis, size in enumerate(data.shape) if axis not in axes])


def unsqueeze(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    """The axes are those of the result."""
    sizes = list(data.shape)
    for axis in sorted(axes):
        sizes.insert(axis, 1)
    return arrays.reshape(builder, data, sizes)


def expand(builder: Builder, data: Tensor, shape: Sequence[Size]) -> Tensor:
    sizes = arrays.broadcast_shape(data.shape, shape)
    return builder.compute(sizes, lambda *at: arrays.broadcast_read(data, at))


def tile(builder: Builder, data: Tensor, repeats: Sequence[Size]) -> Tensor:
    require(len(repeats) == data.rank, f"it has {len(repeats)} repeats for {data.rank} axes")

    def source(index: Index, size: Size, times: Size) -> Index:
        if times == 1 or size == 0:
            return index
        return (
            lookup(apply("modulo", position(index), position(size)), size)
            if isinstance(size, Count)
            else index % fixed(size)
        )

    shape = [size * times for size, times in zip(data.shape, repeats)]
    return builder.compute(shape, lambda *at: data[map(source, at, data.shape, repeats)])


def reverse(builder: Builder, data: Tensor, axis: int) -> Tensor:
    size = data.shape[axis]
    return arrays.take(builder, data, axis, size - 1, size, -1)


def split(builder: Builder, data: Tensor, axis: int, counts: Sequence[Any]) -> list[Tensor]:
    require(
        assume_equal(sum(counts), data.shape[axis]), f"the parts {list(counts)} do not add up to {data.shape[axis]}"
    )
    has_negative = any(isinstance(count, int) and count < 0 for count in counts)
    require(not has_negative, f"it cannot split {data.shape[axis]} into the parts {list(counts)}")
    starts = itertools.accumulate(counts, initial=0)
    return [arrays.take(builder, data, axis, start, count) for start, count in zip(starts, counts)]


def _stays_in_table(bound: Size, extent: int) -> bool:
    """A table that is cut to the signal's length, as one of positions is, bounds that length."""
    if isinstance(bound, Count):
        return 0 <= bound.least <= extent and assume_short(bound, extent)
    if not isinstance(bound, Length) or not 0 <= bound.at(bound.signal.minimum) <= extent:
        return False
    return assume_short(bound, extent) if bound.gain > 0 else assume_short(-bound, 0)


def _slice_bound(bound: Size, extent: Size, low: Size, high: Size) -> Size:
    if isinstance(extent, Symbolic) and not isinstance(bound, Symbolic) and abs(bound) >= OPEN_END:
        return high if bound > 0 else low
    if isinstance(extent, int) and _stays_in_table(bound, extent):
        return bound
    from_start = bound + extent if is_less_assuming_long(bound, 0) else bound
    return smaller(larger(from_start, low), high)


def slice_extent(extent: Size, start: Size, stop: Size, step: int) -> tuple[Size, Size]:
    """A slice's first index and its count. Negative bounds count from the end, and any are held to the axis."""
    require(step != 0, "its step is zero")
    backward = int(step < 0)
    first = _slice_bound(start, extent, 0, extent - backward)
    end = _slice_bound(stop, extent, -backward, extent - backward)
    if step >= OPEN_END and isinstance(extent, Length):  # TensorFlow's way to take one element
        end, step = smaller(end, first + 1), 1
    return first, larger(-((first - end) // step), 0)


def strided_slice(builder: Builder, data: Tensor, ranges: Mapping[int, tuple[Size, Size, int]]) -> Tensor:
    """A start, a stop and a step for some axes, as in `slice_extent`."""
    sizes = list(data.shape)
    firsts: list[Size] = [0] * data.rank
    steps = [1] * data.rank
    for axis, (start, stop, step) in ranges.items():
        firsts[axis], sizes[axis] = slice_extent(data.shape[axis], start, stop, step)
        steps[axis] = step
    return builder.compute(sizes, lambda *at: data[(i * step + first for i, step, first in zip(at, steps, firsts))])


def moving_slice(builder: Builder, data: Tensor, ranges: Mapping[int, tuple[Index, Index, int]]) -> Tensor | None:
    """A slice whose bounds may move from one iteration of a loop to the next. None unless its size stays the same."""
    still = {}
    for axis, (start, stop, step) in ranges.items():
        if not start.terms and not stop.terms:
            still[axis] = start.constant, stop.constant, step
            continue
        takes_one = step >= OPEN_END and stop.is_number and fixed(stop.constant) >= OPEN_END  # as TensorFlow indexes
        if takes_one:
            stop, step = start + 1, 1
        width = stop - start
        is_inside = assume_nonnegative(start.bounds()[0]) and assume_nonnegative(data.shape[axis] - stop.bounds()[1])
        if step <= 0 or not width.is_number or not is_inside:
            return None
        data = arrays.take(builder, data, axis, start, larger(-(-width.constant // step), 0), step)
    return strided_slice(builder, data, still)


def pad(builder: Builder, data: Tensor, widths: Sequence[tuple[Size, Size]], mode: str, fill: Operand = 0) -> Tensor:
    """The widths before and after each axis may be negative. `mode` is "constant", "reflect", "edge" or "wrap"."""
    if mode == "constant":
        return arrays.pad(builder, data, widths, fill)
    data = arrays.pad(builder, data, [(smaller(before, 0), smaller(after, 0)) for before, after in widths], 0)
    for axis, (before, after) in enumerate(widths):
        before, after = larger(before, 0), larger(after, 0)
        require(data.shape[axis] != 0 or before == after == 0, "it pads an empty axis with its own elements")
        check_shape([data.shape[axis] + before + after])
        data = arrays.extend(builder, data, axis, before, after, mode)
    return data
