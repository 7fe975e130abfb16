"""Constants, and quantised, palettised and sparse weights, which are expanded while compiling.

Before iOS 18, tables and masks come as packed bytes with a `shape`. Since then they have narrow types of their own.
"""

from __future__ import annotations

import math

import numpy as np

from ringlet.frontend.coreml.constants import inner_type, stored_type, unpacked
from ringlet.frontend.coreml.node import Node, Value, operator
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.operators.checks import require


def _result(node: Node, array: np.ndarray) -> Tensor:
    """Weights are rounded to the type that the file gives them."""
    output = node.statement.outputs[-1]
    with np.errstate(all="ignore"):
        rounded = array.astype(stored_type(output.type.element), copy=False)
    return constant(rounded, inner_type(output.type.element), output.name)


def _per_block(shape: tuple[int, ...], blocks: np.ndarray) -> np.ndarray:
    """From a number for each of some equal blocks to what broadcasts against all their elements."""
    fits = blocks.ndim == len(shape) and all(count and size % count == 0 for size, count in zip(shape, blocks.shape))
    require(fits, f"{list(blocks.shape)} blocks do not divide the shape {list(shape)}")
    for axis, (size, count) in enumerate(zip(shape, blocks.shape)):
        blocks = blocks if count in (1, size) else blocks.repeat(size // count, axis)
    return blocks


def _shift_and_scale(node: Node, data: np.ndarray) -> np.ndarray:
    offset = _per_block(data.shape, node.known("offset")) if "offset" in node else np.float32(0)
    with np.errstate(all="ignore"):
        return (data.astype(FLOAT32) - offset) * _per_block(data.shape, node.known("scale"))


def _dense(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    require(values.shape == (np.count_nonzero(mask),), "its mask does not have one bit set for each value")
    dense = np.zeros(mask.shape, values.dtype)
    dense[mask != 0] = values
    return dense


def _unpacked_argument(node: Node, name: str, bits: int) -> np.ndarray:
    shape = node.sizes("shape")
    check_shape(shape)
    return unpacked(node.known(name), bits, math.prod(shape)).reshape(shape)


def _looked_up(node: Node, indices: np.ndarray) -> np.ndarray:
    """The tables are [blocks..., entries, vector]. A vector takes the place of an index along `vector_axis`."""
    tables = node.known("lut")
    *blocks, entries, width = tables.shape
    check_shape([indices.size, width])
    require(indices.dtype == np.uint8 and indices.max(initial=0) < entries, "an index is outside its table")
    owners = _per_block(indices.shape, np.arange(math.prod(blocks)).reshape(blocks))
    vectors = tables.reshape(-1, entries, width)[owners, indices]
    axis = _vector_axis(node, indices.ndim)
    shape = [size * (width if own == axis else 1) for own, size in enumerate(indices.shape)]
    return np.moveaxis(vectors, -1, axis + 1).reshape(shape)


def _vector_axis(node: Node, rank: int) -> int:
    return node.axis(rank, name="vector_axis") if node["lut"].shape[-1] != 1 else 0


@operator("const")
def constant_value(node: Node) -> list[Value]:
    return node.values("val")


@operator("constexpr_cast")
def widened(node: Node) -> Tensor:
    return _result(node, node.known("source_val"))


@operator("constexpr_affine_dequantize")
def affine(node: Node) -> Tensor:
    data = node.known("quantized_data")
    axis = node.axis(data.ndim)
    along = [-1 if own == axis else 1 for own in range(data.ndim)]
    zero, scale = (_per_block(data.shape, node.known(name).reshape(along)) for name in ("zero_point", "scale"))
    with np.errstate(all="ignore"):
        return _result(node, (data.astype(FLOAT32) - zero) * scale)


@operator("constexpr_blockwise_shift_scale")
def blockwise(node: Node) -> Tensor:
    return _result(node, _shift_and_scale(node, node.known("data")))


@operator("constexpr_lut_to_dense")
def palette(node: Node) -> Tensor:
    if "shape" not in node:
        return _result(node, _looked_up(node, node.known("indices")))
    table = node.known("lut")
    require(table.shape in ((2,), (4,), (16,), (64,), (256,)), f"its table has the shape {list(table.shape)}")
    return _result(node, table[_unpacked_argument(node, "indices", table.size.bit_length() - 1)])


@operator("constexpr_sparse_to_dense")
def sparse(node: Node) -> Tensor:
    mask = _unpacked_argument(node, "mask", 1) if "shape" in node else node.known("mask")
    return _result(node, _dense(mask, node.known("nonzero_data")))


@operator("constexpr_sparse_blockwise_shift_scale")
def sparse_blockwise(node: Node) -> list[Tensor]:
    mask = node.known("data_mask")
    dense = _shift_and_scale(node, _dense(mask, node.known("nonzero_data")))
    return [constant(mask), _result(node, dense[mask != 0])]


@operator("constexpr_lut_to_sparse")
def sparse_palette(node: Node) -> list[Tensor]:
    mask = node.known("indices_mask")
    dense = _looked_up(node, _dense(mask, node.known("indices_nonzero_data")))
    mask = mask.repeat(node.known("lut").shape[-1], _vector_axis(node, mask.ndim))
    return [constant(mask), _result(node, dense[mask != 0])]
