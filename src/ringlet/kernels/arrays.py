"""Whole-tensor operations that only move elements, for front ends to build on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from ringlet.errors import CannotStreamError, MisfitError, RefusalError
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.count import Count
from ringlet.kernels.expression import (
    Expression,
    Load,
    Operand,
    Place,
    Tensor,
    choose,
    literal,
    lookup,
    position,
    rewrite,
)
from ringlet.kernels.formulas import formula_at
from ringlet.kernels.index import Index, IndexLike, as_index, flatten, unflatten, within
from ringlet.kernels.length import (
    Length,
    Size,
    Symbolic,
    assume_equal,
    assume_nonnegative,
    fixed,
    is_less_assuming_long,
    nominal,
    slope,
    unequal,
)
from ringlet.kernels.reshaping import is_irregular, reshape_irregular
from ringlet.kernels.tables import as_formula

Item = TypeVar("Item")

_MOST_SIGNALS = 32  # that one reshape lays end to end


def replaced(items: Sequence[Item], axis: int, *new: Item) -> tuple[Item, ...]:
    """The items with the one at `axis` replaced by any number of others."""
    return (*items[:axis], *new, *items[axis + 1 :])


class RateError(CannotStreamError):
    """Two streamed tensors meet, and one has `ratio` times the frames of the other."""

    ratio = Fraction(1)


def _mismatch(problem: str, pairs: Sequence[tuple[Size, Size]]) -> RefusalError:
    """The refusal of pairs of sizes that must be equal."""
    if not (rates := {slope(size) for pair in pairs for size in pair} - {0}):
        uses_length = any(isinstance(size, Length) for pair in pairs for size in pair)
        return CannotStreamError(problem) if uses_length else MisfitError(problem)
    if len(rates) == 1:
        return unequal(f"{problem}; T is the signal's length", pairs)
    error = RateError(f"{problem}; T is the signal's length")
    error.ratio = max(rates) / min(rates)
    return error


def _merged_counts(sizes: set[Size]) -> set[Size]:
    """Counts that must be equal become one size: a number if there is one, or else the one with the least capacity."""
    if len(sizes) < 2 or not any(isinstance(size, Count) for size in sizes):
        return sizes
    best = min(sizes, key=lambda size: (isinstance(size, Count), nominal(size), len(repr(size)), repr(size)))
    return {best} if all(assume_equal(best, size) for size in sizes) else sizes


def broadcast_shape(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        distinct = _merged_counts(set(sizes) - {1})
        if len(distinct) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise _mismatch(f"the shapes {listed} do not match", list(itertools.pairwise(distinct)))
        result.append(distinct.pop() if distinct else 1)
    return tuple(reversed(result))


def broadcast_read(tensor: Tensor, indices: Sequence[Index]) -> Expression:
    return tensor[indices[len(indices) - tensor.rank :]]


def elementwise(builder: Builder, function: Callable[..., Expression], *tensors: Tensor) -> Tensor:
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    return builder.compute(shape, lambda *indices: function(*(broadcast_read(tensor, indices) for tensor in tensors)))


def transpose(builder: Builder, tensor: Tensor, order: Sequence[int]) -> Tensor:
    if sorted(order) != list(range(tensor.rank)):
        raise MisfitError(f"{list(order)} is not an order of {tensor.rank} axes")
    return builder.compute(
        [tensor.shape[axis] for axis in order], lambda *at: tensor[(at[order.index(axis)] for axis in range(len(at)))]
    )


def move_axis(builder: Builder, tensor: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(tensor.rank) if axis != source]
    order.insert(destination, source)
    return transpose(builder, tensor, order)


def take(builder: Builder, tensor: Tensor, axis: int, start: IndexLike, count: Size, step: int = 1) -> Tensor:
    return builder.compute(
        replaced(tensor.shape, axis, count), lambda *at: tensor[replaced(at, axis, at[axis] * step + start)]
    )


def pick(builder: Builder, tensor: Tensor, axis: int, place: Size) -> Tensor:
    """One slice, without its axis."""
    return builder.compute(replaced(tensor.shape, axis), lambda *at: tensor[(*at[:axis], place, *at[axis:])])


def reshape(builder: Builder, tensor: Tensor, shape: Sequence[Size]) -> Tensor:
    if is_irregular(shape) or is_irregular(tensor.shape):
        return reshape_irregular(builder, tensor, shape)
    if math.prod(shape) != math.prod(tensor.shape):
        advice = ""
        if tensor.time_axis is not None:
            advice = (
                ", where T is the signal's length. The exporter seems to have frozen the length of its example into "
                "this node; export with a dynamic time axis (in PyTorch, try dynamo=False), or stream per call with "
                "`window` set to that length"
            )
        problem = f"it cannot turn the shape {list(tensor.shape)} into {list(shape)}{advice}"
        raise unequal(problem, [(math.prod(shape), math.prod(tensor.shape))])
    if 0 in shape and not any(isinstance(size, Length) for size in shape):
        return builder.compute(shape, lambda *_: literal(0, tensor.dtype))
    if tensor.value is not None:
        return Tensor(builder.name, tensor.dtype, tuple(shape), tensor.value.reshape([fixed(size) for size in shape]))
    # Axes before time and axes from time on are reshaped apart, since time may only be outermost in its group.
    old = 0 if tensor.time_axis is None else tensor.time_axis  # without time, all axes are one group
    new = next((axis for axis, size in enumerate(shape) if isinstance(size, Length)), 0)
    if math.prod(map(fixed, shape[:new])) != math.prod(map(fixed, tensor.shape[:old])):
        return _reshape_across_signals(builder, tensor, shape, old, new)

    def element(*at: Index) -> Expression:
        before = unflatten(flatten(at[:new], shape[:new]), tensor.shape[:old])
        return tensor[before + unflatten(flatten(at[new:], shape[new:]), tensor.shape[old:])]

    return builder.compute(shape, element)


def _reshape_across_signals(builder: Builder, tensor: Tensor, shape: Sequence[Size], old: int, new: int) -> Tensor:
    """Lays whole signals end to end, or cuts one into several. `old` and `new` are the time axes.

    Neither can stream alone. But one after the other they may only shift each signal, as TensorFlow's overlap-add does.
    """
    old_count, new_count = math.prod(map(fixed, tensor.shape[:old])), math.prod(map(fixed, shape[:new]))
    fewer, more = sorted((old_count, new_count))
    if not fewer or more % fewer or more // fewer > _MOST_SIGNALS:
        raise CannotStreamError(
            f"turning {list(tensor.shape)} into {list(shape)} lays whole signals end to end, which no stream can do; "
            "put the time axis first before reshaping"
        )
    parts = more // fewer
    width = math.gcd(math.prod(map(fixed, tensor.shape[old + 1 :])), math.prod(map(fixed, shape[new + 1 :])))
    frames = math.prod(tensor.shape[old:] if old_count == more else shape[new:]) // width  # of one part
    if old_count == more:
        apart = reshape(builder, tensor, (fewer, parts, frames, width))
        result = concatenate(builder, [pick(builder, apart, 1, part) for part in range(parts)], 1)
    else:
        whole = reshape(builder, tensor, (fewer, frames * parts, width))
        result = stack(builder, [_signal_from(builder, whole, frames * part, frames) for part in range(parts)], 1)
    return reshape(builder, result, shape)


def _signal_from(builder: Builder, joined: Tensor, start: Size, frames: Size) -> Tensor:
    """A slice along the second axis, which reads what the signals were joined from wherever that can be told."""

    def source(load: Load, place: Place) -> Expression:
        view = builder.producer(load.tensor)
        is_one_of_the_signals = load.tensor.time_axis is None or slope(load.tensor.frame_count) < slope(joined.shape[1])
        if view is None or not view.is_view:
            return load
        if is_one_of_the_signals and not any(index.uses_length for index in load.indices):
            return load
        return rewrite(view.at(load.indices, place), replace=source, place=place)

    def element(outer: Index, frame: Index, inner: Index) -> Expression:
        return rewrite(joined[outer, frame + start, inner], replace=source)

    return builder.compute(replaced(joined.shape, 1, frames), element)


def concatenate(builder: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    first = tensors[0]
    is_alike = all((tensor.rank, tensor.dtype) == (first.rank, first.dtype) for tensor in tensors)
    pairs = (pair for tensor in tensors for pair in zip(replaced(tensor.shape, axis), replaced(first.shape, axis)))
    if not is_alike or not all(itertools.starmap(assume_equal, pairs)):
        listed = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors)
        sides = [replaced(tensor.shape, axis) for tensor in tensors]
        raise _mismatch(f"it cannot join {listed}", [pair for side in sides for pair in zip(side, sides[0])])
    tensors = [tensor for tensor in tensors if tensor.shape[axis] != 0] or [first]
    starts: list[Any] = list(itertools.accumulate((tensor.shape[axis] for tensor in tensors), initial=0))

    def element(at: Sequence[Index], low: int, high: int) -> Expression:
        if high - low == 1:
            return tensors[low][replaced(at, axis, at[axis] - starts[low])]
        middle = (low + high) // 2
        return choose([at[axis] - starts[middle]], element(at, middle, high), element(at, low, middle))

    return builder.compute(replaced(first.shape, axis, starts[-1]), lambda *at: element(at, 0, len(tensors)))


def stack(builder: Builder, tensors: Sequence[Tensor], axis: int) -> Tensor:
    parts = [reshape(builder, tensor, (*tensor.shape[:axis], 1, *tensor.shape[axis:])) for tensor in tensors]
    return concatenate(builder, parts, axis)


def pad(builder: Builder, tensor: Tensor, widths: Sequence[tuple[Size, Size]], fill: Operand) -> Tensor:
    """Widths belong to the last axes, and may be negative."""
    widths = [(0, 0)] * (tensor.rank - len(widths)) + list(widths)
    if all(width == (0, 0) for width in widths):
        return tensor

    def element(*at: Index) -> Expression:
        source = [index - before for index, (before, _) in zip(at, widths)]
        inside = [condition for index, size in zip(source, tensor.shape) for condition in within(index, 0, size)]
        return choose(inside, tensor[source], fill)

    return builder.compute([size + before + after for size, (before, after) in zip(tensor.shape, widths)], element)


def extend(builder: Builder, tensor: Tensor, axis: int, before: Size, after: Size, mode: str) -> Tensor:
    """Pads one axis with its own elements: "reflect", "edge" or "wrap"."""
    size = tensor.shape[axis]
    if before == 0 and after == 0:
        return tensor
    if mode != "edge" and not all(assume_nonnegative(size - (mode == "reflect") - width) for width in (before, after)):
        sources = np.pad(np.arange(fixed(size)), (fixed(before), fixed(after)), mode)  # type: ignore[call-overload]
        return gather(builder, tensor, constant(sources), axis)

    def element(*at: Index) -> Expression:
        index = at[axis] - before
        left, right = {
            "reflect": (-index, -index + (size - 1) * 2),
            "edge": (as_index(0), as_index(size - 1)),
            "wrap": (index + size, index - size),
        }[mode]
        first, middle, last = (tensor[replaced(at, axis, source)] for source in (left, index, right))
        return choose([index], choose([index - size], last, middle), first)

    return builder.compute(replaced(tensor.shape, axis, size + before + after), element)


def index_reader(builder: Builder, indices: Tensor, size: Size) -> Callable[[Sequence[Index]], Index]:
    """How to read indices along an axis of some size. Those in a regular pattern become arithmetic."""
    table = indices.value
    if table is not None and table.size == 1 and (table.dtype == object or isinstance(size, Symbolic)):
        only = table.flat[0] if table.dtype == object else int(table.flat[0])
        place = only + size if is_less_assuming_long(only, 0) else only
        if not (assume_nonnegative(place) and assume_nonnegative(size - 1 - place)):
            raise MisfitError(f"the index {only} is outside an axis of size {size}")
        return lambda _: as_index(place)
    if table is not None and table.size and table.dtype != object and not slope(size) and not isinstance(size, Count):
        if table.min() < -fixed(size) or table.max() >= fixed(size):
            raise MisfitError(f"an index is outside an axis of size {size}")
        if formula := as_formula(table.astype(np.int64) % fixed(size)):
            return formula

    def read(at: Sequence[Index]) -> Index:
        index = None if table is not None else formula_at(builder, indices, at)
        return lookup(indices[at] if index is None else position(index), size)

    return read


def gather(builder: Builder, tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
    read, stop = index_reader(builder, indices, tensor.shape[axis]), axis + indices.rank
    return builder.compute(
        replaced(tensor.shape, axis, *indices.shape), lambda *at: tensor[(*at[:axis], read(at[axis:stop]), *at[stop:])]
    )
