"""Operators on integers that stand for `(integer - zero point) * scale`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.convolution import add_bias, convolve
from ringlet.frontend.onnx.operators.elementwise import clamp, where_less
from ringlet.frontend.onnx.operators.linear import matrix_product
from ringlet.frontend.onnx.operators.reductions import reduce
from ringlet.frontend.onnx.precision import converted
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, INT32, Expression, Tensor, apply, cast
from ringlet.kernels.index import Index

UINT8 = np.dtype(np.uint8)
NO_OFFSET = constant(0, INT32)


def saturated(value: Expression, zero: Expression, dtype: np.dtype) -> Expression:
    """Rounds half to even. NaN becomes the least integer."""
    require(dtype.kind in "iu" and dtype.itemsize <= 2, f"it cannot quantise to {dtype}; use 8- or 16-bit integers")
    shifted, (low, high) = apply("round", value) + cast(zero, value.dtype), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return cast(cast(apply("minimum", where_less(low, shifted, shifted, low), high), INT32), dtype)


def quantise(builder: Builder, data: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return arrays.elementwise(builder, lambda x, step, at: saturated(x / step, at, zero.dtype), data, scale, zero)


def centred(builder: Builder, data: Tensor, zero: Tensor | None) -> Tensor:
    return arrays.elementwise(builder, lambda x, at: cast(x, INT32) - cast(at, INT32), data, zero or NO_OFFSET)


def scaled(builder: Builder, integers: Tensor, *scales: Tensor) -> Tensor:
    scale = converted(builder, scales[0], FLOAT32)
    for other in scales[1:]:
        scale = arrays.elementwise(builder, lambda x, y: x * cast(y, FLOAT32), scale, other)
    return arrays.elementwise(builder, lambda x, step: cast(x, FLOAT32) * step, integers, scale)


def _parameter(node: Node, tensor: Tensor | None) -> Callable[[Sequence[Index]], Expression]:
    """Reads a scale or zero point, which is for the whole tensor, for each slice or for each block."""
    given, data = tensor or NO_OFFSET, node[0]
    if given.elements == 1:
        return lambda _: given[[0] * given.rank]
    axis, block = node.axis(data.rank, 1), node.attribute("block_size", 0)
    expected = arrays.replaced(data.shape, axis, -(-data.shape[axis] // block)) if block else (data.shape[axis],)
    require(given.shape == expected, f"its scale and zero point must have the shape {list(expected)}")
    return lambda at: given[arrays.replaced(at, axis, at[axis] // block) if block else at[axis]]


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantise_linear(node: Node) -> Tensor:
    scale, zero = _parameter(node, node[1]), _parameter(node, node.optional(2))
    dtype = node[2].dtype if node.optional(2) else element_type(node.attribute("output_dtype", 0) or 2)
    precision = element_type(node.attribute("precision")) if node.attribute("precision", 0) else node[1].dtype

    def element(*at: Index) -> Expression:
        ratio = cast(
            cast(node[0][at], FLOAT32) / cast(scale(at), FLOAT32), precision if precision.kind == "f" else FLOAT32
        )
        return saturated(cast(ratio, FLOAT32), zero(at), dtype)

    return node.compute(node[0].shape, element)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantise_linear(node: Node) -> Tensor:
    scale, zero = _parameter(node, node[1]), _parameter(node, node.optional(2))
    dtype = element_type(node.attribute("output_dtype")) if node.attribute("output_dtype", 0) else node[1].dtype

    def element(*at: Index) -> Expression:
        return cast(cast(cast(node[0][at], INT32) - cast(zero(at), INT32), FLOAT32) * cast(scale(at), FLOAT32), dtype)

    return node.compute(node[0].shape, element)


def dynamic_range(builder: Builder, data: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and zero point with which uint8 spans the data and zero."""
    low, high = (arrays.reshape(builder, reduce(builder, kind, data, range(data.rank)), ()) for kind in ("min", "max"))
    least, most = apply("minimum", low[()], 0), apply("maximum", high[()], 0)
    scale = builder.compute((), lambda: apply("where", apply("equal", least, most), 1, (most - least) / 255))
    return scale, builder.compute((), lambda: saturated(clamp(-least / scale[()], 0, 255), NO_OFFSET[()], UINT8))


@operator("DynamicQuantizeLinear")
def dynamic_quantise(node: Node) -> list[Tensor]:
    scale, zero = dynamic_range(node.builder, node[0])
    return [quantise(node.builder, node[0], scale, zero), scale, zero]


def per_row(builder: Builder, parameter: Tensor) -> Tensor:
    return (
        arrays.reshape(builder, parameter, (*parameter.shape, 1))
        if parameter.rank == 1 and parameter.elements > 1
        else parameter
    )


def integer_product(
    builder: Builder, left: Tensor, zero: Tensor | None, right: Tensor, offset: Tensor | None
) -> Tensor:
    rows = centred(builder, left, zero and per_row(builder, zero))
    return matrix_product(builder, rows, right, offset or NO_OFFSET)


@operator("MatMulInteger")
def integer_matmul(node: Node) -> Tensor:
    return integer_product(node.builder, node[0], node.optional(2), node[1], node.optional(3))


def requantise(builder: Builder, total: Tensor, scales: tuple[Tensor, Tensor], scale: Tensor, zero: Tensor) -> Tensor:
    factor = arrays.elementwise(builder, lambda left, right, step: left * right / step, *scales, scale)
    return arrays.elementwise(
        builder, lambda x, by, at: saturated(cast(x, FLOAT32) * by, at, zero.dtype), total, factor, zero
    )


@operator("QLinearMatMul")
def quantised_matmul(node: Node) -> Tensor:
    builder = node.builder
    total = integer_product(builder, node[0], node[2], node[3], node[5])
    return requantise(builder, total, (per_row(builder, node[1]), node[4]), node[6], node[7])


def _per_channel(node: Node, parameter: Tensor, later_axes: int) -> Tensor:
    return arrays.reshape(node.builder, parameter, (parameter.elements, *[1] * later_axes))


def _integer_convolution(node: Node, zero: Tensor | None, weights: Tensor, offset: Tensor | None) -> Tensor:
    require(not zero or zero.elements == 1, "its input must have a single zero point")
    offsets = _per_channel(node, offset or NO_OFFSET, weights.rank - 1)
    return convolve(node, centred(node.builder, node[0], zero), weights, offsets)


@operator("ConvInteger")
def integer_convolution(node: Node) -> Tensor:
    return _integer_convolution(node, node.optional(2), node[1], node.optional(3))


@operator("QLinearConv")
def quantised_convolution(node: Node) -> Tensor:
    total = add_bias(node, _integer_convolution(node, node[2], node[3], node[5]), node.optional(8))
    return requantise(node.builder, total, (node[1], _per_channel(node, node[4], total.rank - 2)), node[6], node[7])
