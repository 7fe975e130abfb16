"""Operators that scale elements by statistics of their neighbours."""

from __future__ import annotations

from collections.abc import Collection

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.elementwise import where_less
from ringlet.frontend.onnx.operators.reductions import mean, position_of_extreme, reduce
from ringlet.frontend.onnx.precision import converted
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.expression import Expression, Tensor, apply, cast, position, reduce_over
from ringlet.kernels.index import Index


@operator("Softmax", "LogSoftmax")
def softmax(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    axes = [node.axis(data.rank, -1)] if node.opset >= 13 else range(node.axis(data.rank, 1), data.rank)
    peak = reduce(builder, "max", data, axes)
    powers = elementwise(builder, lambda x, top: apply("exp", x - top), data, peak)
    if node.kind == "Softmax":
        total = reduce(builder, "sum", powers, axes)
        return elementwise(builder, lambda x, scale: x * scale, powers, elementwise(builder, lambda x: 1 / x, total))
    # The peak's own term, 1, is kept out of the sum, in which it would drown the small ones.
    lesser = elementwise(builder, lambda x, top, power: where_less(x, top, power, power - 1), data, peak, powers)
    ties = elementwise(builder, lambda x, top: cast(apply("equal", x, top), x.dtype), data, peak)
    sums = (reduce(builder, "sum", each, axes) for each in (lesser, ties))
    logarithm = elementwise(builder, lambda rest, peaks: apply("log1p", rest + (peaks - 1)), *sums)
    return elementwise(builder, lambda x, top, shift: x - top - shift, data, peak, logarithm)


def _moments(node: Node, data: Tensor, axes: Collection[int]) -> tuple[Tensor, Tensor]:
    centre = mean(node.builder, data, axes)
    squares = elementwise(node.builder, lambda x, middle: (x - middle) * (x - middle), data, centre)
    return centre, mean(node.builder, squares, axes)


def standardise(node: Node, data: Tensor, axes: Collection[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The data with zero mean and unit variance, its mean, and the reciprocal of its deviation."""
    builder, epsilon = node.builder, node.attribute("epsilon", 1e-5)
    centre, variance = _moments(node, data, axes)
    scale = elementwise(builder, lambda x: 1 / apply("sqrt", x + epsilon), variance)
    return elementwise(builder, lambda x, middle, factor: (x - middle) * factor, data, centre, scale), centre, scale


def _per_channel(node: Node, data: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    require(scale.shape == shift.shape == data.shape[1:2], f"its scale and bias do not fit {list(data.shape)}")
    return node.compute(data.shape, lambda *at: data[at] * scale[at[1]] + shift[at[1]])


@operator("BatchNormalization")
def batch_normalisation(node: Node) -> list[Tensor]:
    data, builder, epsilon = node[0], node.builder, node.attribute("epsilon", 1e-5)
    gains, biases, centre, variance = (converted(builder, node[place], data.dtype) for place in range(1, 5))
    running = []
    if node.attribute("training_mode", 0):
        axes, momentum = [0, *range(2, data.rank)], node.attribute("momentum", 0.9)
        seen = [arrays.reshape(builder, each, centre.shape) for each in _moments(node, data, axes)]
        running = [
            elementwise(builder, lambda old, new: old * momentum + cast(new, old.dtype) * (1 - momentum), *pair)
            for pair in zip(node.inputs[3:], seen)
        ]
        centre, variance = seen
    scale = elementwise(builder, lambda gain, spread: gain / apply("sqrt", spread + epsilon), gains, variance)
    shift = elementwise(builder, lambda bias, middle, factor: bias - middle * factor, biases, centre, scale)
    return [_per_channel(node, data, scale, shift), *running]


@operator("InstanceNormalization")
def instance_normalisation(node: Node) -> Tensor:
    return _per_channel(node, standardise(node, node[0], range(2, node[0].rank))[0], node[1], node[2])


@operator("GroupNormalization")
def group_normalisation(node: Node) -> Tensor:
    data, groups = node[0], node.attribute("num_groups")
    grouped = arrays.reshape(node.builder, data, (data.shape[0], groups, data.shape[1] // groups, *data.shape[2:]))
    result = standardise(node, grouped, range(2, grouped.rank))[0]
    if node.opset < 21:
        return arrays.reshape(node.builder, _per_channel(node, result, node[1], node[2]), data.shape)
    return _per_channel(node, arrays.reshape(node.builder, result, data.shape), node[1], node[2])


@operator("LayerNormalization")
def layer_normalisation(node: Node) -> list[Tensor]:
    result, centre, scale = standardise(node, node[0], range(node.axis(node[0].rank, -1), node[0].rank))
    result = elementwise(node.builder, lambda x, gain: x * gain, result, node[1])
    if node.optional(2):
        result = elementwise(node.builder, lambda x, bias: x + bias, result, node[2])
    if node.output_count < 2:
        return [result]
    stashed = element_type(node.attribute("stash_type", 1))
    return [result, *(converted(node.builder, each, stashed) for each in (centre, scale))]


@operator("Hardmax")
def hard_maximum(node: Node) -> Tensor:
    data, axis = node[0], node.axis(node[0].rank, -1 if node.opset >= 13 else 1)
    if node.opset < 13:
        data, axis = node.call("Flatten", data, axis=axis), 1
    best = position_of_extreme(node.builder, "max", data, axis)
    marks = node.compute(data.shape, lambda *at: cast(apply("equal", best[at], position(at[axis])), data.dtype))
    return arrays.reshape(node.builder, marks, node[0].shape)


@operator("LpNormalization")
def norm_normalisation(node: Node) -> Tensor:
    require(node.attribute("p", 2) in (1, 2), "its p must be 1 or 2")
    norm = node.call(f"ReduceL{node.attribute('p', 2)}", node[0], axes=[node.axis(node[0].rank, -1)])
    return elementwise(
        node.builder, lambda x, size: apply("where", apply("equal", size, 0), 0, x / size), node[0], norm
    )


@operator("LRN")
def local_response_normalisation(node: Node) -> Tensor:
    data, size = node[0], node.attribute("size")
    widths = [((size - 1) // 2, size // 2)] + [(0, 0)] * (data.rank - 2)
    squares = arrays.pad(node.builder, node.call("Mul", data, data), widths, 0)

    def element(*at: Index) -> Expression:
        total = reduce_over("sum", [size], lambda k: squares[arrays.replaced(at, 1, at[1] + k)])
        base = total * (node.attribute("alpha", 1e-4) / size) + node.attribute("bias", 1.0)
        return data[at] / apply("power", base, node.attribute("beta", 0.75))

    return node.compute(data.shape, element)
