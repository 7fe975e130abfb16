"""Ends the sums of attention where a mask that depends on a position hides the rest of a cache of fixed size.

Before:
    score[s] = select(position[0] < s, -inf, ...) for s < 1024
    peak = max(s < 1024, score[s])
After:
    visible = the least of position[0] + 1 and 1024
    peak = max(s < 1024, select(s < visible, score[s], -inf))

The scheduler then stops every loop on the way at `visible`. What is masked is decided as `assuming` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ringlet.kernels.expression import (
    BOOL,
    INT64,
    Apply,
    Expression,
    Load,
    Place,
    Reduce,
    Tensor,
    apply,
    can_fail,
    cast,
    literal,
    position,
    reduction,
    rewrite,
)
from ringlet.kernels.formulas import index_of
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.guards import guarded_reduction, outermost_guard
from ringlet.kernels.index import Variable, quantity
from ringlet.kernels.length import fixed
from ringlet.stream.assuming import is_neutral

_SHORTEST = 128  # sums that are worth a guard
_LARGEST_TERM = 200  # nodes, with its mask inlined


def without_masked_tails(graph: Graph) -> Graph:
    counts: dict[tuple[object, ...], Kernel] = {}

    def inlined(term: Expression, summed: Variable) -> Expression:
        def read(load: Load, _: Place) -> Expression:
            kernel = graph.producers.get(load.tensor)
            if kernel is None or summed not in load.variables or load.lookups or kernel.body.has_reduction:
                return load
            return kernel.at(load.indices)

        while term.size < _LARGEST_TERM and (deeper := rewrite(term, replace=read)) != term:
            term = deeper
        return term

    def shortened(reduce: Reduce, _: Place) -> Expression:
        if len(reduce.over) != 1 or fixed(reduce.over[0].extent) < _SHORTEST or outermost_guard(reduce):
            return reduce
        (summed,) = reduce.over
        terms = [inlined(term, summed) for term in reduce.operands]
        for test, in_tail, start in (found for term in terms for found in _tests(term, summed)):
            in_tail_terms = [_assuming(term, test, in_tail) for term in terms]
            if is_neutral(reduce.kind, in_tail_terms, []):
                kernel = _visible(start, fixed(summed.extent))
                kernel = counts.setdefault((kernel.body, summed.extent), kernel)
                last = quantity(kernel.output[()], fixed(summed.extent)) - 1
                return guarded_reduction(reduce.kind, reduce.over, reduce.operands, [last - summed.index])
        return reduce

    def may_be_masked(kernel: Kernel) -> bool:
        return isinstance(kernel.body, Reduce) and not after_tests.isdisjoint(kernel.inputs)

    after_tests = graph.downstream(kernel.output for kernel in graph.kernels if kernel.output.dtype == BOOL)
    kernels = [
        kernel.with_body(rewrite(kernel.body, replace=shortened, kind=Reduce)) if may_be_masked(kernel) else kernel
        for kernel in graph.kernels
    ]
    pinned = graph.pinned | {kernel.output for kernel in counts.values()}
    return replace(graph, pinned=pinned).with_kernels([*counts.values(), *kernels]) if counts else graph


def _tests(term: Expression, summed: Variable) -> Iterator[tuple[Apply, bool, Expression]]:
    """Each comparison of the summed variable with data, its value in the tail, and where that tail starts."""
    for node in term.walk():
        if not (isinstance(node, Apply) and node.function in ("less", "less_equal")):
            continue
        for is_right, (data, own) in ((True, node.arguments), (False, node.arguments[::-1])):
            index = index_of(own)
            if index is None or data.dtype.kind != "i" or summed in data.variables or can_fail(data):
                continue
            if index.stride(summed) == 1 and not index.uses_length:
                equal_is_before = is_right == (node.function == "less")
                held = apply("minimum", apply("maximum", cast(data, INT64), -(1 << 40)), 1 << 40)
                yield node, is_right, held - position(index - summed.index) + int(equal_is_before)


def _assuming(term: Expression, test: Apply, value: bool) -> Expression:
    return rewrite(term, replace=lambda node, _: literal(value, BOOL) if node == test else node, kind=Apply)


def _visible(start: Expression, extent: int) -> Kernel:
    """One count for all queries. Where a mask hides everything from one, all is summed, as the model says."""
    others = sorted(start.variables, key=lambda variable: variable.order)
    own = apply("where", apply("less", 0, start), apply("minimum", start, extent), extent)
    fresh = [Variable(variable.extent) for variable in others]
    value = reduction("max", fresh, own.substitute({old: new.index for old, new in zip(others, fresh)}))
    return Kernel(Tensor("visible", INT64, ()), (), value, "the mask")
