"""Seeded signals for a model's inputs, and ways to feed whole arrays to it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ringlet.tools.model import OpenModel
from ringlet.tools.reference.calls import cut
from ringlet.tools.reference.expectation import Arrays, Trial

_NOISE_DEVIATION = 0.3
_LEVELS = (1, 1, 1, 1e-3, 1e-3, 0, 0, 1)  # of equal parts of a signal: loud, quiet, silent, and an onset


def noise(random: np.random.Generator, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Narrow integers are samples or pixels and span their range; wide ones may be indices, so they are 0 or 1."""
    if dtype.kind == "f":
        return np.asarray(random.normal(0, _NOISE_DEVIATION, shape)).astype(dtype)
    if dtype.kind != "b" and dtype.itemsize <= 2:
        return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)).astype(dtype)
    return np.asarray(random.integers(0, 2, shape)).astype(dtype)


def ticks_per_step(model: OpenModel) -> int:
    """A tick is the shortest time in which every streamed input has a whole number of frames."""
    return math.gcd(*model.hops.values())


def length_in_ticks(model: OpenModel, arrays: Mapping[str, np.ndarray]) -> int | None:
    """That of the first streamed input among the arrays."""
    for name in (name for name in model.hops if name in arrays):
        return arrays[name].shape[model.time_axes[name]] * ticks_per_step(model) // model.hops[name]
    return None


def filled_with_noise(
    model: OpenModel, given: Mapping[str, np.ndarray], ticks: int, seed: int, fullness: float = 1
) -> Arrays:
    """The given arrays, and noise for every other input but the states.

    A size with a range is that of a given axis with the same range. Otherwise it lies so far up its range.
    """
    random, arrays = np.random.default_rng(seed), dict(given)
    given_sizes = {
        sizes: given[name].shape[axis]
        for name in given.keys() & model.inputs.keys()
        for axis, sizes in model.ranges(name).items()
        if axis < given[name].ndim
    }
    for name, target in model.inputs.items():
        if name in given or name in model.states:
            continue
        allowed = target.shape if model.streams else model.call_shape(name)
        shape = [size if isinstance(size, int) else 0 for size in allowed]
        for axis, sizes in model.ranges(name).items():
            shape[axis] = given_sizes.get(sizes, sizes[round(fullness * (len(sizes) - 1))])
        if target.time_axis is not None:
            shape[target.time_axis] = ticks * model.hops[name] // ticks_per_step(model)
        arrays[name] = noise(random, shape, np.dtype(target.dtype))
        if name == "attention_mask" and target.time_axis is not None:  # noise could hide everything from a frame
            arrays[name] = np.ones_like(arrays[name])
    return arrays


def with_levels(signal: np.ndarray, axis: int) -> np.ndarray:
    """Floats get quiet and silent parts, where an error that comes from louder frames stands out."""
    if signal.dtype.kind != "f":
        return signal
    frames = signal.shape[axis]
    levels = np.take(_LEVELS, np.arange(frames) * len(_LEVELS) // frames).astype(signal.dtype)
    return signal * levels.reshape(-1, *[1] * (signal.ndim - 1 - axis))


def between(model: OpenModel, arrays: Mapping[str, np.ndarray], start: int, stop: int | None) -> Arrays:
    """The arrays with each signal cut to these ticks."""
    result = dict(arrays)
    for name, hop in model.hops.items():
        unit, axis = hop // ticks_per_step(model), model.time_axes[name]
        result[name] = cut(arrays[name], axis, start * unit, None if stop is None else stop * unit)
    return result


def ragged_cuts(model: OpenModel, ticks: int, seed: int) -> list[int]:
    """Cuts that leave empty chunks, single frames, parts of hops, whole hops and many hops."""
    random, step, cuts = np.random.default_rng(seed), ticks_per_step(model), [0]
    sizes = itertools.cycle([1, step, 1, 3 * step, step, max(ticks // 8, 1)])
    while (position := cuts[-1] + int(random.integers(0, next(sizes), endpoint=True))) < ticks:
        cuts.append(position)
    return cuts


def results_of(model: OpenModel, trial: Trial, cuts: Sequence[int] = ()) -> Arrays:
    """One call, or a stream that is pushed the chunks between the cuts, flushed and joined."""
    if not model.streams:
        results = model.program.run(trial.arrays)
        return {name: results[name] for name in model.output_names}
    pieces = pieces_of(model, trial, cuts)
    return {
        name: pieces[-1][name]
        if output.axis is None
        else np.concatenate([piece[name] for piece in pieces], output.axis)
        for name, output in model.outputs(None).items()
    }


def pieces_of(model: OpenModel, trial: Trial, cuts: Sequence[int]) -> list[Arrays]:
    """What each push gives, and the flush. The signal is also cut wherever a control changes."""
    pushed = {name: array for name, array in trial.arrays.items() if name not in model.states}
    changes = {step * ticks_per_step(model): controls for step, controls in trial.changes.items()}
    starts, pieces = sorted([0, *cuts, *changes]), []
    with model.program.stream({name: trial.arrays[name] for name in model.states if name in trial.arrays}) as stream:
        for start, stop in zip(starts, [*starts[1:], None]):
            pushed |= changes.get(start, {})
            pieces.append(stream.push(between(model, pushed, start, stop)))
        return [*pieces, stream.flush()]
