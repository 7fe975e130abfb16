"""Finds the operations between the given variables and the wanted ones."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ringlet.errors import NoPlanError
from ringlet.model.operation import Operation

_MOST_NAMES = 8


@dataclass(frozen=True)
class Plan:
    operations: tuple[Operation, ...]  # in an order for running them
    cost: float


def plan(operations: Sequence[Operation], given: Iterable[str], wanted: Sequence[str]) -> Plan:
    known = set(given)
    order, producers = _reachable(operations, known)
    if missing := [name for name in wanted if name not in known and name not in producers]:
        raise NoPlanError(_explain(operations, known | set(producers), missing))
    chosen: set[Operation] = set()
    pending = list(wanted)
    while pending:
        if (operation := producers.get(pending.pop())) and operation not in chosen:
            chosen.add(operation)
            pending += operation.inputs
    steps = tuple(operation for operation in order if operation in chosen)
    return Plan(steps, sum(operation.cost for operation in steps))


def _reachable(operations: Sequence[Operation], known: set[str]) -> tuple[list[Operation], dict[str, Operation]]:
    """The operations that can run, as near to the given order as can be, and the first to yield each variable."""
    waiting = [len(set(operation.inputs) - known) for operation in operations]
    readers = defaultdict(list)
    for number, operation in enumerate(operations):
        for name in set(operation.inputs) - known:
            readers[name].append(number)
    ready = [number for number, count in enumerate(waiting) if not count]
    order, producers = [], {}
    while ready:
        order.append(operation := operations[heapq.heappop(ready)])
        for name in operation.outputs:
            if name not in known and name not in producers:
                producers[name] = operation
                for number in readers[name]:
                    waiting[number] -= 1
                    if not waiting[number]:
                        heapq.heappush(ready, number)
    return order, producers


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(map(repr, names[:_MOST_NAMES])) + (f" and {more} more" if more > 0 else "")


def _explain(operations: Sequence[Operation], available: set[str], missing: list[str]) -> str:
    producers = defaultdict(list)
    for operation in operations:
        for name in operation.outputs:
            producers[name].append(operation)
    lacking, seen = list(missing), set(missing)
    for name in lacking:
        for needed in (needed for operation in producers[name] for needed in operation.inputs):
            if needed not in available and needed not in seen:
                seen.add(needed)
                lacking.append(needed)
    if roots := [name for name in lacking if not producers[name]]:
        return f"cannot compute {_listed(missing)}: nothing supplies {_listed(roots)}; add what is missing to `inputs`"
    return (
        f"cannot compute {_listed(missing)}: the operations that would supply {_listed(lacking)} form a cycle; "
        "give one of those variables in `inputs`"
    )
