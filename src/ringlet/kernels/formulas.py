"""Finds the arithmetic behind integers that depend only on positions, such as `Range(0, T) * hop + offsets`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Apply, Expression, Literal, Load, Position, Tensor, sign
from ringlet.kernels.index import Index, as_index, decide
from ringlet.kernels.length import OPEN_END, Symbolic, fixed
from ringlet.kernels.symbolic import Ratio
from ringlet.kernels.tables import as_formula

_MOST_STEPS = 200  # of one search
_WHOLE_FLOATS = 1 << 40  # larger ones stand for infinity
_ARITHMETIC = ("add", "subtract", "negate", "multiply", "maximum", "minimum", "modulo", "remainder")


class Formulas:
    """Follows the kernels of a builder back to positions and constants.

    Sums and products are taken not to overflow, and a whole number to be exact in any type of 32 bits or more.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._steps_left = _MOST_STEPS

    def definition(self, value: Expression) -> Expression:
        """What a value is made of, past any kernels that only move it."""
        while isinstance(value, Load) and not value.lookups and self._steps_left > 0:
            kernel = self._builder.producer(value.tensor)
            if kernel is None or kernel.body.has_reduction:
                break
            self._steps_left -= 1
            value = kernel.at(value.indices)
        return value

    def index(self, value: Expression) -> Index | None:
        """The index that a number equals, if there is one."""
        if value.dtype.itemsize < 4:
            return None
        value = self.definition(value)
        if isinstance(value, Position):
            return None if value.index.has_lookup else value.index
        if isinstance(value, Literal):
            return _whole(value.value)
        if isinstance(value, Load):
            return None if value.lookups else _from_table(value)
        if not isinstance(value, Apply):
            return None
        first = value.arguments[0]
        if value.function == "divide":
            return self._quotient(value, rounds_down=False) if value.dtype.kind == "i" else None
        if value.function in ("cast", "floor", "ceil"):
            division = self.definition(first)
            is_rounded = value.function == "floor" or value.dtype.kind == "i"
            if is_rounded and _applies(division, "divide"):
                return self._quotient(division, rounds_down=value.function == "floor" and division.dtype.kind == "f")
            return self.index(division)
        if value.function == "multiply" and (truncated := self._truncated_division(value)):
            return self._quotient(truncated, rounds_down=False)
        if value.function not in _ARITHMETIC or value.dtype.kind == "u":
            return None
        indices = [index for argument in value.arguments if (index := self.index(argument)) is not None]
        return _arithmetic(value.function, indices[0], indices[-1]) if len(indices) == len(value.arguments) else None

    def _truncated_division(self, product: Apply) -> Apply | None:
        """ONNX cannot round towards zero, so exporters write `floor(abs(x)) * sign(x)`."""
        factors = [self.definition(argument) for argument in product.arguments]
        for rounded, other in (factors, factors[::-1]):
            magnitude = self.definition(rounded.arguments[0]) if _applies(rounded, "floor") else rounded
            if magnitude is not rounded and _applies(magnitude, "abs") and other == sign(magnitude.arguments[0]):
                division = self.definition(magnitude.arguments[0])
                return division if _applies(division, "divide") else None
        return None

    def _quotient(self, division: Apply, rounds_down: bool) -> Index | None:
        """Unless it rounds down, it rounds towards zero."""
        dividend, divisor = map(self.index, division.arguments)
        if dividend is None or divisor is None or not _is_divisor(divisor) or division.dtype.itemsize < 4:
            return None
        return dividend // fixed(divisor.constant) if rounds_down or decide(dividend) else None


def _applies(value: Expression, function: str) -> TypeGuard[Apply]:
    return isinstance(value, Apply) and value.function == function


def _is_divisor(index: Index) -> bool:
    return index.is_number and 0 < fixed(index.constant) < OPEN_END


def _arithmetic(function: str, left: Index, right: Index) -> Index | None:
    if function in ("add", "subtract", "negate"):
        return left + right if function == "add" else left - right if function == "subtract" else -left
    if function == "multiply" and (left.is_number or right.is_number):
        return left * fixed(right.constant) if right.is_number else right * fixed(left.constant)
    if function in ("maximum", "minimum") and (is_larger := _is_larger(left, right)) is not None:
        return left if is_larger == (function == "maximum") else right
    if function == "modulo" or (function == "remainder" and decide(left)):
        return left % fixed(right.constant) if _is_divisor(right) else None
    return None


def _is_larger(left: Index, right: Index) -> bool | None:
    """A number that stands for the end of any axis is beyond every index."""
    for index, is_left in ((left, True), (right, False)):
        if is_open_end(index) and not (left.is_number and right.is_number):
            return (fixed(index.constant) > 0) == is_left
    return True if decide(left - right) else False if decide(right - left) else None


def is_open_end(index: Index) -> bool:
    return index.is_number and abs(fixed(index.constant)) >= OPEN_END


def index_of(value: Expression) -> Index | None:
    """The index that a number equals, from the expression alone."""
    return Formulas(Builder()).index(value)


def formula_at(builder: Builder, tensor: Tensor, at: Sequence[Index]) -> Index | None:
    """The index that an element of a tensor equals, if there is one."""
    return Formulas(builder).index(tensor[at])


def _whole(number: object) -> Index | None:
    if isinstance(number, Ratio):
        return as_index(number.numerator) if number.denominator == 1 else None
    if isinstance(number, Symbolic | int | np.integer):
        return as_index(number if isinstance(number, Symbolic) else int(number))
    is_whole = (
        isinstance(number, float | np.floating) and float(number).is_integer() and abs(float(number)) <= _WHOLE_FLOATS
    )
    return as_index(int(number)) if is_whole else None  # type: ignore[call-overload]


def _from_table(load: Load) -> Index | None:
    table = load.tensor.value
    if table is None:
        return None
    if table.dtype == object:
        is_one_element = all(index.is_number for index in load.indices)
        return _whole(table[tuple(fixed(index.constant) for index in load.indices)]) if is_one_element else None
    formula = as_formula(table.astype(np.int64)) if table.dtype.kind in "iu" else None
    return formula(load.indices) if formula else None
