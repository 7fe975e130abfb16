"""Functions of single elements. `arrays.elementwise` applies one to whole tensors."""

from __future__ import annotations

from ringlet.kernels.expression import FLOAT64, Expression, Operand, apply, cast, is_number


def where_less(left: Operand, right: Operand, then: Operand, otherwise: Operand) -> Expression:
    return apply("where", apply("less", left, right), then, otherwise)


def where_equal(left: Operand, right: Operand, then: Operand, otherwise: Operand) -> Expression:
    return apply("where", apply("equal", left, right), then, otherwise)


def clamp(value: Expression, low: Operand, high: Operand) -> Expression:
    return apply("minimum", apply("maximum", value, low), high)


def is_nan(x: Expression) -> Expression:
    return apply("not", apply("equal", x, x))


def power(base: Expression, exponent: Expression) -> Expression:
    """The result has the type of the base."""
    if is_number(exponent, 1):
        return base
    if is_number(exponent, 2):
        return base * base
    if is_number(exponent, 3):
        return base * base * base
    if base.dtype.kind == "f" and is_number(exponent, 0.5):
        return apply("sqrt", base)
    common = FLOAT64 if base.dtype.kind != "f" and exponent.dtype.kind == "f" else base.dtype
    return cast(apply("power", cast(base, common), cast(exponent, common)), base.dtype)
