"""Comparisons of frame numbers as conditions on indices, and what follows from one."""

from __future__ import annotations

import math

import numpy as np

from ringlet.kernels.expression import (
    Apply,
    Expression,
)
from ringlet.kernels.formulas import index_of, is_open_end
from ringlet.kernels.index import (
    Index,
    Quotient,
    Remainder,
    Variable,
    decide,
    simplest_condition,
)
from ringlet.limits import MAXIMUM_PERIOD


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
    if left is None or right is None or is_open_end(left) or is_open_end(right):
        return None
    return [simplest_condition(left - right - least)], True


def conditions_of(node: Expression) -> tuple[list[Index], bool] | None:
    """What a comparison of indices tests, and whether all of that must hold or any."""
    if not isinstance(node, Apply) or node.function not in ("less", "less_equal", "equal"):
        return None
    left, right = node.arguments
    if node.function != "equal":
        return _difference(right, left, int(node.function == "less"))
    sides = _difference(right, left, 0), _difference(left, right, 0)
    return ([side[0][0] for side in sides if side], True) if all(side and len(side[0]) == 1 for side in sides) else None


def bound_of(condition: Index, time: Variable, summed: Variable) -> tuple[bool, Index] | None:
    """Whether a condition bounds the summed variable from above, and the bound, which is included."""
    own = [(atom, factor) for atom, factor in condition.terms if summed in Index(((atom, 1),), 0).variables]
    if len(own) != 1 or condition.variables != {time, summed} or condition.uses_length or condition.has_lookup:
        return None
    atom, factor = own[0]
    inner, divisor = (atom.inner, atom.divisor) if isinstance(atom, Quotient) else (summed.index, 1)
    if isinstance(atom, Remainder) or inner.stride(summed) != 1:
        return None
    slack = (condition - Index(((atom, factor),), 0)) // abs(factor)
    shift = inner - summed.index
    return (True, slack * divisor + (divisor - 1) - shift) if factor < 0 else (False, -slack * divisor - shift)


def period_of(*indices: Index) -> int:
    """After so many frames, the divisions in these indices repeat their pattern."""
    divisions = [atom for index in indices for atom in index.atoms() if isinstance(atom, Quotient | Remainder)]
    return math.lcm(*(atom.divisor * period_of(atom.inner) for atom in divisions))


def implies(known: Index, condition: Index) -> bool:
    if decide(condition - known):
        return True
    if len(known.variables) != 2:
        return False
    # Bounds cannot see that `s // 4 > t // 4` implies `s > t`. The values in one period can.
    time, summed = sorted(known.variables, key=lambda variable: variable.order)
    given, wanted = bound_of(known, time, summed), bound_of(condition, time, summed)
    if given is None or wanted is None or given[0] != wanted[0]:
        return False
    slack = wanted[1] - given[1] if given[0] else given[1] - wanted[1]
    period = period_of(slack)
    return slack.rate(time) >= 0 and period <= MAXIMUM_PERIOD and np.min(slack.values({time: np.arange(period)})) >= 0
