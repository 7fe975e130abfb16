"""Operators that compute each element from the matching elements of their inputs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ringlet.frontend.onnx.node import Node, operator
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.expression import BOOL, Expression, Tensor, apply, cast, literal, sign
from ringlet.operators import activations, arithmetic, scalars, softmax
from ringlet.operators.checks import only_element, require, require_same_type

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log1p Round Sin Sinh Sqrt Tan"
_UNARY = {name: name.lower() for name in _SAME_NAME.split()} | {"Neg": "negate", "Not": "not", "BitwiseNot": "not"}
_COMPOSED: dict[str, Callable[[Expression], Expression]] = {
    "IsNaN": scalars.is_nan,
    "Reciprocal": lambda x: 1 / x,
    "Sign": sign,
}
_COMBINED = {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "maximum",
    "Min": "minimum",
    "Equal": "equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    **{f"{prefix}{name}": name.lower() for name in ("And", "Or", "Xor") for prefix in ("", "Bitwise")},
}


def _gelu(x: Expression, approximate: str) -> Expression:
    return activations.tanh_gelu(x) if approximate == "tanh" else activations.gelu(x)


# Each activation with the defaults of its attributes. Recurrent operators name their activations from here too.
ACTIVATIONS: dict[str, tuple[Callable[..., Expression], dict[str, float | str]]] = {
    "Relu": (activations.relu, {}),
    "Tanh": (activations.tanh, {}),
    "Sigmoid": (activations.sigmoid, {}),
    "LeakyRelu": (activations.leaky_relu, {"alpha": 0.01}),
    "ThresholdedRelu": (activations.thresholded_relu, {"alpha": 1.0}),
    "Elu": (activations.elu, {"alpha": 1.0}),
    "Celu": (activations.celu, {"alpha": 1.0}),
    "Selu": (activations.selu, {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}),
    "HardSigmoid": (activations.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (activations.hard_swish, {}),
    "Softsign": (activations.softsign, {}),
    "Softplus": (activations.softplus, {}),
    "Mish": (activations.mish, {}),
    "Swish": (activations.swish, {"alpha": 1.0}),
    "Gelu": (_gelu, {"approximate": "none"}),
    "Affine": (activations.affine, {"alpha": 1.0, "beta": 0.0}),
    "ScaledTanh": (activations.scaled_tanh, {"alpha": 1.0, "beta": 1.0}),
    "ParametricSoftplus": (activations.scaled_softplus, {"alpha": 1.0, "beta": 1.0}),
}


@operator(*ACTIVATIONS)
def activation(node: Node) -> Tensor:
    function, defaults = ACTIVATIONS[node.kind]
    require(node[0].dtype.kind == "f" or node.kind == "Relu", f"its input cannot be {node[0].dtype}; cast it first")
    settings = {name: node.attribute(name, default) for name, default in defaults.items()}
    return elementwise(node.builder, lambda x: function(x, **settings), node[0])


@operator(*_UNARY)
def unary(node: Node) -> Tensor:
    return arithmetic.unary(node.builder, _UNARY[node.kind], node[0])


@operator("Log")
def logarithm(node: Node) -> Tensor:
    return softmax.logarithm(node.builder, node[0])


@operator(*_COMPOSED)
def composed(node: Node) -> Tensor:
    return elementwise(node.builder, _COMPOSED[node.kind], node[0])


@operator(*_COMBINED)
def combined(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, _COMBINED[node.kind], *node.tensors())


@operator("Mean")
def average(node: Node) -> Tensor:
    return arithmetic.average(node.builder, *node.tensors())


@operator("Greater", "GreaterOrEqual")
def greater(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, "less" if node.kind == "Greater" else "less_equal", node[1], node[0])


@operator("Mod")
def modulo(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, "remainder" if node.attribute("fmod", 0) else "modulo", node[0], node[1])


@operator("BitShift")
def bit_shift(node: Node) -> Tensor:
    return arithmetic.combine(node.builder, f"shift_{node.attribute('direction').lower()}", node[0], node[1])


@operator("PRelu")
def parametric_relu(node: Node) -> Tensor:
    require_same_type(node[0], node[1])
    return elementwise(node.builder, activations.leaky_relu, node[0], node[1])


@operator("Pow")
def power(node: Node) -> Tensor:
    return elementwise(node.builder, scalars.power, node[0], node[1])


@operator("IsInf")
def is_infinite(node: Node) -> Tensor:
    def test(x: Expression) -> Expression:
        above = apply("equal", x, np.inf) if node.attribute("detect_positive", 1) else literal(False, BOOL)
        return apply("or", above, apply("equal", x, -np.inf)) if node.attribute("detect_negative", 1) else above

    return elementwise(node.builder, test, node[0])


@operator("Clip")
def clip(node: Node) -> Tensor:
    def element(x: Expression) -> Expression:
        for position, name, function in ((1, "min", "maximum"), (2, "max", "minimum")):
            if (bound := node.optional(position)) is not None:
                x = apply(function, x, cast(only_element(bound, name), x.dtype))
            elif name in node.attributes:
                x = apply(function, x, node.attribute(name))
        return x

    return elementwise(node.builder, element, node[0])


@operator("Where")
def where(node: Node) -> Tensor:
    return arithmetic.where(node.builder, node[0], node[1], node[2])


@operator("Cast", "CastLike")
def convert(node: Node) -> Tensor:
    dtype = element_type(node.attribute("to")) if node.kind == "Cast" else node[1].dtype
    return arithmetic.converted(node.builder, node[0], dtype)
