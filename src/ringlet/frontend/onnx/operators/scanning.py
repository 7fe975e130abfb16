"""Scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import assume_equal, fixed
from ringlet.kernels.scan import scan
from ringlet.operators import movement
from ringlet.operators.checks import normal_axis, require


@operator("Scan")
def scanning(node: Node) -> list[Tensor]:
    if node.opset < 9:
        return _batched_scan(node)
    builder, body = node.builder, node.attribute("body")
    carried = len(node.inputs) - node.attribute("num_scan_inputs")

    require(0 <= carried < len(node.inputs), "its num_scan_inputs does not fit its inputs")
    require(len(body.input) == len(node.inputs) and len(body.output) >= carried, "its body does not fit its inputs")

    def settings(side: str, count: int) -> Any:
        axes, directions = (node.attribute(f"scan_{side}_{name}", [0] * count) for name in ("axes", "directions"))
        require(len(axes) == len(directions) == count, f"it needs an axis and a direction for each scan {side}")
        return zip(axes, directions)

    def ordered(tensor: Tensor, backward: int) -> Tensor:
        require(not (backward and tensor.time_axis == 0), "it runs backward along time, which no stream can do")
        return movement.reverse(builder, tensor, 0) if backward else tensor

    def step(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> tuple[Sequence[Any], Sequence[Any]]:
        results = node.scope.subgraph(body, states + slices, inner)
        require(all(isinstance(result, Tensor) for result in results), "its body must give tensors of fixed size")
        return results[:carried], results[carried:]

    given = node.tensors(carried)
    sequences = [
        ordered(arrays.move_axis(builder, each, normal_axis(axis, each.rank), 0), backward)
        for each, (axis, backward) in zip(given, settings("input", len(given)), strict=True)
    ]
    count = sequences[0].shape[0]
    require(all(assume_equal(each.shape[0], count) for each in sequences), "its scanned inputs differ in length")
    last, stacked = scan(builder, count, node.tensors()[:carried], sequences, step)
    return last + [
        arrays.move_axis(builder, ordered(each, backward), 0, normal_axis(axis, each.rank))
        for each, (axis, backward) in zip(stacked, settings("output", len(stacked)), strict=True)
    ]


def _batched_scan(node: Node) -> list[Tensor]:
    """In opset 8, every input and output has a batch axis first."""
    require(not node.optional(0), "its sequence_lens is not supported; export the model with opset 9 or later")
    builder, inputs = node.builder, node.tensors(1)
    batches = {tensor.shape[:1] for tensor in inputs}
    require(len(batches) == 1 and batches.isdisjoint([(), (0,)]), "its inputs must share a batch axis")
    attributes = dict(node.attributes)
    if "directions" in attributes:
        attributes["scan_input_directions"] = attributes.pop("directions")
    rows = []
    for number in range(fixed(inputs[0].shape[0])):
        node.scope.work.count_iteration()
        row = [arrays.pick(builder, tensor, 0, number) for tensor in inputs]
        rows.append(scanning(replace(node, opset=9, inputs=row, attributes=attributes)))
    return [arrays.stack(builder, column, 0) for column in zip(*rows)]
