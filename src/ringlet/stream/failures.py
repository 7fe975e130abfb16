"""Turns a graph's checks into kernels that fail the step, since in a stream each step has its own.

A check of the controls' sizes is the same for all steps of a push. It stays, and so fails with its own message.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ringlet.kernels.builder import constant, define
from ringlet.kernels.expression import INT64, Expression, Tensor, apply, literal, lookup
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index
from ringlet.stream.assuming import MASKED_SCORE

_OUTSIDE = 2
_HIDDEN_ROW = -0x4D41534B4D41534B  # an index that `checked_index` knows, and reports as a fault of its own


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
    return define("check", (), lambda: _failing_unless(condition[()], _OUTSIDE), message)


def hidden_row_failure(peaks: Kernel) -> Kernel:
    """Fails where the greatest score of a row is a masked one. Minus infinity gives what the model gives."""

    def element(*at: Index) -> Expression:
        peak = peaks.output[at]
        is_hidden = apply("and", apply("less", -math.inf, peak), apply("less", peak, MASKED_SCORE / 2))
        return _failing_unless(apply("equal", is_hidden, False), _HIDDEN_ROW)

    return define("check", peaks.output.shape, element, peaks.origin)


def _failing_unless(holds: Expression, index: int) -> Expression:
    """Looks outside a table where a condition is false."""
    table = constant([False, True])
    return table[lookup(apply("where", holds, literal(0, INT64), index), 2)]
