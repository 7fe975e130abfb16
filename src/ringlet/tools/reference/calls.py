"""Calls a model as the streaming contract says: once on the whole signal, or once per hop with its states fed back."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ringlet.tools.reference.expectation import Arrays, ReferenceFailedError, Trial

Call = Callable[[Arrays], Arrays]
SUPPLIED = ("attention_mask", "position_ids")  # inputs that a stream makes itself beside a state that grows
_LENGTH_NAME = re.compile(r"(^|[^a-z])(len|length)s?$", re.IGNORECASE)  # of one that it makes for a padding mask


def may_be_supplied(name: str) -> bool:
    return name in SUPPLIED or bool(_LENGTH_NAME.search(name))


@dataclass(frozen=True)
class Supplied:
    dtype: np.dtype
    rank: int


@dataclass(frozen=True)
class State:
    update: str
    dtype: np.dtype
    shape: tuple[int | None, ...]  # None where the file leaves a size open and `shapes` does not fix it


@dataclass(frozen=True)
class Convention:
    outputs: Sequence[str]
    time: Mapping[str, int] = field(default_factory=dict)
    hops: Mapping[str, int] = field(default_factory=dict)
    windows: Mapping[str, int] = field(default_factory=dict)  # empty for one call
    states: Mapping[str, State] = field(default_factory=dict)
    supplied: Mapping[str, Supplied] = field(default_factory=dict)


def cut(array: np.ndarray, axis: int, start: int, stop: int | None) -> np.ndarray:
    return array[(slice(None),) * axis + (slice(start, stop),)]


def drive(call: Call, convention: Convention, trial: Trial) -> Arrays:
    """The outputs of the one call, or those of all calls stacked on a new first axis."""
    feeds, entries = dict(trial.arrays), []
    for step, frames in enumerate(_frames(convention, trial.arrays)):
        feeds |= frames | trial.changes.get(step, {})
        if step == 0:
            empty, growing = _empty_states(call, convention, feeds)
            feeds = empty | feeds
        past = max((feeds[name].shape[axis] for name, axis in growing.items()), default=0)
        results = call(feeds | _supplied(convention, feeds, past))
        entries.append({name: results[name] for name in convention.outputs})
        if convention.windows:
            for name, state in convention.states.items():
                tail = tuple(slice(None if size is None else -size, None) for size in state.shape)
                feeds[name] = np.asarray(results[state.update][tail])
    if not convention.windows:
        return entries[0]
    for name in convention.outputs:
        if len({entry[name].shape for entry in entries}) > 1:
            raise ReferenceFailedError(
                f"the shape of {name!r} changes from call to call, which no stream's output does"
            )
    return {name: np.stack([entry[name] for entry in entries]) for name in convention.outputs}


def _frames(convention: Convention, arrays: Arrays) -> list[Arrays]:
    """What each call gets of the signals. They have zeros before their start, and up to a whole hop after their end."""
    time, hops, windows = convention.time, convention.hops, convention.windows
    if not windows:
        return [{}]
    steps = max(-(-arrays[name].shape[axis] // hops[name]) for name, axis in time.items())
    padded = {}
    for name, axis in time.items():
        widths = [(0, 0)] * arrays[name].ndim
        widths[axis] = (windows[name] - hops[name], steps * hops[name] - arrays[name].shape[axis])
        padded[name] = np.pad(arrays[name], widths)
    return [
        {
            name: cut(padded[name], axis, step * hops[name], step * hops[name] + windows[name])
            for name, axis in time.items()
        }
        for step in range(steps)
    ]


def _empty_states(call: Call, convention: Convention, feeds: Arrays) -> tuple[Arrays, dict[str, int]]:
    """Zeros for each state, and the axis of each one that grows. An open size is 0 if it grows, and otherwise 1."""
    states = convention.states
    zeros = {name: np.zeros([size or 1 for size in state.shape], state.dtype) for name, state in states.items()}
    growing = {}
    if any(None in state.shape for state in states.values()):
        results = call(feeds | zeros | _supplied(convention, feeds, past=1))
        for name, state in states.items():
            for axis, (size, updated) in enumerate(zip(state.shape, results[state.update].shape)):
                if size is None and updated > 1:
                    zeros[name], growing[name] = cut(zeros[name], axis, 0, 0), axis
    return zeros, growing


def _supplied(convention: Convention, feeds: Arrays, past: int) -> Arrays:
    if not convention.supplied:
        return {}
    name, axis = next(iter(convention.time.items()))
    total = past + feeds[name].shape[axis]
    batch = len(feeds[name]) if axis else 1
    rows = dict(zip(SUPPLIED, (np.ones(total), np.arange(past, total))))
    return {
        name: (np.tile(rows[name], (batch, 1)) if name in rows else np.full([1] * each.rank, total)).astype(each.dtype)
        for name, each in convention.supplied.items()
    }
