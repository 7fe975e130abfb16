"""Shrinks a part of a problem to its competing operations, however many others lie between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ringlet.plan.problem import Part, Problem


@dataclass(frozen=True)
class Condensed:
    """Actions stand for sets of operations. Sets of variables are bit masks.

    A weight is a cost, followed by one bit for each action that breaks ties, so no two sets of actions weigh the same.
    """

    members: list[list[int]]
    inputs: list[int]
    outputs: list[int]
    weights: list[int]
    goals: int


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def condense(problem: Problem, part: Part, competing: set[int]) -> Condensed:
    """Operations without a rival that serve the same competitors stand or fall together, so they become one action.

    Such an action needs nothing: what its operations read is needed by those competitors instead.
    """
    members = [[number] for number in sorted(competing)]
    users: dict[int, int] = defaultdict(int)  # by variable: a bit for each competitor that needs it, and one for goals
    for action, needs in enumerate([*(problem.inputs[number] for (number,) in members), part.goals]):
        for variable in needs:
            users[variable] |= 1 << action
    groups = defaultdict(list)
    for number in _readers_first(problem, [number for number in part.operations if number not in competing]):
        served = 0
        for variable in problem.outputs[number]:
            served |= users[variable]
        for variable in problem.inputs[number]:
            users[variable] |= served
        if served:
            groups[served].append(number)

    inputs, outputs = [0] * (len(members) + 1), [0] * len(members)
    variables = [
        variable for variable in part.variables if users[variable] and problem.producers[variable][0] in competing
    ]
    places = {variable: place for place, variable in enumerate(variables)}
    for action, (number,) in enumerate(members):
        outputs[action] = sum(1 << places[variable] for variable in problem.outputs[number] if variable in places)
    for place, served in enumerate([*map(users.__getitem__, variables), *groups]):
        for action in bits(served):
            inputs[action] |= 1 << place
    goals = inputs.pop()
    members += groups.values()
    inputs += [0] * len(groups)
    outputs += [1 << place for place in range(len(variables), len(variables) + len(groups))]
    ranks = {last: rank for rank, last in enumerate(sorted(map(max, members)))}
    weights = [problem.cost(group) << len(members) | 1 << ranks[max(group)] for group in members]
    return Condensed(members, inputs, outputs, weights, goals)


def _readers_first(problem: Problem, numbers: list[int]) -> list[int]:
    """Orders operations that can run and have no rivals, and so form no cycle."""
    waiting = dict.fromkeys(numbers, 0)
    sources = {
        number: [source for variable in problem.inputs[number] if (source := problem.producers[variable][0]) in waiting]
        for number in numbers
    }
    for found in sources.values():
        for source in found:
            waiting[source] += 1
    order = [number for number in numbers if not waiting[number]]
    for number in order:
        for source in sources[number]:
            waiting[source] -= 1
            if not waiting[source]:
                order.append(source)
    return order
