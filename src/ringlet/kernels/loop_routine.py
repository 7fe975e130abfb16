"""A loop that data ends, as the routine of a call. Passes, streams and devices need know nothing of its inside."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ringlet.kernels.expression import Call, Expression, Place, Routine, Tensor, leaves, rewrite
from ringlet.kernels.graph import Graph
from ringlet.kernels.nests import Nest, whole

ALIGNMENT = 64


def offsets_of(sizes: Iterable[int], start: int) -> list[int]:
    """Where each of some blocks starts, and where the last ends."""
    return list(itertools.accumulate((size + -size % ALIGNMENT for size in sizes), initial=start))


@dataclass(frozen=True, eq=False)
class LoopBody:
    """One iteration, with every size at its capacity.

    The graph's inputs are the states, the values from outside, and the iteration's number. Its outputs are whether to
    go on, whether its sizes fit, the updated states, and a row of each stacked result.

    The call's operands are the trip count, the initial states and the values from outside. Its result is bytes: the
    number of iterations as an int64, and at `offsets` the last states and the stacked results.
    """

    graph: Graph
    state_count: int
    most_iterations: int  # to go on after these fails the run

    @property
    def updates(self) -> list[Tensor]:
        return list(self.graph.outputs.values())[2:][: self.state_count]

    @property
    def rows(self) -> list[Tensor]:
        return list(self.graph.outputs.values())[2 + self.state_count :]

    @cached_property
    def offsets(self) -> list[int]:
        stacked = [row.dense_bytes * self.most_iterations for row in self.rows]
        return offsets_of([*(tensor.dense_bytes for tensor in self.updates), *stacked], ALIGNMENT)


@dataclass(frozen=True, kw_only=True)
class LoopRoutine(Routine):
    body: LoopBody


def loop_in(expression: Expression) -> LoopBody | None:
    """That of a kernel or a nest with this body."""
    routines = (leaf.routine for leaf in leaves(expression) if isinstance(leaf, Call))
    return next((routine.body for routine in routines if isinstance(routine, LoopRoutine)), None)


def with_inner_nests(nests: Iterable[Nest]) -> Iterator[Nest]:
    """These, and those in the bodies of their loops."""
    for nest in nests:
        yield nest
        if loop := loop_in(nest.body):
            yield from with_inner_nests(map(whole, loop.graph.kernels))


def with_loop_bodies(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    def changed(call: Call, _: Place) -> Expression:
        assert isinstance(call.routine, LoopRoutine)
        body = call.routine.body
        return replace(call, routine=replace(call.routine, body=replace(body, graph=change(body.graph))))

    kernels = (
        kernel.with_body(rewrite(kernel.body, replace=changed, kind=Call)) if loop_in(kernel.body) else kernel
        for kernel in graph.kernels
    )
    return replace(graph, kernels=tuple(kernels))
