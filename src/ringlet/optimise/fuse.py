"""Computes a tensor where it is read, when that repeats no work.

Before:
    a[i] = sum(k < 64, x[k] * w[i, k])
    y[i] = maximum(a[i] + b[i], 0.0)
After:
    y[i] = maximum(sum(k < 64, x[k] * w[i, k]) + b[i], 0.0)
"""

from __future__ import annotations

from dataclasses import replace

from ringlet.kernels.expression import Choice, Expression, Load, Place, Reduce, Tensor, placed_loads, rewrite
from ringlet.kernels.graph import Graph, Kernel, evaluations
from ringlet.kernels.index import Lookup
from ringlet.optimise.views import has_tangled_index

_LARGEST_BODY = 400  # nodes


def fuse(graph: Graph) -> Graph:
    readers = {tensor: {kernel.output for kernel in kernels} for tensor, kernels in graph.readers.items()}
    done: dict[Tensor, Kernel] = {}
    for kernel in graph.kernels:
        declined: set[Tensor] = set()
        while candidates := [
            done[tensor]
            for tensor in kernel.inputs
            if tensor in done
            and readers[tensor] == {kernel.output}
            and tensor not in declined
            and tensor not in graph.protected
        ]:
            producer = max(candidates, key=lambda each: graph.positions[graph.producers[each.output]])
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

    def inlined(load: Load, place: Place) -> Expression:
        return producer.at(load.indices, place) if load.tensor is tensor else load

    body = rewrite(reader.body, replace=inlined)
    if body.size > _LARGEST_BODY or len(_reductions_at_once(body)) > 1 or has_tangled_index(body):
        return None
    leader = producer if producer.body.has_reduction or reader.is_view else reader
    return replace(reader, body=body, origin=leader.origin)


def _keeps_its_loops(graph: Graph, producer: Kernel, reader: Kernel, loads: list[Load]) -> bool:
    """Whether a reduction can be tiled as well inside its reader as on its own."""
    if len(loads) > 1 or graph.recurrences.get(reader.output) != graph.recurrences.get(producer.output):
        return False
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
