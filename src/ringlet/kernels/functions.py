"""The scalar functions that expressions apply, each defined by what NumPy computes for it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _divide(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Integers round towards zero."""
    if left.dtype.kind == "f":
        return left / right
    return (left - np.fmod(left, right)) // right


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    return np.where(exponent < 0, np.power(base, exponent % 2) * (np.abs(base) == 1), np.power(base, np.abs(exponent)))


def convertible_range(source: np.dtype, target: np.dtype) -> tuple[Any, Any]:
    """The least and the greatest floating-point number that an integer type can hold."""
    limits = np.iinfo(target)
    largest = float(np.finfo(source).max)
    low = source.type(max(limits.min, -largest))
    high = source.type(min(limits.max, largest))
    return low, high if int(high) <= limits.max else np.nextafter(high, source.type(0))


def convert(value: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A floating-point number beyond an integer type's range becomes the nearest limit, and NaN becomes 0."""
    if value.dtype.kind != "f" or dtype.kind not in "iu":
        return value.astype(dtype, copy=False)
    low, high = convertible_range(value.dtype, dtype)
    result = np.where(np.isnan(value), 0, value).clip(low, high).astype(dtype)
    result = np.where(value > high, dtype.type(np.iinfo(dtype).max), result)
    return np.where(value < low, dtype.type(np.iinfo(dtype).min), result)


def _word(*parts: np.ndarray) -> np.ndarray:
    """The int32 whose bytes are those of two or four integers, the first lowest."""
    return np.stack(np.broadcast_arrays(*parts), -1).view(np.int32)[..., 0]


def _byte_product(data_type: np.dtype, data: np.ndarray, weights: np.ndarray) -> np.ndarray:
    numbers = np.ascontiguousarray(data[..., None]).view(data_type)
    signed_bytes = np.ascontiguousarray(weights[..., None]).view(np.int8)
    return (numbers.astype(np.int32) * signed_bytes).sum(-1)


# SplitMix64's mixing function. Each round folds the high bits down by a shift, and then multiplies.
SCRAMBLING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _scramble(bits: np.ndarray) -> np.ndarray:
    for shift, factor in SCRAMBLING_ROUNDS:
        bits = np.multiply(bits ^ (bits >> np.uint64(shift)), np.uint64(factor))
    return bits


# Dot products of the numbers in a word, whose type is given here, with as many signed bytes in one integer.
BYTE_PRODUCTS: dict[str, np.dtype] = {
    "pair_product": np.dtype(np.int16),
    "quad_product": np.dtype(np.uint8),
    "small_quad_product": np.dtype(np.uint8),  # the first two products fit in 16 bits together, and so do the others
    "signed_quad_product": np.dtype(np.int8),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "modulo": np.mod,  # has the sign of the divisor
    "remainder": np.fmod,  # has the sign of the dividend
    "power": _power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "negate": np.negative,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda value: 1 / (1 + np.exp(-value)),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "popcount": lambda value: np.bitwise_count(value.view(f"u{value.itemsize}")),
    "word": _word,
    "scramble": _scramble,  # of a uint64
    **{name: functools.partial(_byte_product, dtype) for name, dtype in BYTE_PRODUCTS.items()},
    "where": np.where,
    "cast": lambda value: value,  # every result goes through `convert`
}

COMPARISONS = frozenset({"equal", "less", "less_equal"})
DIVISIONS = frozenset({"divide", "modulo", "remainder"})

# How each kind of reduction joins its terms. A "dot" has two operands and adds their products, each with a single
# rounding where the processor can.
REDUCTIONS = {"sum": "add", "dot": "add", "product": "multiply", "max": "maximum", "min": "minimum"}


def neutral_value(reduction: str, dtype: np.dtype) -> Any:
    """The result of a reduction over nothing."""
    if reduction not in ("max", "min"):
        return dtype.type(reduction == "product")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if reduction == "max" else np.iinfo(dtype).max)
    if dtype.kind == "b":
        return np.bool_(reduction == "min")
    return dtype.type(-np.inf if reduction == "max" else np.inf)
