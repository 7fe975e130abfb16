"""Sequences of tensors, and optional values."""

from __future__ import annotations

from ringlet.errors import MisfitError
from ringlet.frontend.onnx.node import Node, Stacked, Value, operator, unstacked
from ringlet.kernels import arrays
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.operators import movement
from ringlet.operators.checks import require, require_positive


def _items(node: Node) -> list[Tensor]:
    sequence = unstacked(node.builder, node.value(0))
    if not isinstance(sequence, tuple):
        raise MisfitError("its first input must be a sequence")
    return list(sequence)


def _place(node: Node, position: int, count: int, *, may_be_end: bool = False) -> int:
    """An input that names an item of a sequence."""
    place = node.integer(position)
    require(-count <= place < count + may_be_end, f"there is no place {place} in a sequence of {count}")
    return place


@operator("SequenceConstruct", "SequenceEmpty")
def sequence_construct(node: Node) -> list[Value]:
    return [tuple(node.tensors())]


@operator("SplitToSequence")
def split_to_sequence(node: Node) -> list[Value]:
    data, builder = node[0], node.builder
    axis = node.axis(data.rank, 0)
    if node.optional(1) and node[1].rank:
        return [tuple(movement.split(builder, data, axis, node.setting("split", 1)))]
    width = node.integer(1) if node.optional(1) else 1
    require_positive(width, "split")
    if width == 1:
        slices = arrays.move_axis(builder, data, axis, 0)
        return [Stacked(movement.unsqueeze(builder, slices, [axis + 1]) if node.attribute("keepdims", 1) else slices)]
    size = fixed(data.shape[axis])
    counts = [min(width, size - start) for start in range(0, size, width)]
    return [tuple(movement.split(builder, data, axis, counts))]


@operator("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    sequence = node.value(0)
    if not isinstance(sequence, Stacked):
        items = _items(node)
        if node[1].value is not None or len({item.shape for item in items}) != 1:
            return items[_place(node, 1, len(items))]
        sequence = Stacked(arrays.stack(node.builder, items, 0))
    return arrays.gather(node.builder, sequence.tensor, arrays.reshape(node.builder, node[1], ()), 0)


@operator("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    sequence = node.value(0)
    return movement.size_tensor(sequence.tensor.shape[0] if isinstance(sequence, Stacked) else len(_items(node)))


@operator("SequenceInsert")
def sequence_insert(node: Node) -> list[Value]:
    items = _items(node)
    items.insert(_place(node, 2, len(items), may_be_end=True) if node.optional(2) else len(items), node[1])
    return [tuple(items)]


@operator("SequenceErase")
def sequence_erase(node: Node) -> list[Value]:
    items = _items(node)
    require(items, "its sequence is empty")
    del items[_place(node, 1, len(items)) if node.optional(1) else -1]
    return [tuple(items)]


@operator("ConcatFromSequence")
def concatenate_sequence(node: Node) -> Tensor:
    sequence, has_new_axis = node.value(0), node.attribute("new_axis", 0)
    if isinstance(sequence, Stacked):
        axis = node.axis(sequence.tensor.rank - 1 + has_new_axis)
        if has_new_axis:
            return arrays.move_axis(node.builder, sequence.tensor, 0, axis)
        return movement.end_to_end(node.builder, sequence.tensor, axis)
    items = _items(node)
    require(items, "its sequence is empty")
    join = arrays.stack if has_new_axis else arrays.concatenate
    return join(node.builder, items, node.axis(items[0].rank + has_new_axis))


@operator("Optional", "OptionalGetElement")
def optional(node: Node) -> list[Value]:
    value = node.inputs[0] if node.inputs else None
    require(value is not None or node.kind == "Optional", "its input is empty")
    return [value]


@operator("OptionalHasElement")
def has_element(node: Node) -> Tensor:
    return constant(bool(node.inputs) and node.inputs[0] is not None)
