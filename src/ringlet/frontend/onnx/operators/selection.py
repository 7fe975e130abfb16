"""Operators that sort, or that keep as many elements as the data says."""

from __future__ import annotations

from ringlet.frontend.onnx.node import Node, Value, operator
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import Tensor
from ringlet.operators import selection


def _data_and_axis(node: Node) -> tuple[Tensor, int]:
    """Without an axis, the input is flattened."""
    if "axis" in node.attributes:
        return node[0], node.axis(node[0].rank)
    return selection.flattened(node.builder, node[0]), 0


@operator("NonZero")
def nonzero(node: Node) -> Tensor:
    return selection.nonzero(node.builder, node[0])


@operator("Compress")
def compress(node: Node) -> Tensor:
    data, axis = _data_and_axis(node)
    return selection.compress(node.builder, data, node[1], axis)


@operator("TopK")
def top(node: Node) -> list[Value]:
    data, given = node[0], node.optional(1)
    axis, descending = node.axis(data.rank, -1), node.attribute("largest", 1)
    if given is not None and given.value is None:
        return list(selection.top_by_data(node.builder, data, given, axis, descending=descending))
    count = node.number(1) if given else node.attribute("k")
    return list(selection.top(node.builder, data, count, axis, descending=descending))


@operator("Unique")
def unique(node: Node) -> list[Value]:
    data, axis = _data_and_axis(node)
    return list(selection.unique(node.builder, data, axis, is_sorted=node.attribute("sorted", 1)))


@operator("NonMaxSuppression")
def suppress(node: Node) -> Tensor:
    most, overlap = node.optional(2) or constant(0), node.optional(3) or constant(0)
    are_centred = node.attribute("center_point_box", 0)
    return selection.suppress_non_maxima(
        node.builder, node[0], node[1], most, overlap, node.optional(4), are_centred=are_centred
    )
