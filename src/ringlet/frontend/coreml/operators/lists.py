"""Lists of tensors, in which loops from TensorFlow keep their inputs and results."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.errors import MisfitError
from ringlet.frontend.coreml.node import Node, Rows, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor, position
from ringlet.kernels.length import Size, larger
from ringlet.operators import movement
from ringlet.operators.checks import require, require_least_rank
from ringlet.operators.scattering import scatter_along


def _rows(node: Node) -> Rows:
    rows, *others = node.values("ls")
    if others or not isinstance(rows, Rows):
        raise MisfitError("its argument 'ls' must be a list")
    return rows


def _written(node: Node) -> Tensor:
    if (stacked := _rows(node).stacked) is None:
        raise MisfitError("it reads a list to which nothing has been written")
    return stacked


def stacked_rows(builder: Builder, rows: Rows, like: Tensor, least: Size = 0) -> Tensor:
    """With zeros after them, up to `least` rows. `like` holds rows of the same shape and type."""
    length = larger(rows.length, least)
    if rows.stacked is None:
        return movement.full(builder, (length, *like.shape[1:]), 0, like.dtype)
    return arrays.pad(builder, rows.stacked, [(0, length - rows.length), *[(0, 0)] * (like.rank - 1)], 0)


def _counts_from_zero(builder: Builder, indices: Tensor) -> bool:
    if indices.value is not None:
        return indices.value.tolist() == list(range(indices.elements))
    kernel = builder.kernels.get(indices)
    return kernel is not None and indices.rank == 1 and kernel.body == position(kernel.variables[0].index)


def _put(node: Node, indices: Tensor, new: Tensor) -> Rows:
    """A list grows to hold the indices that are known while compiling."""
    rows = _rows(node)
    require(indices.dtype.kind in "iu", "its indices must be integers")
    require_least_rank(new, 1, "value")
    if _counts_from_zero(node.builder, indices) and larger(rows.length, new.shape[0]) == new.shape[0]:
        return Rows(new.shape[0], new)
    known: Sequence[int] = [] if indices.value is None else indices.value.ravel().tolist()
    old = stacked_rows(node.builder, rows, new, max(known, default=-1) + 1)
    return Rows(old.shape[0], scatter_along(node.builder, old, indices, new, 0))


@operator("make_list")
def make_list(node: Node) -> Rows:
    return Rows(node.size("init_length", 1), None)


@operator("list_length")
def list_length(node: Node) -> Tensor:
    return movement.size_tensor(_rows(node).length)


@operator("list_write")
def list_write(node: Node) -> Rows:
    index, value = arrays.reshape(node.builder, node["index"], [1]), node["value"]
    return _put(node, index, movement.unsqueeze(node.builder, value, [0]))


@operator("list_scatter")
def list_scatter(node: Node) -> Rows:
    return _put(node, node["indices"], node["value"])


@operator("list_read")
def list_read(node: Node) -> Tensor:
    return arrays.gather(node.builder, _written(node), arrays.reshape(node.builder, node["index"], []), 0)


@operator("list_gather")
def list_gather(node: Node) -> Tensor:
    return arrays.gather(node.builder, _written(node), node["indices"], 0)
