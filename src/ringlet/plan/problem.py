"""The choice between alternatives, in numbers, with what is forced taken out and the rest split up."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from ringlet.errors import RingletError
from ringlet.model.operation import Operation
from ringlet.ordering import strong_components


class Part(NamedTuple):
    operations: list[int]
    variables: list[int]
    goals: list[int]


class Problem:
    """Operations are numbered as given. They list only those inputs and outputs that still bear on the choice."""

    def __init__(self, operations: Sequence[Operation], known: set[str], wanted: Sequence[str]) -> None:
        makers: dict[str, list[int]] = {}
        for number, operation in enumerate(operations):
            for name in operation.outputs:
                if number not in (found := makers.setdefault(name, []))[-1:]:
                    found.append(number)
        self.inputs: list[tuple[int, ...]] = [()] * len(operations)
        self.outputs: list[tuple[int, ...]] = [()] * len(operations)
        self.producers: list[list[int]] = []
        names = [name for name in dict.fromkeys(wanted) if name not in known]
        numbers = {name: variable for variable, name in enumerate(names)}
        self.goals = set(numbers.values())  # the variables that every plan computes
        for variable, name in enumerate(names):
            self.producers.append(makers[name])
            for number in makers[name]:
                if not self.outputs[number]:
                    needs = [need for need in dict.fromkeys(operations[number].inputs) if need not in known]
                    for need in needs:
                        if need not in numbers:
                            numbers[need] = len(names)
                            names.append(need)
                    self.inputs[number] = tuple(map(numbers.__getitem__, needs))
                self.outputs[number] += (variable,)
        self.costs = _whole_costs(operations)
        self.forced = self._force()
        self._drop_settled()
        self.readers: list[list[int]] = [[] for _ in names]
        for number, needed in enumerate(self.inputs):
            for variable in needed:
                self.readers[variable].append(number)

    def _force(self) -> set[int]:
        """A goal's only producer is forced, and what all its producers read is a goal too."""
        forced, pending = set(), list(self.goals)
        while pending:
            first, *others = self.producers[pending.pop()]
            if first in forced and not others:
                continue
            shared: Iterable[int] = self.inputs[first]
            if others:
                shared = set(shared).intersection(*map(self.inputs.__getitem__, others))
            else:
                forced.add(first)
                self.costs[first] = 0
            for variable in shared:
                if variable not in self.goals:
                    self.goals.add(variable)
                    pending.append(variable)
        return forced

    def _drop_settled(self) -> None:
        """What is computed anyway is as good as given, except to operations that it may itself depend on."""
        cycle = self._cycles()

        def is_on_cycle(variable: int, others: Sequence[int]) -> bool:
            return variable in cycle and any(cycle.get(other) == cycle[variable] for other in others)

        free = {
            variable
            for number in self.forced
            for variable in self.outputs[number]
            if not is_on_cycle(variable, self.inputs[number])
        }
        self.goals -= free
        for number, needs in enumerate(self.inputs):
            if not free.isdisjoint(made := self.outputs[number]):
                self.outputs[number] = made = tuple(variable for variable in made if variable not in free)
            if not made:
                self.inputs[number] = ()
            elif not (free.isdisjoint(needs) and self.goals.isdisjoint(needs)):
                self.inputs[number] = tuple(
                    [
                        variable
                        for variable in needs
                        if variable not in free and (variable not in self.goals or is_on_cycle(variable, made))
                    ]
                )

    def _cycles(self) -> dict[int, int]:
        """A number for each set of variables that depend on each other, by the variables in it."""
        waiting = [0] * len(self.producers)
        for needs, made in zip(self.inputs, self.outputs):
            for variable in needs:
                waiting[variable] += len(made)
        peeled = [variable for variable, count in enumerate(waiting) if not count]
        for variable in peeled:
            for source in self._sources(variable):
                waiting[source] -= 1
                if not waiting[source]:
                    peeled.append(source)
        groups = strong_components([variable for variable, count in enumerate(waiting) if count], self._sources)
        return {variable: number for number, group in enumerate(groups) for variable in group}

    def _sources(self, variable: int) -> list[int]:
        return [source for number in self.producers[variable] for source in self.inputs[number]]

    def parts(self) -> list[Part]:
        """The sets of operations that can be chosen from without regard to the others."""
        parts: list[Part] = []
        seen, taken = bytearray(len(self.producers)), bytearray(len(self.inputs))
        for goal in sorted(self.goals):
            if seen[goal]:
                continue
            seen[goal], variables, members = True, [goal], []
            for variable in variables:
                for number in self.producers[variable] + self.readers[variable]:
                    if not taken[number]:
                        taken[number] = True
                        members.append(number)
                        for other in self.inputs[number] + self.outputs[number]:
                            if not seen[other]:
                                seen[other] = True
                                variables.append(other)
            parts.append(Part(members, variables, [variable for variable in variables if variable in self.goals]))
        return parts

    def competing(self, part: Part) -> set[int]:
        """The operations that share an output with another."""
        return {
            number
            for variable in part.variables
            if len(self.producers[variable]) > 1
            for number in self.producers[variable]
        }

    def cost(self, chosen: Iterable[int]) -> int:
        return sum(map(self.costs.__getitem__, chosen))


def _whole_costs(operations: Sequence[Operation]) -> list[int]:
    """The costs on a common scale, as they are written in decimal, so that sums are exact and 0.1 + 0.2 ties 0.3."""
    ratios = {}
    for cost, operation in {operation.cost: operation for operation in operations}.items():
        if not 0 <= cost < math.inf:
            raise RingletError(f"operation {operation.name!r} costs {cost}; give it a finite cost of 0 or more")
        ratios[cost] = Decimal(repr(float(cost))).as_integer_ratio()
    scale = math.lcm(*{denominator for _, denominator in ratios.values()})
    whole = {cost: numerator * scale // denominator for cost, (numerator, denominator) in ratios.items()}
    return [whole[operation.cost] for operation in operations]
