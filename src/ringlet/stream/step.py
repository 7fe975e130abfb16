"""Specialises a streamed graph to one step, or to several steps at once.

The guards along time are taken out of the kernels, which compute every frame as if the signal had no ends. Near the
ends a patch follows each such kernel and overwrites the frames for which a guard fails.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import (
    Choice,
    Expression,
    Load,
    Place,
    Tensor,
    Unchanged,
    can_fail,
    choose,
    conditions_in,
    rewrite,
)
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Variable, within
from ringlet.kernels.length import fixed, slope
from ringlet.kernels.nests import Nest, When, whole
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.stream.arrivals import Arrival, keeps_every_frame, without_staging
from ringlet.stream.in_place import with_scatters_in_place
from ringlet.stream.plan import StreamPlan
from ringlet.stream.provisional import Counts
from ringlet.stream.settling import Settling


class Step:
    """The procedure for one step of a plan. With a batch above 1 it runs that many, and only in the steady state.

    `rings_are_on_host` says that no accelerator holds a ring, so that the caller can write into one. With
    `settling`, the step can also be taken provisionally. With `kernels`, it computes only those.
    """

    def __init__(
        self,
        plan: StreamPlan,
        batch: int = 1,
        rings_are_on_host: bool = False,
        settling: Settling | None = None,
        kernels: Sequence[Kernel] | None = None,
    ) -> None:
        self.plan = plan
        self.batch = batch
        self._counter = Variable(1 << 36)  # beyond any constant in a guard, which is all that the extent is used for
        self._step = self._counter.index - plan.warm_up
        graph = plan.graph
        self._controlled = graph.downstream(plan.controls)
        self.tensors: dict[Tensor, Tensor] = {}  # for each of the graph's, the part that a step sees
        storage: dict[Tensor, Storage] = {}
        self._results = {*graph.outputs.values(), *(condition for condition, _ in graph.checks)}
        for tensor in (*graph.inputs.values(), *(size.tensor for size in graph.sizes), *graph.producers):
            home = Home.PERSISTENT if tensor in graph.producers else Home.INPUT
            axis = tensor.time_axis
            if axis is None:
                stored = Storage(home)
                self.tensors[tensor] = tensor
            else:
                timing = plan.timings[tensor]
                stored = Storage(home, axis, timing.history, timing.frames * batch, grows=tensor in plan.growing)
                shape = replaced(tensor.shape, axis, stored.history + stored.frames)
                self.tensors[tensor] = Tensor(tensor.name, tensor.dtype, shape)
            if home is Home.INPUT or self._outlives_step(tensor):
                storage[self.tensors[tensor]] = replace(stored, is_result=tensor in self._results)
        # What outlives a step needs a count of its own. So does what may fail, which must leave junk alone.
        failing = {kernel.output for kernel in graph.kernels if settling and can_fail(kernel.body)}
        counted = [tensor for tensor in plan.timings if tensor in failing or self._outlives_step(tensor)]
        self.counts = Counts(settling, counted) if settling else None
        nests = [nest for kernel in kernels or graph.kernels for nest in self._nests(kernel)]
        if batch > 1:
            nests = [nest for nest in nests if nest.when is not When.EDGE]
        # The pieces of a state lie side by side and in order, so that one strided view can show them all.
        pieces = [
            self.tensors[ring.tensor] for ring in sorted(plan.rings, key=lambda ring: (ring.state.name, ring.offset))
        ]
        storage = {piece: storage[piece] for piece in pieces} | storage
        self.procedure = Procedure(tuple(nests), storage, self._counter)
        if self.counts:
            self.procedure = self._with_counts(self.procedure, self.counts)
        elif rings_are_on_host and batch == 1:  # a provisional step must leave the states as they are
            self.procedure = with_scatters_in_place(self.procedure, pieces)
        self.arrivals: dict[Tensor, Arrival] = {}
        if rings_are_on_host and not plan.starts_late:  # a late start runs over the rings with the first hop in hand
            faithful = {
                self.tensors[kernel.output]
                for kernel in graph.kernels
                if keeps_every_frame(kernel, plan.analysis.presets.get(kernel.output, 0))
            }
            self.procedure, self.arrivals = without_staging(self.procedure, faithful)

    @property
    def settled(self) -> int:
        """The steps, those of the warm-up included, after which no guard at the start matters any more."""
        steps = 0
        for nest in (nest for nest in self.procedure.nests if nest.when is not When.ALWAYS):
            for condition in conditions_in(nest.body):
                change_per_step = condition.rate(self._counter)
                if change_per_step == 0 or condition.uses_length:
                    continue
                # A rising condition is settled once it always holds, and a falling one once it never does.
                low, high = condition.bounds({self._counter: (0, 0)})
                distance = -fixed(low) if change_per_step > 0 else fixed(high) + 1
                steps = max(steps, math.ceil(distance / abs(change_per_step)))
        return steps

    def _outlives_step(self, tensor: Tensor) -> bool:
        is_ring = tensor in self.plan.timings and self.plan.timings[tensor].history > 0
        return is_ring or tensor in self._results or tensor in self.plan.analysis.held

    def _with_counts(self, procedure: Procedure, counts: Counts) -> Procedure:
        real_frames = {
            self.tensors[tensor]: {tensor.streamed_axis: counts.settled(tensor) + self.plan.timings[tensor].history}
            for tensor in counts.numbers
        }
        storage = procedure.storage | {counts.unsettled: Storage(Home.PERSISTENT)}
        return replace(procedure, storage=storage, counts=real_frames, wrap_guards=(counts.is_whole,))

    def _first_frame(self, tensor: Tensor) -> Index:
        """The frame at the start of the tensor's history."""
        timing = self.plan.timings[tensor]
        return self._step * timing.frames - (timing.delay + timing.history)

    def _local(self, load: Load, _: Place) -> Expression:
        """Turns a load from a whole tensor into one from the part that this step sees."""
        tensor = load.tensor
        axis = tensor.time_axis
        # Frames outside the signal are computed too, and their reads must stay inside the tensor.
        in_bounds = []
        for other, (index, size) in enumerate(zip(load.indices, tensor.shape)):
            if other != axis and self._is_timed(index):
                in_bounds += within(index, 0, size)
        if axis is not None:
            frame = load.indices[axis] - self._first_frame(tensor)
            return choose(in_bounds, self.tensors[tensor][replaced(load.indices, axis, frame)], 0)
        return choose(in_bounds, load, 0)

    def _is_timed(self, index: Index) -> bool:
        """Whether an index depends on how far the stream has come, or on where it ends."""
        return index.uses_length or index.rate(self._counter) != 0

    def _nests(self, kernel: Kernel) -> Iterator[Nest]:
        if kernel.output in self.plan.analysis.captures:
            yield from self._capture_nests(kernel)
        elif kernel.time is None:
            yield self._timeless_nest(kernel)
        else:
            yield from self._streamed_nests(kernel, kernel.time)

    def _capture_nests(self, kernel: Kernel) -> Iterator[Nest]:
        """Copies each captured frame in the step that computes it.

        Which frames are the last is known only when the signal ends. That step also copies those in the history.
        """
        capture = self.plan.analysis.captures[kernel.output]
        source = self.tensors[capture.source]
        axis = capture.source.streamed_axis
        timing = self.plan.timings[capture.source]

        def copy(first: int, count: int) -> Nest:
            variables = [Variable(size) for size in replaced(source.shape, axis, count)]
            seen = [variable.index for variable in variables]
            seen[axis] += first
            place = seen[axis] + self._first_frame(capture.source) - capture.start
            body = choose(within(place, 0, capture.count), source[seen], Unchanged(source.dtype))
            moving = tuple(variable for variable in variables if variable.extent != 1)
            return Nest(kernel.output, replaced(seen, axis, place), moving, body, kernel.origin, When.EDGE)

        yield copy(timing.history, timing.frames * self.batch)
        if capture.is_tail and timing.history:
            is_first_at_end = within(self._step - self.plan.analysis.whole_steps, 0, 1)
            yield replace(copy(0, timing.history), guards=tuple(is_first_at_end))

    def _timeless_nest(self, kernel: Kernel) -> Nest:
        """What comes from captures and from no control can change only near the ends of the signal."""
        changes_only_at_ends = kernel.output in self.plan.analysis.held and kernel.output not in self._controlled
        when = When.EDGE if changes_only_at_ends else When.ALWAYS
        return replace(whole(kernel), body=rewrite(kernel.body, replace=self._local), when=when)

    def _streamed_nests(self, kernel: Kernel, time: Variable) -> Iterator[Nest]:
        """The nest that computes a kernel's new frames in the steady state, and one for the ends if it needs one."""
        timing = self.plan.timings[kernel.output]
        output = self.tensors[kernel.output]
        axis = kernel.output.streamed_axis
        frame = Variable(timing.frames * self.batch)  # counts the new frames
        now = self._first_frame(kernel.output) + timing.history + frame.index
        variables = tuple(variable for variable in replaced(kernel.variables, axis, frame) if variable.extent != 1)
        indices = replaced(kernel.indices, axis, frame.index + timing.history)

        def nest(body: Expression, when: When) -> Nest:
            return Nest(
                output,
                indices,
                variables,
                rewrite(body, {time: now}, self._local, opens_quantities=True),
                kernel.origin,
                when,
            )

        steady = rewrite(kernel.body, replace=lambda choice, _: _settle(kernel, choice), kind=Choice)
        if can_fail(kernel.body):  # frames outside the signal hold junk, which must not fail the run
            is_settled = [self.counts.settled(kernel.output) - 1 - frame.index] if self.counts else []
            yield nest(choose(is_settled, steady, 0), When.STEADY)
            yield nest(choose([*within(now, 0, time.extent), *is_settled], kernel.body, 0), When.EDGE)
            return
        yield nest(steady, When.ALWAYS)
        patch = nest(_patch(kernel, kernel.body), When.EDGE)
        if any(map(self._is_timed, conditions_in(patch.body))):
            yield patch


def _holds_when_steady(kernel: Kernel, condition: Index) -> bool:
    """Whether a guard along time holds far from both ends of the signal."""
    assert kernel.time is not None
    growth_with_length = slope(condition.constant)
    if growth_with_length != 0:
        return growth_with_length > 0
    return condition.rate(kernel.time) > 0


def _settle(kernel: Kernel, choice: Choice) -> Expression:
    """The choice as it is far from both ends of the signal."""
    timed = list(filter(kernel.follows_time, choice.conditions))
    if not all(_holds_when_steady(kernel, condition) for condition in timed):
        return choice.outside
    untimed = [condition for condition in choice.conditions if condition not in timed]
    return choose(untimed, choice.inside, choice.outside)


def _patch(kernel: Kernel, body: Expression) -> Expression:
    """The body, less the branches in which the steady code has already stored the right value."""
    if not any(map(kernel.follows_time, conditions_in(body))):
        return Unchanged(body.dtype)
    if not isinstance(body, Choice):
        return body
    timed = list(filter(kernel.follows_time, body.conditions))
    steady_may_go_inside = all(_holds_when_steady(kernel, condition) for condition in timed)
    steady_may_go_outside = not timed or not steady_may_go_inside
    inside = _patch(kernel, body.inside) if steady_may_go_inside else body.inside
    outside = _patch(kernel, body.outside) if steady_may_go_outside else body.outside
    return Choice(body.conditions, inside, outside, body.dtype)
