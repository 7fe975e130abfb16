"""Operators that join the elements along some axes."""

from __future__ import annotations

from collections.abc import Collection

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels.expression import Tensor
from ringlet.operators import movement, reductions
from ringlet.operators.checks import normal_axis

_PLAIN = {"ReduceSum": "sum", "ReduceMax": "max", "ReduceMin": "min", "ReduceProd": "product"}
_COMPOSED = {
    "ReduceL1": reductions.l1_norm,
    "ReduceL2": reductions.l2_norm,
    "ReduceLogSum": reductions.log_sum,
    "ReduceLogSumExp": reductions.log_sum_exp,
    "ReduceMean": reductions.mean,
    "ReduceSumSquare": reductions.sum_of_squares,
}


def _shaped(node: Node, result: Tensor, axes: Collection[int]) -> Tensor:
    return result if node.attribute("keepdims", 1) else movement.squeeze(node.builder, result, axes)


@operator(*_PLAIN, *_COMPOSED)
def reduction(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    default = [] if node.attribute("noop_with_empty_axes", 0) else range(data.rank)
    axes = {normal_axis(axis, data.rank) for axis in node.setting("axes", 1, None) or default}
    if node.kind in _PLAIN:
        return _shaped(node, reductions.reduce(builder, _PLAIN[node.kind], data, axes), axes)
    return _shaped(node, _COMPOSED[node.kind](builder, data, axes), axes)


@operator("GlobalAveragePool")
def global_average(node: Node) -> Tensor:
    return reductions.mean(node.builder, node[0], range(2, node[0].rank))


@operator("GlobalMaxPool")
def global_maximum(node: Node) -> Tensor:
    return reductions.reduce(node.builder, "max", node[0], range(2, node[0].rank))


@operator("ArgMax", "ArgMin")
def argument_of_extreme(node: Node) -> Tensor:
    kind = "max" if node.kind == "ArgMax" else "min"
    axis, last = node.axis(node[0].rank, 0), node.attribute("select_last_index", 0)
    return _shaped(node, reductions.position_of_extreme(node.builder, kind, node[0], axis, last), [axis])


@operator("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    kind = "sum" if node.kind == "CumSum" else "product"
    axis = normal_axis(node.number(1), node[0].rank)
    exclusive, backward = node.attribute("exclusive", 0), node.attribute("reverse", 0)
    return reductions.cumulative(node.builder, kind, node[0], axis, exclusive=exclusive, backward=backward)
