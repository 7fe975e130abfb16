"""How a streamed kernel reads along time, and the hops that this allows. Refusals to stream are made here."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from ringlet.errors import RingletError
from ringlet.kernels.expression import Load, Position, Reduce, Tensor, conditions_in, placed, placed_loads
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Lookup, Quotient, Ranges, Remainder, Variable, bounds_given, decide, narrow
from ringlet.kernels.length import Length, slope

_WAY_OUT = "Stream the model per call with `window`, or cut the graph before this node with `outputs`"


def refusal(kernel: Kernel, reason: str) -> RingletError:
    return RingletError(f"{kernel.origin} cannot stream: {reason}. {_WAY_OUT}")


def rate(tensor: Tensor) -> Fraction:
    """Frames per frame of the signal."""
    return slope(tensor.shape[tensor.time_axis or 0])


@dataclass(frozen=True)
class Read:
    reader: Tensor
    source: Tensor
    time: Variable
    index: Index
    ranges: Ranges
    pattern: tuple[Index, ...]  # the conditions for the read that are the same in every step

    def reach(self, first: int, last: int) -> tuple[int, int]:
        """The oldest and newest frame of the source that these frames of the reader need."""
        spans = [{**self.ranges, self.time: (first, last)}]
        if any(self.time in each.variables for each in self.pattern):
            frames = ({**self.ranges, self.time: (frame, frame)} for frame in range(first, last + 1))
            read = [each for each in frames if all(decide(condition, each) is not False for condition in self.pattern)]
            spans = [narrow(each, self.pattern) for each in read] or spans
        slanted = [each for each in self.pattern if len(each.variables) > 1]
        lows, highs = zip(*(bounds_given(self.index, slanted, each) for each in spans))
        return min(lows), max(highs)


def reads_of(kernel: Kernel) -> list[Read]:
    """The reads of streamed tensors by a streamed kernel whose captures have been taken out."""
    time, reads = kernel.time, []
    assert time is not None
    for load, place in placed_loads(kernel.body):
        if (axis := load.tensor.time_axis) is None:
            continue
        index = load.indices[axis]
        if any(isinstance(atom, Lookup) for atom in index.atoms()):
            raise refusal(kernel, "it picks frames by data, so it may need any of them")
        if index.rate(time) < 0:
            raise refusal(kernel, "it reads the signal backward, so its first output depends on the last frame")
        if index.uses_length:
            raise refusal(kernel, "which frames it reads depends on the signal's total length")
        if index.rate(time) * rate(kernel.output) != rate(load.tensor):
            raise refusal(kernel, "it falls ever further behind or ahead of its input")
        if any(kernel.follows_time(each) for number, each in enumerate(load.indices) if number != axis):
            raise refusal(kernel, "it reads a different channel in each frame")
        pattern = tuple(each for each in place.conditions if not kernel.follows_time(each))
        reads.append(Read(kernel.output, load.tensor, time, index, place.ranges, pattern))
    _check_positions(kernel, time)
    return reads


def _check_positions(kernel: Kernel, time: Variable) -> None:
    for node, place in placed(kernel.body):
        is_near_end = slope(place.ranges.get(time, (0, 0))[0]) == rate(kernel.output)
        if isinstance(node, Position | Load) and not is_near_end and any(each.uses_length for each in node.own_indices):
            raise refusal(kernel, "what it computes or reads depends on the signal's total length")
    for condition in filter(kernel.follows_time, conditions_in(kernel.body)):
        drift = condition.rate(time) * rate(kernel.output) + slope(condition.constant)
        is_about_end = isinstance(condition.constant, Length) and condition.stride(time) and not drift
        if condition.uses_length and not is_about_end:
            raise refusal(kernel, "its padding or its cut moves with the signal's total length")


def check_reductions(graph: Graph) -> None:
    for kernel in graph.kernels:
        for node in kernel.body.walk():
            if isinstance(node, Reduce) and any(isinstance(variable.extent, Length) for variable in node.over):
                raise refusal(kernel, "it sums over all of time, which is not known until the signal ends")


def smallest_hop(graph: Graph) -> int:
    """The least number of frames of the signal for which every tensor moves by whole frames in the same pattern."""
    hop = 1
    for kernel in graph.kernels:
        if (time := kernel.time) is None:
            continue
        if (speed := rate(kernel.output)) <= 0:
            raise refusal(kernel, "the size of its result goes up and down with the signal's length")
        hop = math.lcm(hop, speed.denominator)
        for atom in (atom for node in kernel.body.walk() for index in node.own_indices for atom in index.atoms()):
            if isinstance(atom, Quotient | Remainder):
                hop = math.lcm(hop, (atom.inner.rate(time) * speed / atom.divisor).denominator)
    return hop
