"""Operators that make, measure or rearrange tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringlet.frontend.onnx.node import Node, Value, distinct_axes, normal_axis, operator, require
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels import arrays, routines, symbolic
from ringlet.kernels.bounded import Bounded
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import (
    BOOL,
    FLOAT32,
    INT64,
    Expression,
    Routine,
    Tensor,
    apply,
    cast,
    choose,
    literal,
    position,
)
from ringlet.kernels.index import Index
from ringlet.kernels.length import Length, Size, fixed, larger, smaller

_OPEN_END = 10**9  # exporters write "to the end" as this, or as the largest 32- or 64-bit integer


def _sizes(values: Sequence[Size] | Size) -> Tensor:
    array = np.array(values, object)
    return Tensor("sizes", INT64, array.shape, symbolic.settled(array, INT64))


@operator("Constant")
def constant_value(node: Node) -> Tensor:
    ((name, value),) = node.attributes.items()
    types = {"value": None, "value_float": FLOAT32, "value_floats": FLOAT32, "value_int": INT64, "value_ints": INT64}
    require(name in types, f"a constant given as {name} is not supported")
    return constant(value, types[name], node.builder.name)


@operator("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value", np.zeros(1, FLOAT32))
    return node.compute(node.setting("shape", 0), lambda *_: literal(value.flat[0], value.dtype))


@operator("EyeLike")
def eye(node: Node) -> Tensor:
    dtype = element_type(node.attribute("dtype")) if "dtype" in node.attributes else node[0].dtype

    def element(row: Index, column: Index) -> Expression:
        above = column - row - node.attribute("k", 0)
        return choose([above, -above], literal(1, dtype), 0)

    return node.compute(node[0].shape, element)


@operator("Trilu")
def triangle(node: Node) -> Tensor:
    data, shift = node[0], node.optional(1) or constant(0, INT64)

    def element(*at: Index) -> Expression:
        sides = shift[[0] * shift.rank], position(at[-1] - at[-2])
        return apply("where", apply("less_equal", *sides[:: 1 if node.attribute("upper", 1) else -1]), data[at], 0)

    return node.compute(data.shape, element)


@operator("BitCast")
def reinterpret(node: Node) -> Tensor:
    data, dtype = node[0], element_type(node.attribute("to"))
    require(dtype.itemsize == data.dtype.itemsize, f"{data.dtype} and {dtype} differ in width")
    if data.value is not None:
        return constant(data.value.view(dtype))
    if (dtype.kind != "f" and data.dtype.kind != "f") or not data.elements:
        return node.call("Cast", data, to=node.attribute("to"))
    outer = 0 if data.time_axis is None else data.time_axis + 1
    batch, count = data.shape[:outer], math.prod(map(fixed, data.shape[outer:]))
    rows, memcpy = arrays.reshape(node.builder, data, (*batch, count)), Routine("copy_bytes")
    (copy,) = routines.call(node.builder, memcpy, batch, [(rows, 1)], [(dtype, [count])], [count * dtype.itemsize])
    return arrays.reshape(node.builder, copy, data.shape)


@operator("Identity")
def identity(node: Node) -> list[Value]:
    return [node.inputs[0]]


@operator("Dropout")
def dropout(node: Node) -> list[Value]:
    is_random = any(node.setting("training_mode", 2, [False])) and any(node.setting("ratio", 1, [0.5]))
    require(not is_random, "it is in training mode, which is random; export the model for inference")
    return [node[0], node.compute(node[0].shape, lambda *_: literal(True, BOOL))]


@operator("Shape")
def shape(node: Node) -> Tensor:
    value, part = node.inputs[0], slice(node.attribute("start", 0), node.attribute("end", None))
    if not isinstance(value, Bounded):
        return _sizes(node[0].shape[part])
    sizes = arrays.replaced([_sizes(each) for each in value.tensor.shape], value.axis, value.count)[part]
    return arrays.stack(node.builder, sizes, 0) if sizes else _sizes([])


@operator("Size")
def size(node: Node) -> Tensor:
    if isinstance(value := node.inputs[0], Bounded):
        return node.call("Mul", value.count, _sizes(math.prod(arrays.replaced(value.tensor.shape, value.axis))))
    return _sizes(math.prod(node[0].shape))


@operator("Range")
def counting(node: Node) -> Tensor:
    start, limit, step = (node.known(place).item() for place in range(3))
    if node[0].dtype.kind != "f":
        count = larger(-((start - limit) // step), 0)
        return node.compute([count], lambda at: cast(position(at * step + start), node[0].dtype))
    ceiling = symbolic.function("ceil", 1, INT64)
    if isinstance(limit, symbolic.Ratio):
        count = ceiling(
            symbolic.function("divide", 2, FLOAT32)(symbolic.function("subtract", 2, FLOAT32)(limit, start), step)
        )
    else:
        count = math.ceil((limit - start) / step)
    return node.compute([larger(count, 0)], lambda at: cast(position(at), node[0].dtype) * step + start)


@operator("Reshape")
def reshape(node: Node) -> Tensor:
    data, sizes = node[0], node.setting("shape", 1)
    if not node.attribute("allowzero", 0):
        sizes = [data.shape[axis] if each == 0 else each for axis, each in enumerate(sizes)]
    if -1 in sizes:
        sizes[sizes.index(-1)] = math.prod(data.shape) // math.prod(each for each in sizes if each != -1)
    return arrays.reshape(node.builder, data, sizes)


@operator("Flatten")
def flatten(node: Node) -> Tensor:
    sizes: Any = node[0].shape
    axis = node.attribute("axis", 1)
    require(abs(axis) <= len(sizes), f"there is no axis {axis} in a tensor of rank {len(sizes)}")
    return arrays.reshape(node.builder, node[0], (math.prod(sizes[:axis]), math.prod(sizes[axis:])))


@operator("Squeeze")
def squeeze(node: Node) -> Tensor:
    data = node[0]
    units = [axis for axis, each in enumerate(data.shape) if each == 1]
    axes = {normal_axis(axis, data.rank) for axis in node.setting("axes", 1, units)}
    require(axes <= set(units), f"it cannot remove the axes {sorted(axes)} from the shape {list(data.shape)}")
    return arrays.reshape(node.builder, data, [each for axis, each in enumerate(data.shape) if axis not in axes])


@operator("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    sizes, axes = list(node[0].shape), node.setting("axes", 1)
    for axis in sorted(distinct_axes(axes, len(sizes) + len(axes))):
        sizes.insert(axis, 1)
    return arrays.reshape(node.builder, node[0], sizes)


@operator("Transpose")
def transpose(node: Node) -> Tensor:
    return arrays.transpose(node.builder, node[0], node.attribute("perm", list(reversed(range(node[0].rank)))))


@operator("Expand")
def expand(node: Node) -> Tensor:
    sizes = arrays.broadcast_shape(node[0].shape, node.setting("shape", 1))
    return node.compute(sizes, lambda *at: arrays.broadcast_read(node[0], at))


@operator("Tile")
def tile(node: Node) -> Tensor:
    data, repeats = node[0], node.setting("repeats", 1)

    def element(*at: Index) -> Expression:
        return data[
            (index if times == 1 else index % fixed(each) for index, each, times in zip(at, data.shape, repeats))
        ]

    return node.compute([each * times for each, times in zip(data.shape, repeats, strict=True)], element)


@operator("Concat")
def concatenate(node: Node) -> Tensor:
    return arrays.concatenate(node.builder, node.inputs, node.axis(node[0].rank))


def split_along(node: Node, axis: int, counts: Sequence[Any]) -> list[Tensor]:
    require(sum(counts) == node[0].shape[axis], f"the parts {list(counts)} do not add up to {node[0].shape[axis]}")
    starts = itertools.accumulate(counts, initial=0)
    return [arrays.take(node.builder, node[0], axis, start, count) for start, count in zip(starts, counts)]


@operator("Split")
def split(node: Node) -> list[Tensor]:
    axis, parts = node.axis(node[0].rank, 0), node.output_count
    counts = node.setting("split", 1, None)
    if not counts:
        each = -(-node[0].shape[axis] // parts)
        counts = [each] * (parts - 1) + [node[0].shape[axis] - each * (parts - 1)]
    return split_along(node, axis, counts)


def _slice_bound(bound: Size, extent: Size, low: Size, high: Size) -> Size:
    if isinstance(extent, Length) and not isinstance(bound, Length) and abs(bound) >= _OPEN_END:
        return high if bound > 0 else low
    return smaller(larger(bound + extent if bound < 0 else bound, low), high)


@operator("Slice")
def slicing(node: Node) -> Tensor:
    data, starts, stops = node[0], node.setting("starts", 1), node.setting("ends", 2)
    axes = distinct_axes(node.setting("axes", 3, list(range(len(starts)))), data.rank)
    sizes, firsts, strides = list(data.shape), [0] * data.rank, [1] * data.rank
    for axis, start, stop, step in zip(axes, starts, stops, node.setting("steps", 4, [1] * len(starts)), strict=True):
        extent, backward = data.shape[axis], step < 0
        first: Any = _slice_bound(start, extent, 0, extent - backward)
        sizes[axis] = larger(-((first - _slice_bound(stop, extent, -backward, extent - backward)) // step), 0)
        firsts[axis], strides[axis] = first, step
    return node.compute(sizes, lambda *at: data[(i * step + first for i, step, first in zip(at, strides, firsts))])


@operator("Pad")
def pad(node: Node) -> Tensor:
    data, pads, mode = node[0], node.setting("pads", 1), node.attribute("mode", "constant")
    axes = distinct_axes(node.setting("axes", 3, list(range(data.rank))), data.rank)
    widths: list[tuple[Size, Size]] = [(0, 0)] * data.rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis] = (before, after)
    if mode == "constant":
        value = node.optional(2)
        fill = value[[0] * value.rank] if value and value.elements else node.attribute("value", 0)
        return arrays.pad(node.builder, data, widths, fill)
    data = arrays.pad(node.builder, data, [(smaller(before, 0), smaller(after, 0)) for before, after in widths], 0)
    for axis, (before, after) in enumerate(widths):
        data = arrays.extend(node.builder, data, axis, larger(before, 0), larger(after, 0), mode)
    return data
