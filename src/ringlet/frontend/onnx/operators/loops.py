"""Loop. One that counts becomes a scan where its shapes stay the same, and is unrolled where they do not.

One that data ends is repeated only until then. If it cannot be, as where it takes a whole signal, it is lowered like
one that counts: the iterations after its end are computed anyway, unable to fail, and then left unused.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ringlet.errors import MisfitError
from ringlet.frontend.branches import as_condition
from ringlet.frontend.decisions import causes_of, gives_sizes, undecided
from ringlet.frontend.onnx.node import Node, Stacked, Value, operator
from ringlet.frontend.onnx.operators.branching import select
from ringlet.frontend.onnx.operators.counting import Body, Counter, Counting, find_counting
from ringlet.frontend.onnx.operators.repeating import repeated
from ringlet.kernels import arrays, repeat
from ringlet.kernels.builder import Builder, NeedsConstantError, constant
from ringlet.kernels.count import Count
from ringlet.kernels.expression import INT64, Tensor, literal, position, reduce_over
from ringlet.kernels.index import Variable, as_index
from ringlet.kernels.length import Length, Size, smaller
from ringlet.kernels.scan import scan
from ringlet.kernels.unknowns import first_entries
from ringlet.limits import MAXIMUM_ITERATIONS, MAXIMUM_UNROLLED
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import normal_axis, only_element, require
from ringlet.operators.predication import predicate

_ALWAYS_UNROLLED, _CONSTANTS_UNROLLED = 4, 64  # iterations
_ENDLESS = 2**31 - 1  # exporters give a while loop at least this trip count
_FIXED_RESULTS = "the results of its iterations must be of fixed size"


class _ReadsTargetError(Exception):
    """The body reads a tensor that it scatters into, so that tensor is a state like any other."""


def _is_true(condition: Tensor) -> bool:
    return condition.value is not None and bool(condition.value.item())


def _true_count(builder: Builder, flags: Tensor) -> Tensor:
    require(flags.time_axis is None, "data can end it, so it cannot run along time")
    ones = arithmetic.converted(builder, flags, INT64)
    return builder.compute((), lambda: reduce_over("sum", flags.shape, lambda at: ones[at]))


@dataclass
class _Scan:
    """Only the states go from one iteration to the next.

    Unchanged values and counters are known in any iteration. What an accumulator is given is stacked like any result,
    and added to it at once after the loop.
    """

    node: Node
    body: Body
    count: Size
    counters: dict[int, Counter]
    accumulators: dict[int, onnx.NodeProto]
    start: Tensor | None  # whether the first iteration runs; None if all do

    def __post_init__(self) -> None:
        self.initial: list[Any] = self.node.inputs[2:]
        self.iteration = Variable(self.count)
        known = {*self.counters, *self.accumulators, *filter(self.body.is_unchanged, range(len(self.initial)))}
        self.states = [number for number in range(len(self.initial)) if number not in known]
        self.additions = [name for adder in self.accumulators.values() for name in adder.input[1:] if name]

    def lower(self) -> list[Value]:
        builder, initial = self.node.builder, [self.initial[number] for number in self.states]
        require(
            all(isinstance(state, Tensor) and state.time_axis is None for state in initial),
            "it carries a value whose size is not fixed from one iteration to the next",
        )
        flags = [] if self.start is None else [self.start]
        last, stacked = scan(builder, self.count, [*initial, *flags], [], self._step, self.iteration)
        ran = _true_count(builder, stacked.pop()) if flags and (self.counters or self.body.results) else None
        finals = list(self.initial)
        for number, state in zip(self.states, last):
            finals[number] = state
        for number, counter in self.counters.items():
            finals[number] = self._final_count(counter, ran)
        added = dict(zip(self.additions, stacked[len(self.body.results) :]))
        for number, adder in self.accumulators.items():
            parts = [added[name] for name in adder.input[1:] if name]
            finals[number] = _accumulated(self.node, adder, self.initial[number], parts)
        results = stacked[: len(self.body.results)]
        return [*finals, *(result if ran is None else first_entries(builder, result, 0, ran) for result in results)]

    def _step(self, inner: Builder, carried: list[Tensor], _: list[Tensor]) -> tuple[list[Any], list[Any]]:
        body, values = self.body, list(self.initial)
        for number, state in zip(self.states, carried):
            values[number] = state
        for number, counter in self.counters.items():
            values[number] = counter.tensor(inner, self.iteration.index)
        targets = [number for number, adder in self.accumulators.items() if adder.op_type == "ScatterND"]
        for number in targets:
            require(isinstance(values[number], Tensor), "it scatters into something that is not a tensor")
            values[number] = inner.declare(values[number].shape, values[number].dtype)
        arguments = [inner.compute((), lambda: position(self.iteration.index)), constant(True), *values]
        has_condition = self.start is not None and self.node.optional(1) is not None
        wanted = [*(body.updates[number] for number in self.states), *body.results, *self.additions]
        found: list[Any] = self.node.scope.subgraph(
            body.graph, arguments, inner, [*wanted, body.condition] if has_condition else wanted
        )
        require(all(isinstance(value, Tensor) for value in found), _FIXED_RESULTS)
        read = causes_of(inner, *found)
        if not read.isdisjoint(values[number] for number in targets):
            raise _ReadsTargetError
        updated, results = found[: len(self.states)], found[len(self.states) : len(wanted)]
        if self.start is None:
            return updated, results
        active = carried[-1]
        predicate(inner, 0, active[()])
        held = [select(inner, active, new, old) for new, old in zip(updated, carried)]
        return [*held, arithmetic.combine(inner, "and", active, as_condition(inner, found[-1]))], [*results, active]

    def _final_count(self, counter: Counter, ran: Tensor | None) -> Tensor:
        builder, initial = self.node.builder, counter.initial
        if ran is not None:
            return counter.final(builder, ran)
        last = movement.size_tensor(counter.after(as_index(self.count)).constant)
        return arrays.reshape(builder, arithmetic.converted(builder, last, initial.dtype), initial.shape)


def _accumulated(node: Node, adder: onnx.NodeProto, initial: Value, parts: list[Tensor]) -> Value:
    """What an accumulator ends as. The parts are the other inputs of its node, stacked."""
    attributes = {each.name: each.s.decode(errors="replace") if each.s else each.i for each in adder.attribute}
    if adder.op_type == "SequenceInsert":
        require(isinstance(initial, tuple | Stacked), "it appends to something that is not a sequence")
        if isinstance(initial, tuple):
            earlier = [movement.unsqueeze(node.builder, item, [0]) for item in initial]
        else:
            earlier = [initial.tensor] if isinstance(initial, Stacked) else []
        return Stacked(arrays.concatenate(node.builder, [*earlier, *parts], 0))
    require(isinstance(initial, Tensor), "it adds to something that is not a tensor")
    assert isinstance(initial, Tensor)
    if adder.op_type == "ScatterND":
        return node.call("ScatterND", initial, *parts, **attributes)
    axis = normal_axis(attributes.get("axis", 0), initial.rank)
    require(parts[0].rank == initial.rank + 1, "it joins tensors of different ranks")
    return arrays.concatenate(node.builder, [initial, movement.end_to_end(node.builder, parts[0], axis)], axis)


def _unrolled(node: Node, body: Body, start: Tensor, count: int | None) -> list[Value]:
    builder, active = node.builder, start
    carried: list[Any] = node.inputs[2:]

    def iterate(number: int) -> tuple[Tensor, list[Any], list[Any]]:
        arguments = [constant(number, INT64), constant(True), *carried]
        goes_on, *rest = node.scope.subgraph(body.graph, arguments, builder)
        require(all(isinstance(result, Tensor) for result in rest[len(carried) :]), _FIXED_RESULTS)
        goes_on = as_condition(builder, goes_on) if node.optional(1) else constant(True)
        return goes_on, rest[: len(carried)], rest[len(carried) :]

    ran: list[Tensor] = []
    rows: list[Sequence[Tensor]] = []
    while len(rows) != count and (active.value is None or _is_true(active)):
        if count is None and active.value is None:
            problem = "it has no trip count, and its condition depends on data"
            raise undecided(builder, active, problem, "give the Loop a constant trip count as a bound")
        node.scope.work.count_iteration()
        first = len(builder.kernels)
        goes_on, updated, results = iterate(len(rows))
        if not _is_true(active):
            predicate(builder, first, active[()])
            updated = [select(builder, active, new, old) for new, old in zip(updated, carried)]
            goes_on = arithmetic.combine(builder, "and", active, goes_on)
        ran.append(active)
        rows.append(results)
        active, carried = goes_on, updated
    if not body.results:
        return carried
    if not rows:
        samples = iterate(0)[2]
        return [*carried, *(node.compute((0, *each.shape), lambda *_: literal(0, each.dtype)) for each in samples)]
    stacked = [arrays.stack(builder, column, 0) for column in zip(*rows)]
    if all(map(_is_true, ran)):
        return [*carried, *stacked]
    total = _true_count(builder, arrays.stack(builder, ran, 0))
    return [*carried, *(first_entries(builder, result, 0, total) for result in stacked)]


def _scanned(node: Node, body: Body, start: Tensor, counting: Counting, count: Size) -> list[Value]:
    counters = counting.counters_for(count)
    if not (_is_true(start) and counting.is_exact):
        return _Scan(node, body, count, counters, {}, start).lower()
    adders = {number: adder for number in range(len(body.carried)) if (adder := body.accumulator(number))}
    try:
        return _Scan(node, body, count, counters, adders, None).lower()
    except _ReadsTargetError:
        appending = {number: adder for number, adder in adders.items() if adder.op_type != "ScatterND"}
        return _Scan(node, body, count, counters, appending, None).lower()


def _is_worth_unrolling(node: Node, body: Body, counting: Counting, count: int, *, has_trip_count: bool) -> bool:
    """Unrolling keeps integers constant, as they may decide a shape."""
    if not has_trip_count and not counting.is_exact:  # a counter that data may hold still is no longer constant
        return False
    changing = [number for number in range(len(body.carried)) if not body.is_unchanged(number)]
    states = [node.inputs[2 + number] for number in changing if number not in counting.counters]
    are_integers = all(
        isinstance(state, Tensor) and state.value is not None and state.dtype.kind == "i" for state in states
    )
    return count <= _ALWAYS_UNROLLED or (bool(states) and are_integers and count <= _CONSTANTS_UNROLLED)


def _or_else(node: Node, first: Callable[[], list[Value]], second: Callable[[], list[Value]]) -> list[Value]:
    """If both ways are refused, the second reason is given, unless constants would do away with the first."""
    try:
        return first()
    except MisfitError as refusal:
        try:
            return second()
        except MisfitError:
            if isinstance(refusal, NeedsConstantError) and node.builder.producer(refusal.tensor):
                raise refusal from None
            raise


def _with_trips_from_data(node: Node, body: Body) -> list[Value]:
    """Where that fails, or would bound its results, `run` may compile for each trip count instead."""
    builder, trips = node.builder, only_element(node[0], "trip count")
    try:
        return repeated(node, body, trips, None, {}, builder.is_loop_body or gives_sizes(builder, node[0]))
    except MisfitError as refusal:
        raise NeedsConstantError(f"{refusal}, so its trip count must be known while compiling", node[0]) from None


def _without_bound(node: Node, body: Body, start: Tensor, counting: Counting) -> list[Value]:
    """Unrolling keeps a loop on constants constant."""
    require(
        not counting.reads_length,
        "its condition depends on the signal's length, and is not a plain comparison with a counter; "
        "give the Loop that length as its trip count, or stream the model per call with `window`",
    )
    unrolled = functools.partial(_unrolled, node, body, start, None)
    if counting.is_exact:  # its condition always holds
        return unrolled()
    return _or_else(node, unrolled, functools.partial(repeated, node, body, literal(repeat.ENDLESS, INT64), None, {}))


def _with_bound(node: Node, body: Body, start: Tensor, counting: Counting, count: Any, trips: Any) -> list[Value]:
    """Every iteration up to the count is computed."""
    if isinstance(count, int) and count > MAXIMUM_ITERATIONS:
        raise MisfitError(f"its trip count is {count}; the limit is {MAXIMUM_ITERATIONS}")
    if isinstance(count, Length) or isinstance(trips, Length):
        return _scanned(node, body, start, counting, count)
    if not _is_worth_unrolling(node, body, counting, count, has_trip_count=trips is not None):
        try:
            return _scanned(node, body, start, counting, count)
        except MisfitError as refusal:  # its shapes change, or it needs the iteration's number as a constant
            require(
                count <= MAXIMUM_UNROLLED or not counting.is_exact,
                f"{refusal}. So its {count} iterations would have to be unrolled, and the limit is "
                f"{MAXIMUM_UNROLLED}; give it fewer, or keep the shapes in its body the same in each",
            )
    return _unrolled(node, body, start, None if trips is None else max(trips, 0))


@operator("Loop")
def loop(node: Node) -> list[Value]:
    builder, graph = node.builder, node.attribute("body")
    require(
        len(graph.input) == len(node.inputs) >= 2 and len(graph.output) >= len(graph.input) - 1,
        "its body does not take and give the values that it carries",
    )
    body, start = Body(graph), as_condition(builder, node.optional(1) or constant(True))
    if start.value is not None and not _is_true(start):
        return _unrolled(node, body, start, 0)
    if node.optional(0) and node[0].value is None:
        return _with_trips_from_data(node, body)
    trips = node.number(0) if node.optional(0) else None
    if isinstance(trips, Count):
        return repeated(node, body, position(trips), max(trips.most, 1), {})
    if isinstance(trips, int) and trips >= _ENDLESS:
        trips = None
    require(trips is not None or node.optional(1), "it never ends; give it a smaller trip count or a condition")
    counting = find_counting(node, body)
    bounds = [bound for bound in (trips, counting.limit) if bound is not None]
    if not bounds:
        return _without_bound(node, body, start, counting)
    count = functools.reduce(smaller, bounds)
    in_full = functools.partial(_with_bound, node, body, start, counting, count, trips)
    if not isinstance(count, int) or (_is_true(start) and counting.is_exact) or count <= 0:
        return in_full()
    counters = counting.counters_for(count)
    ending = functools.partial(repeated, node, body, position(count), count, counters)
    if _is_worth_unrolling(node, body, counting, count, has_trip_count=trips is not None):
        return _or_else(node, in_full, ending)
    return _or_else(node, ending, in_full)
