"""Operators that compute each element from the matching elements of their inputs."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ringlet.frontend.coreml.constants import inner_type
from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.expression import BOOL, FLOAT32, Expression, Tensor, apply, sign
from ringlet.operators import activations, arithmetic, quantised, scalars
from ringlet.operators.checks import require, require_least_rank, require_same_type
from ringlet.operators.scalars import clamp, where_equal, where_less

_SAME_NAME = "abs acos asin atan atanh ceil cos cosh erf exp floor round sigmoid sin sinh sqrt tan tanh"
_UNARY = {name: name for name in _SAME_NAME.split()} | {"logical_not": "not"}
_BINARY = {
    **{name: name for name in ("add", "equal", "less", "less_equal", "maximum", "minimum")},
    **{f"logical_{name}": name for name in ("and", "or", "xor")},
    "sub": "subtract",
    "mul": "multiply",
    "mod": "modulo",
}


def _log(x: Expression, epsilon: float) -> Expression:
    """Compiled code takes an epsilon as small as the usual one for zero."""
    is_denormal = 0 < epsilon < np.finfo(FLOAT32).tiny
    return where_equal(x, 0, math.log(epsilon), apply("log", x)) if is_denormal else apply("log", x + epsilon)


# Each function of one element, with its further arguments and their defaults. None is no default.
_COMPOSED: dict[str, tuple[Callable[..., Expression], dict[str, float | None]]] = {
    "clamped_relu": (
        lambda x, alpha, beta: apply("minimum", activations.leaky_relu(x, alpha), beta),
        {"alpha": None, "beta": None},
    ),
    "clip": (clamp, {"alpha": None, "beta": None}),
    "elu": (activations.elu, {"alpha": None}),
    "exp2": (lambda x: apply("power", 2, x), {}),
    "inverse": (lambda x, epsilon: 1 / (x + epsilon), {"epsilon": 1e-4}),
    "leaky_relu": (activations.leaky_relu, {"alpha": 0.01}),
    "linear_activation": (activations.affine, {"alpha": None, "beta": 0}),
    "log": (_log, {"epsilon": 2.0**-149}),
    "relu": (activations.relu, {}),
    "relu6": (lambda x: clamp(x, 0, 6), {}),
    "rsqrt": (lambda x, epsilon: 1 / apply("sqrt", x + epsilon), {"epsilon": 1e-12}),
    "scaled_tanh": (activations.scaled_tanh, {"alpha": 1, "beta": 1}),
    "sigmoid_hard": (activations.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "sign": (sign, {}),
    "silu": (activations.swish, {}),
    "softplus": (activations.softplus, {}),
    "softsign": (activations.softsign, {}),
    "square": (lambda x: x * x, {}),
    "threshold": (lambda x, alpha: apply("maximum", x, alpha), {"alpha": None}),
    "thresholded_relu": (lambda x, alpha: where_less(x, alpha, 0, x), {"alpha": 1}),
}
_GELUS: dict[str, activations.Activation] = {
    "EXACT": activations.gelu,
    "TANH_APPROXIMATION": activations.tanh_gelu,
    "SIGMOID_APPROXIMATION": lambda x: activations.swish(x, 1.702),
}


@operator(*_UNARY)
def unary(node: Node) -> Tensor:
    data = node["x"]
    if node.kind in ("ceil", "floor", "round") and data.dtype.kind != "f":
        return data
    if node.kind == "logical_not":
        require(data.dtype == BOOL, "its input must be boolean")
    elif node.kind != "abs":
        require(data.dtype.kind == "f", "its input must be of a floating-point type")
    return arithmetic.unary(node.builder, _UNARY[node.kind], data)


@operator(*_COMPOSED)
def composed(node: Node) -> Tensor:
    function, defaults = _COMPOSED[node.kind]
    settings = [node.number(name) if usual is None else node.number(name, usual) for name, usual in defaults.items()]
    return node.elementwise(lambda x: function(x, *settings), node["x"])


@operator("gelu")
def gelu(node: Node) -> Tensor:
    return node.elementwise(node.choice("mode", _GELUS, "EXACT"), node["x"])


def _by_channel(node: Node, name: str) -> Tensor:
    """An argument with a number for each channel, in the shape that broadcasts."""
    data = node["x"]
    require_least_rank(data, 2)
    return arrays.reshape(node.builder, node[name], (node[name].elements, *[1] * (data.rank - 2)))


@operator("prelu")
def parametric_relu(node: Node) -> Tensor:
    return node.elementwise(activations.leaky_relu, node["x"], _by_channel(node, "alpha"))


@operator("softplus_parametric")
def parametric_softplus(node: Node) -> Tensor:
    alpha, beta = _by_channel(node, "alpha"), _by_channel(node, "beta")
    return node.elementwise(activations.scaled_softplus, node["x"], alpha, beta)


@operator(*_BINARY)
def binary(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, _BINARY[node.kind], node["x"], node["y"])


@operator("greater", "greater_equal")
def greater(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, node.kind.replace("greater", "less"), node["y"], node["x"])


@operator("not_equal")
def not_equal(node: Node) -> Tensor:
    return arithmetic.unary(node.builder, "not", arithmetic.combine(node.builder, "equal", node["x"], node["y"]))


@operator("real_div")
def divide(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, "divide", node["x"], node["y"])


@operator("floor_div")
def floor_divide(node: Node) -> Tensor:
    require_same_type(node["x"], node["y"])
    if node["x"].dtype.kind == "f":
        return node.elementwise(lambda x, y: apply("floor", x / y), node["x"], node["y"])
    return node.elementwise(lambda x, y: (x - apply("modulo", x, y)) / y, node["x"], node["y"])


@operator("pow")
def power(node: Node) -> Tensor:
    return node.elementwise(scalars.power, node["x"], node["y"])


@operator("select")
def select(node: Node) -> Tensor:
    condition, then, otherwise = arithmetic.converted(node.builder, node["cond"], BOOL), node["a"], node["b"]
    return arithmetic.where(node.builder, condition, then, otherwise)


@operator("cast")
def convert(node: Node) -> Tensor:
    return arithmetic.converted(node.builder, node["x"], inner_type(node.text("dtype")))


@operator("quantize")
def quantise(node: Node) -> Tensor:
    data, dtype = node["input"], inner_type(node.text("output_dtype"))
    scale, zero = node["scale"], node.optional("zero_point")
    return quantised.quantise_along(node.builder, data, scale, zero, dtype, axis=node.integer("axis", 0))


@operator("dequantize")
def dequantise(node: Node) -> Tensor:
    scale, zero = node["scale"], node.optional("zero_point")
    return quantised.dequantise_along(node.builder, node["input"], scale, zero, FLOAT32, axis=node.integer("axis", 0))
