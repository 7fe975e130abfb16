"""Ends each loop where nothing that follows is needed, so that time follows a count and not the capacity.

Tensors are laid out for their capacity, and what lies past a count is junk that no result depends on. Two things say
where that starts: the counts of tensors, and the guards of reductions. From there the need is followed backwards:

    e[i] = exp(x[i]) for i < 512                        is needed for i < n, and so is x
    total = sum(k < 512, select(k < n, e[k], 0.0))      runs for k < n

A limit only saves work. A device that runs every loop to its capacity gets the same results.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ringlet.kernels.expression import Load, Reduce, Tensor, placed
from ringlet.kernels.guards import guarded_loads, outermost_guard
from ringlet.kernels.index import Atom, Index, Lookup, Quantity, Quotient, Variable, as_index, combine, decide
from ringlet.kernels.length import nominal
from ringlet.kernels.nests import Limit, Nest
from ringlet.kernels.procedure import Procedure
from ringlet.schedule.loops import Loop, nests_in

_MOST_CANDIDATES = 4  # in one limit

_Limits = Mapping[Variable, Limit]
_Ends = dict[Tensor, dict[int, Limit]]  # along some axes of some tensors, where the junk starts


def with_limits(items: Sequence[Nest | Loop], procedure: Procedure) -> list[Nest | Loop]:
    has_guards = any(
        isinstance(node, Reduce) and outermost_guard(node) for nest in nests_in(items) for node in nest.body.walk()
    )
    if not (has_guards or procedure.counts):
        return list(items)
    ends: _Ends = {
        tensor: {axis: (count,) for axis, count in counts.items()} for tensor, counts in procedure.counts.items()
    }
    if ends:
        # The items' nests are cut at their choices. A piece for the padding at the capacity's end has no loop to end,
        # and so seems to need all that lies before it. The whole nests tell better.
        ends |= _Demand(procedure.nests, procedure, ends).of_whole_nests()
    return _Demand(items, procedure, ends).limited_items()


def _greatest(candidates: Iterable[Index]) -> Limit | None:
    """Without those that another never falls below."""
    greatest: list[Index] = []
    for candidate in candidates:
        if not any(decide(other - candidate) for other in greatest):
            greatest = [other for other in greatest if not decide(candidate - other)] + [candidate]
    return tuple(greatest) if len(greatest) <= _MOST_CANDIDATES else None


class _Demand:
    """Takes the items from the last to the first. A `number` is an item's position among them."""

    def __init__(self, items: Sequence[Nest | Loop], procedure: Procedure, ends: _Ends) -> None:
        self._items = items
        self._procedure = procedure
        self._ends = ends
        self._known = {procedure.step, procedure.member}  # the variables that have one value during a nest's loops
        self._last_writers = {nest.output: number for number, item in enumerate(items) for nest in nests_in([item])}
        self._needed: dict[Tensor, list[Limit | None]] = {}  # along each axis; () is nothing, and None is all
        for tensor in (*procedure.storage, *ends):
            self._need_all(tensor)

    def _need_all(self, tensor: Tensor) -> None:
        self._needed[tensor] = [self._ends.get(tensor, {}).get(axis) for axis in range(tensor.rank)]

    def of_whole_nests(self) -> _Ends:
        """For items that are not yet scheduled, so that those of a recurrence read what later ones write."""
        for number, nest in enumerate(nests_in(self._items)):
            may_fail = nest.can_fail  # some region of it may get no limit
            for load, _ in nest.reads:
                if may_fail or self._last_writers.get(load.tensor, -1) >= number:
                    self._need_all(load.tensor)
        self.limited_items()  # for what it notes as needed
        ends = {
            tensor: {axis: end for axis, end in enumerate(needed) if end and any(index.terms for index in end)}
            for tensor, needed in self._needed.items()
        }
        return {tensor: own for tensor, own in ends.items() if own}

    def limited_items(self) -> list[Nest | Loop]:
        return [self._limited(item, number) for number, item in reversed(list(enumerate(self._items)))][::-1]

    def _limited(self, item: Nest | Loop, number: int) -> Nest | Loop:
        if isinstance(item, Nest):
            limits: dict[Variable, Limit] = {} if item.call else self._result_limits(item, item.variables, number)
            return self._read_by(item, limits, {}, number)
        # What later iterations need of earlier ones has been computed by then, so only other readers count.
        read_outside = [nest for nest in nests_in(item.items) if nest.output in self._needed]
        found = [self._result_limits(nest, [item.variable], number).get(item.variable) for nest in read_outside]
        limit = _greatest(itertools.chain(*filter(None, found))) if found and all(found) else None
        outer = {item.variable: limit} if limit else {}
        return replace(self._within_loop(item, outer, number), limit=limit)

    def _within_loop(self, loop: Loop, outer: _Limits, number: int) -> Loop:
        items = [
            self._within_loop(item, outer, number) if isinstance(item, Loop) else self._read_by(item, {}, outer, number)
            for item in loop.items
        ]
        for nest in nests_in(loop.items):  # the first iteration reads what the nests before the loop wrote
            self._need_all(nest.output)
        return replace(loop, items=tuple(items))

    def _result_limits(self, nest: Nest, variables: Sequence[Variable], number: int) -> dict[Variable, Limit]:
        limits: dict[Variable, Limit] = {}
        for index, needed in zip(nest.indices, self._needed.get(nest.output, ())):
            for variable in variables:
                if needed and index.stride(variable):
                    limit = self._limit_from([count - 1 - index for count in needed], variable, {}, number)
                    limits |= {variable: limit} if limit else {}
        return limits

    def _limit_from(self, conditions: list[Index], variable: Variable, limits: _Limits, number: int) -> Limit | None:
        """The limit of a variable that matters only where one of the conditions holds: n for k in `n - 1 - k >= 0`."""
        candidates: list[Index] = []
        for condition in conditions:
            stride = condition.stride(variable)
            if stride is None or stride >= 0 or condition.uses_length:
                return None
            slack = self._upper_bounds(condition - variable.index * stride, limits)
            candidates += (bound // -stride + 1 for bound in slack)
        is_useful = not any(decide(candidate - variable.extent) for candidate in candidates)
        is_ready = all(self._is_ready(candidate, number) for candidate in candidates)
        varies = any(candidate.terms for candidate in candidates)
        return _greatest(candidates) if is_useful and is_ready and varies else None

    def _is_ready(self, index: Index, number: int) -> bool:
        return all(self._last_writers.get(load.tensor, -1) < number for load in index.loads)

    def _read_by(self, nest: Nest, limits: dict[Variable, Limit], outer: _Limits, number: int) -> Nest:
        """Gives the nest the limits of its reductions too, and notes what it reads."""
        nodes = list(placed(nest.body))
        reductions = list(dict.fromkeys(node for node, _ in nodes if isinstance(node, Reduce)))
        for reduce in reductions:
            others = (other for other in reductions if other is not reduce)
            shared = {variable for other in others for variable in other.over}
            while guard := outermost_guard(reduce):
                for variable in set(reduce.over) - shared:
                    limit = self._limit_from([guard[0]], variable, {**outer, **limits}, number)
                    limits = {variable: limit} | limits if limit else limits
                reduce = replace(reduce, operands=tuple(guard[1]))
        # Junk in a value that is dropped could still fail the run.
        may_fail = nest.can_fail
        reads = [(load, ()) for load, _ in nest.reads] if may_fail else list(guarded_loads(nest.body))
        for load, guards in dict.fromkeys(reads):
            if load.tensor.value is None:
                self._note(load, self._under(guards, {**outer, **limits}, number))
        for load in (load for limit in limits.values() for index in limit for load in index.loads):
            self._note(load, {})
        return replace(nest, limits=limits)

    def _under(self, guards: Sequence[Index], limits: _Limits, number: int) -> _Limits:
        """The limits for a value that is used only where some guards hold."""
        for guard in guards:
            for variable in guard.variables - self._known:
                own = self._limit_from([guard], variable, limits, number)
                earlier = limits.get(variable)
                is_tighter = own and (not earlier or all(decide(earlier[0] - end) for end in own))
                if own and is_tighter:
                    limits = {**limits, variable: own}
        return limits

    def _note(self, load: Load, limits: _Limits) -> None:
        earlier = self._needed.get(load.tensor, [()] * load.tensor.rank)
        needed: list[Limit | None] = []
        ends = self._ends.get(load.tensor, {})
        for axis, (index, old) in enumerate(zip(load.indices, earlier)):
            if axis in ends:  # whoever reads past an end gets junk anyway
                needed.append(old)
            elif old is None or index.uses_length:
                needed.append(None)
            else:
                bounds = self._upper_bounds(index, limits)
                needed.append(_greatest([*old, *(bound + 1 for bound in bounds)]))
        self._needed[load.tensor] = needed

    def _upper_bounds(self, index: Index, limits: _Limits) -> list[Index]:
        """Indices that are free of the nest's variables, and of which the greatest is no less than this one."""
        options = [
            [(bound, factor) for bound in self._atom_bounds(atom, factor > 0, limits)] for atom, factor in index.terms
        ]
        return [combine(parts, index.constant) for parts in itertools.product(*options)]

    def _atom_bounds(self, atom: Atom, is_upper: bool, limits: _Limits) -> list[Index]:
        alone = Index(((atom, 1),), 0)
        lookups = [part for part in alone.atoms() if isinstance(part, Lookup)]
        reads_only_counts = all(isinstance(part, Quantity) and isinstance(part.value, Load) for part in lookups)
        is_known = alone.variables <= self._known and atom is not self._procedure.member  # that picks whose counts
        if reads_only_counts and is_known:
            return [alone]
        if is_upper and isinstance(atom, Variable) and atom in limits:
            return [count - 1 for count in limits[atom]]
        if is_upper and isinstance(atom, Quotient) and not atom.inner.uses_length:
            return [bound // atom.divisor for bound in self._upper_bounds(atom.inner, limits)]
        low, high = alone.bounds()
        return [as_index(nominal(high if is_upper else low))]
