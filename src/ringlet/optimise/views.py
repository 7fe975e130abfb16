"""Makes readers look through kernels that only move elements, so that transposes and slices cost nothing.

Before:
    a[i, j] = x[j, i + 1]
    y[i, j] = exp(a[i, j])
After:
    y[i, j] = exp(x[j, i + 1])
"""

from __future__ import annotations

from ringlet.kernels.expression import (
    Choice,
    Expression,
    Literal,
    Load,
    Place,
    Reduce,
    Tensor,
    conditions_in,
    literal,
    reduction,
    rewrite,
)
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Quotient, Remainder, Variable, narrow_ranges
from ringlet.kernels.length import is_nonnegative

_LARGEST_VIEW = 48  # nodes, for a view with choices inside a kernel that computes
_MOST_DIVISIONS = 32  # in the indices of a view of views, which can multiply with each one


def inline_views(graph: Graph) -> Graph:
    """Views without choices go first, so that what stays stored is a padded tensor and not a blown-up view of it."""
    return _inline(_inline(graph, with_choices=False), with_choices=True)


def _inline(graph: Graph, with_choices: bool) -> Graph:
    views: dict[Tensor, Kernel] = {}
    kernels = []
    for kernel in graph.kernels:
        if any(tensor in views for tensor in kernel.inputs):
            kernel = _look_through(kernel, views, graph)
        if (
            kernel.is_view
            and kernel.output not in graph.protected
            and (with_choices or not isinstance(kernel.body, Choice))
        ):
            views[kernel.output] = kernel
        kernels.append(kernel)
    return graph.with_kernels(kernels)


def _look_through(kernel: Kernel, views: dict[Tensor, Kernel], graph: Graph) -> Kernel:
    def inlined(load: Load, place: Place) -> Expression:
        if load.tensor not in views:
            return load
        view = views[load.tensor]
        seen = view.at(load.indices, place)
        if has_tangled_index(seen):
            return load
        if isinstance(seen, Choice):
            # Shuffles of shuffles would be cut into a nest for each channel, and a slanted edge cannot be cut along.
            is_ragged = sum(not condition.is_affine for condition in conditions_in(seen)) > 1
            is_ragged |= not kernel.is_view and any(len(condition.variables) > 1 for condition in conditions_in(seen))
            is_stored = place.reduced or is_ragged or view.has_time_guard or _closes_recurrence(view, graph)
            return load if is_stored or (seen.size > _LARGEST_VIEW and not kernel.is_view) else seen
        return load if place.reduced and not all(map(_is_regular, seen.own_indices)) else seen

    def trimmed(reduce: Reduce, place: Place) -> Expression:
        return _drop_padding_taps(reduce, place, views)

    body = rewrite(kernel.body, replace=trimmed, kind=Reduce) if kernel.body.has_reduction else kernel.body
    return kernel.with_body(rewrite(body, replace=inlined))


def has_tangled_index(expression: Expression) -> bool:
    """Whether an index has so many divisions that it is cheaper to store what it reads."""
    indices = (index for node in expression.walk() for index in node.own_indices)
    counts = (sum(isinstance(atom, Quotient | Remainder) for atom in index.atoms()) for index in indices)
    return any(count > _MOST_DIVISIONS for count in counts)


def _closes_recurrence(view: Kernel, graph: Graph) -> bool:
    return any(
        graph.positions[reader] < graph.positions[graph.producers[view.output]] for reader in graph.readers[view.output]
    )


def _is_regular(index: Index) -> bool:
    """Whether splitting loops will remove its divisions."""
    return all(len(atom.inner.variables) == 1 for atom in index.atoms() if isinstance(atom, Quotient | Remainder))


def _drop_padding_taps(reduce: Reduce, place: Place, views: dict[Tensor, Kernel]) -> Expression:
    """Leaves out the terms that are padding for every element of the result."""
    neutral = literal(neutral_value(reduce.kind, reduce.dtype), reduce.dtype)
    conditions: list[Index] = []
    for operand in reduce.operands:
        if isinstance(operand, Load) and operand.tensor in views and not views[operand.tensor].has_time_guard:
            seen = views[operand.tensor].at(operand.indices, place)
            if isinstance(seen, Choice) and isinstance(seen.outside, Literal) and seen.outside == neutral:
                conditions += seen.conditions
    ranges = narrow_ranges(place.ranges, conditions)
    spans = {variable: ranges[variable] for variable in reduce.over if variable in ranges}
    spans = {variable: (low, high) for variable, (low, high) in spans.items() if is_nonnegative(high - low)}
    fewer = {variable: Variable(high - low + 1) for variable, (low, high) in spans.items()}
    mapping = {variable: fewer[variable].index + low for variable, (low, _) in spans.items()}
    operands = [operand.substitute(mapping) for operand in reduce.operands]
    return reduction(reduce.kind, [fewer.get(variable, variable) for variable in reduce.over], *operands)
