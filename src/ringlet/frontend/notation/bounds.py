"""Proves that indices stay inside their tensors, or finds where they do not."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from ringlet.kernels.evaluate import evaluate_kernel
from ringlet.kernels.expression import Expression, Place, Tensor, apply, choose, position
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Variable, decide, simplest_condition
from ringlet.kernels.length import Size, Symbolic, assume_nonnegative, fixed

_MOST_TRIALS = 1 << 22


def holds(condition: Index, place: Place) -> bool:
    """Whether ranges and guards prove a condition. One that fails only for short signals rules those out."""
    forms = [condition, simplest_condition(condition)]
    slacks = [*forms, *(form - known for form in forms for known in place.conditions)]
    if any(decide(slack, place.ranges) for slack in slacks):
        return True
    return any(assume_nonnegative(slack.bounds(place.ranges)[0]) for slack in slacks)


def guards_of(variables: Iterable[Variable], place: Place) -> tuple[list[Index], set[Variable]]:
    """The conditions that bear on some variables, directly or through others, and all the variables involved."""
    involved = set(variables)
    while True:
        guards = [each for each in place.conditions if not each.variables or each.variables & involved]
        wider = involved.union(*(guard.variables for guard in guards))
        if wider == involved:
            return guards, involved
        involved = wider


def escape(index: Index, size: Size, place: Place, names: Mapping[Variable, str]) -> str | None:
    """How an index leaves [0, size), in words, unless it never does."""
    if holds(index, place) and holds(-index + (size - 1), place):
        return None
    if can_try(position(index), size, place):
        return trial(position(index), size, place, names)
    low, high = index.bounds(place.ranges)
    return f"may reach {high if holds(index, place) else low}"


def can_try(value: Expression, size: Size, place: Place) -> bool:
    """Whether an index depends on no data, and has few enough cases to try them all."""
    guards, variables = guards_of(value.variables, place)
    indices = [*guards, *(index for node in value.walk() for index in node.own_indices)]
    extents = [size, *(variable.extent for variable in variables)]
    if value.loads or any(each.uses_length for each in indices) or any(isinstance(each, Symbolic) for each in extents):
        return False
    return math.prod(map(fixed, extents[1:])) * value.size <= _MOST_TRIALS


def trial(value: Expression, size: Size, place: Place, names: Mapping[Variable, str]) -> str | None:
    """The first case in which an index leaves [0, size), in words, if there is one."""
    guards, involved = guards_of(value.variables, place)
    variables = tuple(variable for variable in names if variable in involved)

    def everywhere(body: Expression) -> np.ndarray:
        output = Tensor("trial", body.dtype, tuple(variable.extent for variable in variables))
        return evaluate_kernel(Kernel(output, variables, body, ""), {})

    is_outside = apply("or", apply("less", value, 0), apply("less_equal", fixed(size), value))
    failures = everywhere(choose(guards, is_outside, False))
    if not failures.any():
        return None
    case = np.unravel_index(failures.argmax(), failures.shape)
    where = ", ".join(f"{names[variable]} = {at}" for variable, at in zip(variables, case))
    return f"is {everywhere(choose(guards, value, 0))[case]}" + (f" at {where}" if where else "")
