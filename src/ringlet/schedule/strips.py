"""Runs a chain of nests one strip at a time, so that the large tensors between them stay in the cache.

Before:
    scores[h, i, j] = sum(k < 64, q[h, i, k] * keys[h, j, k]) for h < 6, i < 1440, j < 1440
    y[h, i] = max(j < 1440, scores[h, i, j]) for h < 6, i < 1440
After:
    for h < 6, strip < 60:
        scores[i, j] = sum(k < 64, q[h, 24*strip + i, k] * keys[h, j, k]) for i < 24, j < 1440
        y[h, 24*strip + i] = max(j < 1440, scores[i, j]) for i < 24

Attention and the hidden layer of a perceptron become such chains. Every element is computed as it was before. The
strips of all axes are numbered by one loop, which threads can share.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ringlet.kernels.expression import Expression, Load, Place, Reduce, Tensor, apply, position, rewrite
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.index import Index, Variable, point_count, quantity, unflatten
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Limit, Nest
from ringlet.kernels.procedure import Procedure
from ringlet.schedule.loops import Loop
from ringlet.schedule.tasks import Task

_LONGEST_CHAIN = 40  # tasks from the first to the last, those that are left out included
_CACHE_SHARE = 0.25  # that a strip of one tensor should fill
_GRAIN = 24  # the usual tiles are 8, 12 or 24 elements wide, or 4 or 6 rows high, and so divide this
_LEAST_FOR_WEIGHTS = 96  # the width that pays for fetching a large constant again for each strip
_MOST_OVERLAP = 0.03
_STRIPS_PER_THREAD = 4


@dataclass(frozen=True)
class _Axis:
    """A direction along which each element of a chain needs only its own position in the earlier tensors."""

    extent: int
    variables: Mapping[Nest, Variable]
    positions: Mapping[Tensor, int]  # among the axes of each tensor that the chain reads back

    @property
    def limit(self) -> Limit | None:
        limits = [nest.limits.get(variable, ()) for nest, variable in self.variables.items()]
        return tuple(dict.fromkeys(index for limit in limits for index in limit)) if all(limits) else None

    def meets(self, other: _Axis) -> bool:
        """Whether one loop runs along both, as over a diagonal."""
        return any(other.variables.get(nest) is variable for nest, variable in self.variables.items())


@dataclass(frozen=True)
class _Cut:
    axis: _Axis
    width: int

    @property
    def count(self) -> int:
        return -(-self.axis.extent // self.width)

    def start(self, number: Index) -> Index:
        """The last strip moves back to overlap the one before."""
        last = self.axis.extent - self.width
        if self.axis.extent % self.width == 0:
            return number * self.width
        return quantity(apply("minimum", position(number * self.width), last), last)


def in_strips(tasks: Sequence[Task], procedure: Procedure, cache_bytes: int, threads: int) -> list[Task]:
    """The same work, with each chain that gains by it as one loop. The largest tensors are the first to start one."""
    tasks = list(tasks)
    starts = [task for task in tasks if task.is_divisible and task.written[0].dense_bytes > cache_bytes]
    finder = _ChainFinder(tasks, procedure, cache_bytes, threads)
    for start in sorted(starts, key=lambda task: -task.written[0].dense_bytes):
        if start not in tasks:
            continue
        first = tasks.index(start)
        if found := finder.longest(tasks[first : first + _LONGEST_CHAIN]):
            chain, cuts = found
            span = slice(first, tasks.index(chain[-1]) + 1)
            dependent = _downstream(tasks[span])
            before = [task for task in tasks[span] if task not in dependent]
            after = [task for task in dependent if task not in chain]
            loop = _loop(chain, cuts, finder.private(chain), threads)
            tasks[span] = [*before, *_borders(chain, cuts), Task((loop,)), *after]
    return tasks


def _downstream(tasks: Sequence[Task]) -> list[Task]:
    """The first of these, and all that must wait for it."""
    found = [tasks[0]]
    written = set(tasks[0].written)
    for task in tasks[1:]:
        if not written.isdisjoint(task.read + task.written):
            found.append(task)
            written.update(task.written)
    return found


def _upstream(tasks: Sequence[Task], ends: Collection[Task]) -> list[Task]:
    """Those that are ends, or that an end must wait for."""
    found = []
    used: set[Tensor] = set()
    for task in reversed(tasks):
        if task in ends or not used.isdisjoint(task.written):
            found.append(task)
            used.update(task.read + task.written)
    return found[::-1]


class _ChainFinder:
    def __init__(self, tasks: Sequence[Task], procedure: Procedure, cache_bytes: int, threads: int) -> None:
        self._procedure = procedure
        self._cache_bytes = cache_bytes
        self._fewest_strips = 2 if threads == 1 else _STRIPS_PER_THREAD * threads
        self._users: dict[Tensor, set[Task]] = {}
        for task in tasks:
            for tensor in task.read + task.written:
                self._users.setdefault(tensor, set()).add(task)

    def private(self, chain: Sequence[Task]) -> list[Tensor]:
        """The tensors that nothing outside a chain uses."""
        scratch = [task.written[0] for task in chain if task.written[0] not in self._procedure.storage]
        return [tensor for tensor in scratch if self._users[tensor] <= set(chain)]

    def longest(self, tasks: Sequence[Task]) -> tuple[list[Task], list[_Cut]] | None:
        """A chain that starts with the first of these tasks, and how to cut it."""
        candidates = _downstream(tasks)
        chain = [tasks[0]]
        found = None
        while True:
            # It grows to take in all readers of its largest tensors, and what lies on the way to those.
            results = [task.written[0] for task in chain]
            most_bytes = max(tensor.dense_bytes for tensor in results)
            large = [tensor for tensor in results if tensor.dense_bytes >= most_bytes / 2]
            users = set(chain).union(*(self._users[tensor] for tensor in large))
            longer = _upstream(candidates, users)
            if longer == chain or not all(task.is_divisible for task in longer):
                return found
            chain = longer
            if not (cuts := self._cuts(chain)):
                return found
            if any(multiply_adds(nest.variables, nest.body) for task in chain for nest in task.nests):
                found = chain, cuts  # without a product it would gain little, and could spoil a neighbour's layout

    def _cuts(self, chain: Sequence[Task]) -> list[_Cut]:
        private = self.private(chain)
        if chain[0].written[0] not in private:
            return []
        axes = filter(None, (_axis(chain, number) for number in range(chain[0].written[0].rank)))
        least_widths = [(axis, self._least_width(axis)) for axis in axes]
        free_axes_first = sorted(least_widths, key=lambda pair: pair[1] >= _GRAIN)  # such as heads, or a batch
        times_too_large = max(tensor.dense_bytes for tensor in private) / (_CACHE_SHARE * self._cache_bytes)
        cuts: list[_Cut] = []
        for axis, least in free_axes_first:
            width = _even_width(axis.extent, max(least, int(axis.extent / times_too_large)))
            if width < axis.extent and times_too_large > 2 and not any(axis.meets(cut.axis) for cut in cuts):
                cuts.append(_Cut(axis, width))
                times_too_large *= width / axis.extent
        return cuts if math.prod(cut.count for cut in cuts) >= self._fewest_strips else []

    def _least_width(self, axis: _Axis) -> int:
        """A factor of a sum that does not follow the axis is read again for each strip."""
        least = 2 if any(variable in nest.limits for nest, variable in axis.variables.items()) else 1
        for nest, variable in axis.variables.items():
            if nest.indices[-1] == variable.index:  # tiles are likely to lie along it
                least = max(least, _GRAIN)
            factors = (load for node in nest.body.walk() if isinstance(node, Reduce) for load in node.loads)
            for factor in factors:
                is_weight = factor.tensor.value is not None
                if is_weight and variable in factor.variables:
                    return axis.extent  # weights are packed for whole loops
                if variable not in factor.variables:
                    is_far = is_weight and factor.tensor.dense_bytes > self._cache_bytes
                    uses_in_a_row = point_count(set(nest.variables) - factor.variables - {variable})
                    least = max(least, (_LEAST_FOR_WEIGHTS if is_far else _GRAIN) // uses_in_a_row)
        return least


def _even_width(extent: int, wanted: int) -> int:
    """A width near the wanted one, with which the last strip repeats little."""
    widths = sorted(range(wanted, min(2 * wanted, extent)), key=lambda width: -math.gcd(width, _GRAIN))
    return next((width for width in widths if -extent % width <= _MOST_OVERLAP * extent), extent)


def _axis(chain: Sequence[Task], first_position: int) -> _Axis | None:
    """Follows an axis of the first task's result through the chain, or finds that elements along it mix."""
    written = [task.written[0] for task in chain]
    read_back = set(written).intersection(tensor for task in chain for tensor in task.read)
    extent = fixed(written[0].shape[first_position])
    positions = {written[0]: first_position}
    variables = {}
    for nest in (nest for task in chain for nest in task.nests):
        indices = {load.indices[positions[load.tensor]] for load, _ in nest.reads if load.tensor in positions}
        if nest.output in positions:
            indices.add(nest.indices[positions[nest.output]])
        if not indices and nest.output not in read_back:
            continue  # a border
        matching = [each for each in nest.variables if indices == {each.index} and each.extent == extent]
        if not matching or nest.reads_from(nest.output):
            return None
        variables[nest] = matching[0]
        if nest.output in read_back:
            if matching[0].index not in nest.indices:
                return None
            positions.setdefault(nest.output, nest.indices.index(matching[0].index))
    return _Axis(extent, variables, positions) if len(set(written)) == len(written) else None


def _borders(chain: Sequence[Task], cuts: Sequence[_Cut]) -> Iterator[Task]:
    """The parts of a chain's results that need nothing from it, such as padding."""
    for task in chain:
        if nests := tuple(nest for nest in task.nests if nest not in cuts[0].axis.variables):
            yield replace(task, items=nests)


def _loop(chain: Sequence[Task], cuts: Sequence[_Cut], private: Sequence[Tensor], threads: int) -> Loop:
    counts = [cut.count for cut in cuts]
    strip = Variable(math.prod(counts))
    starts = [cut.start(number) for cut, number in zip(cuts, unflatten(strip.index, counts))]
    slots = 1 if threads == 1 else _STRIPS_PER_THREAD * threads  # each part that threads share has its own scratch
    shrunk = {}
    for tensor in private:
        widths = {cut.axis.positions[tensor]: cut.width for cut in cuts}
        shape = (widths.get(axis, size) for axis, size in enumerate(tensor.shape))
        shrunk[tensor] = Tensor(tensor.name, tensor.dtype, (slots, *shape))

    def within_strip(nest: Nest) -> Nest:
        outer = [cut.axis.variables[nest] for cut in cuts]
        inner = {variable: Variable(cut.width) for variable, cut in zip(outer, cuts)}

        def local(load: Load, _: Place | None = None) -> Expression:
            if load.tensor not in shrunk:
                return load
            own = {cut.axis.positions[load.tensor]: inner[variable].index for variable, cut in zip(outer, cuts)}
            indices = (own.get(axis, index) for axis, index in enumerate(load.indices))
            return shrunk[load.tensor][strip.index % slots, *indices]

        target = local(nest.target)
        assert isinstance(target, Load)
        limits = {variable: limit for variable, limit in nest.limits.items() if variable not in inner}
        for variable, start in zip(outer, starts):
            if variable in nest.limits:
                limits[inner[variable]] = tuple(end - start for end in nest.limits[variable])
        body = rewrite(nest.body, replace=local)
        nest = replace(nest, output=target.tensor, indices=target.indices, body=body, limits=limits)
        moved = {variable: inner[variable].index + start for variable, start in zip(outer, starts)}
        return nest.substitute(moved, tuple(inner.get(variable, variable) for variable in nest.variables))

    limit = cuts[0].axis.limit
    if limit:  # from elements along the outermost axis to strips
        limit = tuple((end + (cuts[0].width - 1)) // cuts[0].width * math.prod(counts[1:]) for end in limit)
    return Loop(strip, tuple(map(within_strip, cuts[0].axis.variables)), limit, parts=slots)
