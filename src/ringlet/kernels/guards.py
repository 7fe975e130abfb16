"""Conditions on indices as values, for guards that are tested for each lane of a vector and never branch.

A reduction over a region that varies is one over a fixed range whose terms are guarded. Any pass may treat the guard as
ordinary arithmetic. The scheduler finds it again, and ends the loop where the region does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ringlet.kernels.expression import (
    Apply,
    Expression,
    Load,
    Operand,
    Position,
    Reduce,
    apply,
    is_number,
    literal,
    position,
    reduction,
)
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.index import Index, Variable


def guarded(conditions: Iterable[Index], value: Expression, otherwise: Operand) -> Expression:
    """As `choose`, except that both sides are evaluated, and so must be safe to evaluate everywhere."""
    for condition in conditions:
        value = apply("where", apply("less_equal", 0, position(condition)), value, otherwise)
    return value


def guarded_reduction(
    kind: str, over: Iterable[Variable], operands: Sequence[Expression], conditions: Sequence[Index]
) -> Expression:
    """Leaves out the terms for which a condition fails, whatever their operands hold."""
    neutral = neutral_value(kind, operands[0].dtype)
    return reduction(kind, over, *(guarded(conditions, operand, neutral) for operand in operands))


def _guard_of(value: Expression) -> Index | None:
    """The condition of what `guarded` makes."""
    test = value.arguments[0] if isinstance(value, Apply) and value.function == "where" else None
    if not (isinstance(test, Apply) and test.function == "less_equal" and is_number(test.arguments[0], 0)):
        return None
    return test.arguments[1].index if isinstance(test.arguments[1], Position) else None


def guarded_loads(value: Expression, guards: tuple[Index, ...] = ()) -> Iterator[tuple[Load, tuple[Index, ...]]]:
    """Each load, with the conditions outside of which its value is dropped."""
    if isinstance(value, Load):
        yield value, guards
    guard = _guard_of(value)
    for number, child in enumerate(value.children):
        yield from guarded_loads(child, (*guards, guard) if guard is not None and number == 1 else guards)


def outermost_guard(reduce: Reduce) -> tuple[Index, list[Expression]] | None:
    """A condition outside of which all terms are neutral, and the operands without their guards."""
    neutral = literal(neutral_value(reduce.kind, reduce.dtype), reduce.dtype)
    conditions = set()
    inner = []
    for operand in reduce.operands:
        guard = _guard_of(operand)
        if guard is None or not isinstance(operand, Apply) or operand.arguments[2] != neutral:
            return None
        conditions.add(guard)
        inner.append(operand.arguments[1])
    return (conditions.pop(), inner) if len(conditions) == 1 else None
