"""Finds where an ONNX model that cannot stream as a whole could be cut, so that its start or its end does."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ringlet.compiler.interface import Interface
from ringlet.compiler.settings import Settings, input_tensors, settle
from ringlet.compiler.source import MAIN
from ringlet.compiler.streams import stream_entry
from ringlet.errors import RefusalError
from ringlet.frontend.onnx.planning import reached_by, values_read
from ringlet.kernels.length import fixed
from ringlet.model.operation import Operation

_TRIAL_LENGTHS = (2048, 4096)  # which show the time axis of an inner tensor


@dataclass(frozen=True)
class Tail:
    """An inner tensor from which on the model streams."""

    name: str
    shape: tuple[int | None, ...]  # with None along time

    @property
    def time_axis(self) -> int:
        return self.shape.index(None)


@dataclass(frozen=True)
class StreamableParts:
    head: list[str]  # the tensors up to which the model streams
    tail: Tail | None


def streamable_parts(interface: Interface) -> StreamableParts:
    """Each is found by bisection, since what streams still does with fewer nodes."""
    settings = settle(interface)
    if settings.mode != "sequence":
        return StreamableParts([], None)
    operations = reached_by(interface.plan(interface.outputs).operations, list(settings.time))

    def is_refused(last: int) -> bool:
        return not _head_streams(interface, settings, operations[: last + 1], operations[last + 1 :])

    count = bisect.bisect_left(range(len(operations)), True, key=is_refused)
    if count == len(operations):
        return StreamableParts([], None)
    culprit = operations[count]
    blocked = [culprit, *reached_by(operations[count + 1 :], culprit.outputs)]
    free = [operation for operation in operations if operation not in blocked]
    if not _head_streams(interface, settings, free, blocked):  # another branch has a culprit of its own
        free, blocked = operations[:count], operations[count:]
    return StreamableParts(_crossing(free, blocked, interface.outputs), _tail(interface, settings, operations, count))


def _crossing(before: Sequence[Operation], after: Sequence[Operation], outputs: Sequence[str]) -> list[str]:
    """What the first operations give to the others, or to the caller."""
    needed = {*outputs, *(name for operation in after for name in values_read(operation))}
    return [name for operation in before for name in operation.outputs if name in needed]


def _streams(interface: Interface, **changes: Any) -> bool:
    try:
        stream_entry(Interface(interface.source, replace(interface.options, hop=None, **changes)), MAIN)
    except RefusalError:
        return False
    return True


def _head_streams(
    interface: Interface, settings: Settings, before: Sequence[Operation], after: Sequence[Operation]
) -> bool:
    outputs = tuple(_crossing(before, after, interface.outputs))
    return not outputs or _streams(interface, outputs=outputs, time=settings.time)


def _tail(interface: Interface, settings: Settings, operations: Sequence[Operation], culprit: int) -> Tail | None:
    """The first tensor after the culprit that all of the signal passes through, and from which the rest streams."""
    last_read = {name: number for number, operation in enumerate(operations) for name in values_read(operation)}
    last_read |= dict.fromkeys(interface.outputs, len(operations))
    alive = set(settings.time)
    names: list[str] = []
    for number, operation in enumerate(operations):
        alive = {name for name in (*alive, *operation.outputs) if last_read.get(name, -1) > number}
        if number >= culprit and len(alive) == 1 and alive.isdisjoint(interface.outputs):
            names += alive
    candidates = _with_shapes(interface, settings, list(dict.fromkeys(names)))
    controls = [name for name in settings.inputs if name not in settings.time]

    def streams(tail: Tail) -> bool:
        shapes = {**interface.options.shapes, tail.name: tail.shape}
        return _streams(interface, inputs=(tail.name, *controls), shapes=shapes, time={tail.name: tail.time_axis})

    first = bisect.bisect_left(candidates, True, key=streams)
    return candidates[first] if first < len(candidates) else None


def _with_shapes(interface: Interface, settings: Settings, names: list[str]) -> list[Tail]:
    """Those tensors that have one axis which follows the signal's length."""
    inputs = [input_tensors(interface, settings, dict.fromkeys(settings.time, length)) for length in _TRIAL_LENGTHS]
    short, long = (interface.graph_if_fits(given, names) for given in inputs)
    if short is None or long is None:
        return []
    tails = []
    for name in names:
        sizes = zip(short.outputs[name].shape, long.outputs[name].shape)
        shape = tuple(fixed(size) if size == other else None for size, other in sizes)
        if shape.count(None) == 1:
            tails.append(Tail(name, shape))
    return tails
