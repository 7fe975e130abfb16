"""Splits long reductions into side-by-side partial ones.

Code generators never reorder a sum, so this is where one that has too few results to fill a vector gets its lanes. It
runs once, before any code is specialised, which is why every way of running a program gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ringlet.kernels.builder import define
from ringlet.kernels.expression import Apply, Expression, Reduce, apply, placed, reduce_over, reduction, rewrite
from ringlet.kernels.functions import REDUCTIONS
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.length import Length, fixed, slope
from ringlet.optimise.context import PassContext

_FEW_RESULTS = 8


def split_reductions(graph: Graph, context: PassContext) -> Graph:
    return graph.with_parts(lambda kernel: _split(kernel, context.hop or 1))


def _lanes(reduce: Reduce, results: float) -> int:
    """How many partial results to keep along the last reduced variable; 0 for none."""
    last, count = fixed(reduce.over[-1].extent), point_count(reduce.over)
    if last < 8 or not (count >= 32 if results < _FEW_RESULTS else not _is_product(reduce) and last >= 64):
        return 0
    if _counts_bits(reduce):
        return 0
    if last < count and last <= 64:
        return last
    return 8 if last < 64 else 16 if last < 256 else 32 * max(1, math.isqrt(count) // 64 if last > count // 8 else 1)


def _counts_bits(reduce: Reduce) -> bool:
    """Such a sum stays whole, so that a device for packed bits can take a vector at a time."""
    functions = {node.function for node in reduce.walk() if isinstance(node, Apply)}
    is_over_bits = "popcount" in functions or {"shift_right", "and"} <= functions
    return reduce.kind == "sum" and reduce.dtype.kind in "iu" and is_over_bits


def _is_product(reduce: Reduce) -> bool:
    return reduce.kind == "dot" or any(
        isinstance(each, Apply) and each.function == "pair_product" for each in reduce.operands
    )


def _split(kernel: Kernel, hop: int) -> Iterator[Kernel]:
    found = {node for node in kernel.body.walk() if isinstance(node, Reduce)}
    results = math.prod(float(slope(size) * hop if isinstance(size, Length) else size) for size in kernel.output.shape)
    if (
        len(found) != 1
        or not _is_unconditional(kernel.body, reduce := found.pop())
        or not (lanes := _lanes(reduce, results))
    ):
        yield kernel
        return
    *outer, last = reduce.over
    rows, left = divmod(fixed(last.extent), lanes)

    def part(at: tuple[Index, ...], inner: Variable, index: Index) -> Expression:
        mapping = {**dict(zip(kernel.variables, at)), last: index}
        return reduction(reduce.kind, (*outer, inner), *(operand.substitute(mapping) for operand in reduce.operands))

    row, rest, name, shape = Variable(rows), Variable(left), kernel.output.name, kernel.output.shape
    partial = define(name, (*shape, lanes), lambda *at: part(at[:-1], row, row.index * lanes + at[-1]), kernel.origin)
    kind = "sum" if reduce.kind == "dot" else reduce.kind
    joined = define(
        name, shape, lambda *at: reduce_over(kind, [lanes], lambda k: partial.output[(*at, k)]), kernel.origin
    )
    yield partial
    yield from _split(joined, hop)
    total = joined.output[kernel.indices]
    if left:
        total = apply(REDUCTIONS[kind], total, part(kernel.indices, rest, rest.index + rows * lanes))
    yield kernel.with_body(rewrite(kernel.body, replace=lambda *_: total, kind=Reduce))


def _is_unconditional(body: Expression, reduce: Reduce) -> bool:
    return not any(node is reduce and place.conditions for node, place in placed(body))
