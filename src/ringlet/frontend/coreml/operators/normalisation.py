"""Operators that scale elements by statistics of their neighbours."""

from __future__ import annotations

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.expression import Tensor, apply
from ringlet.operators import movement, normalisation, reductions, softmax
from ringlet.operators.checks import require_least_rank

_EPSILON = 1e-5


def _gain_and_bias(node: Node) -> tuple[Tensor, Tensor]:
    data = node["x"]
    require_least_rank(data, 2)
    gain = node.optional("gamma") or movement.full(node.builder, data.shape[1:2], 1, data.dtype)
    return gain, node.optional("beta") or movement.full(node.builder, data.shape[1:2], 0, data.dtype)


@operator("softmax")
def soft_maximum(node: Node) -> Tensor:
    return softmax.softmax(node.builder, node["x"], [node.axis(node["x"].rank, -1)])


@operator("batch_norm")
def batch_norm(node: Node) -> Tensor:
    gain, bias = _gain_and_bias(node)
    epsilon = node.number("epsilon", _EPSILON)
    return normalisation.batch_norm(node.builder, node["x"], gain, bias, node["mean"], node["variance"], epsilon)


@operator("instance_norm")
def instance_norm(node: Node) -> Tensor:
    gain, bias = _gain_and_bias(node)
    return normalisation.instance_norm(node.builder, node["x"], gain, bias, node.number("epsilon", _EPSILON))


@operator("layer_norm")
def layer_norm(node: Node) -> Tensor:
    data = node["x"]
    axes = node.axes(data.rank, range(data.rank))
    shape = [size if axis in axes else 1 for axis, size in enumerate(data.shape)]
    gain, bias = (
        arrays.reshape(node.builder, node[name], shape) if name in node else None for name in ("gamma", "beta")
    )
    return normalisation.layer_norm(node.builder, data, axes, gain, bias, node.number("epsilon", _EPSILON))[0]


@operator("l2_norm")
def unit_norm(node: Node) -> Tensor:
    data, epsilon = node["x"], node.number("epsilon", 1e-6)
    require_least_rank(data, 3)
    squares = reductions.sum_of_squares(node.builder, data, range(data.rank - 3, data.rank))
    return node.elementwise(lambda x, total: x / apply("sqrt", total + epsilon), data, squares)


@operator("local_response_norm")
def local_response_norm(node: Node) -> Tensor:
    alpha, beta, bias = node.number("alpha", 1e-4), node.number("beta", 0.75), node.number("k", 1.0)
    require_least_rank(node["x"], 2)
    flipped = movement.reverse(node.builder, node["x"], 1)  # an even window reaches further before than after
    result = normalisation.local_response_norm(node.builder, flipped, node.integer("size"), alpha, beta, bias)
    return movement.reverse(node.builder, result, 1)
