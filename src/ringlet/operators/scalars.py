"""Functions of single elements. `arrays.elementwise` applies one to whole tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ringlet.kernels.expression import FLOAT64, INT64, Expression, Operand, apply, cast, is_number, lookup, position
from ringlet.kernels.index import Index, IndexLike
from ringlet.kernels.length import Size


def where_less(left: Operand, right: Operand, then: Operand, otherwise: Operand) -> Expression:
    return apply("where", apply("less", left, right), then, otherwise)


def where_equal(left: Operand, right: Operand, then: Operand, otherwise: Operand) -> Expression:
    return apply("where", apply("equal", left, right), then, otherwise)


def clamp(value: Expression, low: Operand, high: Operand) -> Expression:
    return apply("minimum", apply("maximum", value, low), high)


def is_nan(x: Expression) -> Expression:
    return apply("not", apply("equal", x, x))


def as_number(index: IndexLike, dtype: np.dtype) -> Expression:
    return cast(position(index), dtype)


def flat_position(indices: Sequence[Index], sizes: Sequence[Size]) -> Expression:
    """As `index.flatten`, where the sizes may be counts."""
    total = position(0)
    for axis, (index, size) in enumerate(zip(indices, sizes, strict=True)):
        total = total * position(size) + position(index) if axis else position(index)
    return total


def strict_lookup(value: Expression, size: Size) -> Index:
    """As `lookup`, but a negative value fails the run too."""
    wide = cast(value, INT64)
    return lookup(where_less(wide, 0, position(size), wide), size)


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
