"""Scan, sequences of tensors, and optional values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ringlet.frontend.onnx.node import Node, Value, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import INT64, Tensor
from ringlet.kernels.length import fixed
from ringlet.kernels.scan import scan
from ringlet.operators import movement
from ringlet.operators.checks import normal_axis, require


@operator("Scan")
def scanning(node: Node) -> list[Tensor]:
    require(node.opset >= 9, "the batched form of opset 8 is not supported; convert the model to a later opset")
    builder, body = node.builder, node.attribute("body")
    carried = len(node.inputs) - node.attribute("num_scan_inputs")

    def settings(side: str, count: int) -> Any:
        return zip(
            *(node.attribute(f"scan_{side}_{name}", [0] * count) for name in ("axes", "directions")), strict=True
        )

    def ordered(tensor: Tensor, backward: int) -> Tensor:
        require(not (backward and tensor.time_axis == 0), "it runs backward along time, which no stream can do")
        return movement.reverse(builder, tensor, 0) if backward else tensor

    def step(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> tuple[Sequence[Any], Sequence[Any]]:
        results = node.scope.subgraph(body, states + slices, inner)
        return results[:carried], results[carried:]

    given = node.inputs[carried:]
    sequences = [
        ordered(arrays.move_axis(builder, each, normal_axis(axis, each.rank), 0), backward)
        for each, (axis, backward) in zip(given, settings("input", len(given)), strict=True)
    ]
    require(len({each.shape[0] for each in sequences}) == 1, "its scanned inputs differ in length")
    last, stacked = scan(builder, sequences[0].shape[0], node.inputs[:carried], sequences, step)
    return last + [
        arrays.move_axis(builder, ordered(each, backward), 0, normal_axis(axis, each.rank))
        for each, (axis, backward) in zip(stacked, settings("output", len(stacked)), strict=True)
    ]


def _sequence(node: Node) -> tuple[Tensor, ...]:
    require(isinstance(node.inputs[0], tuple), "its first input must be a sequence")
    return node.inputs[0]


@operator("SequenceConstruct", "SequenceEmpty")
def sequence_construct(node: Node) -> list[Value]:
    return [tuple(node.inputs)]


@operator("SplitToSequence")
def split_to_sequence(node: Node) -> list[Value]:
    axis = node.axis(node[0].rank, 0)
    size = fixed(node[0].shape[axis])
    if node.optional(1) is None and not node.attribute("keepdims", 1):
        return [tuple(arrays.pick(node.builder, node[0], axis, each) for each in range(size))]
    counts = node.known(1).tolist() if node.optional(1) else 1
    if isinstance(counts, int):
        counts = [min(counts, size - start) for start in range(0, size, counts)]
    return [tuple(movement.split(node.builder, node[0], axis, counts))]


@operator("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    return _sequence(node)[node.known(1).item()]


@operator("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    return constant(len(_sequence(node)), INT64)


@operator("SequenceInsert")
def sequence_insert(node: Node) -> list[Value]:
    items = list(_sequence(node))
    items.insert(node.known(2).item() if node.optional(2) else len(items), node[1])
    return [tuple(items)]


@operator("SequenceErase")
def sequence_erase(node: Node) -> list[Value]:
    items = list(_sequence(node))
    del items[node.known(1).item() if node.optional(1) else -1]
    return [tuple(items)]


@operator("ConcatFromSequence")
def concatenate_sequence(node: Node) -> Tensor:
    items, is_stacked = _sequence(node), node.attribute("new_axis", 0)
    return (arrays.stack if is_stacked else arrays.concatenate)(
        node.builder, items, node.axis(items[0].rank + is_stacked)
    )


@operator("Optional", "OptionalGetElement")
def optional(node: Node) -> list[Value]:
    value = node.inputs[0] if node.inputs else None
    require(value is not None or node.kind == "Optional", "its input is empty")
    return [value]


@operator("OptionalHasElement")
def has_element(node: Node) -> Tensor:
    return constant(bool(node.inputs) and node.inputs[0] is not None)
