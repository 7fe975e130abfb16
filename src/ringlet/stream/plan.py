"""Everything that is settled about a stream before code is generated for its step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from ringlet.errors import CannotStreamError
from ringlet.kernels.builder import define
from ringlet.kernels.expression import Expression, Load, Place, Tensor, rewrite
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Signal, Size, fixed, size_at
from ringlet.stream.calls import StateRing
from ringlet.stream.captures import Capture, extract_captures
from ringlet.stream.growing import growing_tensors
from ringlet.stream.reads import Read, check_offsets, check_reductions, rate, smallest_hop
from ringlet.stream.timing import Analysis, Timing


def choose_hop(graph: Graph, hop: int | None, unit: int = 1) -> int:
    """Checks the hop that was asked for, or picks the smallest.

    Hops count frames of the signal. Messages count frames of the first input, which has `unit` for each of those.
    """
    check_reductions(graph)
    check_offsets(graph)
    smallest = smallest_hop(graph)
    if hop is not None and hop % smallest:
        multiple = smallest * unit
        lower = max(hop // smallest, 1) * multiple
        raise CannotStreamError(
            f"the model's strides need a hop that is a multiple of {multiple}, not {hop * unit}; "
            f"try {lower} or {lower + multiple}"
        )
    return hop or smallest


class StreamPlan:
    """A graph made ready to stream with some hop, the timing of its tensors, and the figures that follow from that."""

    def __init__(self, graph: Graph, signal: Signal, hop: int, rings: Sequence[StateRing] = ()) -> None:
        self.signal = signal
        self.hop = hop
        self.rings = tuple(rings)
        presets = {ring.tensor: ring.history for ring in rings}
        analysis = Analysis(*extract_captures(graph), signal, hop, presets)
        # An input with history gets a ring of its own. `arrivals` drops the copy again where it can.
        streamed_inputs = [tensor for tensor in graph.inputs.values() if tensor.time_axis is not None]
        remembered = [tensor for tensor in streamed_inputs if analysis.timings[tensor].history]
        if remembered:
            analysis = Analysis(*extract_captures(_with_copies(graph, remembered)), signal, hop, presets)
        self.analysis = analysis
        self.graph = analysis.graph
        self.timings = analysis.timings
        self.growing = growing_tensors(self.graph) | {ring.tensor for ring in rings if ring.growing_axis is not None}
        self.timings |= {tensor: self._with_room_for_all(self.timings[tensor]) for tensor in self.growing}
        self.controls = [tensor for tensor in graph.inputs.values() if tensor.time_axis is None]
        self.controls += [size.tensor for size in graph.sizes]

    def _with_room_for_all(self, timing: Timing) -> Timing:
        """A growing ring holds all that a stream computes, from its warm-up to the flush of the longest signal."""
        assert self.signal.maximum is not None
        steps = self.warm_up + max(size_at(step, self.signal.maximum) for step in self.last_steps) + 2
        return replace(timing, history=max(timing.history, steps * timing.frames))

    @property
    def streamed_outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.graph.outputs.values() if tensor.time_axis is not None]

    @cached_property
    def warm_up(self) -> int:
        """How many steps run before step 0, to compute padding on the left."""
        return max(map(self.analysis.warm_up, self.timings))

    @property
    def warm_up_needs_controls(self) -> bool:
        """Whether what the warm-up computes depends on an input without a time axis."""
        controlled = self.graph.downstream(self.controls)
        return any(self.analysis.warm_up(tensor) > 0 for tensor in controlled if tensor in self.timings)

    @property
    def starts_late(self) -> bool:
        """Whether the warm-up must wait for the first frames or controls."""
        return bool(self.rehearsals) or (self.warm_up > 0 and self.warm_up_needs_controls)

    def ready_step(self, capture: Capture) -> Size:
        """The step in which a capture gets its last frame."""
        return self.timings[capture.source].step_of(capture.last)

    @cached_property
    def head_captures(self) -> list[Capture]:
        """The captures of a tensor's first frames that other streamed tensors are made of."""
        feeds_stream = self.graph.upstream(self.timings)
        captures = self.analysis.captures
        return [capture for copy, capture in captures.items() if not capture.is_tail and copy in feeds_stream]

    @cached_property
    def rehearsals(self) -> list[int]:
        """The last step of each run over the start of the signal that must precede the real one.

        Padding made of a tensor's first frames is needed before those frames are computed. A rehearsal captures them,
        and one is needed for each such padding along the longest path.
        """
        levels: dict[Tensor, int] = {}  # how many rehearsals it takes until a tensor is right
        last_steps: dict[int, int] = {}  # by level
        for component in self.graph.components:
            level = max((levels.get(tensor, 0) for kernel in component for tensor in kernel.inputs), default=0)
            for kernel in component:
                capture = self.analysis.captures.get(kernel.output)
                if capture is not None and capture in self.head_captures:
                    level += 1
                    last_steps[level] = max(last_steps.get(level, 0), fixed(self.ready_step(capture)))
                levels[kernel.output] = level
        return [last_steps[level] for level in sorted(last_steps)]

    @property
    def last_steps(self) -> list[Size]:
        """The stream has ended after the greatest of these steps."""
        captures = self.analysis.captures.values()
        steps = [self.timings[tensor].step_of(tensor.frame_count - 1) for tensor in self.streamed_outputs]
        steps += map(self.ready_step, captures)
        has_timeless_output = any(tensor.time_axis is None for tensor in self.graph.outputs.values())
        if has_timeless_output or captures:
            steps.append(self.analysis.whole_steps)
        return steps

    @property
    def latency(self) -> Fraction:
        """The greatest delay of an output, in frames of the signal."""
        delays = (self.timings[tensor].delay / rate(tensor) for tensor in self.streamed_outputs)
        return max(delays, default=Fraction(0))

    def is_late(self, ring: StateRing) -> bool:
        """Whether a step ends without having computed the state that follows it."""
        return self.timings[ring.tensor].delay != -ring.history

    @property
    def is_prompt(self) -> bool:
        """Whether each step computes all that follows from its own frames, as a per-call stream must."""
        return self.latency == 0 and not any(map(self.is_late, self.rings))

    @property
    def startup_latency(self) -> Fraction:
        """The latency of the first results, which also wait for the frames that the rehearsals need."""
        return max(self.latency, Fraction(max(self.rehearsals, default=0) * self.hop))

    @cached_property
    def receptive_field(self) -> int | None:
        """How many frames of the signal an output frame can depend on; None where that is all of the past."""
        if self.growing:
            return None
        from_inputs = self.graph.downstream([*self.graph.inputs.values(), *self.graph.recurrences])

        def reads_of_signal(tensor: Tensor) -> list[Read]:
            return [read for read in self.analysis.reads[tensor] if read.source in from_inputs]

        past: dict[Tensor, Fraction] = {}  # how far before its own time each tensor's reach starts
        future: dict[Tensor, Fraction] = {}  # and how far after it that ends
        for component in self.graph.components:
            streamed = [kernel.output for kernel in component if kernel.time]
            spans = {tensor: [(read, *self.span(read)) for read in reads_of_signal(tensor)] for tensor in streamed}
            reads_own_past = any(read.source in spans and low < 0 for found in spans.values() for read, low, _ in found)
            if reads_own_past:
                return None
            # In a recurrence along another axis, a second round brings each kernel the reach of those after it.
            rounds = 2 if len(streamed) > 1 else 1
            for _ in range(rounds):
                for tensor in streamed:
                    behind = [past.get(read.source, 0) - low for read, low, _ in spans[tensor]]
                    ahead = [future.get(read.source, 0) + high for read, _, high in spans[tensor]]
                    past[tensor] = max(behind, default=Fraction(0))
                    future[tensor] = max(ahead, default=Fraction(0))
        fields = [past[tensor] + future[tensor] for tensor in self.graph.outputs.values() if tensor in past]
        return math.floor(max(fields, default=0)) + 1

    def span(self, read: Read) -> tuple[Fraction, Fraction]:
        """The least and greatest offset, in frames of the signal, from a frame to those that it reads."""
        period = 1 if read.index.is_affine else read.period
        offsets = [
            source_frame / rate(read.source) - frame / rate(read.reader)
            for frame in range(period)
            for source_frame in read.reach(frame, frame)
        ]
        return min(offsets), max(offsets)


def _with_copies(graph: Graph, inputs: Sequence[Tensor]) -> Graph:
    """The graph with a pinned copy of each of these inputs, which all kernels read instead."""
    copies = {
        tensor: define(tensor.name, tensor.shape, lambda *at: tensor[at], f"the input {tensor.name!r}")
        for tensor in inputs
    }

    def from_copy(load: Load, _: Place) -> Expression:
        return copies[load.tensor].output[load.indices] if load.tensor in copies else load

    kernels = [kernel.with_body(rewrite(kernel.body, replace=from_copy)) for kernel in graph.kernels]
    pinned = graph.pinned | {copy.output for copy in copies.values()}
    return replace(graph, pinned=pinned).with_kernels([*copies.values(), *kernels])
