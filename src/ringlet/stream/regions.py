"""Finds the frames that a sum along time really takes in, from the indices of its mask.

In `y[t] = sum(s < T, p[t, s] * v[s])` the mask may be written in many ways, so none is matched. Every comparison of
indices on the way to `p` is a candidate. If assuming that it fails makes the term zero, it bounds the region.

A score of -10,000 or less counts as masked. That assumes the other scores of its row to be far above it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.kernels.expression import (
    BOOL,
    Apply,
    Choice,
    Expression,
    Literal,
    Load,
    Place,
    Position,
    Reduce,
    literal,
    rewrite,
)
from ringlet.kernels.functions import FUNCTIONS, convert
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Quotient, Remainder, Variable, as_index, decide, negated, simplest_condition
from ringlet.kernels.length import Length, fixed, is_nonnegative, slope
from ringlet.kernels.tables import as_formula

MASKED_SCORE = -1e4
_VANISHING = -500  # a masked score may be scaled up to this; its exponential is zero in any type that scores have


@dataclass(frozen=True)
class Region:
    """The first and the last value of the summed variable that matter, as indices over the reader's time."""

    oldest: Index | None
    newest: Index | None


def index_of(value: Expression) -> Index | None:
    """The index that a number equals, if there is one."""
    if isinstance(value, Position):
        return None if value.index.has_lookup else value.index
    if isinstance(value, Literal):
        is_whole = value.dtype.kind != "b" and math.isfinite(value.value) and value.value == int(value.value)
        return as_index(int(value.value)) if is_whole and abs(int(value.value)) < 1 << 40 else None
    if isinstance(value, Load):
        return _table_index(value)
    if not isinstance(value, Apply) or value.dtype.itemsize < 4:
        return None
    first = value.arguments[0]
    is_truncation = value.function == "cast" and value.dtype.kind == "i"
    if (value.function == "floor" or is_truncation) and isinstance(first, Apply) and first.function == "divide":
        return _quotient(first, rounds_down=not is_truncation and first.dtype.kind == "f")
    if value.function == "divide" and value.dtype.kind == "i":
        return _quotient(value, rounds_down=False)
    left, right = index_of(first), index_of(value.arguments[-1])
    return None if left is None or right is None else _arithmetic(value.function, left, right)


def _table_index(load: Load) -> Index | None:
    table = load.tensor.value
    if table is None or load.lookups:
        return None
    if table.dtype == object:
        is_one_element = all(index.is_number for index in load.indices)
        element = table[tuple(fixed(index.constant) for index in load.indices)] if is_one_element else None
        return as_index(element) if isinstance(element, Length | int) else None
    formula = as_formula(table.astype(np.int64)) if table.dtype.kind == "i" and table.size in table.shape else None
    return formula(load.indices) if formula else None


def _quotient(division: Apply, rounds_down: bool) -> Index | None:
    dividend, divisor = map(index_of, division.arguments)
    if dividend is None or divisor is None or not divisor.is_number or fixed(divisor.constant) <= 0:
        return None
    return dividend // fixed(divisor.constant) if rounds_down or is_nonnegative(dividend.bounds()[0]) else None


def _arithmetic(function: str, left: Index, right: Index) -> Index | None:
    if function in ("cast", "floor", "ceil"):
        return left
    if function in ("add", "subtract", "negate"):
        return left + right if function == "add" else left - right if function == "subtract" else -left
    if function == "multiply" and (left.is_number or right.is_number):
        return left * fixed(right.constant) if right.is_number else right * fixed(left.constant)
    if function in ("maximum", "minimum") and (is_larger := decide(left - right)) is not None:
        return left if is_larger == (function == "maximum") else right
    if function == "modulo" or (function == "remainder" and is_nonnegative(left.bounds()[0])):
        return left % fixed(right.constant) if right.is_number and fixed(right.constant) > 0 else None
    return None


def _difference(larger: Expression, smaller: Expression, least: int) -> tuple[list[Index], bool] | None:
    """The conditions for `larger - smaller >= least`, and whether it needs all of them or any."""
    for side, function, needs_all in (
        (smaller, "abs", True),
        (smaller, "maximum", True),
        (larger, "minimum", True),
        (larger, "abs", False),
        (larger, "maximum", False),
        (smaller, "minimum", False),
    ):
        if isinstance(side, Apply) and side.function == function and index_of(side) is None:
            parts = (side.arguments[0], -side.arguments[0]) if function == "abs" else side.arguments
            pairs = [(part, smaller) if side is larger else (larger, part) for part in parts]
            found = [_difference(*pair, least) for pair in pairs]
            if all(each and len(each[0]) == 1 for each in found):
                return [each[0][0] for each in found if each], needs_all
    left, right = index_of(larger), index_of(smaller)
    return None if left is None or right is None else ([simplest_condition(left - right - least)], True)


def _comparison(node: Expression) -> tuple[list[Index], bool] | None:
    if not isinstance(node, Apply) or node.function not in ("less", "less_equal", "equal"):
        return None
    left, right = node.arguments
    if node.function != "equal":
        return _difference(right, left, int(node.function == "less"))
    sides = _difference(right, left, 0), _difference(left, right, 0)
    return ([side[0][0] for side in sides if side], True) if all(side and len(side[0]) == 1 for side in sides) else None


@dataclass(frozen=True)
class _Masked:
    """A score to which a mask has added about this much."""

    level: float


def _is_masked(value: Any, level: float = MASKED_SCORE) -> bool:
    return value.level <= _VANISHING if isinstance(value, _Masked) else value is not None and bool(value <= level)


class Assuming:
    """Evaluates expressions as far as some conditions settle them: to a number, a masked score, or None."""

    def __init__(self, conditions: Sequence[Index]) -> None:
        self._conditions = conditions

    def verdict(self, condition: Index) -> bool | None:
        for known in (as_index(0), *self._conditions):
            if decide(condition - known):
                return True
            if decide(negated(condition) - known):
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
        if (comparison := _comparison(node)) and (verdict := self._joint_verdict(*comparison)) is not None:
            return np.bool_(verdict)
        if node.function == "where":
            return self._chosen(self.value(node.arguments[0]), *node.arguments[1:])
        return _applied(node, list(map(self.value, node.arguments)))

    def _chosen(self, test: Any, first: Expression, second: Expression) -> Any:
        if test is not None:
            return self.value(first if test else second)
        values = self.value(first), self.value(second)
        if all(map(_is_masked, values)):
            return values[0] if values[0] == values[1] else _Masked(MASKED_SCORE)
        return values[0] if values[0] is not None and values[0] == values[1] else None

    def _table_value(self, load: Load) -> Any:
        """The one number that a constant holds wherever the conditions hold."""
        grids = _table_grids(load)
        if grids is None or load.tensor.value is None:
            return None
        holds = np.ones([1] * len(grids), bool)
        for condition in self._conditions:
            if condition.variables <= grids.keys() and not condition.uses_length:
                holds = holds & (condition.values(grids) >= 0)
        elements = load.tensor.value[tuple(index.values(grids) for index in load.indices)]
        values = np.unique(elements[np.broadcast_to(holds, elements.shape)])
        return values[0] if len(values) == 1 else None


def with_lengths_compared(graph: Graph) -> Graph:
    """Settles comparisons with the signal's length, such as `t < T` in a padding mask."""

    def settled(node: Apply, _: Place) -> Expression:
        known = Assuming([]).value(node) if node.dtype == BOOL else None
        return node if known is None else literal(known, BOOL)

    def with_formulas(load: Load, _: Place) -> Expression:
        kernel = graph.producers.get(load.tensor)
        if kernel is None or kernel.body.has_reduction or load.tensor in from_inputs or load.lookups:
            return load
        return rewrite(kernel.at(load.indices), replace=with_formulas)

    def compared(kernel: Kernel) -> Kernel:
        if kernel.output.dtype != BOOL or kernel.output not in from_lengths:
            return kernel
        return kernel.with_body(rewrite(rewrite(kernel.body, replace=with_formulas), replace=settled, kind=Apply))

    from_lengths = graph.downstream(
        each for each in graph.readers if each.value is not None and each.value.dtype == object
    )
    from_inputs = graph.downstream([*graph.inputs.values(), *graph.recurrences])
    return graph.with_kernels(map(compared, graph.kernels)) if from_lengths else graph


def _table_grids(load: Load) -> dict[Variable, np.ndarray] | None:
    """The values of the two variables along time that index a constant, as far as it goes."""
    moving = [(index, size) for index, size in zip(load.indices, load.tensor.shape) if not index.is_number]
    table = load.tensor.value
    if table is None or table.dtype == object or len(moving) != 2 or len(load.variables) != 2:
        return None
    ranges = {}
    for index, size in moving:
        variable = next(iter(index.variables), None)
        if variable is None or not isinstance(variable.extent, Length) or not (index - variable.index).is_number:
            return None
        ranges[variable] = np.arange(fixed(size) - fixed(index.constant))
    return dict(zip(ranges, np.ix_(*ranges.values())))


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
    if function == "exp" and _is_masked(first):
        return node.dtype.type(0)
    masked = [value for value in (values[:1] if function in ("subtract", "divide") else values) if _is_masked(value)]
    if function == "subtract" and isinstance(last, np.generic) and _is_masked(-numbers[-1]):
        masked = [-numbers[-1]]
    if not masked or node.dtype.kind != "f":
        return None
    level = masked[0].level if isinstance(masked[0], _Masked) else float(masked[0])
    if function in ("add", "subtract", "cast", "minimum") or (function == "maximum" and len(masked) == 2):
        offset = max((float(number) for number in numbers if function == "add"), default=0)
        return _Masked(level + max(offset, 0))
    if function in ("multiply", "divide") and len(numbers) == 1 and numbers[0] > 0:
        return _Masked(level * float(numbers[0]) if function == "multiply" else level / float(numbers[0]))
    return None


def _candidates(term: Expression, time: Variable, summed: Variable) -> Iterator[Index]:
    for node in term.walk():
        if isinstance(node, Choice):
            yield from node.conditions
        elif comparison := _comparison(node):
            yield from comparison[0]
        elif isinstance(node, Load) and (grids := _table_grids(node)) and grids.keys() == {time, summed}:
            assert node.tensor.value is not None
            table = node.tensor.value[tuple(index.values(grids) for index in node.indices)]
            for corner in (table[0, -1], table[-1, 0]):
                differs = table != corner
                for chunk in _chunk_sizes(differs):
                    ahead = np.broadcast_to(grids[summed] // chunk - grids[time] // chunk, table.shape)[differs]
                    distance = summed.index // chunk - time.index // chunk
                    yield from (distance - int(ahead.min()), int(ahead.max()) - distance) if ahead.size else ()


def _chunk_sizes(mask: np.ndarray) -> set[int]:
    """1, and the number of rows that are alike at the start of a table."""
    return {1, int((mask != mask[0]).any(1).argmax()) or 1}


def _bound(condition: Index, time: Variable, summed: Variable) -> tuple[bool, Index] | None:
    """Whether a condition bounds the summed variable from above, and the bound, which is included."""
    own = [(atom, factor) for atom, factor in condition.terms if summed in Index(((atom, 1),), 0).variables]
    if len(own) != 1 or condition.variables != {time, summed} or condition.uses_length:
        return None
    atom, factor = own[0]
    inner, divisor = (atom.inner, atom.divisor) if isinstance(atom, Quotient) else (summed.index, 1)
    if isinstance(atom, Remainder) or inner.stride(summed) != 1:
        return None
    slack = (condition - Index(((atom, factor),), 0)) // abs(factor)
    shift = inner - summed.index
    return (True, slack * divisor + (divisor - 1) - shift) if factor < 0 else (False, -slack * divisor - shift)


def is_neutral(kind: str, operands: Sequence[Expression], assumptions: Sequence[Index]) -> bool:
    """Whether a term of a reduction adds nothing where some conditions hold."""
    values = list(map(Assuming(assumptions).value, operands))
    if kind == "max":
        return _is_masked(values[0])
    return kind in ("sum", "dot") and any(isinstance(each, np.generic) and each == 0 for each in values)


def region_of(reduce: Reduce, time: Variable, summed: Variable) -> Region:
    """The reduction's operands must have all that their mask is made of inlined."""

    assert isinstance(time.extent, Length) and isinstance(summed.extent, Length)
    pace = slope(summed.extent) / slope(time.extent)
    bounds: dict[bool, list[Index]] = {True: [], False: []}
    for candidate in dict.fromkeys(each for term in reduce.operands for each in _candidates(term, time, summed)):
        for condition in (candidate, negated(candidate)):
            found = _bound(condition, time, summed)
            if found and found[1].rate(time) == pace and is_neutral(reduce.kind, reduce.operands, [negated(condition)]):
                bounds[found[0]].append(found[1])

    def average(bound: Index) -> float:
        return float(np.mean(bound.values({time: np.arange(1 << 12)})))

    return Region(max(bounds[False], key=average, default=None), min(bounds[True], key=average, default=None))
