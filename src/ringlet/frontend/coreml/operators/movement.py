"""Operators that make, measure or rearrange tensors."""

from __future__ import annotations

import math

from ringlet.frontend.coreml.node import Node, Value, operator
from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, Expression, Tensor, choose
from ringlet.kernels.index import Index
from ringlet.operators import movement
from ringlet.operators.checks import distinct_axes, only_element, require, require_least_rank, require_positive

_PADDINGS = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
_LIKE_BOUNDS = ("begins", "ends", "end_masks")


@operator("identity")
def identity(node: Node) -> list[Value]:
    return node.values("x")


@operator("shape")
def shape(node: Node) -> Tensor:
    return movement.size_tensor(node["x"].shape)


@operator("fill", "fill_like")
def fill(node: Node) -> Tensor:
    sizes = node.sizes("shape") if node.kind == "fill" else node["ref_tensor"].shape
    value = only_element(node.optional("value") or constant(0, FLOAT32), "value")
    return node.compute(sizes, lambda *_: value)


@operator("range_1d")
def counting(node: Node) -> Tensor:
    start, end, step = map(node.number, ("start", "end", "step"))
    reals = [number for number in (start, end, step) if isinstance(number, float)]
    require(all(map(math.isfinite, reals)), "its start, end and step must be finite")
    return movement.arange(node.builder, start, end, step, node["end"].dtype)


@operator("reshape")
def reshape(node: Node) -> Tensor:
    """A zero copies the size that is as far from the end."""
    data, sizes = node["x"], node.sizes("shape")
    old = [*[1] * len(sizes), *data.shape][data.rank :]
    return movement.reshape(node.builder, data, [own if size == 0 else size for size, own in zip(sizes, old)])


def _bound_for_each(node: Node, name: str, count: int) -> list[int]:
    parts = [part.value for part in node.tensors(name)]
    bounds = [part.item() for part in parts if part is not None and part.size == 1 and part.dtype.kind in "biu"]
    require(len(bounds) == len(parts) == count, f"its {name} must be one constant for each of its ref_tensors")
    return bounds


@operator("reshape_like")
def reshape_like(node: Node) -> Tensor:
    references = node.tensors("ref_tensors")
    bounds = [_bound_for_each(node, name, len(references)) for name in _LIKE_BOUNDS]
    sizes = [
        size
        for reference, begin, end, is_to_end in zip(references, *bounds, strict=True)
        for size in reference.shape[begin : None if is_to_end else end]
    ]
    return arrays.reshape(node.builder, node["x"], sizes)


@operator("flatten2d")
def flatten(node: Node) -> Tensor:
    data = node["x"]
    is_last = node.integer("axis", 1) == data.rank
    return movement.as_matrix(node.builder, data, data.rank if is_last else node.axis(data.rank, 1))


@operator("squeeze")
def squeeze(node: Node) -> Tensor:
    """An axis that is longer than one stays."""
    data = node["x"]
    axes = [axis for axis in node.axes(data.rank, range(data.rank)) if data.shape[axis] == 1]
    return movement.squeeze(node.builder, data, axes)


@operator("expand_dims")
def unsqueeze(node: Node) -> Tensor:
    axes = node.sizes("axes")
    return movement.unsqueeze(node.builder, node["x"], distinct_axes(axes, node["x"].rank + len(axes)))


@operator("transpose")
def transpose(node: Node) -> Tensor:
    return arrays.transpose(node.builder, node["x"], distinct_axes(node.sizes("perm"), node["x"].rank))


@operator("tile")
def tile(node: Node) -> Tensor:
    return movement.tile(node.builder, node["x"], node.sizes("reps"))


@operator("reverse")
def reverse(node: Node) -> Tensor:
    data = node["x"]
    for axis in node.axes(data.rank, range(data.rank)):
        data = movement.reverse(node.builder, data, axis)
    return data


@operator("concat")
def concatenate(node: Node) -> Tensor:
    parts = [part if part.rank else movement.unsqueeze(node.builder, part, [0]) for part in node.tensors("values")]
    axis, sizes = node.axis(parts[0].rank), parts[0].shape
    if not node.number("interleave", False):
        return arrays.concatenate(node.builder, parts, axis)
    stacked = arrays.stack(node.builder, parts, axis + 1)
    return arrays.reshape(node.builder, stacked, replaced(sizes, axis, sizes[axis] * len(parts)))


@operator("stack")
def stack(node: Node) -> Tensor:
    parts = node.tensors("values")
    return arrays.stack(node.builder, parts, node.axis(parts[0].rank + 1))


@operator("split")
def split(node: Node) -> list[Tensor]:
    data, count = node["x"], len(node.statement.outputs)
    axis = node.axis(data.rank)
    return movement.split(node.builder, data, axis, node.sizes("split_sizes", [data.shape[axis] // count] * count))


@operator("pad")
def pad(node: Node) -> Tensor:
    data, widths = node["x"], node.pairs("pad")
    require(len(widths) <= data.rank, f"it has pads for {len(widths)} of {data.rank} axes")
    mode, value = node.choice("mode", _PADDINGS, "constant"), node.number("constant_val", 0)
    return movement.pad(node.builder, data, [(0, 0)] * (data.rank - len(widths)) + widths, mode, value)


@operator("band_part")
def band(node: Node) -> Tensor:
    data, below, above = node["x"], node.integer("lower", -1), node.integer("upper", -1)
    require_least_rank(data, 2)

    def element(*at: Index) -> Expression:
        distances = ((at[-2] - at[-1], below), (at[-1] - at[-2], above))
        return choose([-distance + most for distance, most in distances if most >= 0], data[at], 0)

    return node.compute(data.shape, element)


@operator("sliding_windows")
def frames(node: Node) -> Tensor:
    data, size, stride = node["x"], node.integer("size"), node.integer("stride", 1)
    require_positive(min(size, stride), "size and stride")
    axis = node.axis(data.rank)
    sizes = replaced(data.shape, axis, (data.shape[axis] - size) // stride + 1, size)
    return node.compute(sizes, lambda *at: data[(*at[:axis], at[axis] * stride + at[axis + 1], *at[axis + 2 :])])
