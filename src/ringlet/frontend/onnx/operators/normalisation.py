"""Operators that scale elements by statistics of their neighbours."""

from __future__ import annotations

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.expression import FLOAT32, Expression, Tensor, cast
from ringlet.operators import movement, normalisation, softmax
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require_least_rank


def _epsilon(node: Node) -> float:
    return node.attribute("epsilon", 1e-5)


@operator("Softmax", "LogSoftmax")
def soft_maximum(node: Node) -> Tensor:
    data = node[0]
    axes = [node.axis(data.rank, -1)] if node.opset >= 13 else range(node.axis(data.rank, 1), data.rank)
    return (softmax.softmax if node.kind == "Softmax" else softmax.log_softmax)(node.builder, data, axes)


@operator("Hardmax")
def hard_maximum(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    if node.opset >= 13:
        return softmax.hardmax(builder, data, node.axis(data.rank, -1))
    rows = movement.as_matrix(builder, data, node.axis(data.rank, 1))
    return arrays.reshape(builder, softmax.hardmax(builder, rows, 1), data.shape)


@operator("BatchNormalization")
def batch_normalisation(node: Node) -> list[Tensor]:
    data, builder = node[0], node.builder
    require_least_rank(data, 2)
    gain, bias, mean, variance = (converted(builder, node[place], data.dtype) for place in range(1, 5))
    running = []
    if node.attribute("training_mode", 0):
        momentum = node.attribute("momentum", 0.9)

        def blend(old: Expression, new: Expression) -> Expression:
            return old * momentum + cast(new, old.dtype) * (1 - momentum)

        moments = normalisation.moments(builder, data, [0, *range(2, data.rank)])
        mean, variance = (arrays.reshape(builder, moment, data.shape[1:2]) for moment in moments)
        running = [arrays.elementwise(builder, blend, *pair) for pair in ((node[3], mean), (node[4], variance))]
    return [normalisation.batch_norm(builder, data, gain, bias, mean, variance, _epsilon(node)), *running]


@operator("InstanceNormalization")
def instance_normalisation(node: Node) -> Tensor:
    return normalisation.instance_norm(node.builder, node[0], node[1], node[2], _epsilon(node))


@operator("GroupNormalization")
def group_normalisation(node: Node) -> Tensor:
    groups, per_group = node.attribute("num_groups"), node.opset < 21
    return normalisation.group_norm(
        node.builder, node[0], groups, node[1], node[2], _epsilon(node), per_group=per_group
    )


@operator("LayerNormalization")
def layer_normalisation(node: Node) -> list[Tensor]:
    data, builder = node[0], node.builder
    axes = range(node.axis(data.rank, -1), data.rank)
    result, *statistics = normalisation.layer_norm(builder, data, axes, node[1], node.optional(2), _epsilon(node))
    if node.output_count < 2:
        return [result]
    stashed = node.element_type("stash_type", FLOAT32)
    return [result, *(converted(builder, statistic, stashed) for statistic in statistics)]


@operator("LpNormalization")
def norm_normalisation(node: Node) -> Tensor:
    return normalisation.unit_norm(node.builder, node[0], [node.axis(node[0].rank, -1)], node.attribute("p", 2))


@operator("LRN")
def local_response_normalisation(node: Node) -> Tensor:
    alpha, beta, bias = node.attribute("alpha", 1e-4), node.attribute("beta", 0.75), node.attribute("bias", 1.0)
    return normalisation.local_response_norm(node.builder, node[0], node.attribute("size"), alpha, beta, bias)
