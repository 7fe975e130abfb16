"""How a streamed kernel reads along time, and the hops that this allows. Refusals to stream are made here."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from ringlet.errors import CannotStreamError
from ringlet.kernels.expression import Load, Position, Reduce, Tensor, conditions_in, placed, placed_loads
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import (
    Index,
    Lookup,
    Quotient,
    Ranges,
    Remainder,
    Variable,
    bounds_given,
    decide,
    narrow_ranges,
)
from ringlet.kernels.length import Length, SomeLengthsError, slope, unsteady

_WAY_OUT = "Stream the model per call with `window`, or cut the graph before this node with `outputs`"


def refusal(kernel: Kernel, reason: str) -> CannotStreamError:
    """The error for a kernel that cannot stream, with the ways around it."""
    return CannotStreamError(f"{kernel.origin} cannot stream: {reason}. {_WAY_OUT}")


def rate(tensor: Tensor) -> Fraction:
    """How many frames a streamed tensor has for each frame of the signal."""
    return slope(tensor.frame_count)


@dataclass(frozen=True)
class Read:
    """One load of a streamed tensor, the source, by the kernel that computes another, the reader."""

    reader: Tensor
    source: Tensor
    time: Variable  # counts the reader's frames
    index: Index  # the frame of the source that is read
    ranges: Ranges  # of the variables, where the load stands
    pattern: tuple[Index, ...]  # the conditions for the read that are the same in every step

    @cached_property
    def period(self) -> int:
        """The frames of the reader after which its pattern of reads repeats."""
        atoms = [atom for index in (self.index, *self.pattern) for atom in index.atoms()]
        rates = [atom.inner.rate(self.time) / atom.divisor for atom in atoms if isinstance(atom, Quotient | Remainder)]
        return math.lcm(*(rate.denominator for rate in rates))

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """The oldest and newest frame of the source that the reader's frames from `first` to `last` need."""
        joint_conditions = [condition for condition in self.pattern if len(condition.variables) > 1]
        bounds = [bounds_given(self.index, joint_conditions, ranges) for ranges in self._ranges_over(first, last)]
        return min(low for low, _ in bounds), max(high for _, high in bounds)

    def newest(self, frame: int) -> int | None:
        """The newest frame of the source that one of the reader's needs, or None if that one does not make the read."""
        return self.reach(frame, frame)[1] if self._reading_frames([frame]) else None

    def _reading_frames(self, frames: Iterable[int]) -> list[Ranges]:
        """The ranges of the variables in each of these frames for which the pattern may hold."""
        found: list[Ranges] = []
        for frame in frames:
            ranges = {**self.ranges, self.time: (frame, frame)}
            may_read = all(decide(condition, ranges) is not False for condition in self.pattern)
            if may_read:
                found.append(narrow_ranges(ranges, self.pattern))
        return found

    def _ranges_over(self, first: int, last: int) -> list[Ranges]:
        """Ranges that cover these frames. Where only some frames read, as in upsampling, each of those gets its own."""
        all_frames = {**self.ranges, self.time: (first, last)}
        if not any(self.time in condition.variables for condition in self.pattern):
            return [{**self.ranges, self.time: span} for span in self._spans(first, last)]
        # Reads repeat with a period while moving on, so the oldest is in the first period and the newest in the last.
        frames = range(first, last + 1)
        return self._reading_frames({*frames[: self.period], *frames[-self.period :]}) or [all_frames]

    def _spans(self, first: int, last: int) -> list[tuple[int, int]]:
        """Cuts these frames wherever the index jumps back, as `t - 3 * (t // 4)` does from one window to the next.

        Bounds across such a jump would be too wide, since they take the two terms to be independent.
        """
        falling = [
            atom.inner // atom.divisor
            for atom, factor in self.index.terms
            if isinstance(atom, Quotient) and factor * atom.inner.rate(self.time) < 0
            if atom.inner.variables == {self.time}
        ]
        ends = (quotient.bounds({self.time: (first, last)}) for quotient in falling)
        if first == last or all(low == high for low, high in ends):
            return [(first, last)]
        middle = (first + last) // 2
        return [*self._spans(first, middle), *self._spans(middle + 1, last)]


def reads_of(kernel: Kernel) -> list[Read]:
    """The reads of streamed tensors by a streamed kernel whose captures have been taken out."""
    time = kernel.time
    assert time is not None
    reads = []
    for load, place in placed_loads(kernel.body):
        time_axis = load.tensor.time_axis
        if time_axis is None:
            continue
        frame = load.indices[time_axis]
        if any(isinstance(atom, Lookup) and isinstance(atom.extent, Length) for atom in frame.atoms()):
            raise refusal(kernel, "it picks frames by data, so it may need any of them")
        if frame.rate(time) < 0:
            raise refusal(kernel, "it reads the signal backward, so its first output depends on the last frame")
        if frame.uses_length:
            raise refusal(kernel, "the frames it reads move with the total length, as when signals lie end to end")
        if frame.rate(time) * rate(kernel.output) != rate(load.tensor):
            raise refusal(kernel, "it falls ever further behind or ahead of its input")
        if any(kernel.follows_time(index) for axis, index in enumerate(load.indices) if axis != time_axis):
            raise refusal(kernel, "it reads a different channel in each frame")
        pattern = tuple(condition for condition in place.conditions if not kernel.follows_time(condition))
        reads.append(Read(kernel.output, load.tensor, time, frame, place.ranges, pattern))
    _check_uses_of_length(kernel, time)
    return reads


def _check_uses_of_length(kernel: Kernel, time: Variable) -> None:
    """A stream learns the signal's length only at the end, so only frames near the end may depend on it."""
    for node, place in placed(kernel.body):
        if isinstance(node, Position | Load) and any(index.uses_length for index in node.own_indices):
            first_frame, _ = place.ranges.get(time, (0, 0))
            is_near_end = slope(first_frame) == rate(kernel.output)
            if not is_near_end:
                raise refusal(kernel, "what it computes or reads depends on the signal's total length")
    for condition in conditions_in(kernel.body):
        if not condition.uses_length:
            continue
        # A guard such as `T - t >= 0` flips at a fixed distance from the end. One such as `T - 2*t >= 0` does not.
        drift = condition.rate(time) * rate(kernel.output) + slope(condition.constant)
        is_about_end = isinstance(condition.constant, Length) and condition.stride(time) and not drift
        if not is_about_end:
            raise refusal(kernel, "its padding or its cut moves with the signal's total length")


def check_length_as_number(graph: Graph) -> None:
    for tensor, readers in graph.readers.items():
        if tensor.value is not None and tensor.value.dtype == object:
            raise CannotStreamError(
                f"{readers[0].origin}: it computes with the signal's total length, which a stream does not know until "
                "it ends; stream the model per call with `window`, or cut the graph before this node with `outputs`"
            )


def check_reductions(graph: Graph) -> None:
    """Refuses a graph that reduces along time."""
    for kernel in graph.kernels:
        for node in kernel.body.walk():
            if isinstance(node, Reduce) and any(isinstance(variable.extent, Length) for variable in node.over):
                raise refusal(kernel, "it sums over all of time, which is not known until the signal ends")


def check_offsets(graph: Graph) -> None:
    """Refuses reads that shift to and fro with the signal's length, as behind `SAME` padding with a stride."""
    for kernel in graph.kernels:
        for load, place in placed_loads(kernel.body):
            if kernel.time is None or load.tensor.time_axis is None:
                continue
            frame = load.indices[load.tensor.time_axis]
            oldest, newest = frame.bounds(place.ranges)
            if not frame.uses_length or slope(oldest) or not slope(newest):
                continue
            divided = [atom.inner for atom in frame.atoms() if isinstance(atom, Quotient | Remainder)]
            problem = str(refusal(kernel, "which frames it reads depends on the signal's total length"))
            error = unsteady(problem, [index.constant for index in (frame, *divided)])
            if isinstance(error, SomeLengthsError):
                raise error


def smallest_hop(graph: Graph) -> int:
    """The least number of frames of the signal for which every tensor moves by whole frames in the same pattern."""
    hop = 1
    for kernel in graph.kernels:
        time = kernel.time
        if time is None:
            continue
        output_rate = rate(kernel.output)
        if output_rate <= 0:
            raise refusal(kernel, "the size of its result goes up and down with the signal's length")
        hop = math.lcm(hop, output_rate.denominator)
        atoms = (atom for node in kernel.body.walk() for index in node.own_indices for atom in index.atoms())
        for atom in atoms:
            if isinstance(atom, Quotient | Remainder):
                quotient_rate = atom.inner.rate(time) * output_rate / atom.divisor
                hop = math.lcm(hop, quotient_rate.denominator)
    return hop
