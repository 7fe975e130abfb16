"""Turns reshapes by the signal's length back into indices.

Relative positions are often aligned by padding a [T, 2T - 1] matrix, reshaping it twice and cutting it. Element (t, s)
then comes from the flat position `t * (2T - 1) + s + T` of a matrix whose rows are 2T long. That is `t * 2T` plus
`s + T - t`, and the latter lies inside a row: so the two reshapes together are a shift by t. With a [T, T] matrix
that holds only for s <= t, which a causal mask must then ensure.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ringlet.kernels.expression import Apply, Expression, Literal, Position
from ringlet.kernels.index import Index, Lookup, combine, decide, within
from ringlet.kernels.length import Length, Size, slope
from ringlet.stream.conditions import implies


@dataclass(frozen=True)
class _Division:
    """The quotient or the remainder of a flat position and a row's length."""

    flat: frozenset[tuple[object, Size]]
    row: Size
    is_quotient: bool


_Linear = dict[object, Size]  # the factor of each variable, index atom or division, and under None the constant


def _sum(*parts: tuple[_Linear, Size]) -> _Linear | None:
    total: _Linear = {}
    for part, scale in parts:
        for atom, factor in part.items():
            if isinstance(factor, Length) and isinstance(scale, Length):
                return None
            total[atom] = total.get(atom, 0) + factor * scale
    for atom, factor in list(total.items()):
        if isinstance(atom, _Division) and not atom.is_quotient and not isinstance(factor, Length):
            quotient = _Division(atom.flat, atom.row, True)
            if factor and total.get(quotient) == atom.row * factor:
                del total[atom], total[quotient]
                return _sum((total, 1), (dict(atom.flat), factor))
    return {atom: factor for atom, factor in total.items() if factor != 0}


def _of_index(index: Index) -> _Linear | None:
    parts: list[tuple[_Linear | None, int]] = [
        (_linear(atom.value) if isinstance(atom, Lookup) else {atom: 1}, factor) for atom, factor in index.terms
    ]
    known = [(part, factor) for part, factor in parts if part is not None]
    return _sum(*known, ({None: index.constant}, 1)) if len(known) == len(parts) else None


def _linear(value: Expression) -> _Linear | None:
    if isinstance(value, Literal):
        return {None: int(value.value)}
    if isinstance(value, Position):
        return _of_index(value.index)
    if not isinstance(value, Apply) or len(value.arguments) != 2:
        return None
    left, right = map(_linear, value.arguments)
    if left is None or right is None:
        return None
    if value.function == "add":
        return _sum((left, 1), (right, 1))
    if right.keys() != {None}:
        return None
    if value.function == "multiply":
        return _sum((left, right[None]))
    if value.function in ("divide", "remainder"):
        return {_Division(frozenset(left.items()), right[None], value.function == "divide"): 1}
    return None


def _divided(division: _Division, known: Sequence[Index]) -> Index | None:
    """Takes whole rows out of each factor. What is left must then lie in one row, the same for all elements."""
    if not slope(division.row):
        return None
    rows, rest = [], []
    constant: Size = 0
    for atom, factor in division.flat:
        if atom is None:
            constant = factor
            continue
        whole = slope(factor) / slope(division.row)
        left = factor - division.row * int(whole)
        if isinstance(atom, _Division) or isinstance(left, Length):
            return None
        alone = Index(((atom, 1),), 0)  # type: ignore[arg-type]
        rows.append((alone, int(whole)))
        rest.append((alone, int(left)))
    return _in_one_row(combine(rows), combine(rest, constant), division, known)


def _in_one_row(row: Index, column: Index, division: _Division, known: Sequence[Index]) -> Index | None:
    for carry in (0, 1, -1):
        moved = column - division.row * carry
        if all(_holds_in_the_end(condition, known) for condition in within(moved, 0, division.row)):
            return row + carry if division.is_quotient else moved
    return None


def _holds_in_the_end(condition: Index, known: Sequence[Index]) -> bool:
    """Whether it holds for long signals. For a short one it can fail only where a band hangs over the signal's ends."""
    low, _ = condition.bounds()
    return bool(decide(condition)) or slope(low) > 0 or any(implies(each, condition) for each in known)


def as_shift(lookup: Lookup, known: Sequence[Index]) -> Index | None:
    """The index that a lookup equals, where some conditions hold, if it only undoes a reshape."""
    linear = _linear(lookup.value)
    if linear is None or len(linear) != 1:
        return None
    ((atom, factor),) = linear.items()
    return _divided(atom, known) if isinstance(atom, _Division) and factor == 1 else None
