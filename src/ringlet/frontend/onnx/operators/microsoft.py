"""The operators that ONNX Runtime's optimiser and quantiser leave in files, as the standard ones that they fuse."""

from __future__ import annotations

import functools
from dataclasses import replace

from ringlet.frontend.onnx.node import Node, operator
from ringlet.frontend.onnx.operators.elementwise import ACTIVATIONS
from ringlet.frontend.onnx.operators.linear import transposed_if
from ringlet.frontend.onnx.operators.recurrent import recurrent
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Tensor
from ringlet.operators import arithmetic, linear, normalisation, quantised
from ringlet.operators.checks import require, require_least_rank, require_rank


def _names(*kinds: str) -> list[str]:
    return [f"com.microsoft.{kind}" for kind in kinds]


@operator(*_names("Gelu", "BiasGelu", "FastGelu"))
def gelu(node: Node) -> Tensor:
    approximate = "tanh" if node.kind == "FastGelu" else "none"
    return node.call("Gelu", arithmetic.add(node.builder, node[0], node.optional(1)), approximate=approximate)


@operator(*_names("QuickGelu"))
def quick_gelu(node: Node) -> Tensor:
    return node.call("Swish", node[0], alpha=node.attribute("alpha", 1.702))


def _activated(node: Node, data: Tensor, settings: dict[str, float]) -> Tensor:
    kind = node.attribute("activation", "Identity")
    require(kind in (*ACTIVATIONS, "Clip", "Identity"), f"its activation {kind} is not supported")
    return node.call(kind, data, **settings)


@operator(*_names("FusedConv"))
def fused_convolution(node: Node) -> Tensor:
    result = arithmetic.add(node.builder, node.call("Conv", *node.inputs[:3], **node.attributes), node.optional(3))
    names = ("min", "max") if node.attribute("activation", "") == "Clip" else ("alpha", "beta")
    return _activated(node, result, dict(zip(names, node.attribute("activation_params", []))))


@operator(*_names("FusedGemm"))
def fused_general_matmul(node: Node) -> Tensor:
    settings = {name.removeprefix("activation_"): value for name, value in node.attributes.items() if "_" in name}
    return _activated(node, node.call("Gemm", *node.inputs, **node.attributes), settings)


@operator(*_names("FusedMatMul"))
def fused_matmul(node: Node) -> Tensor:
    def operand(tensor: Tensor, letter: str) -> Tensor:
        if node.attribute(f"transBatch{letter}", 0):
            require_least_rank(tensor, 2)
            tensor = arrays.move_axis(node.builder, tensor, 0, tensor.rank - 2)
        return transposed_if(node, f"trans{letter}", tensor)

    product = linear.matrix_product(node.builder, operand(node[0], "A"), operand(node[1], "B"))
    return arithmetic.times(node.builder, product, node.attribute("alpha", 1.0))


@operator(*_names("SkipLayerNormalization"))
def skip_layer_normalisation(node: Node) -> list[Tensor]:
    total = arithmetic.add(node.builder, arithmetic.add(node.builder, node[0], node[1]), node.optional(4))
    inputs, settings = [total, node[2], node.optional(3)], {"epsilon": node.attribute("epsilon", 1e-12)}
    return [*node.call_all("LayerNormalization", *inputs, **settings), total]


@operator("SimplifiedLayerNormalization")
def simplified_layer_normalisation(node: Node) -> list[Tensor]:
    data, epsilon = node[0], node.attribute("epsilon", 1e-5)
    axes = range(node.axis(data.rank, -1), data.rank)
    return list(normalisation.rms_norm(node.builder, data, axes, node[1], epsilon))


@operator(*_names("MatMulIntegerToFloat"))
def integer_matmul_to_float(node: Node) -> Tensor:
    total = quantised.integer_product(node.builder, node[0], node.optional(4), node[1], node.optional(5))
    return arithmetic.add(node.builder, quantised.scaled(node.builder, total, node[2], node[3]), node.optional(6))


@operator(*_names("DynamicQuantizeMatMul"))
def dynamic_matmul(node: Node) -> Tensor:
    data, scale, zero = node.call_all("DynamicQuantizeLinear", node[0])
    inputs = [data, node[1], scale, node[2], zero, node.optional(3), node.optional(4)]
    return integer_matmul_to_float(replace(node, inputs=inputs))


@operator(*_names("DynamicQuantizeLSTM"))
def dynamic_lstm(node: Node) -> list[Tensor]:
    """The input has one range for all its frames, and the state a new one at each step."""
    whole = quantised.dynamic_range(node.builder, node[0])

    def product(direction: int, builder: Builder, vector: Tensor, is_state: bool) -> Tensor:
        places = (2, 10, 11) if is_state else (1, 8, 9)
        for place in places:
            require(node[place].shape[:1] == node[1].shape[:1], f"its input {place} does not fit its directions")
        weights, step, offset = (arrays.pick(builder, node[place], 0, direction) for place in places)
        scale, zero = quantised.dynamic_range(builder, vector) if is_state else whole
        integers = quantised.quantise(builder, vector, scale, zero)
        return quantised.scaled(
            builder, quantised.integer_product(builder, integers, zero, weights, offset), scale, step
        )

    shaped = [arrays.transpose(node.builder, node[place], (0, 2, 1)) for place in (1, 2)]
    ordinary = replace(node, kind="LSTM", inputs=[node[0], *shaped, *node.inputs[3:8]])
    return recurrent(ordinary, lambda direction: functools.partial(product, direction))


@operator(*_names("QGemm"))
def quantised_general_matmul(node: Node) -> Tensor:
    builder = node.builder
    require_rank(node[0], 2)
    require_rank(node[3], 2, "weights")
    left, right = transposed_if(node, "transA", node[0]), transposed_if(node, "transB", node[3])
    total = arithmetic.add(
        node.builder, quantised.integer_product(builder, left, node[2], right, node[5]), node.optional(6)
    )
    scale = arithmetic.times(builder, node[1], node.attribute("alpha", 1.0))
    if node.optional(7):
        return quantised.requantise(builder, total, (scale, node[4]), node[7], node[8])
    return quantised.scaled(builder, total, scale, node[4])


def _real(node: Node, first: int) -> Tensor:
    """The values that three inputs stand for: integers, a scale and a zero point."""
    integers = quantised.centred(node.builder, node[first], node.optional(first + 2))
    return quantised.scaled(node.builder, integers, node[first + 1])


def _integers(node: Node, result: Tensor, first: int) -> Tensor:
    return quantised.quantise(node.builder, result, node[first], node.optional(first + 1) or constant(0, node[0].dtype))


@operator(*_names("QLinearAdd", "QLinearMul"))
def quantised_binary(node: Node) -> Tensor:
    return _integers(node, node.call(node.kind.removeprefix("QLinear"), _real(node, 0), _real(node, 3)), 6)


@operator(
    *_names("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool")
)
def quantised_unary(node: Node) -> Tensor:
    data, is_last = _real(node, 0), node.attribute("channels_last", 0)
    data = arrays.move_axis(node.builder, data, data.rank - 1, 1) if is_last else data
    at_opset = replace(node, opset=node.attribute("opset", node.opset))
    result = at_opset.call(node.kind.removeprefix("QLinear"), data, **node.attributes)
    return _integers(node, arrays.move_axis(node.builder, result, 1, data.rank - 1) if is_last else result, 3)


@operator(*_names("QLinearConcat"))
def quantised_concatenation(node: Node) -> Tensor:
    parts = [_real(node, first) for first in range(2, len(node.inputs), 3)]
    return _integers(node, node.call("Concat", *parts, **node.attributes), 0)
