"""The entries of a program: each is a function compiled to be called, or to be streamed."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ringlet import cache
from ringlet.errors import RingletError
from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import fixed
from ringlet.kernels.procedure import Home, Procedure, plain_procedure
from ringlet.optimise.passes import Optimisation
from ringlet.options import Options
from ringlet.runtime.report import SettingsReport
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import Kind, Role
from ringlet.schedule.loops import UnorderedError, schedule
from ringlet.stream.bands import Reach
from ringlet.stream.calls import StateRing
from ringlet.stream.dry_run import dry_run
from ringlet.stream.group import grouped
from ringlet.stream.plan import StreamPlan
from ringlet.stream.settling import Settling
from ringlet.stream.step import Step

_BATCH_BYTES = 128 << 10  # the largest tensor of a batch, so that a kernel's data stays in the second-level cache
_MOST_BATCH_STEPS = 48
_STATE_REVISION = 1  # raise it when a remembered tensor can hold something else under the same name, shape and timing


@dataclass(frozen=True)
class Extent:
    """An axis of an argument whose size varies."""

    count: Tensor | None  # None for a state that grows
    least: int = 0
    name: str = ""  # of an input's size
    growth: int = 0  # the entries that each step adds to a state


def _counted_axes(graph: Graph, name: str, role: Role) -> dict[int, Extent]:
    if role is Role.OUTPUT:
        return {axis: Extent(count) for axis, count in graph.counts.get(name, {}).items()}
    return {
        axis: Extent(size.tensor, size.least, size.name)
        for size in graph.sizes
        for owner, axis in size.axes
        if owner == name
    }


def _argument(entry: Entry, name: str, role: Role, tensor: Tensor, frames: int = 0) -> Argument:
    if "\0" in name:
        raise RingletError(f"the name {name!r} has a zero byte in it; rename that tensor")
    shape = tensor.shape if tensor.time_axis is None else replaced(tensor.shape, tensor.time_axis, frames)
    least_sizes = {axis: extent.least for axis, extent in entry.extents(name, role).items()}
    is_only_from_data = role is Role.OUTPUT and len(least_sizes) == 1 and not entry.graph.sizes
    varying_axis = next(iter(least_sizes)) if is_only_from_data else None
    return Argument(name, role, tensor.dtype, tuple(map(fixed, shape)), tensor.time_axis, varying_axis, least_sizes)


def _as_listed(graph: Graph) -> list[Tensor]:
    """In the order in which `graph_text` meets them."""
    computed = [kernel.output for kernel in graph.kernels]
    read = [load.tensor for kernel in graph.kernels for load in kernel.body.loads]
    return [*graph.inputs.values(), *graph.outputs.values(), *computed, *read]


def _of_procedure(procedure: Procedure) -> list[Tensor]:
    return [*procedure.storage, *(nest.output for nest in procedure.nests)]


@dataclass(frozen=True)
class PlainEntry:
    function: str
    optimisation: Optimisation
    options: Options
    kind = Kind.PLAIN

    @property
    def graph(self) -> Graph:
        return self.optimisation.result

    def extents(self, name: str, role: Role) -> dict[int, Extent]:
        """Of an argument, by axis."""
        return _counted_axes(self.graph, name, role)

    @cached_property
    def arguments(self) -> list[Argument]:
        sides = ((Role.INPUT, self.graph.inputs), (Role.OUTPUT, self.graph.outputs))
        return [_argument(self, name, role, tensor) for role, side in sides for name, tensor in side.items()]

    @cached_property
    def procedures(self) -> dict[str, Procedure]:
        return {"single": plain_procedure(self.graph)}

    def tensors_in_order(self) -> list[Tensor]:
        """Those of its call, in the order in which listings number the ones that share a name."""
        return [*_as_listed(self.optimisation.result), *_of_procedure(self.procedures["single"])]


@dataclass(frozen=True)
class StreamEntry:
    function: str
    optimisation: Optimisation
    plan: StreamPlan
    options: Options
    mode: str
    digest: str  # of the model and of the options that change what it computes
    states: Mapping[str, Tensor]  # as the rings know them
    settings: SettingsReport
    warnings: tuple[str, ...] = ()
    reaches: tuple[Reach, ...] = ()
    supplied: Mapping[str, str] = field(default_factory=dict)  # the inputs that the stream makes itself
    takes_batches: bool = True  # whether it has code for many steps at once, which makes large pushes faster
    kind = Kind.STREAMING

    @property
    def graph(self) -> Graph:
        return self.plan.graph

    def extents(self, name: str, role: Role) -> dict[int, Extent]:
        """Of an argument, by axis."""
        if role is not Role.STATE:
            return _counted_axes(self.graph, name, role)
        return {
            ring.growing_axis: Extent(None, growth=self.plan.timings[ring.tensor].frames)
            for ring in self.rings
            if ring.state is self.states[name] and ring.growing_axis is not None
        }

    @cached_property
    def rings(self) -> list[StateRing]:
        """Those of the states that a caller can read and write, which are the ones that run without delay."""
        late = {ring.state for ring in self.plan.rings if self.plan.is_late(ring)}
        return [ring for ring in self.plan.rings if ring.state not in late]

    @cached_property
    def tensors(self) -> list[tuple[str, Role, Tensor]]:
        graph, reachable = self.plan.graph, {ring.state for ring in self.rings}
        return [
            *(
                (name, Role.CONTROL if tensor.time_axis is None else Role.INPUT, tensor)
                for name, tensor in graph.inputs.items()
            ),
            *((name, Role.STATE, tensor) for name, tensor in self.states.items() if tensor in reachable),
            *((name, Role.OUTPUT, tensor) for name, tensor in graph.outputs.items()),
        ]

    @cached_property
    def arguments(self) -> list[Argument]:
        timings = self.plan.timings
        return [
            _argument(self, name, role, tensor, timings[tensor].frames if tensor in timings else 0)
            for name, role, tensor in self.tensors
        ]

    @property
    def unit(self) -> int:
        """Frames of the first streamed input for each frame of the signal."""
        return (
            next(self.plan.timings[tensor].frames for _, role, tensor in self.tensors if role is Role.INPUT)
            // self.plan.hop
        )

    @property
    def minimum_length(self) -> int:
        signal = self.plan.signal
        return 0 if self.mode == "per-call" else signal.accepted_length.at(signal.minimum)

    @property
    def max_length(self) -> int | None:
        """In frames of the first streamed input."""
        return self.plan.signal.maximum and self.plan.signal.maximum * self.unit

    @property
    def lengths(self) -> tuple[int, int, int]:
        """The latency, the start-up latency and the shortest signal."""
        lengths = self.plan.latency, self.plan.startup_latency, self.minimum_length
        return tuple(math.ceil(length * self.unit) for length in lengths)  # type: ignore[return-value]

    @property
    def longest_lag(self) -> int:
        """The most frames by which an output is ever behind the first streamed input, whatever the sizes of pushes."""
        hop = self.plan.hop * self.unit
        if not (counts := self.steps[0].counts):
            _, startup_latency, _ = self.lengths
            return hop - 1 + startup_latency
        first_input = next(tensor for _, role, tensor in self.tensors if role is Role.INPUT)
        held_at_start = max(self.plan.rehearsals, default=0) * hop
        return max(counts.settling.longest_lag, counts.settling.frames_before_start(first_input) - 1, held_at_start)

    @cached_property
    def steps(self) -> list[Step]:
        """A single step, and where a loop can follow its recurrences a batch of steps."""
        if self.options.execution.accelerators:  # a batch could be placed otherwise, and would then give other bits
            return [Step(self.plan)]
        settling = Settling(self.plan) if self.options.eager else None
        single = Step(self.plan, rings_are_on_host=True, settling=settling if settling and settling.may_gain else None)
        if not self.takes_batches or any(nest.is_scatter for nest in single.procedure.nests):
            return [single]
        batch = Step(self.plan, self._at_once(single), rings_are_on_host=True)
        try:
            schedule(batch.procedure.nests)
        except UnorderedError:
            return [single]
        return [single, batch]

    @cached_property
    def dry_run(self) -> Step | None:
        return dry_run(self.plan, rings_are_on_host=not self.options.execution.accelerators)

    def _at_once(self, single: Step) -> int:
        """How many steps' frames a kernel should take together."""
        timings = self.plan.timings
        largest = max(
            own.dense_bytes * timing.frames // (timing.frames + timing.history)
            for tensor, own in single.tensors.items()
            if (timing := timings.get(tensor))
        )
        # Large weights come from far away, and it pays to use them for more frames at once.
        weights = sum(tensor.value.nbytes for tensor in self.plan.graph.readers if tensor.value is not None)
        count = min(max(_BATCH_BYTES, weights // 16) // max(largest, 1), _MOST_BATCH_STEPS)
        multiple = next((multiple for multiple in (24, 8) if count >= multiple), 2)
        return max(count - count % multiple, 2)

    @cached_property
    def procedures(self) -> dict[str, Procedure]:
        """By their names in ringlet_entry."""
        found = dict(zip(("single", "batch"), (step.procedure for step in self.steps)))
        if self.dry_run:
            found["dry_run"] = self.dry_run.procedure
        size = self.options.execution.group
        return found | {"group": grouped(found["single"], size)} if size > 1 else found

    def tensors_in_order(self) -> list[Tensor]:
        """Those of its single step, in the order in which listings number the ones that share a name."""
        step = self.steps[0]
        listed = [step.tensors.get(tensor, tensor) for tensor in _as_listed(self.optimisation.result)]
        return [*listed, *_of_procedure(step.procedure)]

    @cached_property
    def remembered(self) -> list[Tensor]:
        """What a saved stream holds: the rings, and the tensors without a time axis that last."""
        step = self.steps[0]
        found = [(tensor, step.procedure.storage.get(own)) for tensor, own in step.tensors.items()]
        return [
            tensor
            for tensor, place in found
            if place and place.home is Home.PERSISTENT and (place.history or place.axis is None)
        ]

    @property
    def identity(self) -> str:
        """Half names the model and its options, and half what this compiler makes the stream remember."""
        timings = [
            timing and (timing.frames, timing.delay, timing.history)
            for timing in map(self.plan.timings.get, self.remembered)
        ]
        tensors = [(tensor.name, tensor.dtype.str, list(map(str, tensor.shape))) for tensor in self.remembered]
        arguments = [
            (argument.name, int(argument.role), argument.dtype.str, argument.shape, argument.time_axis)
            for argument in self.arguments
        ]
        layout = _STATE_REVISION, arguments, tensors, timings, self.plan.warm_up, self.plan.rehearsals
        return self.digest[:20] + cache.key(repr(layout))[:20]


Entry = PlainEntry | StreamEntry
