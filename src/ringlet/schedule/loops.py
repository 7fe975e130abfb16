"""Puts nests in an order for running them, with a sequential loop around each recurrence."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ringlet.errors import RefusalError
from ringlet.kernels.expression import Load, Place, Tensor
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.index import Index, Ranges, Variable, bounds_given, decide, within
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Limit, Nest, When, regions
from ringlet.ordering import strong_components

_SMALL_ITERATION = 2048  # multiply-adds; such loops wait on latency, so independent ones share a loop


class UnorderedError(RefusalError):
    """Some elements depend on each other in a way that no loop along an axis can follow."""


@dataclass(frozen=True)
class Loop:
    variable: Variable
    items: tuple[Nest | Loop, ...]
    limit: Limit | None = None  # from where on its iterations are not needed
    # For a loop over strips: in how many parts threads may share it. Each takes every so many iterations.
    parts: int | None = None


def schedule(nests: Sequence[Nest]) -> list[Nest | Loop]:
    """Variables are split last, since a recurrence needs the one that it runs along in one piece."""
    return _split(_order([part for nest in nests for part in _regions(nest, may_split=False)], frozenset()))


def _regions(nest: Nest, may_split: bool) -> list[Nest]:
    """Nests for the edges of a stream are left whole, since they rarely run."""
    return [nest] if nest.when is When.EDGE else regions(nest, may_split)


def _split(items: Sequence[Nest | Loop]) -> list[Nest | Loop]:
    split: list[Nest | Loop] = []
    for item in items:
        split += [Loop(item.variable, tuple(_split(item.items)))] if isinstance(item, Loop) else _regions(item, True)
    return split


def nests_in(items: Sequence[Nest | Loop]) -> Iterator[Nest]:
    for item in items:
        yield from nests_in(item.items) if isinstance(item, Loop) else [item]


def counted_nests(items: Sequence[Nest | Loop], runs: int = 1) -> Iterator[tuple[Nest, int]]:
    """Each nest, with how often it runs."""
    for item in items:
        if isinstance(item, Loop):
            yield from counted_nests(item.items, runs * fixed(item.variable.extent))
        else:
            yield item, runs


def _gap(read: Index, ranges: Ranges, written: Index, loops: frozenset[Variable]) -> tuple[int, int]:
    """Bounds on `read - written` within one iteration of the loops. The two sides' other variables are unrelated."""
    shared = Index(tuple(term for term in written.terms if term[0] in loops), 0)
    (low, high), (first, last) = (read - shared).bounds(ranges), (written - shared).bounds()
    return fixed(low - last), fixed(high - first)


def _overlaps(indices: Sequence[Index], ranges: Ranges, writer: Nest, loops: frozenset[Variable]) -> bool:
    pairs = [pair for pair in zip(indices, writer.indices) if not (pair[0].uses_length or pair[1].uses_length)]
    return all(low <= 0 <= high for low, high in (_gap(read, ranges, written, loops) for read, written in pairs))


Reads = dict[Nest, list[tuple[Nest, Load, Place]]]


def _order(nests: list[Nest], loops: frozenset[Variable]) -> list[Nest | Loop]:
    writers: dict[Tensor, list[Nest]] = defaultdict(list)
    sources: dict[Nest, list[Nest]] = {}
    for nest in nests:
        sources[nest] = [
            writer
            for writer in writers[nest.output]
            if nest.when is When.EDGE and _overlaps(nest.indices, {}, writer, loops)
        ]
        writers[nest.output].append(nest)
    reads: Reads = {}
    for nest in nests:
        reads[nest] = [
            (writer, load, place)
            for load, place in nest.reads
            for writer in writers.get(load.tensor, ())
            if _overlaps(load.indices, place.ranges, writer, loops)
        ]
        sources[nest] += [writer for writer, _, _ in reads[nest]]

    # A group's level counts the loops before it. Loops of one level are independent of each other.
    after: dict[Nest, int] = {}
    ranked = []
    for group in strong_components(nests, sources.__getitem__):
        is_loop = len(group) > 1 or group[0] in sources[group[0]]
        level = max((after.get(source, 0) for nest in group for source in sources[nest]), default=0)
        after.update(dict.fromkeys(group, level + is_loop))
        ranked.append((level, is_loop, group))
    items: list[Nest | Loop] = []
    for (_, is_loop), same in itertools.groupby(sorted(ranked, key=lambda entry: entry[:2]), lambda entry: entry[:2]):
        groups = [group for _, _, group in same]
        items += _loops(groups, reads, loops) if is_loop else [group[0] for group in groups]
    return items


def _loops(groups: list[list[Nest]], reads: Reads, outer: frozenset[Variable]) -> list[Loop]:
    merged: dict[tuple[int, int], list[tuple[Nest, Index]]] = defaultdict(list)
    for number, group in enumerate(groups):
        counters = _counters(group, reads)
        first = min(fixed(counter.bounds()[0]) for counter in counters)
        count = max(fixed(counter.bounds()[1]) for counter in counters) - first + 1
        is_small = sum(multiply_adds(nest.variables, nest.body) for nest in group) <= count * _SMALL_ITERATION
        merged[count, -1 if is_small else number] += [(nest, counter - first) for nest, counter in zip(group, counters)]
    loops = []
    for (count, _), members in merged.items():
        variable = Variable(count)
        body = [_one_iteration(nest, counter, variable) for nest, counter in members]
        loops.append(Loop(variable, tuple(_order(body, outer | {variable}))))
    return loops


def _one_iteration(nest: Nest, counter: Index, variable: Variable) -> Nest:
    low, high = counter.bounds()
    guards = tuple(condition for condition in within(variable.index, low, high + 1) if not decide(condition))
    own = counter.variables
    rest = tuple(variable for variable in nest.variables if variable not in own)
    return replace(
        nest.substitute(dict.fromkeys(own, variable.index - counter.constant), rest), guards=nest.guards + guards
    )


def _counters(group: list[Nest], reads: Reads) -> list[Index]:
    """For each nest, the iteration in which it writes each element."""
    members = set(group)
    inner = {nest: [(load, place) for writer, load, place in reads[nest] if writer in members] for nest in group}
    start = max(group, key=lambda nest: len(nest.variables))
    for axis, from_end in itertools.product(range(start.output.rank), (True, False)):
        axes = _follow_axis(group, inner, {start.output: axis})

        def counter(tensor: Tensor, indices: Sequence[Index]) -> Index:
            return indices[axes[tensor]] - (tensor.shape[axes[tensor]] if from_end else 0)

        if any(nest.output not in axes for nest in group):
            continue
        counters = [counter(nest.output, nest.indices) for nest in group]
        lags = [
            _greatest(counter(load.tensor, load.indices) - own, place)
            for nest, own in zip(group, counters)
            for load, place in inner[nest]
        ]
        is_simple = all(
            len(own.terms) <= 1 and all(f == 1 and a in nest.variables for a, f in own.terms)
            for nest, own in zip(group, counters)
        )
        if is_simple and max(lags) <= 0 and min(lags) < 0:
            return counters
    raise UnorderedError(f"{start.origin}: its elements depend on each other in a way that no loop can follow")


def _greatest(index: Index, place: Place) -> int:
    return bounds_given(
        index, (condition for condition in place.conditions if not condition.uses_length), place.ranges
    )[1]


def _follow_axis(
    group: list[Nest], inner: dict[Nest, list[tuple[Load, Place]]], axes: dict[Tensor, int]
) -> dict[Tensor, int]:
    """The axis of each tensor that moves together with the known ones."""
    known = 0
    while len(axes) > known:
        known = len(axes)
        for nest in (nest for nest in reversed(group) if nest.output in axes):
            moving = nest.indices[axes[nest.output]].variables
            for load, _ in inner[nest]:
                for axis in (axis for axis, index in enumerate(load.indices) if index.variables & moving):
                    axes.setdefault(load.tensor, axis)
    return axes
