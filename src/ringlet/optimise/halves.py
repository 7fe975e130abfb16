"""Stores weights that float16 holds exactly in 16 bits, where a step waits for memory. No result changes.

Before:
    y[i] = sum(k < 512, x[k] * w[i, k])
After:
    y[i] = sum(k < 512, x[k] * f32(half[i, k]))
"""

from __future__ import annotations

import math

import numpy as np

from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, Expression, Load, Place, Reduce, Tensor, cast, placed, rewrite
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Variable
from ringlet.kernels.length import Length, nominal, slope
from ringlet.optimise.context import PassContext

_FEWEST_WEIGHTS = 1024  # in one tensor
_FEWEST_BYTES = 1 << 18  # in all, as float32; fewer come from the caches fast enough
_MOST_USES = 2  # of each weight in a step; with more, widening it costs as much as reading half saves


def _count_per_step(variable: Variable, hop: int) -> float:
    return float(slope(variable.extent) * hop) if isinstance(variable.extent, Length) else nominal(variable.extent)


def _uses(graph: Graph, context: PassContext) -> dict[Tensor, float]:
    """How many results share one read of each weight. A recurrence reads its weights again in each iteration."""
    uses: dict[Tensor, float] = {}
    for kernel in graph.kernels:
        shared = kernel.variables[kernel.output in graph.recurrences :]
        for node, _ in placed(kernel.body):
            is_product = isinstance(node, Reduce) and node.kind == "dot" and context.is_on_cpu(kernel)
            for operand in node.children:
                if isinstance(operand, Load) and operand.tensor in context.model_constants:
                    counts = [_count_per_step(own, context.hop or 1) for own in shared if own not in operand.variables]
                    count = math.prod(counts) * context.members if is_product else math.inf
                    uses[operand.tensor] = max(uses.get(operand.tensor, 0), count)
    return uses


def _as_half(weights: Tensor) -> Tensor | None:
    if weights.value is None or weights.dtype != FLOAT32 or weights.elements < _FEWEST_WEIGHTS:
        return None
    with np.errstate(over="ignore"):
        for values in (weights.value.flat[:_FEWEST_WEIGHTS], weights.value):  # most fail at once
            half = values.astype(np.float16)
            if not np.array_equal(half, values):
                return None
    return constant(half, name=weights.name)


def keep_halves(graph: Graph, context: PassContext) -> Graph:
    if not context.widens_halves:
        return graph
    rarely_used = [tensor for tensor, count in _uses(graph, context).items() if count <= _MOST_USES]
    halves = {tensor: half for tensor in rarely_used if (half := _as_half(tensor))}
    if sum(tensor.elements for tensor in halves) * FLOAT32.itemsize < _FEWEST_BYTES:
        return graph

    def widened(load: Load, _: Place) -> Expression:
        return cast(halves[load.tensor][load.indices], FLOAT32) if load.tensor in halves else load

    return graph.with_kernels(kernel.with_body(rewrite(kernel.body, replace=widened)) for kernel in graph.kernels)
