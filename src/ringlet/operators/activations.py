"""Activations, as functions of one element. `arrays.elementwise` applies one to a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from ringlet.kernels.expression import Expression, Operand, apply
from ringlet.operators.scalars import clamp, where_less

Activation: TypeAlias = Callable[[Expression], Expression]


def relu(x: Expression) -> Expression:
    return apply("maximum", x, 0)


def leaky_relu(x: Expression, alpha: Operand) -> Expression:
    return where_less(x, 0, x * alpha, x)


def thresholded_relu(x: Expression, alpha: Operand) -> Expression:
    return where_less(alpha, x, x, 0)


def tanh(x: Expression) -> Expression:
    return apply("tanh", x)


def scaled_tanh(x: Expression, alpha: Operand, beta: Operand) -> Expression:
    return tanh(x * beta) * alpha


def affine(x: Expression, alpha: Operand, beta: Operand) -> Expression:
    return x * alpha + beta


def sigmoid(x: Expression) -> Expression:
    return apply("sigmoid", x)


def hard_sigmoid(x: Expression, alpha: Operand, beta: Operand) -> Expression:
    return clamp(x * alpha + beta, 0, 1)


def elu(x: Expression, alpha: Operand) -> Expression:
    return where_less(x, 0, apply("expm1", x) * alpha, x)


def celu(x: Expression, alpha: Operand) -> Expression:
    return where_less(x, 0, apply("expm1", x / alpha) * alpha, x)


def selu(x: Expression, alpha: Operand, gamma: Operand) -> Expression:
    return elu(x, alpha) * gamma


def softsign(x: Expression) -> Expression:
    return x / (apply("abs", x) + 1)


def softplus(x: Expression) -> Expression:
    return relu(x) + apply("log1p", apply("exp", -apply("abs", x)))


def scaled_softplus(x: Expression, alpha: Operand, beta: Operand) -> Expression:
    return softplus(x * beta) * alpha


def mish(x: Expression) -> Expression:
    return x * tanh(softplus(x))


def swish(x: Expression, alpha: Operand = 1.0) -> Expression:
    """Also called SiLU."""
    return x * sigmoid(x * alpha)


def hard_swish(x: Expression) -> Expression:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


def gelu(x: Expression) -> Expression:
    return x * 0.5 * (apply("erf", x * math.sqrt(0.5)) + 1)


def tanh_gelu(x: Expression) -> Expression:
    """The usual approximation of `gelu`."""
    return x * 0.5 * (tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
