"""Finds the arithmetic behind integers that depend only on positions, such as `Range(0, T) * hop + offsets`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Apply, Expression, Literal, Load, Position, Tensor
from ringlet.kernels.index import Index, as_index
from ringlet.kernels.length import OPEN_END, Symbolic, fixed
from ringlet.kernels.symbolic import Ratio
from ringlet.kernels.tables import as_formula

_MOST_STEPS = 200  # of one search


class Formulas:
    """Follows the kernels of a builder back to positions and constants.

    Sums and products are taken not to overflow, and a whole number to survive a cast to a type of 32 bits or more.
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
        if isinstance(value, Apply) and value.function == "cast":
            return self.index(value.arguments[0])
        if isinstance(value, Apply) and value.function == "maximum":
            return self._open_end(value)
        if isinstance(value, Apply) and value.dtype.kind == "i":
            return self._arithmetic(value)
        return None

    def _open_end(self, value: Apply) -> Index | None:
        """The larger of two indices, if either is a number that stands for the end of any axis."""
        indices = [self.index(argument) for argument in value.arguments]
        numbers = [fixed(index.constant) for index in indices if index is not None and index.is_number]
        return as_index(max(numbers)) if None not in indices and max(numbers, default=0) >= OPEN_END else None

    def _arithmetic(self, value: Apply) -> Index | None:
        if value.function not in ("add", "subtract", "multiply"):
            return None
        left, right = map(self.index, value.arguments)
        if left is None or right is None:
            return None
        if value.function != "multiply":
            return left + right if value.function == "add" else left - right
        if right.is_number:
            return left * fixed(right.constant)
        return right * fixed(left.constant) if left.is_number else None


def formula_at(builder: Builder, tensor: Tensor, at: Sequence[Index]) -> Index | None:
    """The index that an element of a tensor equals, if there is one."""
    return Formulas(builder).index(tensor[at])


def _whole(number: object) -> Index | None:
    if isinstance(number, Ratio):
        return as_index(number.numerator) if number.denominator == 1 else None
    if isinstance(number, Symbolic | int | np.integer):
        return as_index(number if isinstance(number, Symbolic) else int(number))
    is_whole = isinstance(number, float | np.floating) and float(number).is_integer()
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
