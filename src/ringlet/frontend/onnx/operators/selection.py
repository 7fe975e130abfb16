"""Operators that sort, or that keep as many elements as the data says. Their routines are in selection.h."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ringlet.frontend.onnx.node import Node, Value, operator, require
from ringlet.frontend.onnx.operators.elementwise import where_less
from ringlet.frontend.onnx.precision import converted
from ringlet.kernels import arrays, routines
from ringlet.kernels.arrays import replaced
from ringlet.kernels.bounded import Bounded
from ringlet.kernels.builder import Builder, constant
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
    lookup,
    position,
)
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed


def _flat(builder: Builder, tensor: Tensor) -> Tensor:
    require(tensor.time_axis is None, "it selects from the whole signal, which no stream can do; stream it per call")
    return arrays.reshape(builder, tensor, [tensor.elements])


def _keys(builder: Builder, data: Tensor) -> Tensor:
    """float64 or int64 values in the same order as the data."""
    if data.dtype == np.uint64:
        return arrays.elementwise(builder, lambda x: apply("xor", cast(x, INT64), -(2**63)), data)
    return converted(builder, data, FLOAT64 if data.dtype.kind == "f" else INT64)


def _at_true_positions(builder: Builder, mask: Tensor, axis: int, build: Callable[[Tensor], Tensor]) -> Value:
    """`build(positions)`, with the positions along `axis`."""
    mask = _flat(builder, converted(builder, mask, BOOL))
    if mask.value is not None or not mask.elements:
        return build(constant(np.flatnonzero([] if mask.value is None else mask.value), INT64))
    results = [(INT64, mask.shape), (INT64, (1,))]
    positions, count = routines.call(builder, Routine("true_positions"), [], [(mask, 1)], results, mask.shape)
    return Bounded(build(positions), axis, arrays.reshape(builder, count, ()))


@operator("NonZero")
def nonzero(node: Node) -> list[Value]:
    def coordinates(positions: Tensor) -> Tensor:
        shape = [max(fixed(size), 1) for size in node[0].shape]
        sizes, strides = constant(shape, INT64), constant([math.prod(shape[n + 1 :]) for n in range(len(shape))], INT64)
        return node.compute(
            (len(shape), *positions.shape),
            lambda axis, at: apply("remainder", positions[at] / strides[axis], sizes[axis]),
        )

    return [_at_true_positions(node.builder, node[0], 1, coordinates)]


@operator("Compress")
def compress(node: Node) -> list[Value]:
    builder, mask = node.builder, node[1]
    data, axis = (node[0], node.axis(node[0].rank)) if "axis" in node.attributes else (_flat(builder, node[0]), 0)
    require(mask.rank == 1, "its condition must have one axis")
    mask = arrays.take(builder, mask, 0, 0, min(fixed(mask.shape[0]), fixed(data.shape[axis])))
    return [_at_true_positions(builder, mask, axis, lambda positions: arrays.gather(builder, data, positions, axis))]


@operator("TopK")
def top(node: Node) -> list[Value]:
    builder, data, axis = node.builder, node[0], node.axis(node[0].rank, -1)
    require(axis != data.time_axis, "it sorts all of time, which no stream can do; stream it per call with `window`")
    size, given = fixed(data.shape[axis]), node.optional(1)
    is_open = given is not None and given.value is None
    wanted = size if is_open else node.setting("k", 1)[0]
    require(0 <= wanted <= size, f"it asks for {wanted} of {size} elements")
    if wanted and data.elements:
        keys = _keys(builder, arrays.move_axis(builder, data, axis, data.rank - 1))
        numbers = [size, wanted, int(keys.dtype == FLOAT64), node.attribute("largest", 1)]
        results = [(INT64, [wanted]), (INT64, [size])]
        found, _ = routines.call(builder, Routine("leading_positions"), keys.shape[:-1], [(keys, 1)], results, numbers)
        indices = arrays.move_axis(builder, found, data.rank - 1, axis)
    else:
        indices = node.compute(replaced(data.shape, axis, wanted), lambda *_: position(0))
    values = node.compute(indices.shape, lambda *at: data[replaced(at, axis, lookup(indices[at], size))])
    if not is_open:
        return [values, indices]
    asked = arrays.reshape(builder, node[1], ())[()]
    count = node.compute((), lambda: position(lookup(where_less(asked, 0, size + 1, asked), size + 1)))
    return [Bounded(values, axis, count), Bounded(indices, axis, count)]


@operator("Unique")
def unique(node: Node) -> list[Value]:
    builder = node.builder
    data, axis = (node[0], node.axis(node[0].rank)) if "axis" in node.attributes else (_flat(builder, node[0]), 0)
    size = fixed(data.shape[axis])
    if not size:
        return [data, *[constant([], INT64)] * 3]
    keys = _keys(builder, _flat(builder, arrays.move_axis(builder, data, axis, 0)))
    numbers = [size, keys.elements // size, int(keys.dtype == FLOAT64), node.attribute("sorted", 1)]
    results = [(INT64, [each]) for each in (size, size, size, 1, size)]
    firsts, inverse, repeats, found, _ = routines.call(
        builder, Routine("distinct_rows"), [], [(keys, 1)], results, numbers
    )
    count, values = arrays.reshape(builder, found, ()), arrays.gather(builder, data, firsts, axis)
    return [Bounded(values, axis, count), Bounded(firsts, 0, count), inverse, Bounded(repeats, 0, count)]


def _corners(node: Node) -> Tensor:
    boxes = node[0]

    def element(image: Index, box: Index, part: Index) -> Expression:
        first, second = boxes[image, box, part % 2], boxes[image, box, part % 2 + 2]
        if node.attribute("center_point_box", 0):
            return choose([part - 2], first + second / 2, first - second / 2)
        return choose([part - 2], apply("maximum", first, second), apply("minimum", first, second))

    return node.compute(boxes.shape, element)


@operator("NonMaxSuppression")
def suppress(node: Node) -> list[Value]:
    builder, scores = node.builder, node[1]
    images, classes, size = map(fixed, scores.shape)
    require(node[0].shape == (images, size, 4), f"its boxes must have the shape {[images, size, 4]}")
    require(node[0].dtype == scores.dtype == FLOAT32, "its boxes and scores must be float32")
    most, overlap = (
        arrays.reshape(builder, converted(builder, node.optional(place) or constant(0), dtype), [1])
        for place, dtype in ((2, INT64), (3, FLOAT32))
    )
    room = images * classes * (size if most.value is None else min(size, max(most.value.item(), 0)))
    if not room:
        return [constant(np.zeros((0, 3), INT64))]
    if node.optional(4):
        floor = arrays.reshape(builder, node[4], ())
        scores = arrays.elementwise(builder, lambda x, least: where_less(least, x, x, math.nan), scores, floor)
    operands = [(_corners(node), 3), (_keys(builder, scores), 3), (most, 1), (overlap, 1)]
    results = [(INT64, [room, 3]), (INT64, [1]), (INT64, [size])]
    rows, count, _ = routines.call(
        builder, Routine("suppress_boxes"), [], operands, results, [images, classes, size, room]
    )
    return [Bounded(rows, 0, arrays.reshape(builder, count, ()))]
