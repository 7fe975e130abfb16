"""Streams one long signal as overlapping pieces, on many workers."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ringlet.api.functions import Arrays
from ringlet.cluster.workers import AHEAD, Workers, check_stopped
from ringlet.errors import RingletError
from ringlet.runtime.tensors import Argument, as_array, check_names
from ringlet.runtime.types import Role
from ringlet.tools.model import OpenModel

# A piece ends at whichever of these it reaches first, unless it would then be mostly overlap.
PIECE_MULTIPLY_ADDS, PIECE_BYTES = 5e9, 4 << 20
_LEAST_OVERLAPS = 10


def refusal_to_cut(model: OpenModel) -> str | None:
    cuts = model.report.get("cuts")
    reason = "its file does not say how; compile it again" if cuts is None else cuts.get("refusal")
    return reason and f"{model.label} cannot be cut into pieces: {reason}"


def run_piece(model: OpenModel, inputs: Arrays, states: Arrays, is_first: bool, is_last: bool) -> Arrays:
    """Gives what the whole stream would give from the end of the overlap on."""
    check_stopped()
    cuts, outputs = model.report["cuts"], model.signature.by_name(Role.OUTPUT)
    with model.program.stream(states) as stream:
        results = stream.push(inputs)
        if is_last:
            results = joined(outputs, [results, stream.flush()])
    if not is_first:
        for name, delay in cuts["delays"].items():
            results[name] = _frames(outputs[name], results[name], cuts["overlap"] * _hop(outputs[name]) - delay, None)
    return {name: results[name] for name in model.output_names}


class CutStream:
    """Has the `push` and `flush` of a stream, whose results come later. Controls are set once, in the first push."""

    def __init__(self, model: OpenModel, workers: Workers, states: Mapping[str, Any]) -> None:
        self._workers, self._cuts = workers, model.report["cuts"]
        self._inputs, self._controls = model.signature.by_name(Role.INPUT), model.signature.by_name(Role.CONTROL)
        self._outputs = {name: model.signature.by_name(Role.OUTPUT)[name] for name in model.output_names}
        known = model.signature.by_name(Role.STATE)
        check_names(states, list(known), "state")
        self._states = {name: as_array(name, value, known[name].dtype) for name, value in states.items()}
        self._settings: Arrays = {}
        self._held = {name: [_empty(argument)] for name, argument in self._inputs.items()}
        self._pending: collections.deque[Any] = collections.deque()
        self._is_first = True
        self._stride = self._steps_per_piece(model.report["multiply_adds"])

    def _steps_per_piece(self, multiply_adds: int) -> int:
        moving = [
            argument for argument in (*self._inputs.values(), *self._outputs.values()) if argument.time_axis is not None
        ]
        size = sum(math.prod(argument.shape) * argument.dtype.itemsize for argument in moving)
        wanted = min(PIECE_MULTIPLY_ADDS / max(multiply_adds, 1), PIECE_BYTES / max(size, 1))
        steps = max(wanted, _LEAST_OVERLAPS * self._cuts["overlap"], self._cuts["shortest"])
        return math.ceil(steps / self._cuts["multiple"]) * self._cuts["multiple"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pending.clear()

    def push(self, inputs: Mapping[str, Any]) -> Arrays:
        check_names(inputs, [*self._inputs, *self._controls], "input")
        for name, value in inputs.items():
            if name in self._controls:
                self._settings[name] = as_array(name, value, self._controls[name].dtype)
            else:
                self._held[name].append(_signal(self._inputs[name], value))
        done, length = [], self._stride + self._cuts["overlap"]
        while self._held_steps() >= length + self._cuts["shortest"]:  # so that the last piece is long enough too
            signals = self._signals()
            self._submit(
                {name: self._steps(name, signal, 0, length) for name, signal in signals.items()}, is_last=False
            )
            self._held = {name: [self._steps(name, signal, self._stride, None)] for name, signal in signals.items()}
            done += self._collect(AHEAD * self._workers.count)
        return joined(self._outputs, done)

    def flush(self) -> Arrays:
        self._submit(self._signals(), is_last=True)
        return joined(self._outputs, self._collect(0))

    def _held_steps(self) -> int:
        return min(
            sum(block.shape[argument.streamed_axis] for block in self._held[name]) // _hop(argument)
            for name, argument in self._inputs.items()
        )

    def _signals(self) -> Arrays:
        return {name: _concatenated(argument, self._held[name]) for name, argument in self._inputs.items()}

    def _steps(self, name: str, signal: np.ndarray, start: int, stop: int | None) -> np.ndarray:
        hop = _hop(self._inputs[name])
        return _frames(self._inputs[name], signal, start * hop, stop and stop * hop)

    def _submit(self, signals: Arrays, is_last: bool) -> None:
        states = self._states if self._is_first else {}
        self._pending.append(self._workers.submit(run_piece, signals | self._settings, states, self._is_first, is_last))
        self._is_first = False

    def _collect(self, most_pending: int) -> list[Arrays]:
        return [self._workers.result(self._pending.popleft()) for _ in range(len(self._pending) - most_pending)]


def joined(outputs: Mapping[str, Argument], parts: list[Arrays]) -> Arrays:
    """An output with no time axis is in the last part, if that ends the stream."""
    if not parts:
        return {name: _empty(argument) for name, argument in outputs.items()}
    return {
        name: parts[-1][name] if argument.time_axis is None else _concatenated(argument, [part[name] for part in parts])
        for name, argument in outputs.items()
    }


def _hop(argument: Argument) -> int:
    return argument.shape[argument.streamed_axis]


def _frames(argument: Argument, array: np.ndarray, start: int, stop: int | None) -> np.ndarray:
    return array[(slice(None),) * argument.streamed_axis + (slice(start, stop),)]


def _empty(argument: Argument) -> np.ndarray:
    """An output without a time axis is empty along its first."""
    axis = 0 if argument.time_axis is None else argument.time_axis
    return np.empty((*argument.shape[:axis], 0, *argument.shape[axis + 1 :]), argument.dtype)


def _concatenated(argument: Argument, arrays: list[np.ndarray]) -> np.ndarray:
    filled = [array for array in arrays if array.shape[argument.streamed_axis]] or arrays[:1]
    return filled[0] if len(filled) == 1 else np.concatenate(filled, argument.time_axis)


def _signal(argument: Argument, value: Any) -> np.ndarray:
    array = as_array(argument.name, value, argument.dtype)
    if array.ndim != len(argument.shape) or _frames(argument, array, 0, 0).shape != _empty(argument).shape:
        sizes = ("time" if axis == argument.time_axis else str(size) for axis, size in enumerate(argument.shape))
        raise RingletError(f"{argument.name!r} must have the shape [{', '.join(sizes)}], not {list(array.shape)}")
    return array
