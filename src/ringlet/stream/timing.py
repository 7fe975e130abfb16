"""Gives each streamed tensor its frames per step, its delay and its history.

Step s of a tensor holds its frames [s * frames - delay, (s + 1) * frames - delay). Outputs get the least delay that
their inputs allow. Everything else is then computed as late as its readers allow, so that history is kept of the few
early tensors and nothing is computed a step ahead of a change of state.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ringlet.kernels.expression import Choice, Literal, Tensor, conditions_in, placed_loads
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index
from ringlet.kernels.length import Signal, Size, fixed, largest, slope
from ringlet.stream.captures import Capture
from ringlet.stream.reads import Read, rate, reads_of, refusal

_FAR = 1 << 60


@dataclass(frozen=True)
class Timing:
    frames: int
    delay: int
    history: int

    def step_of(self, frame: Size) -> Size:
        return (frame + self.delay) // self.frames


class Analysis:
    """`presets` are rings whose first frames, this many, are set from outside and never computed."""

    def __init__(
        self, graph: Graph, captures: Mapping[Tensor, Capture], signal: Signal, hop: int, presets: Mapping[Tensor, int]
    ) -> None:
        self.graph, self.captures, self.hop, self.presets = graph, captures, hop, presets
        self.whole_steps = signal.length // hop
        tensors = [*graph.inputs.values(), *graph.producers]
        self._frames = {tensor: int(rate(tensor) * hop) for tensor in tensors if tensor.time_axis is not None}
        self.reads = {kernel.output: reads_of(kernel) for kernel in graph.kernels if kernel.time}
        self._readers: dict[Tensor, list[Read]] = defaultdict(list)
        for read in (read for reads in self.reads.values() for read in reads):
            self._readers[read.source].append(read)
        self._delays = {tensor: 0 if tensor not in graph.producers else -_FAR for tensor in self._frames}
        self._delay_as_little_as_possible()
        self._delay_as_much_as_is_free()
        self.timings = {
            tensor: Timing(frames, self._delays[tensor], self._history(tensor))
            for tensor, frames in self._frames.items()
        }

    @cached_property
    def held(self) -> dict[Tensor, frozenset[Capture]]:
        """The tensors without a time axis that come from captures, each with those captures."""
        held = {tensor: frozenset([capture]) for tensor, capture in self.captures.items()}
        for group in self.graph.groups:
            still = [kernel for kernel in group if not kernel.time and kernel.output not in self.captures]
            if captures := frozenset().union(*(held.get(tensor, ()) for kernel in still for tensor in kernel.inputs)):
                held.update((kernel.output, captures) for kernel in still)
        return held

    @cached_property
    def _anchors(self) -> dict[Tensor, int]:
        """The tensors that keep their least delay, each with a floor for it."""
        floors = {capture.source: -_FAR for capture in self.captures.values()}
        floors |= {tensor: -self.presets.get(tensor, 0) for tensor in self.graph.pinned}
        for tensor in self.graph.outputs.values():
            if tensor.time_axis is not None:
                floors[tensor] = max(
                    0, largest(self.whole_steps * self._frames[tensor] - tensor.shape[tensor.time_axis])
                )
        return floors

    def _newest(self, read: Read, delay: int) -> int:
        return read.reach(-delay, self._frames[read.reader] - 1 - delay)[1]

    def _delay_for_read(self, read: Read) -> int:
        if self._delays[read.source] == -_FAR:
            return -_FAR
        frames, theirs = self._frames[read.reader], self._frames[read.source]
        available = theirs - 1 - self._delays[read.source]
        guess = (self._newest(read, 0) - available) * frames // theirs
        delays = range(guess - frames - 1, guess + frames + 2)
        return delays[bisect.bisect_left(delays, True, key=lambda delay: self._newest(read, delay) <= available)]

    def _delay_for_end(self, kernel: Kernel) -> int:
        """No frame may be computed while it could still turn out to lie past the end, or before the end is captured."""
        time, frames, delay = kernel.time, self._frames[kernel.output], -_FAR
        assert time is not None
        for condition in conditions_in(kernel.body):
            if condition.uses_length:
                inside = condition if slope(condition.constant) > 0 else -condition - 1
                last = inside.bounds({time: (self.whole_steps * frames - 1,) * 2})[0]
                delay = max(delay, largest(-(last // -(inside.stride(time) or 0))))
        for load, place in placed_loads(kernel.body):
            start = place.ranges.get(time, (0, 0))[0]
            for capture in (capture for capture in self.held.get(load.tensor, ()) if capture.is_tail):
                if slope(start) != rate(kernel.output):
                    raise refusal(kernel, "its frames depend on the end of the signal")
                ready = (capture.last + self._delays[capture.source]) // self._frames[capture.source]
                delay = max(delay, largest(ready * frames - start))
        return delay

    def _delay_as_little_as_possible(self) -> None:
        for group in self.graph.groups:
            streamed = [kernel for kernel in group if kernel.time]
            floors = [max(self._anchors.get(each.output, -_FAR), self._delay_for_end(each)) for each in streamed]
            for _ in range(len(streamed) + 2):
                before = [self._delays[kernel.output] for kernel in streamed]
                for kernel, floor in zip(streamed, floors):
                    delay = max([floor, *map(self._delay_for_read, self.reads[kernel.output])])
                    self._delays[kernel.output] = 0 if delay == -_FAR and kernel.output in self._anchors else delay
                if before == [self._delays[kernel.output] for kernel in streamed]:
                    break
            else:
                raise refusal(streamed[0], "it feeds back frames that are not computed yet")

    def _delay_as_much_as_is_free(self) -> None:
        for group in reversed(self.graph.groups):
            free = [each.output for each in reversed(group) if each.time and each.output not in self._anchors]
            self._delays.update(dict.fromkeys(free, _FAR))
            before = None
            while before != (before := [self._delays[tensor] for tensor in free]):
                for tensor in free:
                    needs = [(read, self._delays[read.reader]) for read in self._readers[tensor]]
                    limits = [
                        self._frames[tensor] - 1 - self._newest(read, delay) for read, delay in needs if delay < _FAR
                    ]
                    self._delays[tensor] = min(limits, default=_FAR)

    def _history(self, tensor: Tensor) -> int:
        start, needs = -self._delays[tensor], [self.presets.get(tensor, 0)]
        for read in self._readers[tensor]:
            first = -self._delays[read.reader]
            needs.append(start - read.reach(first, first + self._frames[read.reader] - 1)[0])
        for capture in self.captures.values():
            if capture.source is tensor and capture.is_tail:
                needs.append(largest(self.whole_steps * self._frames[tensor] + start - capture.start))
        return max(needs)

    def warm_up(self, tensor: Tensor) -> int:
        """The steps before the first that compute frames of this tensor which are read later. Rings start as zeros."""
        timing, kernel = self.timings[tensor], self.graph.producers.get(tensor)
        is_captured = any(capture.source is tensor for capture in self.captures.values())
        if kernel is None or not (timing.history or is_captured):
            return 0
        first, body = 0, kernel.body
        if isinstance(body, Choice) and isinstance(body.outside, Literal) and not any(body.outside.bits):
            starts = [each for each in body.conditions if each == Index(((kernel.time, 1),), each.constant)]  # type: ignore[arg-type]
            first = max((-fixed(each.constant) for each in starts if not each.uses_length), default=0)
        return max(0, -fixed(timing.step_of(0 if is_captured else first)))
