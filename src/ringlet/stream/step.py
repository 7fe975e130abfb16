"""Specialises a streamed graph to one step, or to several steps at once.

The guards along time are taken out of the kernels, which compute every frame as if the signal had no ends. Near the
ends a patch follows each such kernel and overwrites the frames for which a guard fails.
"""

from __future__ import annotations

from collections.abc import Iterator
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
from ringlet.stream.plan import StreamPlan


class Step:
    """With a batch above 1 this runs that many steps at once, and only in the steady state."""

    def __init__(self, plan: StreamPlan, batch: int = 1) -> None:
        self.plan, self.batch = plan, batch
        self._counter = Variable(1 << 36)  # beyond any constant in a guard, which is all that the extent is used for
        self._step = self._counter.index - plan.warm_up
        graph, held = plan.graph, plan.analysis.held
        self._controlled = graph.downstream(plan.controls)
        self.tensors: dict[Tensor, Tensor] = {}  # each streamed tensor's history and new frames
        storage, lasting = {}, {*graph.outputs.values(), *held}
        for tensor in (*graph.inputs.values(), *graph.producers):
            home = Home.KEPT if tensor in graph.producers else Home.INPUT
            own, place = tensor, Storage(home)
            if (axis := tensor.time_axis) is not None:
                place = Storage(home, axis, plan.timings[tensor].history, plan.timings[tensor].frames * batch)
                own = Tensor(tensor.name, tensor.dtype, replaced(tensor.shape, axis, place.history + place.frames))
            self.tensors[tensor] = own
            if home is Home.INPUT or place.history or tensor in lasting:
                storage[own] = replace(place, is_result=tensor in graph.outputs.values())
        nests = [
            nest for kernel in graph.kernels for nest in self._nests(kernel) if batch == 1 or nest.when is not When.EDGE
        ]
        self.procedure = Procedure(tuple(nests), storage, self._counter)

    @property
    def settled(self) -> int:
        """The steps, those of the warm-up included, after which no guard at the start matters any more."""
        steps = [0]
        for condition in (each for nest in self.procedure.nests for each in conditions_in(nest.body)):
            if (speed := condition.rate(self._counter)) and not condition.uses_length:
                low, high = condition.bounds({self._counter: (0, 0)})
                steps.append(-(fixed(low if speed > 0 else -high - 1) // abs(speed)))
        return max(steps)

    def _first_frame(self, tensor: Tensor) -> Index:
        """The frame at the start of the tensor's history."""
        timing = self.plan.timings[tensor]
        return self._step * timing.frames - (timing.delay + timing.history)

    def _local(self, load: Load, _: Place) -> Expression:
        tensor, axis = load.tensor, load.tensor.time_axis
        if axis is not None:
            return self.tensors[tensor][replaced(load.indices, axis, load.indices[axis] - self._first_frame(tensor))]
        # Frames outside the signal are computed too, and their reads must stay inside the tensor.
        moving = [pair for pair in zip(load.indices, tensor.shape) if self._is_timed(pair[0])]
        return choose([each for index, size in moving for each in within(index, 0, size)], load, 0)

    def _is_timed(self, index: Index) -> bool:
        return index.uses_length or index.rate(self._counter) != 0

    def _nests(self, kernel: Kernel) -> Iterator[Nest]:
        output, analysis = kernel.output, self.plan.analysis
        if output in analysis.captures:
            (load,) = kernel.body.loads
            read, axis = self._local(load, Place({})), load.tensor.time_axis or 0
            assert isinstance(read, Load)
            place = load.indices[axis] - self._first_frame(load.tensor)
            body = choose(within(place, 0, read.tensor.shape[axis]), read, Unchanged(output.dtype))
            yield Nest(output, kernel.indices, whole(kernel).variables, body, kernel.origin, When.EDGE)
        elif kernel.time is None:
            when = When.EDGE if output in analysis.held and output not in self._controlled else When.ALWAYS
            body = rewrite(kernel.body, replace=self._local)
            yield Nest(output, kernel.indices, whole(kernel).variables, body, kernel.origin, when)
        else:
            yield from self._streamed(kernel, kernel.time)

    def _streamed(self, kernel: Kernel, time: Variable) -> Iterator[Nest]:
        timing, output = self.plan.timings[kernel.output], self.tensors[kernel.output]
        frame = Variable(timing.frames * self.batch)
        now = self._first_frame(kernel.output) + timing.history + frame.index
        variables = tuple(
            each for each in (frame if each is time else each for each in kernel.variables) if each.extent != 1
        )
        indices = replaced(kernel.indices, kernel.variables.index(time), frame.index + timing.history)

        def nest(body: Expression, when: When) -> Nest:
            return Nest(output, indices, variables, rewrite(body, {time: now}, self._local), kernel.origin, when)

        steady = rewrite(kernel.body, replace=lambda choice, _: _settle(kernel, choice), kind=Choice)
        if can_fail(kernel.body):  # frames outside the signal hold junk, which must not fail the run
            yield nest(steady, When.STEADY)
            yield nest(choose(within(now, 0, time.extent), kernel.body, 0), When.EDGE)
            return
        yield nest(steady, When.ALWAYS)
        patch = nest(_patch(kernel, kernel.body), When.EDGE)
        if any(map(self._is_timed, conditions_in(patch.body))):
            yield patch


def _holds_when_steady(kernel: Kernel, condition: Index) -> bool:
    assert kernel.time is not None
    return (slope(condition.constant) or condition.rate(kernel.time)) > 0


def _settle(kernel: Kernel, choice: Choice) -> Expression:
    """The choice as it is far from both ends of the signal."""
    timed = list(filter(kernel.follows_time, choice.conditions))
    if not all(_holds_when_steady(kernel, condition) for condition in timed):
        return choice.outside
    return choose([each for each in choice.conditions if each not in timed], choice.inside, choice.outside)


def _patch(kernel: Kernel, body: Expression) -> Expression:
    """The body, less the branches in which the steady code has already stored the right value."""
    if not any(map(kernel.follows_time, conditions_in(body))):
        return Unchanged(body.dtype)
    if not isinstance(body, Choice):
        return body
    timed = list(filter(kernel.follows_time, body.conditions))
    is_taken = all(_holds_when_steady(kernel, condition) for condition in timed)
    inside = _patch(kernel, body.inside) if is_taken else body.inside
    outside = body.outside if timed and is_taken else _patch(kernel, body.outside)
    return Choice(body.conditions, inside, outside, body.dtype)
