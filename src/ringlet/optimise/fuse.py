"""Computes a tensor where it is read, when that repeats no work.

Before:
    a[i] = sum(k < 64, x[k] * w[i, k])
    y[i] = maximum(a[i] + b[i], 0.0)
After:
    y[i] = maximum(sum(k < 64, x[k] * w[i, k]) + b[i], 0.0)
"""

from __future__ import annotations

from dataclasses import replace

from ringlet.kernels.expression import (
    Apply,
    Choice,
    Expression,
    Load,
    Place,
    Position,
    Reduce,
    Tensor,
    conditions_in,
    placed_loads,
    rewrite,
)
from ringlet.kernels.graph import Graph, Kernel, evaluations, multiply_adds
from ringlet.kernels.index import Lookup
from ringlet.optimise.views import has_tangled_index

_LARGEST_BODY = 400  # nodes
_SMALLEST_BRANCH = 1024  # multiply-adds


def fuse(graph: Graph) -> Graph:
    readers = {tensor: {kernel.output for kernel in kernels} for tensor, kernels in graph.readers.items()}
    done: dict[Tensor, Kernel] = {}

    def is_read_only_by(tensor: Tensor, reader: Kernel) -> bool:
        return tensor in done and readers[tensor] == {reader.output} and tensor not in graph.protected

    for kernel in graph.kernels:
        declined: set[Tensor] = set()
        while True:
            candidates = [
                tensor for tensor in kernel.inputs if is_read_only_by(tensor, kernel) and tensor not in declined
            ]
            if not candidates:
                break
            latest = max(candidates, key=lambda tensor: graph.positions[graph.producers[tensor]])
            producer = done[latest]
            if (fused := _fused(graph, producer, kernel)) is None:
                declined.add(producer.output)
                continue
            for tensor in producer.inputs:
                readers[tensor] = readers[tensor] - {producer.output} | {kernel.output}
            del done[producer.output]
            kernel = fused
        done[kernel.output] = kernel
    return graph.with_kernels(done.values())


def _fused(graph: Graph, producer: Kernel, reader: Kernel) -> Kernel | None:
    tensor = producer.output
    uses = {(load, place.conditions): place for load, place in placed_loads(reader.body) if load.tensor is tensor}
    if (
        producer.has_time_guard
        or sum(evaluations(reader.variables, place) for place in uses.values()) > tensor.elements
    ):
        return None
    is_reduced = any(place.reduced for place in uses.values())
    if is_reduced and (producer.body.has_reduction or any(isinstance(node, Choice) for node in producer.body.walk())):
        return None
    if producer.body.has_reduction and not _keeps_its_loops(graph, producer, reader, [load for load, _ in uses]):
        return None
    if _is_one_branch(producer, reader):
        return None

    def inlined(load: Load, place: Place) -> Expression:
        return producer.at(load.indices, place) if load.tensor is tensor else load

    body = rewrite(reader.body, replace=inlined)
    if body.size > _LARGEST_BODY or len(_reductions_at_once(body)) > 1 or has_tangled_index(body):
        return None
    leader = producer if producer.body.has_reduction or reader.is_view else reader
    return replace(reader, body=body, origin=leader.origin)


def _is_one_branch(producer: Kernel, reader: Kernel) -> bool:
    """Whether a single value decides if a costly producer is needed. On its own, it can then be skipped."""
    sides = [
        side
        for node in reader.body.walk()
        if isinstance(node, Apply) and node.function == "where" and node.arguments[0].variables <= {reader.time}
        if node.arguments[0].loads and not any(isinstance(part, Position) for part in node.arguments[0].walk())
        for side in node.arguments[1:]
    ]
    if not any(load.tensor is producer.output for side in sides for load in side.loads):
        return False
    within_frame = [variable for variable in producer.variables if variable is not producer.time]
    return multiply_adds(within_frame, producer.body) >= _SMALLEST_BRANCH


def _keeps_its_loops(graph: Graph, producer: Kernel, reader: Kernel, loads: list[Load]) -> bool:
    """Whether a reduction can be tiled as well inside its reader as on its own."""
    if len(loads) > 1 or graph.recurrences.get(reader.output) != graph.recurrences.get(producer.output):
        return False
    if any(condition.has_lookup and condition.variables for condition in conditions_in(reader.body)):
        return False  # no cut of the loops settles such a choice, and a tile cannot span it
    indices = loads[0].indices
    return all(
        len(index.variables) <= 1 and not any(isinstance(atom, Lookup) for atom in index.atoms()) for index in indices
    )


def _reductions_at_once(expression: Expression) -> frozenset[Expression]:
    if not expression.has_reduction:
        return frozenset()
    if isinstance(expression, Reduce):
        return frozenset([expression])
    parts = [_reductions_at_once(child) for child in expression.children]
    return max(parts, key=len) if isinstance(expression, Choice) else frozenset().union(*parts)
