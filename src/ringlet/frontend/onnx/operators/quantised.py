"""Operators on integers that stand for `(integer - zero point) * scale`."""

from __future__ import annotations

from ringlet.frontend.onnx.node import Node, operator
from ringlet.frontend.onnx.operators.convolution import sliding_of
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.operators import quantised


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantise_linear(node: Node) -> Tensor:
    scale, zero = node[1], node.optional(2)
    precision = node.element_type("precision", scale.dtype)
    return quantised.quantise_along(
        node.builder,
        node[0],
        scale,
        zero,
        zero.dtype if zero else node.element_type("output_dtype", quantised.UINT8),
        axis=node.attribute("axis", 1),
        block=node.attribute("block_size", 0),
        precision=precision if precision.kind == "f" else FLOAT32,
    )


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantise_linear(node: Node) -> Tensor:
    dtype = node.element_type("output_dtype", node[1].dtype)
    axis, block = node.attribute("axis", 1), node.attribute("block_size", 0)
    return quantised.dequantise_along(node.builder, node[0], node[1], node.optional(2), dtype, axis=axis, block=block)


@operator("DynamicQuantizeLinear")
def dynamic_quantise(node: Node) -> list[Tensor]:
    scale, zero = quantised.dynamic_range(node.builder, node[0])
    return [quantised.quantise(node.builder, node[0], scale, zero), scale, zero]


@operator("MatMulInteger")
def integer_matmul(node: Node) -> Tensor:
    return quantised.integer_product(node.builder, node[0], node.optional(2), node[1], node.optional(3))


@operator("QLinearMatMul")
def quantised_matmul(node: Node) -> Tensor:
    builder = node.builder
    total = quantised.integer_product(builder, node[0], node[2], node[3], node[5])
    return quantised.requantise(builder, total, (quantised.per_row(builder, node[1]), node[4]), node[6], node[7])


@operator("ConvInteger")
def integer_convolution(node: Node) -> Tensor:
    sliding, groups = sliding_of(node), node.attribute("group", 1)
    return quantised.integer_convolution(
        node.builder, node[0], node.optional(2), node[1], node.optional(3), None, sliding, groups
    )


@operator("QLinearConv")
def quantised_convolution(node: Node) -> Tensor:
    builder, sliding, groups = node.builder, sliding_of(node), node.attribute("group", 1)
    total = quantised.integer_convolution(
        builder, node[0], node[2], node[3], node[5], node.optional(8), sliding, groups
    )
    weight_scale = quantised.per_channel(builder, node[4], total.rank - 2)
    return quantised.requantise(builder, total, (node[1], weight_scale), node[6], node[7])
