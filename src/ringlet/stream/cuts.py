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
from ringlet.kernels.index import Index, Quotient, Remainder, negated
from ringlet.kernels.length import Length, fixed, largest, slope
from ringlet.stream.captures import Capture
from ringlet.stream.plan import StreamPlan
from ringlet.stream.reads import Read, rate


@dataclass(frozen=True)
class Cuts:
    """The rules for cutting a signal so that the pieces give the same results as the whole."""

    overlap: int  # the steps at the start of a piece whose results are dropped
    multiple: int  # pieces start at multiples of this many steps
    shortest: int  # the fewest steps that a piece may have
    delays: dict[str, int]  # of the streamed outputs, in their own frames


def find_cuts(plan: StreamPlan) -> Cuts:
    """The rules for a stream. Raises the reason if its outputs never forget how the signal began."""
    right_from = _times_of_forgetting(plan)

    def steps_until_right(tensor: Tensor, frames_behind: int) -> int:
        first_right_frame = right_from.get(tensor, 0) * rate(tensor)
        return math.ceil((first_right_frame + frames_behind) / plan.timings[tensor].frames)

    def steps_for_tail(capture: Capture) -> int:
        frames_in_whole_steps = plan.analysis.whole_steps * plan.timings[capture.source].frames
        return steps_until_right(capture.source, largest(frames_in_whole_steps - capture.start))

    outputs = {name: tensor for name, tensor in plan.graph.outputs.items() if tensor.time_axis is not None}
    delays = {name: plan.timings[tensor].delay for name, tensor in outputs.items()}
    overlap = max([0, *(steps_until_right(tensor, delays[name]) for name, tensor in outputs.items())])

    lengths = list(_lengths(plan))
    period = math.lcm(plan.hop, *(length.period * divisor for length, divisor in lengths))

    irregular_lengths = [len(length.early) for length, _ in lengths]
    fewest_frames = max([plan.signal.minimum, math.ceil(plan.startup_latency), *irregular_lengths])
    tail_steps = [steps_for_tail(capture) for capture in plan.analysis.captures.values() if capture.is_tail]
    shortest = max([math.ceil(fewest_frames / plan.hop) + 1, *tail_steps])
    return Cuts(overlap, period // plan.hop, shortest, delays)


def _times_of_forgetting(plan: StreamPlan) -> dict[Tensor, Fraction]:
    """The time from which each streamed tensor is right, in frames of the signal."""
    times: dict[Tensor, Fraction] = {}
    captures = plan.analysis.captures
    # The tensors without a time axis that depend on where the signal began, each with the reason.
    tied = {tensor: "it uses the signal's first frames" for tensor, capture in captures.items() if not capture.is_tail}
    for component in plan.graph.components:
        timeless = [kernel for kernel in component if not kernel.time and kernel.output not in captures]
        for kernel in timeless:
            for node in kernel.body.walk():
                if reason := _tie(kernel, node, tied):
                    tied.update((member.output, reason) for member in component)
                    break

        streamed = {kernel.output: kernel for kernel in component if kernel.time}
        oldest_offsets = [(read, plan.span(read)[0]) for tensor in streamed for read in plan.analysis.reads[tensor]]
        recurrent = [streamed[read.reader] for read, offset in oldest_offsets if read.source in streamed and offset < 0]
        if recurrent:
            raise RingletError(f"{recurrent[0].origin} is recurrent, so each result depends on all before it")
        for tensor, kernel in streamed.items():
            times[tensor] = _first_steady_frame(kernel, plan.timings[tensor].frames, tied) / rate(tensor)
        _wait_for_sources(times, oldest_offsets)

    tied_outputs = [(name, tied[tensor]) for name, tensor in plan.graph.outputs.items() if tensor in tied]
    if tied_outputs:
        name, reason = tied_outputs[0]
        raise RingletError(f"the output {name!r} needs the whole signal: {reason}")
    return times


def _wait_for_sources(times: dict[Tensor, Fraction], oldest_offsets: list[tuple[Read, Fraction]]) -> None:
    """Raises each reader's time until the oldest frame that it reads then is right."""
    has_changed = True
    while has_changed:
        has_changed = False
        for read, offset in oldest_offsets:
            time = times.get(read.source, 0) - offset
            if time > times[read.reader]:
                times[read.reader] = time
                has_changed = True


def _first_steady_frame(kernel: Kernel, period: int, tied: dict[Tensor, str]) -> int:
    """The frame from which a kernel's own body no longer depends on where the signal began."""
    time = kernel.time
    assert time is not None
    guards = {guard for guard in conditions_in(kernel.body) if guard.rate(time) and not guard.uses_length}
    rising_guards = [guard if guard.rate(time) > 0 else negated(guard) for guard in guards]

    def is_steady(frame: int) -> bool:
        one_period = {time: (frame, frame + period - 1)}
        return all(fixed(guard.bounds(one_period)[0]) >= 0 for guard in rising_guards)

    limit = 1
    while not is_steady(limit):
        limit *= 2
    first = bisect.bisect_left(range(limit), True, key=is_steady)
    for node, place in _past_the_start(kernel, kernel.body, EVERYWHERE):
        if not isinstance(node, Choice) and (reason := _tie(kernel, node, tied)):
            _, last = place.ranges.get(time, (0, time.extent))
            if isinstance(last, Length):
                raise RingletError(f"{kernel.origin} never forgets where the signal began: {reason}")
            first = max(first, last + 1)
    return first


def _past_the_start(kernel: Kernel, node: Expression, place: Place) -> Iterator[tuple[Expression, Place]]:
    """All in an expression but the branches that only guards at the start lead to."""
    yield node, place
    if isinstance(node, Choice):
        children = [(lookup, place) for lookup in node.lookups]
        inside, outside = place.branches(node.conditions)
        # In the end a falling condition fails for good, and a rising one holds for good.
        least_drift = min(0 if condition.uses_length else _drift(kernel, condition) for condition in node.conditions)
        if least_drift >= 0:
            children.append((node.inside, inside))
        if least_drift <= 0:
            children.append((node.outside, outside))
    else:
        children = [(child, place) for child in node.children]
    for child, child_place in children:
        yield from _past_the_start(kernel, child, child_place)


def _tie(kernel: Kernel, node: Expression, tied: dict[Tensor, str]) -> str | None:
    """Why this node would give something else if the signal had started earlier, or None if it would not."""
    if isinstance(node, Load) and node.tensor.time_axis is not None:
        return None
    if isinstance(node, Load) and node.tensor in tied:
        return tied[node.tensor]
    return "it counts frames from the start" if any(_drift(kernel, index) for index in node.own_indices) else None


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
            for part in (index, *(atom.inner for atom in divided)):
                if isinstance(part.constant, Length):
                    yield part.constant, divisor
