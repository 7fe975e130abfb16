"""Finds whether a signal can be cut into pieces that are streamed apart, and by how much they must overlap.

A stream that starts in the middle of a signal takes that place for the start. Each tensor is wrong at first, and
right from the time at which it reads only right frames and no guard at the start matters any more.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from ringlet.errors import RingletError
from ringlet.kernels.expression import EVERYWHERE, Choice, Expression, Load, Place, Tensor, conditions_in
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Quotient, Remainder
from ringlet.kernels.length import Length, fixed, largest, slope
from ringlet.stream.plan import StreamPlan
from ringlet.stream.reads import rate


@dataclass(frozen=True)
class Cuts:
    overlap: int  # the steps at the start of a piece whose results are dropped
    multiple: int  # pieces start at multiples of this many steps
    shortest: int  # the fewest steps that a piece may have
    delays: dict[str, int]  # of the streamed outputs, in their own frames


def find_cuts(plan: StreamPlan) -> Cuts:
    """Raises the reason if the outputs never forget how the signal began."""
    right_from = _times_of_forgetting(plan)
    streamed = {name: each for name, each in plan.graph.outputs.items() if each.time_axis is not None}

    def steps_until_right(tensor: Tensor, behind: int) -> int:
        return math.ceil((right_from.get(tensor, 0) * rate(tensor) + behind) / plan.timings[tensor].frames)

    delays = {name: plan.timings[each].delay for name, each in streamed.items()}
    overlap = max([0, *(steps_until_right(each, delays[name]) for name, each in streamed.items())])
    tails = [
        steps_until_right(
            each.source, largest(plan.analysis.whole_steps * plan.timings[each.source].frames - each.start)
        )
        for each in plan.analysis.captures.values()
        if each.is_tail
    ]
    lengths = list(_lengths(plan))
    frames = max([plan.signal.minimum, math.ceil(plan.startup_latency), *(len(each.early) for each, _ in lengths)])
    period = math.lcm(plan.hop, *(each.period * divisor for each, divisor in lengths))
    return Cuts(overlap, period // plan.hop, max([math.ceil(frames / plan.hop) + 1, *tails]), delays)


def _times_of_forgetting(plan: StreamPlan) -> dict[Tensor, Fraction]:
    """In frames of the signal."""
    times, captures = dict[Tensor, Fraction](), plan.analysis.captures
    tied = {tensor: "it uses the signal's first frames" for tensor, each in captures.items() if not each.is_tail}
    for group in plan.graph.groups:
        streamed = {kernel.output: kernel for kernel in group if kernel.time}
        for kernel in (each for each in group if not each.time and each.output not in captures):
            if reason := next(filter(None, (_tie(kernel, node, tied) for node in kernel.body.walk())), None):
                tied.update((each.output, reason) for each in group)
        lows = [(read, plan.span(read)[0]) for tensor in streamed for read in plan.analysis.reads[tensor]]
        for read in (read for read, low in lows if read.source in streamed and low < 0):
            raise RingletError(f"{streamed[read.reader].origin} is recurrent, so each result depends on all before it")
        for tensor, kernel in streamed.items():
            times[tensor] = _first_steady_frame(kernel, plan.timings[tensor].frames, tied) / rate(tensor)
        before = None
        while before != (before := [times[tensor] for tensor in streamed]):
            for read, low in lows:
                times[read.reader] = max(times[read.reader], times.get(read.source, 0) - low)
    for name in (name for name, tensor in plan.graph.outputs.items() if tensor in tied):
        raise RingletError(f"the output {name!r} needs the whole signal: {tied[plan.graph.outputs[name]]}")
    return times


def _first_steady_frame(kernel: Kernel, period: int, tied: dict[Tensor, str]) -> int:
    time = kernel.time
    assert time is not None
    guards = {each for each in conditions_in(kernel.body) if each.rate(time) and not each.uses_length}
    rising = [each if each.rate(time) > 0 else -each - 1 for each in guards]

    def is_steady(frame: int) -> bool:
        return all(fixed(each.bounds({time: (frame, frame + period - 1)})[0]) >= 0 for each in rising)

    limit = 1
    while not is_steady(limit):
        limit *= 2
    first = bisect.bisect_left(range(limit), True, key=is_steady)
    for node, place in _past_the_start(kernel, kernel.body, EVERYWHERE):
        if not isinstance(node, Choice) and (reason := _tie(kernel, node, tied)):
            last = place.ranges.get(time, (0, time.extent))[1]
            if isinstance(last, Length):
                raise RingletError(f"{kernel.origin} never forgets where the signal began: {reason}")
            first = max(first, last + 1)
    return first


def _past_the_start(kernel: Kernel, node: Expression, place: Place) -> Iterator[tuple[Expression, Place]]:
    """All in an expression but the branches that only guards at the start lead to."""
    yield node, place
    children = [(child, place) for child in node.children]
    if isinstance(node, Choice):
        speeds = [0 if each.uses_length else _drift(kernel, each) for each in node.conditions]
        inside, outside = zip(node.children[-2:], place.branches(node.conditions))
        children[-2:] = [outside] if min(speeds) < 0 else [inside] if min(speeds) > 0 else [inside, outside]
    for child, child_place in children:
        yield from _past_the_start(kernel, child, child_place)


def _tie(kernel: Kernel, node: Expression, tied: dict[Tensor, str]) -> str | None:
    """Why this node would give something else if the signal had started earlier."""
    if isinstance(node, Load) and node.tensor.time_axis is not None:
        return None
    if isinstance(node, Load) and node.tensor in tied:
        return tied[node.tensor]
    return "it counts frames from the start" if any(_drift(kernel, each) for each in node.own_indices) else None


def _drift(kernel: Kernel, index: Index) -> Fraction:
    """How far an index moves for each frame by which the signal starts earlier."""
    total = slope(index.constant)
    for atom, factor in index.terms:
        if isinstance(atom, Quotient):
            total += factor * _drift(kernel, atom.inner) / atom.divisor
        elif atom is kernel.time:
            total += factor * rate(kernel.output)
    return total


def _lengths(plan: StreamPlan) -> Iterator[tuple[Length, int]]:
    """Each size that depends on the signal's length, with all that it may be divided by."""
    yield from ((size, 1) for tensor in plan.timings for size in tensor.shape if isinstance(size, Length))
    for kernel in plan.graph.kernels:
        for index in {index for node in kernel.body.walk() for index in node.own_indices if index.uses_length}:
            divided = [atom for atom in index.atoms() if isinstance(atom, Quotient | Remainder)]
            divisor = math.prod(atom.divisor for atom in divided if atom.inner.uses_length)
            constants = (each.constant for each in (index, *(atom.inner for atom in divided)))
            yield from ((each, divisor) for each in constants if isinstance(each, Length))
