"""Finds how many frames of each tensor the input so far settles, for a stream that does not wait for whole hops.

A frame is settled once nothing that may follow can change it: all that it reads is settled, and it lies before the end
of the signal however soon that comes. In the example of `timing`, n frames of x settle n frames of y, and n - 1 of z.
After a stride of 2 the count would rise with every other frame of x, so in general it is a `Staircase`.

An eager stream that holds a part of a hop takes its next step *provisionally*. The step computes the settled frames,
the runtime hands out those of the outputs, and the rings stay where they are. When the hop is whole, the same step is
taken for good. It is the same code, so it gives those frames the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ringlet.kernels.expression import Tensor, conditions_in
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import negated
from ringlet.kernels.length import Length, Size, slope
from ringlet.stream.plan import StreamPlan
from ringlet.stream.reads import Read
from ringlet.stream.staircases import Staircase

# A tensor's settled frames are the least of these, each a function of the frames that one input has had.
Bounds = dict[Tensor, Staircase]


@dataclass(frozen=True)
class Count:
    """Of the `frames` that step s computes, so many are settled: the least of the bounds, less `s * frames`."""

    frames: int
    bounds: tuple[tuple[Tensor, Staircase], ...]


class Settling:
    def __init__(self, plan: StreamPlan) -> None:
        self.plan = plan
        self._inputs = [tensor for tensor in plan.graph.inputs.values() if tensor.time_axis is not None]
        as_given = Staircase(np.zeros(1, np.int64), 1)
        self._bounds: dict[Tensor, Bounds] = {tensor: {tensor: as_given} for tensor in self._inputs}
        for component in plan.graph.components:
            self._settle([kernel for kernel in component if kernel.time])

    def count(self, tensor: Tensor) -> Count:
        timing = self.plan.timings[tensor]
        bounds = self._bounds[tensor]
        return Count(
            timing.frames, tuple((given, bounds[given] + timing.delay) for given in self._inputs if given in bounds)
        )

    def frames_before_start(self, given: Tensor) -> int:
        """How many frames of an input the rehearsals need, to capture what the signal is padded with."""
        needed = [
            int(bound.first_reaching(capture.count))
            for capture in self.plan.head_captures
            if (bound := self._bounds[capture.source].get(given))
        ]
        return max(needed, default=0)

    @cached_property
    def may_gain(self) -> bool:
        """False if no part of a hop ever settles an output frame, as in most per-call models."""
        if len(self._inputs) > 1 or self.plan.rehearsals:
            return True
        (given,) = self._inputs
        hop = self.plan.timings[given].frames
        for output in self.plan.streamed_outputs:
            count = self.count(output)
            ((_, bound),) = count.bounds
            steps = np.arange(bound.period // math.gcd(bound.period, hop))
            if hop > 1 and np.any(bound.at(steps * hop + hop - 1) > steps * count.frames):
                return True
        return False

    @property
    def longest_lag(self) -> int:
        """How far an output can be behind the first input, in frames of that, once the stream has started."""
        given = self._inputs[0]
        lags = [0]
        for output in self.plan.streamed_outputs:
            if bound := self._bounds[output].get(given):
                lags.append(int(np.max(np.arange(bound.period) - bound.values * bound.period // bound.rise)))
        return max(lags)

    def _settle(self, component: list[Kernel]) -> None:
        """The kernels of a recurrence bound each other, so their bounds are lowered until none changes."""
        reads = {kernel: self.plan.analysis.reads[kernel.output] for kernel in component}
        through = {
            kernel: [(read.source, served) for read in reads[kernel] if (served := _frames_served(read))]
            for kernel in component
        }
        self._bounds |= {kernel.output: {} for kernel in component}
        for kernel in component:
            self._bound_by_end(kernel, [read.source for other in component for read in reads[other]])
        has_changed = True
        while has_changed:
            has_changed = False
            for kernel in component:
                for source, served in through[kernel]:
                    for given, bound in list(self._bounds[source].items()):
                        has_changed |= self._lower(kernel.output, given, served.after(bound))

    def _lower(self, tensor: Tensor, given: Tensor, bound: Staircase) -> bool:
        """Tells whether the bound is news."""
        bounds = self._bounds[tensor]
        earlier = bounds.get(given)
        bounds[given] = earlier.minimum(bound) if earlier else bound
        return bounds[given] != earlier

    def _bound_by_end(self, kernel: Kernel, sources: list[Tensor]) -> None:
        """Any input tells how long the signal is at least. One that the kernel waits for anyway is taken."""
        awaited = [given for given in self._inputs if any(given in self._bounds[source] for source in sources)]
        given = max(awaited or self._inputs, key=lambda tensor: self.plan.timings[tensor].frames)
        unit = self.plan.timings[given].frames // self.plan.hop
        shortest_signal = Staircase(np.minimum(np.arange(unit), 1), 1)
        for frames in _frames_before_end(kernel):
            self._lower(kernel.output, given, _however_long(frames).after(shortest_signal))


def _frames_served(read: Read) -> Staircase | None:
    """How many of the reader's frames can make this read, as a function of the source's settled frames.

    None if no frame makes it.
    """
    newest = [read.newest(frame) for frame in range(read.period)]
    if all(frame is None for frame in newest):
        return None
    rise = int(read.index.rate(read.time) * read.period)
    unbounded = min(frame for frame in newest if frame is not None) - rise  # for the frames that do not read
    values = np.array([unbounded if frame is None else frame for frame in newest], np.int64)
    return Staircase.above(values, rise).inverse()


def _frames_before_end(kernel: Kernel) -> Iterator[Size]:
    """How many frames a kernel has, and for each guard such as `T - t >= 0`, how many lie before it flips."""
    time = kernel.time
    assert time is not None
    yield kernel.output.frame_count
    for condition in conditions_in(kernel.body):
        if condition.uses_length:
            before_end = condition if slope(condition.constant) > 0 else negated(condition)
            margin, _ = before_end.bounds({time: (0, 0)})
            yield margin // -before_end.constant_stride(time) + 1


def _however_long(size: Size) -> Staircase:
    """The least that a size can be, as a function of the length that the signal has at least."""
    assert isinstance(size, Length)
    shortfall = int(size.early[size.signal.minimum :].min(initial=0))
    return Staircase.below(size.values, size.gain) + shortfall
