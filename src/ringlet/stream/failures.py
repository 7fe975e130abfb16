"""Turns a graph's checks into kernels that fail the step, since in a stream each step has its own.

A check of the controls' sizes is the same for all steps of a push. It stays, and so fails with its own message.
"""

from __future__ import annotations

from dataclasses import replace

from ringlet.kernels.builder import constant, define
from ringlet.kernels.expression import INT64, Tensor, apply, literal, lookup
from ringlet.kernels.graph import Graph, Kernel


def without_checks(graph: Graph) -> Graph:
    remaining = tuple(check for check in graph.checks if _follows_from_sizes(graph, check[0]))
    failures = [_failure(*check) for check in graph.checks if check not in remaining]
    pinned = graph.pinned.union(kernel.output for kernel in failures)
    return replace(graph, kernels=(*graph.kernels, *failures), pinned=pinned, checks=remaining)


def _follows_from_sizes(graph: Graph, condition: Tensor) -> bool:
    sources = {
        tensor for tensor in graph.upstream([condition]) if tensor not in graph.producers and tensor.value is None
    }
    return sources <= {size.tensor for size in graph.sizes}


def _failure(condition: Tensor, message: str) -> Kernel:
    """Looks past the end of a table where the condition is false."""
    table = constant([False, True])
    return define("check", (), lambda: table[lookup(apply("where", condition[()], literal(0, INT64), 2), 2)], message)
