"""Operators that make, measure or rearrange tensors."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from ringlet.frontend.onnx.node import Node, Value, operator
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.count import Count
from ringlet.kernels.expression import FLOAT32, INT64, Tensor
from ringlet.kernels.formulas import formula_at
from ringlet.kernels.index import as_index
from ringlet.kernels.length import Size, fixed
from ringlet.operators import movement
from ringlet.operators.checks import distinct_axes, normal_axis, only_element, require, require_rank
from ringlet.operators.movement import size_tensor

Bound = TypeVar("Bound")

_CONSTANTS = {
    "value": None,
    "sparse_value": None,
    "value_float": FLOAT32,
    "value_floats": FLOAT32,
    "value_int": INT64,
    "value_ints": INT64,
}


@operator("Constant")
def constant_value(node: Node) -> Tensor:
    require(len(node.attributes) == 1, "it must have exactly one value")
    ((name, value),) = node.attributes.items()
    require(name in _CONSTANTS, f"a constant given as {name} is not supported")
    return constant(value, _CONSTANTS[name], node.builder.name)


@operator("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value", np.zeros(1, FLOAT32))
    require(value.size == 1, "its value must be a single number")
    return movement.full(node.builder, node.setting("shape", 0), value.flat[0], value.dtype)


@operator("EyeLike")
def eye(node: Node) -> Tensor:
    require_rank(node[0], 2)
    dtype = node.element_type("dtype", node[0].dtype)
    rows, columns = node[0].shape
    return movement.eye(node.builder, rows, columns, node.attribute("k", 0), dtype)


@operator("Trilu")
def triangle(node: Node) -> Tensor:
    diagonal = only_element(node.optional(1) or constant(0, INT64), "k")
    return movement.triangle(node.builder, node[0], diagonal, upper=node.attribute("upper", 1))


@operator("BitCast")
def reinterpret(node: Node) -> Tensor:
    return movement.reinterpret(node.builder, node[0], element_type(node.attribute("to")))


@operator("Identity")
def identity(node: Node) -> list[Value]:
    return [node.inputs[0]]


@operator("Shape")
def shape(node: Node) -> Tensor:
    return size_tensor(node[0].shape[node.attribute("start", 0) : node.attribute("end", None)])


@operator("Size")
def element_count(node: Node) -> Tensor:
    return size_tensor(math.prod(node[0].shape))


@operator("Range")
def counting(node: Node) -> Tensor:
    return movement.arange(node.builder, node.number(0), node.number(1), fixed(node.number(2)), node[0].dtype)


@operator("Reshape")
def reshape(node: Node) -> Tensor:
    data, sizes = node[0], node.setting("shape", 1)
    if not node.attribute("allowzero", 0):
        require(0 not in sizes[data.rank :], f"its shape {sizes} copies an axis that its input lacks")
        sizes = [data.shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    return movement.reshape(node.builder, data, sizes)


@operator("Flatten")
def flatten(node: Node) -> Tensor:
    axis, rank = node.attribute("axis", 1), node[0].rank
    return movement.as_matrix(node.builder, node[0], axis if axis == rank else normal_axis(axis, rank))


def _unit_axes(builder: Builder, data: Tensor) -> list[int]:
    """A rank cannot vary. So a call fails if its shapes make a further axis 1, and an axis that data sizes stays."""
    for size in (size for size in data.shape if isinstance(size, Count) and size.least <= 1):
        if not any(unknown.counts_calls or unknown in builder.unknowns.values() for unknown in size.unknowns):
            problem = f"{builder.origin}: it would remove {size} only where that is 1; give the node its axes"
            (size * (size - 2)).assume_nonnegative(problem)
    return [axis for axis, size in enumerate(data.shape) if size == 1]


@operator("Squeeze")
def squeeze(node: Node) -> Tensor:
    data, axes = node[0], node.setting("axes", 1, None)
    if axes is None:
        axes = _unit_axes(node.builder, data)
    return movement.squeeze(node.builder, data, {normal_axis(axis, data.rank) for axis in axes})


@operator("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    axes = node.setting("axes", 1)
    return movement.unsqueeze(node.builder, node[0], distinct_axes(axes, node[0].rank + len(axes)))


@operator("Transpose")
def transpose(node: Node) -> Tensor:
    return arrays.transpose(node.builder, node[0], node.attribute("perm", list(reversed(range(node[0].rank)))))


@operator("Expand")
def expand(node: Node) -> Tensor:
    return movement.expand(node.builder, node[0], node.setting("shape", 1))


@operator("Tile")
def tile(node: Node) -> Tensor:
    return movement.tile(node.builder, node[0], node.setting("repeats", 1))


@operator("Concat")
def concatenate(node: Node) -> Tensor:
    return arrays.concatenate(node.builder, node.tensors(), node.axis(node[0].rank))


@operator("Split")
def split(node: Node) -> list[Tensor]:
    data, axis, parts = node[0], node.axis(node[0].rank, 0), node.output_count
    counts = node.setting("split", 1, None)
    if not counts:
        usual = -(-data.shape[axis] // parts)
        counts = [usual] * (parts - 1) + [data.shape[axis] - usual * (parts - 1)]
    return movement.split(node.builder, data, axis, counts)


def _slice_ranges(node: Node, starts: list[Bound], stops: list[Bound]) -> dict[int, tuple[Bound, Bound, int]]:
    """The start, the stop and the step of a Slice, by axis."""
    axes = node.axes(3, node[0].rank, range(len(starts)))
    steps = list(map(fixed, node.setting("steps", 4, [1] * len(starts))))
    require(len(starts) == len(stops) == len(axes) == len(steps), "its starts, ends, axes and steps differ in number")
    return dict(zip(axes, zip(starts, stops, steps)))


def _moving_slice(node: Node) -> Tensor | None:
    """In a loop, the bounds may follow the iteration's number."""
    bounds = node.optional(1), node.optional(2)
    are_vectors = all(tensor and tensor.rank == 1 and tensor.elements <= node[0].rank for tensor in bounds)
    if not are_vectors or all(tensor and tensor.value is not None for tensor in bounds):
        return None
    starts: Any
    stops: Any
    starts, stops = (
        [formula_at(node.builder, node[place], [as_index(number)]) for number in range(node[place].elements)]
        for place in (1, 2)
    )
    if None in (*starts, *stops):
        return None
    return movement.moving_slice(node.builder, node[0], _slice_ranges(node, starts, stops))


@operator("Slice")
def slicing(node: Node) -> Tensor:
    if moving := _moving_slice(node):
        return moving
    ranges = _slice_ranges(node, node.setting("starts", 1), node.setting("ends", 2))
    return movement.strided_slice(node.builder, node[0], ranges)


@operator("Pad")
def pad(node: Node) -> Tensor:
    data, pads, value = node[0], node.setting("pads", 1), node.optional(2)
    axes = node.axes(3, data.rank, range(data.rank))
    require(len(pads) == 2 * len(axes), f"it has {len(pads)} pads for {len(axes)} axes")
    widths: list[tuple[Size, Size]] = [(0, 0)] * data.rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :]):
        widths[axis] = (before, after)
    fill = only_element(value, "constant_value") if value and value.elements else node.attribute("value", 0)
    return movement.pad(node.builder, data, widths, node.attribute("mode", "constant"), fill)
