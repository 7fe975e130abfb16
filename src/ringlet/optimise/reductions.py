"""Splits long reductions into partial ones, to fill a vector's lanes and to keep rounding errors small.

Before:
    y = sum(k < 1024, x[k])
After:
    partial[lane] = sum(k < 32, x[32*k + lane])
    y = sum(lane < 32, partial[lane])

Code generators never reorder a sum, so this is where that is done. It runs once, before any code is specialised, which
is why every way of running a program gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ringlet.kernels.builder import define
from ringlet.kernels.expression import (
    Apply,
    Expression,
    Reduce,
    apply,
    is_byte_product,
    reduce_over,
    reduction,
    rewrite,
    unconditional_reductions,
)
from ringlet.kernels.functions import REDUCTIONS
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.length import Length, fixed, slope
from ringlet.optimise.context import PassContext

_FEW_RESULTS = 8
_LONGEST_CHAIN = 8192  # of floating-point additions, whose error can grow with their number
_CHAIN = 2048  # that a longer one is cut to


def split_reductions(graph: Graph, context: PassContext) -> Graph:
    hop = context.hop or 1
    graph = graph.with_parts(lambda kernel: _over_lanes(kernel, hop))
    return graph.with_parts(_in_short_chains)


def _lanes(reduce: Reduce, results: float) -> int:
    """How many partial results to keep along the last reduced variable; 0 for none."""
    last = fixed(reduce.over[-1].extent)
    terms = point_count(reduce.over)
    is_worthwhile = terms >= 32 if results < _FEW_RESULTS else last >= 64 and not _is_product(reduce)
    if last < 8 or not is_worthwhile or _counts_bits(reduce):
        return 0
    if last < terms and last <= 64:
        return last
    if last < 256:
        return 8 if last < 64 else 16
    return 32 * max(1, math.isqrt(terms) // 64) if last > terms // 8 else 32


def _counts_bits(reduce: Reduce) -> bool:
    """Such a sum stays whole, so that a device for packed bits can take a vector at a time."""
    functions = {node.function for node in reduce.walk() if isinstance(node, Apply)}
    is_over_bits = "popcount" in functions or {"shift_right", "and"} <= functions
    return reduce.kind == "sum" and reduce.dtype.kind in "iu" and is_over_bits


def _is_product(reduce: Reduce) -> bool:
    return reduce.kind == "dot" or is_byte_product(reduce.operands[0])


def _over_lanes(kernel: Kernel, hop: int) -> Iterator[Kernel]:
    found = unconditional_reductions(kernel.body)
    is_alone = len(found) == 1 and len({node for node in kernel.body.walk() if isinstance(node, Reduce)}) == 1
    results = math.prod(float(slope(size) * hop if isinstance(size, Length) else size) for size in kernel.output.shape)
    if not is_alone or not (lanes := _lanes(found[0], results)):
        yield kernel
        return
    partial, joined, rest = _split(kernel, found[0], len(found[0].over) - 1, lanes, is_interleaved=True)
    yield partial
    yield from _over_lanes(joined, hop)
    yield rest


def _in_short_chains(kernel: Kernel) -> Iterator[Kernel]:
    for reduce in unconditional_reductions(kernel.body):
        is_rounded = reduce.dtype.kind == "f" and reduce.kind in ("sum", "dot")
        if is_rounded and point_count(reduce.over) > _LONGEST_CHAIN:
            # The outermost variable is cut into runs. If one of its steps is still too long, the parts are cut again.
            extent = fixed(reduce.over[0].extent)
            run = max(_CHAIN // point_count(reduce.over[1:]), 1)
            for part in _split(kernel, reduce, 0, extent // run, is_interleaved=False):
                yield from _in_short_chains(part)
            return
    yield kernel


def _split(kernel: Kernel, reduce: Reduce, position: int, count: int, is_interleaved: bool) -> Sequence[Kernel]:
    """Shares one reduced variable between so many partial results.

    Gives their kernel, the one that joins them, and the given kernel, which reads that and adds what was left over.
    """
    variable = reduce.over[position]
    share, left_over = divmod(fixed(variable.extent), count)

    def part(at: Sequence[Index], inner: Variable, index: Index) -> Expression:
        mapping = {**dict(zip(kernel.variables, at)), variable: index}
        over = (*reduce.over[:position], inner, *reduce.over[position + 1 :])
        return reduction(reduce.kind, over, *(operand.substitute(mapping) for operand in reduce.operands))

    def partial_element(*at: Index) -> Expression:
        step = Variable(share)
        return part(at[:-1], step, step.index * count + at[-1] if is_interleaved else at[-1] * share + step.index)

    name, shape = kernel.output.name, kernel.output.shape
    kind = "sum" if reduce.kind == "dot" else reduce.kind
    partial = define(name, (*shape, count), partial_element, kernel.origin)
    joined = define(
        name, shape, lambda *at: reduce_over(kind, [count], lambda k: partial.output[(*at, k)]), kernel.origin
    )
    total = joined.output[kernel.indices]
    if left_over:
        step = Variable(left_over)
        total = apply(REDUCTIONS[kind], total, part(kernel.indices, step, step.index + share * count))
    body = rewrite(kernel.body, replace=lambda found, _: total if found.over == reduce.over else found, kind=Reduce)
    return partial, joined, kernel.with_body(body)
