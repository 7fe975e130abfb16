"""Operators that write at indices given as tensors.

Without a `reduction`, an update replaces what is there, and the last of several wins. With "sum", "product", "max",
"min" or "mean", the updates are joined with the data's own element.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels import arrays, routines
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.count import Count
from ringlet.kernels.expression import (
    FLOAT64,
    INT64,
    Expression,
    Operand,
    Routine,
    Tensor,
    apply,
    choose,
    lookup,
    position,
    reduce_over,
)
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index, IndexLike, as_index, flatten, unflatten, within
from ringlet.kernels.length import Length, Size, assume_nonnegative, fixed
from ringlet.kernels.tables import as_formula
from ringlet.kernels.unknowns import at_capacity
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import assume_shape, bounded, require, require_same_type
from ringlet.operators.gathering import coordinate_readers, require_indices_fit
from ringlet.operators.regular_scattering import Target, scatter_regularly
from ringlet.operators.scalars import strict_lookup, where_equal, where_less

_LARGEST_TABLE_GROWTH = 8
_ALONG_TIME = (
    "its indices along time are not evenly spaced frames, so it may write to any frame; "
    "stream the model per call with `window`, or cut the graph before this node with `outputs`"
)


def scatter_elements(
    builder: Builder, data: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str | None = None
) -> Tensor:
    """The counterpart of `gather_elements`."""
    require_indices_fit(data, indices, axis)
    updates = movement.with_shape(builder, updates, indices.shape, "its indices and updates differ in shape")
    require_same_type(data, updates)
    read = arrays.index_reader(builder, indices, data.shape[axis])

    def target(at: Sequence[Index]) -> Sequence[Index]:
        return replaced(at, axis, read(at))

    if data.time_axis in (None, axis):
        return _scatter(builder, data, updates, data.rank, target, reduction)
    assert data.time_axis is not None
    require(indices.shape[data.time_axis] == data.frame_count, _ALONG_TIME)
    require(reduction != "mean", "in a stream it cannot average; scatter sums and counts, and divide them")

    def element(*at: Index) -> Expression:
        def writer(number: Index) -> Expression:
            return where_equal(position(read(replaced(at, axis, number))), position(at[axis]), position(number), -1)

        def term(number: Index) -> Expression:
            return where_less(
                writer(number), 0, neutral_value(str(reduction), data.dtype), updates[replaced(at, axis, number)]
            )

        if reduction is None:
            last = reduce_over("max", [indices.shape[axis]], writer)
            new = where_less(last, 0, data[at], updates[replaced(at, axis, lookup(last, indices.shape[axis]))])
        else:
            new = apply(REDUCTIONS[reduction], data[at], reduce_over(reduction, [indices.shape[axis]], term))
        is_covered = replaced([-index + (size - 1) for index, size in zip(at, indices.shape)], axis)
        return choose(is_covered, new, data[at])

    return builder.compute(data.shape, element)


def scatter_slices(
    builder: Builder, data: Tensor, indices: Tensor, updates: Tensor, reduction: str | None = None
) -> Tensor:
    """The counterpart of `gather_slices`."""
    readers = coordinate_readers(builder, indices, data.shape)
    wanted = indices.shape[:-1] + data.shape[len(readers) :]
    updates = movement.with_shape(builder, updates, wanted, f"its updates have the wrong shape, {list(updates.shape)}")
    require_same_type(data, updates)
    return _scatter(builder, data, updates, len(readers), lambda at: [read(at) for read in readers], reduction)


def scatter_along(
    builder: Builder, data: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str | None = None
) -> Tensor:
    """Each index names a whole slice along the axis."""
    rows, new_rows = (arrays.move_axis(builder, tensor, axis, 0) for tensor in (data, updates))
    coordinates = arrays.reshape(builder, indices, (math.prod(indices.shape), 1))
    return arrays.move_axis(builder, scatter_slices(builder, rows, coordinates, new_rows, reduction), 0, axis)


def _scatter(
    builder: Builder, data: Tensor, updates: Tensor, depth: int, target: Target, reduction: str | None
) -> Tensor:
    """Each update is a slice of the data, and its target is the first `depth` indices of that slice."""
    if reduction == "mean":
        return _scatter_mean(builder, data, updates, depth, target)
    listed = updates.shape[: updates.rank - (data.rank - depth)]
    is_streamed = any(isinstance(size, Length) for size in (*listed, *data.shape[:depth]))
    if is_streamed:
        regular = scatter_regularly(builder, data, updates, listed, target, reduction)
        if regular is None:
            raise MisfitError(_ALONG_TIME)
        return regular
    if any(isinstance(size, Count) for size in (*listed, *data.shape)):
        return _scatter_varying(builder, data, updates, listed, target, reduction)
    count = math.prod(map(fixed, listed))
    sizes = [fixed(size) for size in data.shape[:depth]]
    if not count or not data.elements:
        return data
    targets = builder.compute([count], lambda number: position(flatten(target(unflatten(number, listed)), sizes)))
    low, high = [0] * depth, sizes
    if (
        targets.value is not None
        and depth
        and (reduction is None or data.time_axis is not None or _has_few_collisions(targets.value, sizes))
    ):
        low, high, sources = _known_sources(targets.value, sizes, keeps_all=reduction is not None)
    elif reduction is None:
        results, numbers = [(INT64, [*sizes, 1])], [count, math.prod(sizes)]
        (sources,) = routines.call(builder, routines.LAST_WRITERS, [], [(targets, 1)], results, numbers)
    else:
        return _join_in_order(builder, data, updates, targets, reduction)
    formula = as_formula(sources.value) if sources.value is not None and sources.value.min() >= 0 else None

    def element(*at: Index) -> Expression:
        local = [index - start for index, start in zip(at, low)]

        def update(number: IndexLike, absent: Operand) -> Expression:
            source = sources[(*local, number)]
            chosen = formula((*local, as_index(number))) if formula else lookup(source, count)
            value = updates[(*unflatten(chosen, listed), *at[depth:])]
            return value if formula else where_less(source, 0, absent, value)

        if reduction is None:
            new = update(0, data[at])
        else:
            neutral = neutral_value(reduction, data.dtype)
            joined = reduce_over(reduction, sources.shape[-1:], lambda number: update(number, neutral))
            new = apply(REDUCTIONS[reduction], data[at], joined)
        in_box = [condition for bounds in zip(at, low, high) for condition in within(*bounds)]
        return choose(in_box, new, data[at])

    return builder.compute(data.shape, element)


def _scatter_varying(
    builder: Builder, data: Tensor, updates: Tensor, listed: Sequence[Size], target: Target, reduction: str | None
) -> Tensor:
    """Works at the capacity. The updates past a count go to a spare row, which is then cut off."""
    depth = data.rank - (updates.rank - len(listed))
    room = at_capacity(builder, data, 0)
    sizes = [fixed(size) for size in room.shape[:depth]]
    rows = math.prod(sizes)
    numbers = builder.compute(listed, lambda *at: position(flatten(target(at), sizes)))
    numbers = at_capacity(builder, numbers, rows)
    flat = arrays.reshape(builder, room, (rows, *room.shape[depth:]))
    flat = arrays.pad(builder, flat, [(0, 1)] + [(0, 0)] * (flat.rank - 1), 0)
    filled = at_capacity(builder, updates, 0)
    result = _scatter(builder, flat, filled, 1, lambda at: [lookup(numbers[at], rows + 1)], reduction)
    return builder.compute(data.shape, lambda *at: result[(flatten(at[:depth], sizes), *at[depth:])])


def _has_few_collisions(targets: np.ndarray, sizes: list[int]) -> bool:
    """Whether a table with a row for each place, as long as the most updates that one gets, stays small."""
    _, repeats = np.unique(targets, return_counts=True)
    places = math.prod(sizes)
    return int(repeats.max()) * places <= _LARGEST_TABLE_GROWTH * (places + len(targets))


def _join_in_order(builder: Builder, data: Tensor, updates: Tensor, targets: Tensor, reduction: str) -> Tensor:
    """Joins one update after another with the slice of the data that has its target's number."""
    dtype = data.dtype
    if dtype.kind != "f":  # unsigned sums and products wrap, to the same bits
        dtype = INT64 if dtype.kind == "i" and reduction in ("max", "min") else np.dtype(np.uint64)
    count = fixed(targets.shape[0])
    width = updates.elements // count
    operands = [(arithmetic.converted(builder, part, dtype), part.rank) for part in (data, updates)]
    routine = Routine(f"scatter_{reduction}_{dtype.kind}{8 * dtype.itemsize}")
    numbers = [data.elements, count, width]
    (joined,) = routines.call(builder, routine, [], [*operands, (targets, 1)], [(dtype, data.shape)], numbers)
    return arithmetic.converted(builder, joined, data.dtype)


def _scatter_mean(builder: Builder, data: Tensor, updates: Tensor, depth: int, target: Target) -> Tensor:
    require(data.dtype.kind == "f", "it can average only floating-point numbers; cast its data and updates")
    wide_data, wide_updates = (arithmetic.converted(builder, part, FLOAT64) for part in (data, updates))
    data_ones, update_ones = (movement.full(builder, part.shape, 1, FLOAT64) for part in (data, updates))
    total = _scatter(builder, wide_data, wide_updates, depth, target, "sum")
    count = _scatter(builder, data_ones, update_ones, depth, target, "sum")
    return arithmetic.converted(builder, arithmetic.combine(builder, "divide", total, count), data.dtype)


def _known_sources(targets: np.ndarray, sizes: list[int], keeps_all: bool) -> tuple[list[int], list[int], Tensor]:
    """The box that the targets lie in, and for each place in it the updates that go there, padded with -1.

    Assigning to a slice gives a table that is plain arithmetic, through which states are followed.
    """
    places = np.stack(np.unravel_index(targets, sizes), 1)
    low, high = places.min(0), places.max(0) + 1
    order = np.argsort(targets, kind="stable")
    ranks = (np.arange(len(targets)) - np.searchsorted(targets[order], targets[order])) * keeps_all
    shape = [*(high - low).tolist(), int(ranks.max()) + 1]
    check_shape(shape)
    sources = np.full(shape, -1)
    np.maximum.at(sources, (*(places[order] - low).T, ranks), order)
    return low.tolist(), high.tolist(), constant(sources)


def update_cache(
    builder: Builder, cache: Tensor, update: Tensor, starts: Tensor, axis: int, *, is_circular: bool = False
) -> Tensor:
    """Writes the update along an axis, from a start of its own for each index of the first axis."""
    require(axis and update.rank == cache.rank, "its update does not fit")
    size, count = bounded(cache.shape[axis]), bounded(update.shape[axis])
    require(assume_nonnegative(size - count), "its update does not fit")
    update = movement.with_shape(builder, update, replaced(cache.shape, axis, count), "its update does not fit")
    require(assume_shape(starts, cache.shape[:1]), "it needs one index for each sequence")
    room = size - count + 1

    def target(at: Sequence[Index]) -> Sequence[Index]:
        start = starts[at[0]]
        if is_circular:
            return (*at[:axis], lookup(apply("modulo", start + position(at[axis]), position(size)), size))
        return (*at[:axis], strict_lookup(start, room) + at[axis])

    return _scatter(builder, cache, update, axis + 1, target, None)
