"""Operators that sort, or that keep as many elements as the data says. Their routines are in selection.h."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ringlet.kernels import arrays, routines
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.count import Count, most_of
from ringlet.kernels.expression import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Expression,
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
from ringlet.kernels.length import Size, assume_nonnegative, fixed, smaller
from ringlet.kernels.unknowns import at_capacity, capacities, first_entries
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import bounded, only_element, require, require_rank
from ringlet.operators.movement import leading_part, with_shape
from ringlet.operators.scalars import strict_lookup, where_less


def flattened(builder: Builder, tensor: Tensor) -> Tensor:
    require(tensor.time_axis is None, "it selects from the whole signal, which no stream can do; stream it per call")
    return arrays.reshape(builder, tensor, [math.prod(tensor.shape)])


def _sort_keys(builder: Builder, data: Tensor) -> Tensor:
    """float64 or int64 values in the same order as the data."""
    if data.dtype == np.uint64:
        return arrays.elementwise(builder, lambda x: apply("xor", cast(x, INT64), -(2**63)), data)
    return converted(builder, data, FLOAT64 if data.dtype.kind == "f" else INT64)


def _at_true_positions(builder: Builder, mask: Tensor, build: Callable[[Tensor], Tensor]) -> Tensor:
    """`build(positions)`, where those are row-major and count to the capacity of each axis."""
    mask = flattened(builder, at_capacity(builder, converted(builder, mask, BOOL), False))
    if mask.value is not None or not mask.elements:
        return build(constant(np.flatnonzero([] if mask.value is None else mask.value), INT64))
    results = [(INT64, mask.shape), (INT64, (1,))]
    positions, count = routines.call(builder, Routine("true_positions"), [], [(mask, 1)], results, mask.shape)
    return build(first_entries(builder, positions, 0, arrays.reshape(builder, count, ())))


def nonzero(builder: Builder, data: Tensor) -> Tensor:
    """[axis, element]: the coordinates of the elements that are not zero."""

    def coordinates(positions: Tensor) -> Tensor:
        shape = [max(fixed(size), 1) for size in capacities(data.shape)]
        sizes = constant(shape, INT64)
        strides = constant([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], INT64)
        return builder.compute(
            (len(shape), *positions.shape),
            lambda axis, at: apply("remainder", positions[at] / strides[axis], sizes[axis]),
        )

    return _at_true_positions(builder, data, coordinates)


def compress(builder: Builder, data: Tensor, mask: Tensor, axis: int) -> Tensor:
    """The slices for which the mask is true."""
    require(mask.rank == 1, "its condition must have one axis")
    mask = arrays.take(builder, mask, 0, 0, smaller(mask.shape[0], data.shape[axis]))
    return _at_true_positions(builder, mask, lambda positions: arrays.gather(builder, data, positions, axis))


def _sorted_size(data: Tensor, axis: int) -> Size:
    require(axis != data.time_axis, "it sorts all of time, which no stream can do; stream it per call with `window`")
    return data.shape[axis]


def _last_in_order(dtype: np.dtype, descending: bool) -> float:
    if dtype == FLOAT64:
        return -math.inf if descending else math.nan
    return np.iinfo(dtype).min if descending else np.iinfo(dtype).max


def top(builder: Builder, data: Tensor, count: Size, axis: int, *, descending: bool = True) -> tuple[Tensor, Tensor]:
    """The first so many elements in sorted order, and their indices. Equal ones keep their order; NaN is largest."""
    size = _sorted_size(data, axis)
    require(assume_nonnegative(count) and assume_nonnegative(size - count), f"it asks for {count} of {size} elements")
    if count != 0 and 0 not in data.shape:
        keys = _sort_keys(builder, arrays.move_axis(builder, data, axis, data.rank - 1))
        keys = at_capacity(builder, keys, _last_in_order(keys.dtype, descending))
        room = most_of(size)
        most = min(most_of(count), room)
        numbers = [room, most, int(keys.dtype == FLOAT64), int(descending)]
        results = [(INT64, [most]), (INT64, [room])]
        found, _ = routines.call(builder, Routine("leading_positions"), keys.shape[:-1], [(keys, 1)], results, numbers)
        found = arrays.move_axis(builder, found, data.rank - 1, axis)
        indices = builder.compute(replaced(data.shape, axis, count), lambda *at: found[at])
    else:
        indices = builder.compute(replaced(data.shape, axis, count), lambda *_: position(0))
    values = builder.compute(indices.shape, lambda *at: data[replaced(at, axis, lookup(indices[at], size))])
    return values, indices


def top_by_data(
    builder: Builder, data: Tensor, count: Tensor, axis: int, *, descending: bool = True
) -> tuple[Tensor, Tensor]:
    """As `top`, with a count that is known only at run time. One that the axis cannot give fails the run."""
    size = _sorted_size(data, axis)
    values, indices = top(builder, data, size, axis, descending=descending)
    checked = builder.compute((), lambda: position(strict_lookup(only_element(count, "count"), size + 1)))
    return first_entries(builder, values, axis, checked), first_entries(builder, indices, axis, checked)


def _keys_of_slices(builder: Builder, data: Tensor, axis: int) -> Tensor:
    """A row for each slice. Those past a count are all the same, and sort after any real one."""
    size = data.shape[axis]
    slices = at_capacity(builder, arrays.move_axis(builder, data, axis, 0), 0)
    keys = _sort_keys(builder, flattened(builder, slices))
    keys = arrays.reshape(builder, keys, (slices.shape[0], math.prod(slices.shape[1:])))
    if not isinstance(size, Count):
        return keys
    is_junk = builder.compute((keys.shape[0], 1), lambda row, _: choose([row - size], literal(1, keys.dtype), 0))
    return arrays.concatenate(builder, [is_junk, keys], 1)


def unique(builder: Builder, data: Tensor, axis: int, *, is_sorted: bool = True) -> list[Tensor]:
    """The distinct slices, where each first occurs, the number of every slice among them, and how often each occurs."""
    size = bounded(data.shape[axis])
    if size == 0:
        return [data, *[constant([], INT64)] * 3]
    keys, room = _keys_of_slices(builder, data, axis), most_of(size)
    numbers = [room, keys.shape[1], int(keys.dtype == FLOAT64), int(is_sorted)]
    results = [(INT64, [length]) for length in (room, room, room, 1, room)]
    firsts, inverse, repeats, found, _ = routines.call(
        builder, Routine("distinct_rows"), [], [(keys, 2)], results, numbers
    )
    has_junk = cast(apply("less", position(size), room), INT64)
    count = builder.compute((), lambda: found[0] - has_junk)
    firsts = first_entries(builder, firsts, 0, count)
    return [
        arrays.gather(builder, data, firsts, axis),
        firsts,
        leading_part(builder, inverse, [size]),
        first_entries(builder, repeats, 0, count),
    ]


def _corners(builder: Builder, boxes: Tensor, are_centred: bool) -> Tensor:
    def element(image: Index, box: Index, part: Index) -> Expression:
        first, second = boxes[image, box, part % 2], boxes[image, box, part % 2 + 2]
        if are_centred:
            return choose([part - 2], first + second / 2, first - second / 2)
        return choose([part - 2], apply("maximum", first, second), apply("minimum", first, second))

    return builder.compute(boxes.shape, element)


def suppress_non_maxima(
    builder: Builder,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor,
    overlap: Tensor,
    least_score: Tensor | None,
    *,
    are_centred: bool = False,
) -> Tensor:
    """Rows of (image, class, box), for scores of the shape [images, classes, boxes].

    A box is two opposite corners, or a centre and a size. Each class keeps `most` boxes at most, and drops those whose
    intersection over union with a better one is above `overlap`.
    """
    require_rank(scores, 3, "scores")
    shape = [scores.shape[0], scores.shape[2], 4]
    boxes = at_capacity(builder, with_shape(builder, boxes, shape, f"its boxes must have the shape {shape}"), 0)
    scores = at_capacity(builder, scores, math.nan)  # which is never picked
    images, classes, size = map(fixed, scores.shape)
    require(boxes.dtype == scores.dtype == FLOAT32, "its boxes and scores must be float32")
    most = arrays.reshape(builder, converted(builder, most, INT64), [1])
    overlap = arrays.reshape(builder, converted(builder, overlap, FLOAT32), [1])
    room = images * classes * (size if most.value is None else min(size, max(fixed(most.value.item()), 0)))
    if not room:
        return constant(np.zeros((0, 3), INT64))
    if least_score:
        floor = arrays.reshape(builder, least_score, ())
        scores = arrays.elementwise(builder, lambda x, least: where_less(least, x, x, math.nan), scores, floor)
    operands = [(_corners(builder, boxes, are_centred), 3), (_sort_keys(builder, scores), 3), (most, 1), (overlap, 1)]
    results = [(INT64, [room, 3]), (INT64, [1]), (INT64, [size])]
    numbers = [images, classes, size, room]
    rows, count, _ = routines.call(builder, Routine("suppress_boxes"), [], operands, results, numbers)
    return first_entries(builder, rows, 0, arrays.reshape(builder, count, ()))
