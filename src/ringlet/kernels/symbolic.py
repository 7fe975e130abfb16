"""Scalar functions on the elements of shape vectors, some of which depend on the signal's length."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ringlet.errors import CannotStreamError
from ringlet.kernels.count import Count
from ringlet.kernels.length import (
    OPEN_END,
    Size,
    Symbolic,
    assume_nonnegative,
    is_less_assuming_long,
    larger,
    larger_for_any_length,
    undecided,
)


@dataclass(frozen=True)
class Ratio:
    """A length that was cast to floating point, as in `ceil(T / stride)`. The denominator is positive."""

    numerator: Size
    denominator: int


def _ratio(value: Any) -> Ratio:
    if isinstance(value, Ratio | Symbolic):
        return value if isinstance(value, Ratio) else Ratio(value, 1)
    exact = Fraction(value if isinstance(value, float) else int(value)) if math.isfinite(value) else None
    if exact is None or exact.denominator > 1 << 16:
        raise CannotStreamError(
            f"it combines the signal's length with {value}, and the rounding of that is not predictable"
        )
    return Ratio(exact.numerator, exact.denominator)


def _truncated(numerator: Size, denominator: Size) -> Size:
    if not isinstance(denominator, Symbolic) and denominator < 0:
        numerator, denominator = -numerator, -denominator
    size = larger(numerator, 0) // denominator
    return size - larger(-numerator, 0) // denominator


def _is_equal(left: Size, right: Size) -> bool:
    if left == right:
        return True
    if isinstance(left - right, Count):
        return not (left < right or left > right)
    if assume_nonnegative(left - right - 1) or assume_nonnegative(right - left - 1):
        return False
    raise undecided(left - right, lambda difference: difference == 0)


# Functions whose result scales with a common denominator of both arguments.
_PROPORTIONAL: dict[str, Callable[[Any, Any], Size]] = {
    "add": lambda left, right: left + right,
    "subtract": lambda left, right: left - right,
    "maximum": larger_for_any_length,
    "minimum": lambda left, right: -larger_for_any_length(-left, -right),
    "modulo": lambda left, right: left % right,
    "remainder": lambda left, right: left - _truncated(left, right) * right,
}
_LOGICAL: dict[str, Callable[[Any, Any], bool]] = {
    "equal": _is_equal,
    "less": is_less_assuming_long,
    "less_equal": lambda left, right: not is_less_assuming_long(right, left),
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
}
_UNARY: dict[str, Callable[[Size, int], Ratio]] = {
    "cast": Ratio,
    "negate": lambda top, bottom: Ratio(-top, bottom),
    "abs": lambda top, bottom: Ratio(larger(top, -top), bottom),
    "floor": lambda top, bottom: Ratio(top // bottom, 1),
    "ceil": lambda top, bottom: Ratio(-(-top // bottom), 1),
    "not": lambda top, _: Ratio(int(_is_equal(top, 0)), 1),
}


def _against_open_end(name: str, left: Ratio, right: Ratio) -> Ratio | None:
    """A comparison with a number that stands for the end of any axis, and so lies beyond every length."""
    left_side, right_side = (
        0 if isinstance(ratio.numerator, Symbolic) else int(ratio.numerator / ratio.denominator / OPEN_END)
        for ratio in (left, right)
    )
    if bool(left_side) == bool(right_side):
        return None
    is_less = left_side < right_side
    if name in ("maximum", "minimum"):
        return right if is_less == (name == "maximum") else left
    return Ratio(int(is_less and name != "equal"), 1) if name in ("equal", "less", "less_equal") else None


def _compute(name: str, operands: list[Ratio]) -> Ratio:
    left, right = operands[0], operands[-1]
    if result := _against_open_end(name, left, right):
        return result
    first, second = left.numerator * right.denominator, right.numerator * left.denominator
    common = left.denominator * right.denominator
    if name in _UNARY:
        return _UNARY[name](left.numerator, left.denominator)
    if name in _PROPORTIONAL:
        return Ratio(_PROPORTIONAL[name](first, second), common)
    if name in _LOGICAL:
        return Ratio(int(_LOGICAL[name](first, second)), 1)
    if name == "multiply":
        return Ratio(left.numerator * right.numerator, common)
    if name == "divide" and second != 0:
        if isinstance(second, Symbolic):
            return Ratio(first // second, 1)
        return Ratio(first, second) if second > 0 else Ratio(-first, -second)
    raise CannotStreamError(f"it applies `{name}` to the signal's length, which a stream does not know until it ends")


def function(name: str, arguments: int, dtype: np.dtype) -> Any:
    """A NumPy function over arrays of objects."""

    def element(*values: Any) -> Any:
        if name == "where":
            return values[1] if values[0] else values[2]
        result = _compute(name, [_ratio(value) for value in values])
        if dtype.kind == "b":
            return not _is_equal(result.numerator, 0)
        if dtype.kind != "f":
            return _truncated(result.numerator, result.denominator) if result.denominator > 1 else result.numerator
        return result if isinstance(result.numerator, Symbolic) else result.numerator / result.denominator

    return np.frompyfunc(element, arguments, 1)


def settled(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An ordinary array if no element depends on the signal."""
    if array.dtype != object or any(isinstance(element, Symbolic | Ratio) for element in array.flat):
        return array
    return array.astype(dtype)
