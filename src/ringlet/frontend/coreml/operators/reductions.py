"""Operators that join or sort the elements along some axes."""

from __future__ import annotations

from collections.abc import Collection

from ringlet.frontend.coreml.node import Node, Value, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import INT64, Tensor
from ringlet.operators import movement, reductions, selection
from ringlet.operators.checks import require

_PLAIN = {"reduce_sum": "sum", "reduce_max": "max", "reduce_min": "min", "reduce_prod": "product"}
_COMPOSED = {
    "reduce_l1_norm": reductions.l1_norm,
    "reduce_l2_norm": reductions.l2_norm,
    "reduce_log_sum": reductions.log_sum,
    "reduce_log_sum_exp": reductions.log_sum_exp,
    "reduce_mean": reductions.mean,
    "reduce_sum_square": reductions.sum_of_squares,
}


def _shaped(node: Node, result: Tensor, axes: Collection[int]) -> Tensor:
    return result if node.number("keep_dims", False) else movement.squeeze(node.builder, result, axes)


@operator(*_PLAIN, *_COMPOSED)
def reduction(node: Node) -> Tensor:
    data, builder = node["x"], node.builder
    axes = node.axes(data.rank, range(data.rank))
    if node.kind in _PLAIN:
        return _shaped(node, reductions.reduce(builder, _PLAIN[node.kind], data, axes), axes)
    return _shaped(node, _COMPOSED[node.kind](builder, data, axes), axes)


@operator("reduce_argmax", "reduce_argmin")
def argument_of_extreme(node: Node) -> Tensor:
    kind, axis = node.kind.removeprefix("reduce_arg"), node.axis(node["x"].rank, -1)
    return _shaped(node, reductions.position_of_extreme(node.builder, kind, node["x"], axis), [axis])


@operator("cumsum")
def cumulative(node: Node) -> Tensor:
    axis, exclusive, backward = node.axis(node["x"].rank, 0), node.number("exclusive", 0), node.number("reverse", 0)
    return reductions.cumulative(node.builder, "sum", node["x"], axis, exclusive=exclusive, backward=backward)


@operator("topk")
def top(node: Node) -> list[Tensor]:
    axis, descending = node.axis(node["x"].rank, -1), not node.number("ascending", False)
    return list(selection.top(node.builder, node["x"], node.size("k", 1), axis, descending=descending))


@operator("argsort")
def sorting_order(node: Node) -> Tensor:
    data = node["x"]
    axis, descending = node.axis(data.rank, -1), not node.number("ascending", False)
    return selection.top(node.builder, data, data.shape[axis], axis, descending=descending)[1]


@operator("non_zero")
def nonzero(node: Node) -> Tensor:
    return arrays.transpose(node.builder, selection.nonzero(node.builder, node["x"]), [1, 0])


@operator("classify")
def classify(node: Node) -> list[Value]:
    """The best class, and the probabilities in the order of the classes. A label that is text becomes its position."""
    (labels,), scores = node.values("classes"), movement.reshape(node.builder, node["probabilities"], [-1])
    require(isinstance(labels, list) and scores.shape == (len(labels),), "it needs one label for each probability")
    assert isinstance(labels, list)
    best = movement.squeeze(node.builder, reductions.position_of_extreme(node.builder, "max", scores, 0), [0])
    if all(isinstance(label, int) for label in labels):
        best = arrays.gather(node.builder, constant(labels, INT64), best, 0)
    return [best, scores]
