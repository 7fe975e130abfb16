"""Signals with structure, and a judge that holds each frame of a result against float64."""

import functools
import os

import numpy as np
import pytest

from ringlet.tools.reference.calls import Convention, drive
from ringlet.tools.reference.expectation import Trial
from ringlet.tools.reference.float64 import Float64Evaluator

DENORMAL = np.finfo(np.float32).smallest_normal
_DISTURBED_EVALUATIONS = 8
_MARGIN = 4  # over what disturbed evaluations lose, which is already many times what one rounding does


def seeds(count, slow=0):
    """The first few and some more for the slow tests, or those that RINGLET_TEST_SEEDS gives as START:STOP."""
    if chosen := os.environ.get("RINGLET_TEST_SEEDS"):
        return list(range(*map(int, chosen.split(":"))))
    return [*range(count), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(count, count + slow))]


def _stretches(random, choices, length):
    """A value for each frame, which stays for a while."""
    changes = np.cumsum(random.random(length) < 6 / (length + 6))
    return random.choice(choices, length + 1)[changes]


def steady(random, shape):
    return random.standard_normal(shape).astype(np.float32)


def onset(random, shape):
    """Silence, a sound, and silence again."""
    start, stop = np.sort(random.integers(0, shape[-1] + 1, 2))
    frames = np.arange(shape[-1])
    return np.where((start <= frames) & (frames <= stop), steady(random, shape), np.float32(0))


def wide_range(random, shape):
    return steady(random, shape) * _stretches(random, np.float32([1e-7, 1e-4, 1e-2, 1, 100]), shape[-1])


def clicks(random, shape):
    return np.where(random.random(shape) < 0.05, 30 * steady(random, shape), np.float32(0))


def small_integers(random, shape):
    return random.integers(-4, 5, shape).astype(np.float32)


SIGNALS = (steady, onset, wide_range, clicks, small_integers)  # each has time as its last axis


def at_limits(random, shape, dtype):
    """The ends of a type's range and their neighbours, among ordinary values."""
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        magnitudes = [0, limits.smallest_normal, 1e-20, limits.eps, 0.5, 1, 20, 87, 89, 2**24, 2**31, 1e19, limits.max]
        special, ordinary = np.array([*magnitudes, *np.negative(magnitudes)], dtype), 3 * steady(random, shape)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        special = np.array([low, low + 1, high - 1, high, high // 2, high // 2 + 1, 0, 1], dtype)
        ordinary = random.integers(max(low, -9), 10, shape)
    return np.where(random.random(shape) < 0.6, random.choice(special, shape), ordinary.astype(dtype))


def in_float64(model, inputs, convention=None, changes=None):
    """A function that gives the model's results in float64, or for a seed with every rounding disturbed."""
    names, evaluator = [value.name for value in model.graph.output], Float64Evaluator(model)

    @functools.cache
    def evaluate(seed=None):
        run = evaluator.runner(seed)
        trial = Trial(inputs, changes or {})
        return drive(lambda feeds: dict(zip(names, run(names, feeds))), convention or Convention(names), trial)

    return evaluate


def _frame_peaks(values, axis):
    others = tuple(other for other in range(values.ndim) if other != axis)
    return np.abs(values).max(others, keepdims=True, initial=0)


def assert_frames_close(got, evaluate, axes, tolerance=1e-4):
    """Each frame is within a fraction of its own magnitude, or of what rounding does to it where large terms cancel.

    So silence must be exactly zero, and so must be all that is not a float.
    """
    assert got.keys() == evaluate().keys()
    for name, exact in evaluate().items():
        assert got[name].shape == exact.shape, name
        if exact.dtype.kind != "f":
            np.testing.assert_array_equal(got[name], exact, err_msg=name, strict=True)
            continue
        error, allowed = np.abs(got[name] - exact), tolerance * _frame_peaks(exact, axes[name]) + DENORMAL
        for seed in range(_DISTURBED_EVALUATIONS):
            if (error <= allowed).all():
                break
            allowed = np.maximum(allowed, _MARGIN * _frame_peaks(evaluate(seed)[name] - exact, axes[name]))
        for at in map(tuple, np.argwhere(~(error <= allowed))):
            raise AssertionError(f"{name}{list(map(int, at))} is {got[name][at]}, not {exact[at]}")
