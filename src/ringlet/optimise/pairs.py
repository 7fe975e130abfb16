"""Takes the terms of an 8-bit product two at a time, which x86 does in one instruction. Integer sums have no order.

Before:
    y[i] = sum(k < 64, x[k] * i32(w[i, k]))
After:
    pairs[k] = (x[2*k] & 65535) + x[2*k + 1] * 65536
    y[i] = sum(k < 32, pair_product(pairs[k], paired_w[i, k]))
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import constant, define
from ringlet.kernels.expression import INT32, Apply, Choice, Expression, Literal, Load, Reduce, apply, reduction
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import fixed
from ringlet.optimise.context import PassContext


def pair_products(graph: Graph, context: PassContext) -> Graph:
    if not context.target.has_pair_products:
        return graph
    return graph.with_parts(lambda kernel: _paired(graph, kernel) if context.is_on_cpu(kernel) else [kernel])


def _is_small(graph: Graph, value: Expression, depth: int = 4) -> bool:
    """Whether a value surely fits in 16 bits, being a sum or difference of a few bytes."""
    if value.dtype.itemsize == 1 or not depth:
        return value.dtype.itemsize == 1
    if isinstance(value, Load):
        return value.tensor in graph.producers and _is_small(graph, graph.producers[value.tensor].body, depth - 1)
    if isinstance(value, Literal):
        return abs(int(value.value)) < 256
    is_linear = isinstance(value, Choice) or (
        isinstance(value, Apply) and value.function in ("cast", "add", "subtract")
    )
    return is_linear and value.dtype.kind == "i" and all(_is_small(graph, each, depth - 1) for each in value.children)


def _axis_of(load: Expression, variable: Variable) -> int | None:
    """The one axis that a load runs along with the variable, from its start to its end."""
    axes = [axis for axis, index in enumerate(load.own_indices) if variable in index.variables]
    is_whole = isinstance(load, Load) and len(axes) == 1 and load.indices[axes[0]] == variable.index
    return axes[0] if is_whole and load.loads[0].tensor.shape[axes[0]] == variable.extent else None


def _paired(graph: Graph, kernel: Kernel) -> Iterator[Kernel]:
    body = kernel.body
    if isinstance(body, Reduce) and body.kind == "dot" and body.dtype == INT32 and body.over[-1].extent % 2 == 0:
        (data, widened), last = body.operands, body.over[-1]
        stored = widened.arguments[0] if isinstance(widened, Apply) and widened.function == "cast" else widened
        axis, stored_axis = _axis_of(data, last), _axis_of(stored, last)
        table = stored.tensor.value if isinstance(stored, Load) and stored.dtype == np.int8 else None
        if (
            isinstance(data, Load)
            and table is not None
            and axis is not None
            and stored_axis is not None
            and _is_small(graph, data)
        ):
            half = Variable(fixed(last.extent) // 2)

            def both(*at: Index) -> Expression:
                low, high = (data.tensor[replaced(at, axis, at[axis] * 2 + each)] for each in (0, 1))
                return apply("and", low, 0xFFFF) + high * 0x10000

            pairs = define(data.tensor.name, replaced(data.tensor.shape, axis, half.extent), both, kernel.origin)
            weights = constant(np.moveaxis(np.moveaxis(table, stored_axis, -1).copy().view("<i2"), -1, stored_axis))
            term = apply(
                "pair_product",
                pairs.output[replaced(data.indices, axis, half.index)],
                weights[replaced(stored.own_indices, stored_axis, half.index)],
            )
            yield pairs
            kernel = replace(kernel, body=reduction("sum", (*body.over[:-1], half), term))
    yield kernel
