"""What the host does for a task: loops and tests around operator calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from ringlet.devices.ascend.calls import Calls
from ringlet.devices.ascend.expressions import Decomposer
from ringlet.devices.ascend.views import InexpressibleError, awkward_variables, view_of
from ringlet.kernels.expression import Choice, Expression, Load, Tensor, Unchanged, can_fail, conditions_in
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.nests import Nest, When
from ringlet.schedule.loops import Loop
from ringlet.schedule.memory import Placement
from ringlet.schedule.tasks import Task

_MOST_SLICES = 64  # that the host cuts one nest into
_WHEN = {When.ALWAYS: (), When.EDGE: ("call->edge",), When.STEADY: ("!call->edge",)}

Step: TypeAlias = "Calls | Repeat | Branch | Attempt"
Placements: TypeAlias = Mapping[Tensor, Placement]


@dataclass(frozen=True)
class Repeat:
    variable: Variable
    steps: Sequence[Step]


@dataclass(frozen=True)
class Branch:
    tests: Sequence[Index | str]  # indices that must not be negative, or C
    inside: Sequence[Step]
    outside: Sequence[Step] = ()


@dataclass(frozen=True)
class Attempt:
    """Two ways to compute a nest. A card may refuse a Convolution of the first, which has by then stored nothing."""

    preferred: Calls
    fallback: Calls


def steps_of(task: Task, placements: Placements) -> list[Step]:
    """Whether this raises InexpressibleError does not depend on the placements, which may be left out."""
    if any(can_fail(nest.body) for nest in task.nests):
        raise InexpressibleError("an operator cannot fail a run")
    return [step for item in task.items for step in _item_steps(item, placements)]


def _item_steps(item: Nest | Loop, placements: Placements, is_in_loop: bool = False) -> list[Step]:
    if isinstance(item, Loop):
        return [Repeat(item.variable, [step for each in item.items for step in _item_steps(each, placements, True)])]
    sliced = _sliced_variables(item)
    scope = tuple(variable for variable in item.variables if variable not in sliced)
    steps = _body_steps(item, item.body, scope, placements) if point_count(item.variables) else []
    for variable in reversed(sliced):
        steps = [Repeat(variable, steps)]
    tests: list[Index | str] = [*item.guards, *(_WHEN[item.when] if is_in_loop else ())]  # the pool skips whole tasks
    return [Branch(tests, steps)] if tests else steps


def _store(nest: Nest) -> Load:
    return Load(nest.output, nest.indices, nest.output.dtype)


def _sliced_variables(nest: Nest) -> list[Variable]:
    """The host loops over those that a choice tests, or along which data has no stride."""
    found = {variable for condition in conditions_in(nest.body) for variable in condition.variables}
    for load in (_store(nest), *nest.body.loads):
        found |= awkward_variables(load) if load.tensor.value is None else set()
    sliced = [variable for variable in nest.variables if variable in found]
    if point_count(sliced) > _MOST_SLICES:
        raise InexpressibleError("a nest needs too many calls")
    return sliced


def _body_steps(nest: Nest, body: Expression, scope: tuple[Variable, ...], placements: Placements) -> list[Step]:
    if isinstance(body, Unchanged):
        return []
    if isinstance(body, Choice):
        inside, outside = (_body_steps(nest, each, scope, placements) for each in (body.inside, body.outside))
        return [Branch(body.conditions, inside, outside)]

    def decomposed(may_convolve: bool) -> Calls:
        decomposer = Decomposer(placements, may_convolve)
        value, target = decomposer.value(body, scope), view_of(_store(nest), scope, placements)
        decomposer.calls.store(value, target, scope, is_read=value.source is nest.output)
        return decomposer.calls

    calls = decomposed(may_convolve=True)
    if any(call.operator == "Convolution" for call in calls.made):
        with suppress(InexpressibleError):
            return [Attempt(calls, decomposed(may_convolve=False))]
    return [calls]
