"""Checks that a graph is well formed: its types agree, its variables are bound, and its reads stay in bounds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ringlet.kernels.expression import (
    BOOL,
    EVERYWHERE,
    Apply,
    Call,
    Choice,
    Expression,
    Load,
    Place,
    Ranging,
    Reduce,
    Unchanged,
    leaves,
)
from ringlet.kernels.functions import BYTE_PRODUCTS, COMPARISONS, FUNCTIONS, REDUCTIONS
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Quotient, Remainder, Variable, decide, within
from ringlet.kernels.length import OPEN_END, Length, Signal, size_at

_MOST_POINTS = 1 << 18  # tried where bounds cannot be proven; a larger range is sampled at both its ends
_LENGTHS_TRIED = (0, 1, 2, 3, 5, 16, 61)  # beyond the shortest signal

# The choices that lead to a node: the conditions of each, and whether all of them hold.
_Path = tuple[tuple[tuple[Index, ...], bool], ...]


class MalformedGraphError(AssertionError):
    """A fault in Ringlet, never in a model."""


def verify(graph: Graph, when: str = "") -> None:
    for problem in itertools.chain(_graph_problems(graph), *map(_kernel_problems, graph.kernels)):
        raise MalformedGraphError(f"{when}: {problem}" if when else problem)


def _graph_problems(graph: Graph) -> Iterator[str]:
    if len(graph.producers) < len(graph.kernels):
        yield "two kernels define one tensor"
    for tensor in (*graph.outputs.values(), *graph.pinned):
        if tensor not in graph.producers:
            yield f"nothing defines {tensor.name!r}"
    defined = {*graph.inputs.values(), *(size.tensor for size in graph.sizes)}
    for kernel in graph.kernels:
        recurrence = graph.recurrences.get(kernel.output)
        for tensor in kernel.inputs:
            is_fed_back = recurrence is not None and graph.recurrences.get(tensor) == recurrence
            if tensor.value is None and tensor not in defined and not is_fed_back:
                yield f"{kernel.origin} reads {tensor.name!r} before anything defines it"
        defined.add(kernel.output)


def _kernel_problems(kernel: Kernel) -> Iterator[str]:
    output = kernel.output
    problems = list(_node_problems(kernel.body, EVERYWHERE, ()))
    if tuple(variable.extent for variable in kernel.variables) != output.shape:
        problems.append(f"its variables do not span the shape {list(output.shape)}")
    if kernel.body.dtype != output.dtype:
        problems.append(f"it computes {kernel.body.dtype} for a tensor of {output.dtype}")
    if not kernel.body.variables <= set(kernel.variables):
        problems.append("it has a free variable")
    whole_bodies = leaves(kernel.body)
    if any(isinstance(node, Call | Unchanged) and node not in whole_bodies for node in kernel.body.walk()):
        problems.append("a call is used as a value")
    return (f"{kernel.origin} ({output.name!r}): {problem}" for problem in problems)


def _node_problems(node: Expression, place: Place, path: _Path) -> Iterator[str]:
    yield from _type_problems(node)
    if isinstance(node, Load):
        yield from _bounds_problems(node, place, path)
    for lookup in node.lookups:
        if lookup.dtype.kind not in "iu":
            yield f"an index is {lookup.dtype}"
        yield from _node_problems(lookup, place, path)
    if isinstance(node, Choice):
        inside, outside = place.branches(node.conditions)
        yield from _node_problems(node.inside, inside, (*path, (node.conditions, True)))
        yield from _node_problems(node.outside, outside, (*path, (node.conditions, False)))
    elif isinstance(node, Apply | Ranging):
        for child in node.children:
            yield from _node_problems(child, place.under(node) if isinstance(node, Ranging) else place, path)


def _type_problems(node: Expression) -> Iterator[str]:
    if isinstance(node, Load) and (node.dtype, len(node.indices)) != (node.tensor.dtype, node.tensor.rank):
        yield f"a load does not fit the type or the rank of {node.tensor.name!r}"
    if isinstance(node, Choice) and not node.inside.dtype == node.outside.dtype == node.dtype:
        yield f"a choice is between {node.inside.dtype} and {node.outside.dtype}"
    if isinstance(node, Reduce):
        if node.kind not in REDUCTIONS or len(node.operands) != (2 if node.kind == "dot" else 1):
            yield f"there is no reduction {node.kind!r} of {len(node.operands)} operands"
        if any(operand.dtype != node.dtype for operand in node.operands):
            yield f"a reduction to {node.dtype} has terms of another type"
    if isinstance(node, Apply) and not _is_well_typed(node):
        yield f"{node.function}({', '.join(str(argument.dtype) for argument in node.arguments)}) is not {node.dtype}"


def _is_well_typed(node: Apply) -> bool:
    types = [argument.dtype for argument in node.arguments]
    if node.function in ("cast", "word", *BYTE_PRODUCTS):
        return True
    if node.function == "where":
        return types == [BOOL, node.dtype, node.dtype]
    result = BOOL if node.function in COMPARISONS else types[0]
    return node.function in FUNCTIONS and len(set(types)) == 1 and node.dtype == result


def _bounds_problems(load: Load, place: Place, path: _Path) -> Iterator[str]:
    for axis, (index, size) in enumerate(zip(load.indices, load.tensor.shape)):
        for bound in within(index, 0, size):
            if not decide(bound, place.ranges) and _fails_somewhere(bound, path):
                yield f"it reads outside axis {axis} of {load.tensor.name!r}, whose shape is {list(load.tensor.shape)}"


def _fails_somewhere(bound: Index, path: _Path) -> bool:
    """Looks for values of the variables at which a path is taken and a bound does not hold."""
    indices = [bound, *(condition for conditions, _ in path for condition in conditions)]
    if any(index.has_lookup for index in indices):
        return False
    variables = list(frozenset().union(*(index.variables for index in indices)))
    signal = _signal_in(indices, variables)
    lengths = [min(signal.minimum + extra, signal.maximum or OPEN_END) for extra in _LENGTHS_TRIED] if signal else [0]
    for length in lengths:
        grids = _grids(variables, length)
        fails = bound.values(grids, length) < 0
        for conditions, all_hold in path:
            holds = np.True_
            for condition in conditions:
                holds = holds & (condition.values(grids, length) >= 0)
            fails = fails & (holds == all_hold)
        if np.any(fails):
            return True
    return False


def _signal_in(indices: Sequence[Index], variables: Sequence[Variable]) -> Signal | None:
    divided = [atom.inner for index in indices for atom in index.atoms() if isinstance(atom, Quotient | Remainder)]
    sizes = [*(index.constant for index in (*indices, *divided)), *(variable.extent for variable in variables)]
    return next((size.signal for size in sizes if isinstance(size, Length)), None)


def _grids(variables: Sequence[Variable], length: int) -> Mapping[Variable, np.ndarray]:
    ranges = [np.arange(size_at(variable.extent, length)) for variable in variables]
    while math.prod(map(len, ranges)) > _MOST_POINTS:
        longest = max(range(len(ranges)), key=lambda position: len(ranges[position]))
        values = ranges[longest]
        end = max(len(values) // 4, 1)
        ranges[longest] = np.union1d(values[:end], values[-end:]) if len(values) > 2 else values[:1]
    return dict(zip(variables, np.ix_(*ranges)))
