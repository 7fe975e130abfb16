"""Everything that is settled about a stream before code is generated for its step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from ringlet.errors import RingletError
from ringlet.kernels.builder import define
from ringlet.kernels.expression import Tensor, rewrite
from ringlet.kernels.graph import Graph
from ringlet.kernels.length import Signal, Size, fixed
from ringlet.stream.calls import StateRing
from ringlet.stream.captures import Capture, extract_captures
from ringlet.stream.reads import Read, check_reductions, rate, smallest_hop
from ringlet.stream.timing import Analysis


def choose_hop(graph: Graph, hop: int | None, unit: int = 1) -> int:
    """Hops count frames of the signal, and the first input has `unit` frames for each of those."""
    check_reductions(graph)
    smallest = smallest_hop(graph)
    if hop is not None and hop % smallest:
        step, below = smallest * unit, hop // smallest * smallest * unit
        nearest = f"{below} or {below + step}" if below else f"{step} or {2 * step}"
        raise RingletError(
            f"the model's strides need a hop that is a multiple of {step}, not {hop * unit}; try {nearest}"
        )
    return hop or smallest


class StreamPlan:
    def __init__(self, graph: Graph, signal: Signal, hop: int, rings: Sequence[StateRing] = ()) -> None:
        self.signal, self.hop, self.rings = signal, hop, tuple(rings)
        presets = {ring.tensor: ring.history for ring in rings}
        analysis = Analysis(*extract_captures(graph), signal, hop, presets)
        # The caller's input buffers stay in one place, so an input with history gets a ring of its own.
        remembered = [
            tensor
            for tensor in graph.inputs.values()
            if tensor in analysis.timings and analysis.timings[tensor].history
        ]
        if remembered:
            analysis = Analysis(*extract_captures(_with_copies(graph, remembered)), signal, hop, presets)
        self.analysis, self.graph, self.timings = analysis, analysis.graph, analysis.timings
        self.controls = [tensor for tensor in graph.inputs.values() if tensor.time_axis is None]

    @cached_property
    def warm_up(self) -> int:
        return max(map(self.analysis.warm_up, self.timings))

    @property
    def warm_up_needs_controls(self) -> bool:
        return any(self.analysis.warm_up(each) for each in self.graph.downstream(self.controls) if each in self.timings)

    def ready_step(self, capture: Capture) -> Size:
        return self.timings[capture.source].step_of(capture.last)

    @cached_property
    def rehearsals(self) -> list[int]:
        """The last step of each run over the start of the signal that must precede the real one.

        Padding made of a tensor's first frames is needed before those frames are computed. A rehearsal captures them,
        and one is needed for each such padding along the longest path.
        """
        captures, levels = self.analysis.captures, dict[Tensor, int]()
        last_steps: dict[int, int] = {}
        streamed_from = self.graph.upstream(self.timings)
        for group in self.graph.groups:
            level = max((levels.get(tensor, 0) for kernel in group for tensor in kernel.inputs), default=0)
            for tensor in (kernel.output for kernel in group):
                if tensor in captures and not captures[tensor].is_tail and tensor in streamed_from:
                    level += 1
                    last_steps[level] = max(last_steps.get(level, 0), fixed(self.ready_step(captures[tensor])))
                levels[tensor] = level
        return [last_steps[level] for level in sorted(last_steps)]

    @property
    def last_steps(self) -> list[Size]:
        """The stream has ended after the greatest of these steps."""
        streamed = [tensor for tensor in self.graph.outputs.values() if tensor.time_axis is not None]
        ends = [self.timings[tensor].step_of(tensor.shape[tensor.time_axis or 0] - 1) for tensor in streamed]
        captures = self.analysis.captures.values()
        has_still_output = len(streamed) < len(self.graph.outputs)
        return [
            *ends,
            *map(self.ready_step, captures),
            *[self.analysis.whole_steps] * (has_still_output or bool(captures)),
        ]

    @property
    def latency(self) -> Fraction:
        """In frames of the signal."""
        streamed = [tensor for tensor in self.graph.outputs.values() if tensor.time_axis is not None]
        return max((self.timings[tensor].delay / rate(tensor) for tensor in streamed), default=Fraction(0))

    @property
    def startup_latency(self) -> Fraction:
        return max(self.latency, Fraction(max(self.rehearsals, default=0) * self.hop))

    @cached_property
    def receptive_field(self) -> int | None:
        """How many frames of the signal an output frame can depend on; None where a recurrence runs along time."""
        past: dict[Tensor, Fraction] = {}  # how far each tensor's reach starts before and ends after its own time
        future: dict[Tensor, Fraction] = {}
        for group in self.graph.groups:
            streamed = [kernel.output for kernel in group if kernel.time]
            spans = {tensor: [(read, *self.span(read)) for read in self.analysis.reads[tensor]] for tensor in streamed}
            if any(read.source in spans and low < 0 for found in spans.values() for read, low, _ in found):
                return None
            for tensor in streamed * (2 if len(streamed) > 1 else 1):
                past[tensor] = max(
                    (past.get(read.source, 0) - low for read, low, _ in spans[tensor]), default=Fraction(0)
                )
                future[tensor] = max(
                    (future.get(read.source, 0) + high for read, _, high in spans[tensor]), default=Fraction(0)
                )
        fields = [past[tensor] + future[tensor] for tensor in self.graph.outputs.values() if tensor in past]
        return math.floor(max(fields, default=0)) + 1

    def span(self, read: Read) -> tuple[Fraction, Fraction]:
        """The least and greatest offset, in frames of the signal, from a frame to those that it reads."""
        period = range(1 if read.index.is_affine else self.timings[read.reader].frames)
        offsets = [end / rate(read.source) - at / rate(read.reader) for at in period for end in read.reach(at, at)]
        return min(offsets), max(offsets)


def _with_copies(graph: Graph, inputs: Sequence[Tensor]) -> Graph:
    copies = {each: define(each.name, each.shape, lambda *at: each[at], f"the input {each.name!r}") for each in inputs}
    kernels = [
        kernel.with_body(
            rewrite(
                kernel.body,
                replace=lambda load, _: copies[load.tensor].output[load.indices] if load.tensor in copies else load,
            )
        )
        for kernel in graph.kernels
    ]
    pinned = graph.pinned | {copy.output for copy in copies.values()}
    return replace(graph, pinned=pinned).with_kernels([*copies.values(), *kernels])
