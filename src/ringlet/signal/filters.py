"""Filters along time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringlet.operators import filters
from ringlet.operators.checks import require
from ringlet.signal.block import LARGEST, Block, block, finite_array, vector

_MOST_SECTIONS = 64


@block
def fir(taps: Sequence[float]) -> Block:
    """A causal filter, `y[t] = sum(taps[k] * x[t - k])` with zeros before the start, as `scipy.signal.lfilter`."""
    values = vector("taps", taps, LARGEST)
    return Block("fir", [values], 256 * len(values), [1], lambda builder, x: filters.polyphase(builder, x, values))


@block
def resample(from_rate: int, to_rate: int) -> Block:
    """Changes the sample rate as `scipy.signal.resample_poly` does, which is librosa's "polyphase"."""
    require(
        all(isinstance(rate, int | np.integer) and rate > 0 for rate in (from_rate, to_rate)),
        "rates are positive whole numbers",
    )
    up, down = (int(rate) // math.gcd(from_rate, to_rate) for rate in (to_rate, from_rate))
    require(max(up, down) <= LARGEST, f"the ratio {up}/{down} is too fine; the limit is {LARGEST} on each side")
    return Block(
        "resample",
        [up, down],
        256 * 20 * max(1, down / up),
        [1],
        lambda builder, x: filters.resample(builder, x, up, down),
    )


@block
def iir(sections: Any) -> Block:
    """Second-order sections, each `[b0, b1, b2, a0, a1, a2]`, from rest, as `scipy.signal.sosfilt`."""
    rows = np.atleast_2d(finite_array(sections))
    require(
        rows.ndim == 2 and rows.shape[1] == 6 and 0 < len(rows) <= _MOST_SECTIONS and rows[:, 3].all(),
        f"`sections` must be 1 to {_MOST_SECTIONS} rows of finite numbers [b0, b1, b2, a0, a1, a2], with no a0 of 0",
    )
    rows = rows / rows[:, 3:4]
    return Block("iir", [rows], 256 * 5 * len(rows), [1], lambda builder, x: filters.biquads(builder, x, rows))
