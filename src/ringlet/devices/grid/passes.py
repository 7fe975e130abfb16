"""Rewrites of products for a grid. They run before code is specialised, so groups give the bits of single streams."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

from ringlet.devices.grid.parts import MULTIPROCESSORS
from ringlet.devices.grid.products import FEWEST_PER_SIDE, best_spans, tile_cost
from ringlet.kernels.builder import constant, define
from ringlet.kernels.expression import (
    Expression,
    Load,
    Place,
    Reduce,
    Tensor,
    reduce_over,
    reduction,
    rewrite,
    unconditional_reductions,
)
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.length import Length, fixed, slope
from ringlet.optimise.context import PassContext

_BUSY_ITEMS = MULTIPROCESSORS * 256  # that keep a card's memory busy
_FEWEST_TERMS = 16  # in a part of a sum
_MOST_PARTS = 64
_JOINING_TIME = 2500  # of the extra kernel, in the units of `tile_cost`
_PARTIAL_RESULTS_PER_TIME = 600


def transpose_weights(graph: Graph, context: PassContext) -> Graph:
    """Puts the axes of a product's weights in the order of the sum, and the result's last.

    Before:
        y[i] = sum(k < 64, x[k] * w[i, k])
    After, so that neighbouring work-items read neighbouring weights:
        y[i] = sum(k < 64, x[k] * transposed[k, i])
    """
    orders: dict[Tensor, set[tuple[int, ...]]] = {}
    for kernel in graph.kernels:
        summed = [variable for reduce in unconditional_reductions(kernel.body) for variable in reduce.over]
        for load in kernel.body.loads:
            if load.tensor.value is not None:
                is_wanted = not context.is_on_cpu(kernel) and not load.variables.isdisjoint(summed)
                order = _axis_order(load, [*summed, *kernel.variables] if is_wanted else [])
                orders.setdefault(load.tensor, set()).add(order)
    # A constant that is read in several ways stays as it is, and so is stored once.
    agreed = {tensor: next(iter(found)) for tensor, found in orders.items() if len(found) == 1}
    moved = {tensor: order for tensor, order in agreed.items() if list(order) != sorted(order)}

    @functools.cache
    def transposed(tensor: Tensor) -> Tensor:
        assert tensor.value is not None
        return constant(tensor.value.transpose(moved[tensor]).copy(), name=tensor.name)

    def read(load: Load, _: Place) -> Expression:
        if load.tensor not in moved:
            return load
        return transposed(load.tensor)[(load.indices[axis] for axis in moved[load.tensor])]

    return graph.with_kernels(kernel.with_body(rewrite(kernel.body, replace=read)) for kernel in graph.kernels)


def _axis_order(load: Load, variables: list[Variable]) -> tuple[int, ...]:
    def rank(axis: int) -> int:
        return max(
            (at for at, variable in enumerate(variables) if variable in load.indices[axis].variables), default=-1
        )

    return tuple(sorted(range(load.tensor.rank), key=rank))


def split_sums(graph: Graph, context: PassContext) -> Graph:
    """Spreads a long product with few results over the whole card.

    Before:
        y[i] = sum(k < 1024, x[k] * w[k, i])
    After:
        parts[p, i] = sum(k < 32, x[32*p + k] * w[32*p + k, i])
        y[i] = sum(p < 32, parts[p, i])
    """

    def parts(kernel: Kernel) -> list[Kernel]:
        products = [reduce for reduce in unconditional_reductions(kernel.body) if reduce.kind == "dot"]
        if context.is_on_cpu(kernel) or len(products) != 1:
            return [kernel]
        count = _part_count(kernel, products[0], context)
        return _split(kernel, products[0], count) if count > 1 else [kernel]

    return graph.with_parts(parts)


def _part_count(kernel: Kernel, product: Reduce, context: PassContext) -> int:
    def per_step(variables: Iterable[Variable]) -> int:
        extents = (variable.extent for variable in variables)
        return math.prod(
            math.ceil(slope(size) * (context.hop or 1)) if isinstance(size, Length) else fixed(size) for size in extents
        )

    left, right = (factor.variables & set(kernel.variables) for factor in product.operands)
    sides = [per_step(left - right), per_step(right - left)]
    batches = per_step(set(kernel.variables) - (left ^ right))
    varying = [any(load.tensor.value is None for load in factor.loads) for factor in product.operands]
    if all(varying):
        batches *= context.members
    else:
        sides[varying[1]] *= context.members
    results = batches * math.prod(sides)

    terms = point_count(product.over)
    outermost = fixed(product.over[0].extent)
    counts = [count for count in range(1, _MOST_PARTS + 1) if outermost % count == 0 and terms >= count * _FEWEST_TERMS]
    if min(sides) < FEWEST_PER_SIDE:
        return max((count for count in counts if count * results <= _BUSY_ITEMS and terms >= 128), default=1)

    def time(count: int) -> float:
        per_term = tile_cost(sides, batches * count, best_spans(sides, batches * count))
        joining = _JOINING_TIME + count * results / _PARTIAL_RESULTS_PER_TIME if count > 1 else 0
        return per_term * terms / count + joining

    return min(counts, key=time, default=1)


def _split(kernel: Kernel, product: Reduce, count: int) -> list[Kernel]:
    outermost, *inner = product.over
    share = Variable(fixed(outermost.extent) // count)

    def part(number: Index, *at: Index) -> Expression:
        mapping = {**dict(zip(kernel.variables, at)), outermost: number * fixed(share.extent) + share.index}
        return reduction("dot", [share, *inner], *(factor.substitute(mapping) for factor in product.operands))

    parts = define(kernel.output.name, (count, *kernel.output.shape), part, kernel.origin)
    total = reduce_over("sum", [count], lambda number: parts.output[(number, *kernel.indices)])
    body = rewrite(kernel.body, replace=lambda found, _: total if found.over == product.over else found, kind=Reduce)
    return [parts, kernel.with_body(body)]
