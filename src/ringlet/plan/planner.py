"""Finds the cheapest operations between the given variables and the wanted ones."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ringlet.errors import NoPlanError
from ringlet.model.operation import Operation
from ringlet.plan.choice import choose_operations
from ringlet.plan.explanation import explain


@dataclass(frozen=True)
class Plan:
    """Where two operations yield the same variable, the earlier one supplies it. A given variable is never replaced."""

    operations: tuple[Operation, ...]  # in an order for running them
    cost: float
    is_proven: bool = True  # whether it is certain that no plan costs less


def plan(operations: Sequence[Operation], given: Iterable[str], wanted: Sequence[str]) -> Plan:
    """Of two plans that cost the same, the one without the last-added operation that they differ in wins."""
    known = set(given)
    run = _Run(operations, known)
    if missing := [name for name in wanted if name not in known and name not in run.suppliers]:
        raise NoPlanError(explain(operations, known | set(run.suppliers), list(dict.fromkeys(missing))))
    planned, is_proven = run.needed_for(wanted), True
    if run.contested and not run.contested.isdisjoint(
        [*wanted, *(name for operation in planned for name in operation.inputs)]
    ):
        chosen, is_proven = choose_operations([operations[number] for number in sorted(run.order)], known, wanted)
        planned = _Run(chosen, known).needed_for(wanted)
    return Plan(planned, math.fsum(operation.cost for operation in planned), is_proven)


def runnable(operations: Sequence[Operation], given: Iterable[str]) -> list[Operation]:
    """Those whose inputs are given or can be computed, in their own order."""
    return [operations[number] for number in sorted(_Run(operations, set(given)).order)]


def with_single_producers(operations: Sequence[Operation], given: Iterable[str]) -> list[Operation]:
    """A plan's operations, free to run in any order: a variable's later values go to names that nothing reads."""
    known, renamed = set(given), []
    taken = known.union(*(operation.outputs for operation in operations))
    for operation in operations:
        outputs = []
        for name in operation.outputs:
            if name in known:
                while name in taken:
                    name += "'"
                taken.add(name)
            outputs.append(name)
        known.update(outputs)
        renamed.append(replace(operation, outputs=tuple(outputs)))
    return renamed


class _Run:
    """Runs every operation that can run, as near to the given order as can be. Operations go by their numbers."""

    def __init__(self, operations: Sequence[Operation], known: set[str]) -> None:
        self._operations = operations
        self.order: list[int] = []
        self.suppliers: dict[str, int] = {}  # the first to yield each variable
        self.contested: set[str] = set()  # the variables that are yielded again
        waiting, readers = [0] * len(operations), defaultdict(list)
        for number, operation in enumerate(operations):
            for name in operation.inputs:
                if name not in known:
                    readers[name].append(number)
                    waiting[number] += 1
        ready = [number for number, count in enumerate(waiting) if not count]
        while ready:
            self.order.append(number := heapq.heappop(ready))
            for name in operations[number].outputs:
                if name in self.suppliers:
                    self.contested.add(name)
                elif name not in known:
                    self.suppliers[name] = number
                    for reader in readers.get(name, ()):
                        waiting[reader] -= 1
                        if not waiting[reader]:
                            heapq.heappush(ready, reader)

    def needed_for(self, wanted: Sequence[str]) -> tuple[Operation, ...]:
        needed: set[int] = set()
        pending = list(wanted)
        while pending:
            if (number := self.suppliers.get(pending.pop())) is not None and number not in needed:
                needed.add(number)
                pending += self._operations[number].inputs
        return tuple(self._operations[number] for number in self.order if number in needed)
