"""Operators that compute each element from the matching elements of their inputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from ringlet.frontend.onnx.node import OPERATORS, Node, operator, require
from ringlet.frontend.onnx.reading import element_type
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.expression import BOOL, FLOAT64, Expression, Operand, Tensor, apply, cast, is_number, literal

_SAME_NAME = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Log1p Round Sin Sinh Sqrt Tan"
_UNARY = {name: name.lower() for name in _SAME_NAME.split()} | {"Neg": "negate", "Not": "not", "BitwiseNot": "not"}
_FOLDED = {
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


def where_less(left: Operand, right: Operand, then: Operand, otherwise: Operand) -> Expression:
    return apply("where", apply("less", left, right), then, otherwise)


def clamp(value: Expression, low: Operand, high: Operand) -> Expression:
    return apply("minimum", apply("maximum", value, low), high)


def _softplus(x: Expression) -> Expression:
    return apply("maximum", x, 0) + apply("log1p", apply("exp", -apply("abs", x)))


def _gelu(x: Expression, approximate: str) -> Expression:
    if approximate == "tanh":
        return x * 0.5 * (apply("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (apply("erf", x * math.sqrt(0.5)) + 1)


# Each activation with the defaults of its attributes. Recurrent operators name their activations from here too.
ACTIVATIONS: dict[str, tuple[Callable[..., Expression], dict[str, float | str]]] = {
    "Relu": (lambda x: apply("maximum", x, 0), {}),
    "Tanh": (lambda x: apply("tanh", x), {}),
    "Sigmoid": (lambda x: apply("sigmoid", x), {}),
    "LeakyRelu": (lambda x, alpha: where_less(x, 0, x * alpha, x), {"alpha": 0.01}),
    "ThresholdedRelu": (lambda x, alpha: where_less(alpha, x, x, 0), {"alpha": 1.0}),
    "Elu": (lambda x, alpha: where_less(x, 0, (apply("exp", x) - 1) * alpha, x), {"alpha": 1.0}),
    "Celu": (lambda x, alpha: where_less(x, 0, (apply("exp", x / alpha) - 1) * alpha, x), {"alpha": 1.0}),
    "Selu": (
        lambda x, alpha, gamma: where_less(x, 0, (apply("exp", x) - 1) * alpha, x) * gamma,
        {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    ),
    "HardSigmoid": (lambda x, alpha, beta: clamp(x * alpha + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda x: x * clamp(x * (1 / 6) + 0.5, 0, 1), {}),
    "Softsign": (lambda x: x / (apply("abs", x) + 1), {}),
    "Softplus": (_softplus, {}),
    "Mish": (lambda x: x * apply("tanh", _softplus(x)), {}),
    "Swish": (lambda x, alpha: x * apply("sigmoid", x * alpha), {"alpha": 1.0}),
    "Gelu": (_gelu, {"approximate": "none"}),
}


def same_type(*tensors: Tensor) -> None:
    types = [str(tensor.dtype) for tensor in tensors]
    require(len(set(types)) == 1, f"its inputs must have one type, and they are {', '.join(types)}")


def _binary(node: Node, function: Callable[[Expression, Expression], Expression]) -> Tensor:
    same_type(node[0], node[1])
    return elementwise(node.builder, function, node[0], node[1])


@operator(*ACTIVATIONS)
def activation(node: Node) -> Tensor:
    function, defaults = ACTIVATIONS[node.kind]
    settings = {name: node.attribute(name, default) for name, default in defaults.items()}
    return elementwise(node.builder, lambda x: function(x, **settings), node[0])


@operator(*_UNARY)
def unary(node: Node) -> Tensor:
    return elementwise(node.builder, lambda x: apply(_UNARY[node.kind], x), node[0])


@operator(*_FOLDED, "Mean")
def folded(node: Node) -> Tensor:
    same_type(*node.inputs)
    function = functools.partial(apply, _FOLDED.get(node.kind, "add"))
    total = functools.reduce(lambda left, right: elementwise(node.builder, function, left, right), node.inputs)
    return elementwise(node.builder, lambda x: x / len(node.inputs), total) if node.kind == "Mean" else total


@operator("Greater", "GreaterOrEqual")
def greater(node: Node) -> Tensor:
    return _binary(node, lambda left, right: apply("less" if node.kind == "Greater" else "less_equal", right, left))


@operator("Mod")
def modulo(node: Node) -> Tensor:
    return _binary(node, functools.partial(apply, "remainder" if node.attribute("fmod", 0) else "modulo"))


@operator("BitShift")
def bit_shift(node: Node) -> Tensor:
    return _binary(node, functools.partial(apply, f"shift_{node.attribute('direction').lower()}"))


@operator("PRelu")
def parametric_relu(node: Node) -> Tensor:
    return _binary(node, lambda x, slope: where_less(x, 0, x * slope, x))


def raise_to(base: Expression, exponent: Expression) -> Expression:
    if is_number(exponent, 1):
        return base
    if is_number(exponent, 2) or is_number(exponent, 3):
        return base * base if is_number(exponent, 2) else base * base * base
    if base.dtype.kind == "f" and is_number(exponent, 0.5):
        return apply("sqrt", base)
    common = FLOAT64 if base.dtype.kind != "f" and exponent.dtype.kind == "f" else base.dtype
    return cast(apply("power", cast(base, common), cast(exponent, common)), base.dtype)


@operator("Pow")
def power(node: Node) -> Tensor:
    return elementwise(node.builder, raise_to, node[0], node[1])


@operator("Reciprocal")
def reciprocal(node: Node) -> Tensor:
    return elementwise(node.builder, lambda x: 1 / x, node[0])


@operator("Sign")
def sign(node: Node) -> Tensor:
    return elementwise(node.builder, lambda x: where_less(x, 0, -1, where_less(0, x, 1, x)), node[0])


@operator("IsNaN")
def is_not_a_number(node: Node) -> Tensor:
    return elementwise(node.builder, lambda x: apply("not", apply("equal", x, x)), node[0])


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
                x = apply(function, x, cast(bound[[0] * bound.rank], x.dtype))
            elif name in node.attributes:
                x = apply(function, x, node.attribute(name))
        return x

    return elementwise(node.builder, element, node[0])


@operator("Where")
def where(node: Node) -> Tensor:
    same_type(node[1], node[2])
    return elementwise(node.builder, functools.partial(apply, "where"), node[0], node[1], node[2])


@operator("Cast", "CastLike")
def convert(node: Node) -> Tensor:
    dtype = element_type(node.attribute("to")) if node.kind == "Cast" else node[1].dtype
    return node[0] if node[0].dtype == dtype else elementwise(node.builder, lambda x: cast(x, dtype), node[0])


@operator("Expm1")
def exponential_less_one(node: Node) -> Tensor:
    def element(x: Expression) -> Expression:
        half = apply("tanh", x * 0.5)
        small = where_less(apply("abs", x), np.finfo(x.dtype).eps, x, 2 * half / (1 - half))
        return where_less(apply("abs", x), 0.5, small, apply("exp", x) - 1)

    return elementwise(node.builder, element, node[0])


# The operators of this file, all of which broadcast their inputs.
ELEMENTWISE = frozenset(name for name, lowering in OPERATORS.items() if lowering.__module__ == __name__)
