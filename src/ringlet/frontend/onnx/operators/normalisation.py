"""Operators that scale elements by statistics of their neighbours."""

from __future__ import annotations

from collections.abc import Collection

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.reductions import mean, reduce
from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.expression import Tensor, apply


@operator("Softmax", "LogSoftmax")
def softmax(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    axes = [node.axis(data.rank, -1)] if node.opset >= 13 else range(node.axis(data.rank, 1), data.rank)
    peak = reduce(builder, "max", data, axes)
    powers = elementwise(builder, lambda x, top: apply("exp", x - top), data, peak)
    total = reduce(builder, "sum", powers, axes)
    if node.kind == "Softmax":
        return elementwise(builder, lambda x, scale: x * scale, powers, elementwise(builder, lambda x: 1 / x, total))
    logarithm = elementwise(builder, lambda x: apply("log", x), total)
    return elementwise(builder, lambda x, top, shift: x - top - shift, data, peak, logarithm)


def standardise(node: Node, data: Tensor, axes: Collection[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The data with zero mean and unit variance, its mean, and the reciprocal of its deviation."""
    builder, epsilon = node.builder, node.attribute("epsilon", 1e-5)
    centre = mean(builder, data, axes)
    variance = mean(builder, elementwise(builder, lambda x, middle: (x - middle) * (x - middle), data, centre), axes)
    scale = elementwise(builder, lambda x: 1 / apply("sqrt", x + epsilon), variance)
    return elementwise(builder, lambda x, middle, factor: (x - middle) * factor, data, centre, scale), centre, scale


def _per_channel(node: Node, data: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    require(scale.shape == shift.shape == data.shape[1:2], f"its scale and bias do not fit {list(data.shape)}")
    return node.compute(data.shape, lambda *at: data[at] * scale[at[1]] + shift[at[1]])


@operator("BatchNormalization")
def batch_normalisation(node: Node) -> Tensor:
    require(not node.attribute("training_mode", 0), "it is in training mode; export the model for inference")
    epsilon = node.attribute("epsilon", 1e-5)
    scale = elementwise(node.builder, lambda gain, spread: gain / apply("sqrt", spread + epsilon), node[1], node[4])
    shift = elementwise(node.builder, lambda bias, middle, factor: bias - middle * factor, node[2], node[3], scale)
    return _per_channel(node, node[0], scale, shift)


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
    return [result, centre, scale]
