"""Cuts a step down to its checks of positions and sizes, which the runtime tries before it lets a push change anything.

A step that writes into a cache:
    position[1] = position[0] + 1
    target[l] = checked(position[0] + l, 1024) for l < 2
    cache[1, i, j] = ...
Its dry run, which has a memory of its own:
    position[1] = position[0] + 1
    check = max(l < 2, checked(position[0] + l, 1024))

An index is a position if it follows from the stream's past or picks the place of a write. In a stream that grows, all
indices are taken for positions. One that takes much work to compute is left to the real step.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ringlet.kernels.expression import (
    INT64,
    Call,
    Choice,
    Expression,
    Position,
    Reduce,
    Tensor,
    choose,
    literal,
    reduction,
)
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Variable
from ringlet.kernels.length import nominal
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Home, Storage
from ringlet.kernels.routines import LAST_WRITERS
from ringlet.stream.plan import StreamPlan
from ringlet.stream.step import Step

_LITTLE_WORK = 4096  # elements and terms in a step
_LARGEST_SHARE = 1 / 32  # of a step's work, where that is more


def dry_run(plan: StreamPlan, rings_are_on_host: bool) -> Step | None:
    """None if there is nothing to check."""
    graph = plan.graph
    checked = _checked_kernels(plan, rings_are_on_host)
    conditions = [condition for condition, _ in graph.checks]
    if not checked and not conditions:
        return None
    needed = graph.upstream([*conditions, *(tensor for kernel in checked for tensor in _read_by_checks(kernel))])
    step = Step(plan, kernels=[kernel for kernel in graph.kernels if kernel.output in needed or kernel in checked])
    kept = {step.tensors.get(tensor) for tensor in (*needed, *(size.tensor for size in graph.sizes))}
    storage = {tensor: stored for tensor, stored in step.procedure.storage.items() if tensor in kept}
    nests = []
    for nest in step.procedure.nests:
        if nest.output in kept:
            nests.append(nest)
            continue
        for check in _check_nests(nest):
            nests.append(check)
            storage[check.output] = Storage(Home.PERSISTENT)  # so that it counts as needed
    step.procedure = replace(step.procedure, nests=tuple(nests), storage=storage)
    return step


def _checked_kernels(plan: StreamPlan, rings_are_on_host: bool) -> set[Kernel]:
    graph = plan.graph
    failing = [kernel for kernel in graph.kernels if kernel.time and any(_checks(kernel.body))]
    if not failing:
        return set()
    from_past = graph.downstream([*graph.recurrences, *(ring.tensor for ring in plan.rings)])
    of_states = graph.upstream(ring.tensor for ring in plan.rings)
    scatters = [kernel for kernel in graph.kernels if kernel.output in of_states and _finds_last_writers(kernel)]
    places_of_writes = {tensor for kernel in scatters for tensor in kernel.inputs}
    most_work = max(_LITTLE_WORK, _LARGEST_SHARE * sum(_work(plan, kernel) for kernel in graph.kernels))

    def has_position(kernel: Kernel) -> bool:
        follows_past = not from_past.isdisjoint(_read_by_checks(kernel))
        return follows_past or kernel.output in places_of_writes or bool(plan.growing)

    def is_at_hand(tensor: Tensor) -> bool:
        if tensor in plan.growing or tensor in plan.analysis.held:
            return False
        return rings_are_on_host or tensor not in plan.timings or not plan.timings[tensor].history

    def is_cheap(kernel: Kernel) -> bool:
        sources = graph.upstream(_read_by_checks(kernel))
        kernels = [graph.producers[tensor] for tensor in sources if tensor in graph.producers]
        if any(isinstance(node, Call) for source in kernels for node in source.body.walk()):
            return False
        return all(map(is_at_hand, sources)) and sum(_work(plan, source) for source in kernels) <= most_work

    return {kernel for kernel in failing if has_position(kernel) and is_cheap(kernel)}


def _finds_last_writers(kernel: Kernel) -> bool:
    return any(isinstance(node, Call) and node.routine == LAST_WRITERS for node in kernel.body.walk())


def _work(plan: StreamPlan, kernel: Kernel) -> int:
    """The elements that a step computes or remembers, times the terms of each."""
    timing = plan.timings.get(kernel.output)
    frames = timing.frames + timing.history if timing else 1
    reduced = [variable for node in kernel.body.walk() if isinstance(node, Reduce) for variable in node.over]
    variables = [variable for variable in (*kernel.variables, *reduced) if variable is not kernel.time]
    return frames * math.prod(nominal(variable.extent) for variable in variables)


def _checks(node: Expression) -> Iterator[Expression]:
    """For each index that can fail, an integer that evaluates it just where the node does."""
    yield from (Position(index) for index in node.own_indices if index.can_fail)
    if isinstance(node, Choice):
        zero = literal(0, INT64)
        yield from (choose(node.conditions, check, zero) for check in _checks(node.inside))
        yield from (choose(node.conditions, zero, check) for check in _checks(node.outside))
    elif isinstance(node, Reduce):
        yield from (_for_all(node.over, check) for operand in node.operands for check in _checks(operand))
    elif not isinstance(node, Call) and not node.own_indices:
        yield from (check for child in node.children for check in _checks(child))


def _for_all(variables: Sequence[Variable], check: Expression) -> Expression:
    return reduction("max", [variable for variable in variables if variable in check.variables], check)


def _read_by_checks(kernel: Kernel) -> list[Tensor]:
    return [load.tensor for check in _checks(kernel.body) for load in check.loads]


def _check_nests(nest: Nest) -> Iterator[Nest]:
    for check in dict.fromkeys(_checks(nest.body)):
        result = Tensor("check", INT64, ())
        yield replace(nest, output=result, indices=(), variables=(), body=_for_all(nest.variables, check))
