"""Gives each streamed tensor its frames per step, its delay and its history.

A stream advances in steps. Each step takes `hop` new frames of the signal, and computes a few new frames of every
tensor that has a time axis. Three numbers describe such a tensor:

- `frames` is how many new frames it gets in a step.
- `delay` says which ones: step s computes the frames [s * frames - delay, (s + 1) * frames - delay).
- `history` is how many frames from just before those are still read, and so must be remembered.

Take a hop of 4 and a signal x of T frames. A causal convolution with a dilation of 2 makes y. A centred one, which
looks one frame ahead, makes z. Each reads a padded copy of its input:

    p[t] = select(t - 4 >= 0, x[t - 4], 0.0)                 for t < T + 4
    y[t] = sum(k < 3, p[t + 2*k] * w[k])                     for t < T
    q[t] = select(t - 1 >= 0 and T - t >= 0, y[t - 1], 0.0)  for t < T + 2
    z[t] = sum(k < 3, q[t + k] * v[k])                       for t < T

    tensor  frames  delay  history  step 0 computes  and reads
    x       4        0     0         0 to 3
    p       4       -4     4         4 to 7          x from 0 to 3
    y       4        0     0         0 to 3          p from 0 to 7
    q       4       -1     2         1 to 4          y from 0 to 3
    z       4        1     0        -1 to 2          q from -1 to 4

Padding on the left renumbers frames: x[3] is p[7], so p runs ahead, and its delay is negative. The newest frame that
y[3] needs is p[7], so y has no delay. The oldest that y[0] needs is p[0], four before the new frames of p, and that is
the history of p. But z[3] needs q[5], which is y[4], which comes only in step 1. So step 0 stops at z[2], and the delay
of z is 1. (Frames outside a tensor, such as z[-1], are computed like any other and never handed out.)

Every step is step 0 shifted by whole steps, so the analysis looks at step 0 alone. It has four stages:

1. `frames` is the hop times the tensor's rate, which is its frames for each frame of the signal. After a stride of 2
   the rate would be a half, and `frames` would be 2.
2. From the inputs forward, each tensor gets the least delay at which all that it reads has been computed. This settles
   the outputs, and with them the latency.
3. From the outputs backward, each tensor in between gets the greatest delay that its readers allow. Suppose that z
   also added g[t], a wide tensor made from x[t]. With its least delay, 0, g would need a history of 1. With a delay of
   1 it needs none, and x is remembered instead. So history gathers on the few early tensors. It also keeps a product
   with a recurrent state from being computed a step early, when the caller may still set that state.
4. `history` is how far before the tensor's new frames its readers reach.

T is unknown here, so a size that depends on it is a `Length`. `slope` gives its growth with T, `largest` its maximum
over all T, and `fixed` insists that it is a plain number. A condition is an index, and holds where it is not negative.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ringlet.kernels.expression import Choice, Literal, Tensor, conditions_in, placed_loads
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, negated
from ringlet.kernels.length import Signal, Size, fixed, largest, slope
from ringlet.stream.captures import Capture
from ringlet.stream.reads import Read, rate, reads_of, refusal

# These stand for minus and plus infinity: nothing has bounded the delay from below, or from above.
_ARBITRARILY_EARLY = -(1 << 60)
_ARBITRARILY_LATE = 1 << 60


@dataclass(frozen=True)
class Timing:
    """Step s computes a tensor's frames [s * frames - delay, (s + 1) * frames - delay), and keeps `history` before."""

    frames: int
    delay: int
    history: int

    def step_of(self, frame: Size) -> Size:
        """The step that computes a frame. It is negative for left padding that lies before step 0."""
        return (frame + self.delay) // self.frames


class Analysis:
    """Works out `timings`, which has a `Timing` for each tensor with a time axis.

    `captures` are the copies of a tensor's first or last few frames, such as reflect padding reads.
    `presets` are the rings that hold a model's states. Each comes with the number of its first frames that are set
    from outside, as the initial state, and never computed.
    """

    def __init__(
        self, graph: Graph, captures: Mapping[Tensor, Capture], signal: Signal, hop: int, presets: Mapping[Tensor, int]
    ) -> None:
        self.graph = graph
        self.captures = captures
        self.hop = hop
        self.presets = presets
        # T // hop, the steps that the signal fills. The step with this number is the first to know where it ends.
        self.whole_steps = signal.length // hop

        streamed = [tensor for tensor in (*graph.inputs.values(), *graph.producers) if tensor.time_axis is not None]
        self._frames = {tensor: int(rate(tensor) * hop) for tensor in streamed}

        self.reads = {kernel.output: reads_of(kernel) for kernel in graph.kernels if kernel.time}  # by their reader
        self._reads_from: dict[Tensor, list[Read]] = defaultdict(list)  # the same, by their source
        for reads in self.reads.values():
            for read in reads:
                self._reads_from[read.source].append(read)

        # An input's frames come from the caller, with no delay.
        self._delays = {tensor: _ARBITRARILY_EARLY if tensor in graph.producers else 0 for tensor in streamed}
        self._assign_least_delays()
        self._postpone_intermediates()
        self.timings = {
            tensor: Timing(self._frames[tensor], self._delays[tensor], self._history(tensor)) for tensor in streamed
        }

    @cached_property
    def held(self) -> dict[Tensor, frozenset[Capture]]:
        """The tensors without a time axis that come from captures, and so are held between steps. Each has those."""
        held = {tensor: frozenset([capture]) for tensor, capture in self.captures.items()}
        for component in self.graph.components:
            timeless = [kernel for kernel in component if not kernel.time and kernel.output not in self.captures]
            inputs = [tensor for kernel in timeless for tensor in kernel.inputs]
            captures = frozenset(capture for tensor in inputs for capture in held.get(tensor, ()))
            if captures:
                held.update((kernel.output, captures) for kernel in timeless)
        return held

    @cached_property
    def _anchors(self) -> dict[Tensor, int]:
        """The tensors that stage 3 must not postpone, since the caller or a capture waits for them. Each has a floor.

        They are the outputs, the sources of captures, and the pinned tensors, among which are the rings of states.
        """
        floors = {capture.source: _ARBITRARILY_EARLY for capture in self.captures.values()}
        for tensor in self.graph.pinned:
            # The new frames of step 0 must follow the preset ones without a gap.
            floors[tensor] = -self.presets.get(tensor, 0)
        for tensor in self.graph.outputs.values():
            if tensor.time_axis is not None:
                # The whole steps must not hand out more frames than the output turns out to have.
                surplus = self.whole_steps * self._frames[tensor] - tensor.frame_count
                floors[tensor] = max(0, largest(surplus))
        return floors

    def _frames_read(self, read: Read, reader_delay: int) -> tuple[int, int]:
        """The oldest and the newest frame of its source that a read needs in step 0, if its reader has this delay."""
        first = -reader_delay
        return read.reach(first, first + self._frames[read.reader] - 1)

    def _assign_least_delays(self) -> None:
        """Stage 2. A component is one kernel, or the kernels of a recurrence, which read each other."""
        for component in self.graph.components:
            streamed = [kernel for kernel in component if kernel.time]
            floors = {kernel.output: self._floor(kernel) for kernel in streamed}
            # Each round carries a delay at least one kernel further round a recurrence. Delays that still rise after
            # they have been all the way round will rise for ever. One more round sets the floors, and one finds rest.
            for _ in range(len(streamed) + 2):
                has_changed = self._raise_delays(floors)
                if not has_changed:
                    break
            else:
                raise refusal(streamed[0], "it feeds back frames that are not computed yet")

    def _floor(self, kernel: Kernel) -> int:
        """The least delay that a kernel may have, whatever the delays of the streamed tensors that it reads."""
        as_anchor = self._anchors.get(kernel.output, _ARBITRARILY_EARLY)
        return max(as_anchor, self._delay_for_end_guards(kernel), self._delay_for_tail_captures(kernel))

    def _raise_delays(self, floors: Mapping[Tensor, int]) -> bool:
        """Gives each of these tensors the least delay that its floor and its reads allow. Tells whether any changed."""
        has_changed = False
        for tensor, floor in floors.items():
            delay = max([floor, *map(self._delay_for_read, self.reads[tensor])])
            if delay == _ARBITRARILY_EARLY and tensor in self._anchors:
                delay = 0  # any would do, and stage 3 will not choose one for an anchor
            if delay != self._delays[tensor]:
                self._delays[tensor] = delay
                has_changed = True
        return has_changed

    def _delay_for_read(self, read: Read) -> int:
        """The least delay of the reader at which the newest frame that it needs has been computed."""
        source_delay = self._delays[read.source]
        if source_delay == _ARBITRARILY_EARLY:
            return _ARBITRARILY_EARLY
        reader_frames = self._frames[read.reader]
        source_frames = self._frames[read.source]
        newest_computed = source_frames - 1 - source_delay

        def shortfall(delay: int) -> int:
            _, newest_needed = self._frames_read(read, delay)
            return newest_needed - newest_computed

        # Converting the shortfall to the reader's frames is right to within a step, since an index may round. More
        # delay never needs newer frames, so bisection finds the exact answer near that estimate.
        estimate = shortfall(0) * reader_frames // source_frames
        candidates = range(estimate - reader_frames - 1, estimate + reader_frames + 2)
        first_sufficient = bisect.bisect_left(candidates, True, key=lambda delay: shortfall(delay) <= 0)
        return candidates[first_sufficient]

    def _delay_for_end_guards(self, kernel: Kernel) -> int:
        """The least delay at which no frame is computed while a guard such as `T - t >= 0` could still go either way.

        Until the whole steps are over, a stream does not know T and takes every frame to lie before the end. So that
        must be true of the newest frame of the last whole step, for any T. For q in the example, that frame is
        4 * (T // 4) - 1 without a delay, where `T - t` is at least 1. So q has a frame to spare: its delay may be -1.
        """
        time = kernel.time
        assert time is not None
        delay = _ARBITRARILY_EARLY
        for condition in conditions_in(kernel.body):
            if not condition.uses_length:
                continue
            before_end = condition if slope(condition.constant) > 0 else negated(condition)
            newest_if_undelayed = self.whole_steps * self._frames[kernel.output] - 1
            margin, _ = before_end.bounds({time: (newest_if_undelayed, newest_if_undelayed)})
            fall_per_frame = -before_end.constant_stride(time)
            frames_to_spare = margin // fall_per_frame
            delay = max(delay, largest(-frames_to_spare))
        return delay

    def _delay_for_tail_captures(self, kernel: Kernel) -> int:
        """The least delay at which frames that read a captured tail are computed no earlier than that tail."""
        time = kernel.time
        assert time is not None
        delay = _ARBITRARILY_EARLY
        for load, place in placed_loads(kernel.body):
            for capture in self.held.get(load.tensor, ()):
                if not capture.is_tail:
                    continue
                first_reading_frame, _ = place.ranges.get(time, (0, 0))
                is_near_end = slope(first_reading_frame) == rate(kernel.output)
                if not is_near_end:
                    raise refusal(kernel, "its frames depend on the end of the signal")
                # As `Timing.step_of`, before there is one.
                captured_in_step = (capture.last + self._delays[capture.source]) // self._frames[capture.source]
                needed = captured_in_step * self._frames[kernel.output] - first_reading_frame
                delay = max(delay, largest(needed))
        return delay

    def _postpone_intermediates(self) -> None:
        """Stage 3. Delays in a recurrence limit each other, so they start at infinity and fall until none changes."""
        for component in reversed(self.graph.components):
            streamed = [kernel.output for kernel in reversed(component) if kernel.time]
            movable = [tensor for tensor in streamed if tensor not in self._anchors]
            self._delays.update(dict.fromkeys(movable, _ARBITRARILY_LATE))
            has_changed = True
            while has_changed:
                has_changed = False
                for tensor in movable:
                    delay = self._greatest_delay(tensor)
                    if delay != self._delays[tensor]:
                        self._delays[tensor] = delay
                        has_changed = True

    def _greatest_delay(self, tensor: Tensor) -> int:
        """The delay at which the newest frame of step 0 is just the newest that any reader needs in that step."""
        limits = []
        for read in self._reads_from[tensor]:
            reader_delay = self._delays[read.reader]
            if reader_delay < _ARBITRARILY_LATE:
                _, newest_needed = self._frames_read(read, reader_delay)
                limits.append(self._frames[tensor] - 1 - newest_needed)
        return min(limits, default=_ARBITRARILY_LATE)

    def _history(self, tensor: Tensor) -> int:
        """Stage 4. The history must hold the preset frames, what readers reach back to, and a captured tail."""
        first_new = -self._delays[tensor]
        history = self.presets.get(tensor, 0)
        for read in self._reads_from[tensor]:
            oldest_needed, _ = self._frames_read(read, self._delays[read.reader])
            history = max(history, first_new - oldest_needed)
        for capture in self.captures.values():
            if capture.source is tensor and capture.is_tail:
                # Which frames are the last is known only after the whole steps, when some may have passed already.
                first_new_at_end = self.whole_steps * self._frames[tensor] + first_new
                history = max(history, largest(first_new_at_end - capture.start))
        return history

    def warm_up(self, tensor: Tensor) -> int:
        """How many steps must run before step 0 to compute frames of this tensor that are read later.

        In the example, p[0] to p[3] belong to step -1. They are zeros, as a history is at first, so they need no
        warm-up. Padding with any other value would need one step.
        """
        timing = self.timings[tensor]
        kernel = self.graph.producers.get(tensor)
        if kernel is None:
            return 0
        if any(capture.source is tensor for capture in self.captures.values()):
            first_needed = 0  # a capture may copy any frame
        elif timing.history:
            first_needed = _leading_zeros(kernel)
        else:
            return 0  # no step reads what an earlier one computed
        return max(0, -fixed(timing.step_of(first_needed)))


def _leading_zeros(kernel: Kernel) -> int:
    """The n of a kernel of the form `select(t - n >= 0, ..., 0)`. It is 0 for any other kernel."""
    body = kernel.body
    if not isinstance(body, Choice):
        return 0
    pads_with_zeros = isinstance(body.outside, Literal) and not any(body.outside.bits)
    if not pads_with_zeros:
        return 0

    def is_start_guard(condition: Index) -> bool:
        return condition.terms == ((kernel.time, 1),) and not condition.uses_length

    return max((-fixed(guard.constant) for guard in filter(is_start_guard, body.conditions)), default=0)
