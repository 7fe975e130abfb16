"""Applies functions to lowered values, which stay indices for as long as they can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ringlet.errors import RingletError
from ringlet.frontend.notation.sizes import LARGEST_INDEX, magnitude
from ringlet.kernels.count import least_of, most_of
from ringlet.kernels.expression import Expression, Literal, Place, apply, cast, is_number, position
from ringlet.kernels.functions import DIVISIONS
from ringlet.kernels.index import Index, Quotient, Remainder, as_index
from ringlet.kernels.length import Length, fixed, slope

Value: TypeAlias = Index | Expression


def settled(value: Expression) -> Value:
    """An integer that is known already becomes an index."""
    if isinstance(value, Literal) and value.dtype.kind in "iu" and abs(int(value.value)) <= LARGEST_INDEX:
        return as_index(value.value)
    return value


def _uses_signal_length(index: Index) -> bool:
    """Unlike a count, it is no number that a program can compute with."""
    parts = [index, *(atom.inner for atom in index.atoms() if isinstance(atom, Quotient | Remainder))]
    return any(isinstance(part.constant, Length) for part in parts)


def as_expression(value: Value, dtype: np.dtype) -> Expression:
    if not isinstance(value, Index):
        return cast(value, dtype)
    if _uses_signal_length(value):
        raise RingletError(
            "this computes with the signal's total length, which a stream does not know until it ends; "
            "use the length only in sizes, indices and the tests of select"
        )
    return cast(position(value), dtype)


def fits(index: Index, dtype: np.dtype, place: Place) -> bool:
    """Whether an integer type holds every value of an index. A position in the signal needs 32 bits or more."""
    limits = np.iinfo(dtype)
    low, high = index.bounds(place.ranges)
    if max(magnitude(low), magnitude(high), *(abs(factor) for _, factor in index.terms)) > LARGEST_INDEX:
        return False
    if isinstance(low, Length) or isinstance(high, Length):
        is_natural = slope(low) >= 0 and (low.values.min() if isinstance(low, Length) else low) >= 0
        return dtype.itemsize >= 4 and (dtype.kind == "i" or bool(is_natural))
    return limits.min <= least_of(low) and most_of(high) <= limits.max


def _as_index(function: str, operands: Sequence[Index]) -> Index | None:
    left, right = operands[0], operands[-1]
    if function == "negate":
        return -left
    if function in ("add", "subtract"):
        return left + right if function == "add" else left - right
    if function == "multiply" and left.is_number:
        left, right = right, left
    if not right.is_number:
        return None
    amount = fixed(right.constant)
    if function in ("shift_left", "shift_right") and 0 <= amount < 32:
        function = "multiply" if function == "shift_left" else "floor_divide"
        amount = 1 << amount
    if function == "multiply":
        return left * amount
    if function in ("floor_divide", "modulo") and amount > 0:
        return left // amount if function == "floor_divide" else left % amount
    return None


def calculate(function: str, operands: Sequence[Value], dtype: np.dtype, place: Place) -> Value:
    """`dtype` is the type of the operands."""
    indices = [operand for operand in operands if isinstance(operand, Index)]
    if len(indices) == len(operands) and (index := _as_index(function, indices)) and fits(index, dtype, place):
        return index
    arguments = [as_expression(operand, dtype) for operand in operands]
    if function in (*DIVISIONS, "floor_divide") and dtype.kind != "f" and is_number(arguments[1], 0):
        raise RingletError("an integer is divided by zero; check the divisor")
    if function != "floor_divide":
        return settled(apply(function, *arguments))
    quotient = apply("divide", *arguments)
    if dtype.kind == "u":
        return settled(quotient)
    was_rounded_down = apply("equal", apply("modulo", *arguments), apply("remainder", *arguments))
    return settled(quotient - cast(apply("not", was_rounded_down), dtype))
