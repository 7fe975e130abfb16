"""Evaluates the terms of a sum where some conditions on their indices hold, to see whether a mask hides them.

A score of -10,000 or less counts as masked. That assumes the other scores of its row to be far above it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.kernels.expression import (
    Apply,
    Choice,
    Expression,
    Literal,
    Load,
)
from ringlet.kernels.functions import FUNCTIONS, convert
from ringlet.kernels.index import (
    Index,
    Variable,
    as_index,
    negated,
)
from ringlet.kernels.length import Length, fixed
from ringlet.stream.conditions import conditions_of, implies

MASKED_SCORE = -1e4
_VANISHING = -500  # a masked score may be scaled up to this; its exponential is zero in any type that scores have


@dataclass(frozen=True)
class _Masked:
    """A score to which a mask has added about this much."""

    level: float


def _level(value: Any) -> float:
    return value.level if isinstance(value, _Masked) else float(value)


def is_masked(value: Any) -> bool:
    return (
        value.level <= _VANISHING if isinstance(value, _Masked) else value is not None and bool(value <= MASKED_SCORE)
    )


class Assuming:
    """Evaluates expressions as far as some conditions settle them: to a number, a masked score, or None."""

    def __init__(self, conditions: Sequence[Index]) -> None:
        self._conditions = conditions

    def verdict(self, condition: Index) -> bool | None:
        for known in (as_index(0), *self._conditions):
            if implies(known, condition):
                return True
            if implies(known, negated(condition)):
                return False
        return None

    def _joint_verdict(self, conditions: Sequence[Index], needs_all: bool) -> bool | None:
        verdicts = list(map(self.verdict, conditions))
        if (not needs_all) in verdicts:
            return not needs_all
        return None if None in verdicts else needs_all

    def value(self, node: Expression) -> Any:
        if isinstance(node, Literal):
            return node.value
        if isinstance(node, Load):
            return self._table_value(node)
        if isinstance(node, Choice):
            return self._chosen(self._joint_verdict(node.conditions, True), node.inside, node.outside)
        if not isinstance(node, Apply):
            return None
        if (comparison := conditions_of(node)) and (verdict := self._joint_verdict(*comparison)) is not None:
            return np.bool_(verdict)
        if node.function == "where":
            return self._chosen(self.value(node.arguments[0]), *node.arguments[1:])
        return _applied(node, list(map(self.value, node.arguments)))

    def _chosen(self, test: Any, first: Expression, second: Expression) -> Any:
        if test is not None:
            return self.value(first if test else second)
        values = self.value(first), self.value(second)
        if all(map(is_masked, values)):
            return values[0] if values[0] == values[1] else _Masked(max(map(_level, values)))
        return values[0] if values[0] is not None and values[0] == values[1] else None

    def _table_value(self, load: Load) -> Any:
        """What a constant holds wherever the conditions hold."""
        grids = table_grids(load)
        if grids is None:
            return None
        holds = np.ones([1] * len(grids), bool)
        for condition in self._conditions:
            if condition.variables <= grids.keys() and not condition.uses_length:
                holds = holds & (condition.values(grids) >= 0)
        elements = table_elements(load, grids)
        values = elements[np.broadcast_to(holds, elements.shape)]
        if not values.size:
            return None
        greatest = values.max()
        return greatest if greatest == values.min() else _Masked(float(greatest)) if is_masked(greatest) else None


def table_grids(load: Load) -> dict[Variable, np.ndarray] | None:
    """For a constant that two variables run along in time, the values of each variable, as far as the constant goes."""
    table = load.tensor.value
    along_time = [variable for variable in load.variables if isinstance(variable.extent, Length)]
    if table is None or table.dtype == object or len(along_time) != 2 or load.lookups:
        return None
    ranges = {}
    for index, size in zip(load.indices, table.shape):
        if index.uses_length:
            return None
        for variable in index.variables:
            if isinstance(variable.extent, int):
                ranges[variable] = np.arange(variable.extent)
            elif variable in along_time and variable not in ranges and (index - variable.index).is_number:
                ranges[variable] = np.arange(max(-fixed(index.constant), 0), size - fixed(index.constant))
            else:
                return None
    return dict(zip(ranges, np.ix_(*ranges.values())))


def table_elements(load: Load, grids: dict[Variable, np.ndarray]) -> np.ndarray:
    """With an axis for each variable. A read that a guard keeps inside the table is moved inside."""
    table = load.tensor.value
    assert table is not None
    return table[tuple(np.clip(index.values(grids), 0, size - 1) for index, size in zip(load.indices, table.shape))]


def _applied(node: Apply, values: list[Any]) -> Any:
    numbers: list[Any] = [value for value in values if isinstance(value, np.generic)]
    if len(numbers) == len(values):
        with np.errstate(all="ignore"):
            return convert(np.asarray(FUNCTIONS[node.function](*map(np.asarray, numbers))), node.dtype)[()]
    first, last, function = values[0], values[-1], node.function
    if node.dtype.kind == "b":
        absorbing = {"and": False, "or": True}.get(function)
        return np.bool_(absorbing) if absorbing is not None and absorbing in numbers else None
    if (function == "multiply" and 0 in numbers) or (function == "divide" and first is not None and first == 0):
        return node.dtype.type(0)
    if function == "exp" and is_masked(first):
        return node.dtype.type(0)
    masked = [value for value in (values[:1] if function in ("subtract", "divide") else values) if is_masked(value)]
    if function == "subtract" and isinstance(last, np.generic) and is_masked(-numbers[-1]):
        masked = [-numbers[-1]]
    if not masked or node.dtype.kind != "f":
        return None
    level = _level(masked[0]) if function != "maximum" else max(map(_level, masked))
    if function in ("add", "subtract", "cast", "minimum") or (function == "maximum" and len(masked) == 2):
        offset = max((float(number) for number in numbers if function == "add"), default=0)
        return _Masked(level + max(offset, 0))
    if function in ("multiply", "divide") and len(numbers) == 1 and numbers[0] > 0:
        return _Masked(level * float(numbers[0]) if function == "multiply" else level / float(numbers[0]))
    return None


def is_neutral(kind: str, operands: Sequence[Expression], assumptions: Sequence[Index]) -> bool:
    """Whether a term of a reduction adds nothing where some conditions hold."""
    values = list(map(Assuming(assumptions).value, operands))
    if kind == "max":
        return is_masked(values[0])
    return kind in ("sum", "dot") and any(isinstance(each, np.generic) and each == 0 for each in values)
