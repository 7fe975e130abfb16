"""Operators that read or write at indices given as tensors."""

from __future__ import annotations

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import INT64, Expression, Tensor
from ringlet.kernels.index import Index
from ringlet.operators import gathering, scattering
from ringlet.operators.checks import only_element, require

# How the updates are joined with the data, and what is done to them first.
_SCATTER_MODES = {
    "update": (None, None),
    "add": ("sum", None),
    "sub": ("sum", lambda x: -x),
    "mul": ("product", None),
    "div": ("product", lambda x: 1 / x),
    "max": ("max", None),
    "min": ("min", None),
}


@operator("gather")
def gather(node: Node) -> Tensor:
    data, indices, shared = node["x"], node["indices"], node.integer("batch_dims", 0)
    axis = node.axis(data.rank, 0)
    if not shared:
        return arrays.gather(node.builder, data, indices, axis)
    require(0 < shared <= axis and data.shape[:shared] == indices.shape[:shared], "its batch axes do not fit")
    read, stop = arrays.index_reader(node.builder, indices, data.shape[axis]), axis + indices.rank - shared

    def element(*at: Index) -> Expression:
        return data[(*at[:axis], read((*at[:shared], *at[axis:stop])), *at[stop:])]

    return node.compute(arrays.replaced(data.shape, axis, *indices.shape[shared:]), element)


@operator("gather_along_axis")
def gather_elements(node: Node) -> Tensor:
    return gathering.gather_elements(node.builder, node["x"], node["indices"], node.axis(node["x"].rank, 0))


@operator("gather_nd")
def gather_slices(node: Node) -> Tensor:
    return gathering.gather_slices(node.builder, node["x"], node["indices"], node.integer("batch_dims", 0))


@operator("scatter", "scatter_along_axis", "scatter_nd")
def scatter(node: Node) -> Tensor:
    data, indices, updates = node["data"], node["indices"], node["updates"]
    reduction, prepare = node.choice("mode", _SCATTER_MODES, "add")
    require(node.text("mode", "add") != "div" or data.dtype.kind == "f", "it can divide only floating-point numbers")
    updates = node.elementwise(prepare, updates) if prepare else updates
    if node.kind == "scatter_nd":
        return scattering.scatter_slices(node.builder, data, indices, updates, reduction)
    write = scattering.scatter_along if node.kind == "scatter" else scattering.scatter_elements
    return write(node.builder, data, indices, updates, node.axis(data.rank, 0), reduction)


@operator("one_hot")
def one_hot(node: Node) -> Tensor:
    indices, depth = node["indices"], node.size("one_hot_vector_size")
    on = only_element(node.optional("on_value") or constant(1, INT64), "on_value")
    off, axis = node.number("off_value", 0), node.axis(indices.rank + 1, -1)
    return gathering.one_hot(node.builder, indices, depth, axis, on, off, counts_from_end=False)


@operator("reverse_sequence")
def reverse_sequences(node: Node) -> Tensor:
    data = node["x"]
    axis, batch_axis = node.axis(data.rank, 0, "seq_axis"), node.axis(data.rank, 0, "batch_axis")
    return gathering.reverse_sequences(node.builder, data, node["lengths"], axis, batch_axis)
