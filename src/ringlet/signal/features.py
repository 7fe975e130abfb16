"""From spectra to features and decisions."""

from __future__ import annotations

import math

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import (
    BOOL,
    FLOAT32,
    Expression,
    Tensor,
    apply,
    reduce_over,
)
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed
from ringlet.kernels.scan import scan
from ringlet.operators import filters, movement
from ringlet.operators.checks import require
from ringlet.signal.block import Block, block, check_counts, check_numbers


@block
def magnitude(power: float = 1) -> Block:
    """From a spectrum to [..., bins, frames]: its absolute value, raised to a power."""
    check_numbers(power=power)
    require(power > 0, f"`power` must be positive, not {power}")
    power = float(power)

    def lower(builder: Builder, spectrum: Tensor) -> Tensor:
        require(spectrum.shape[-1] == 2, f"its input must be [..., 2], not {list(spectrum.shape)}")

        def element(*at: Index) -> Expression:
            real, imaginary = spectrum[(*at, 0)], spectrum[(*at, 1)]
            square = real * real + imaginary * imaginary
            return square if power == 2 else apply("sqrt", square) if power == 1 else apply("power", square, power / 2)

        return builder.compute(spectrum.shape[:-1], element)

    return Block("magnitude", [power], 1024, [2], lower)


@block
def mel(
    rate: float,
    size: int,
    bands: int,
    *,
    low: float = 0,
    high: float | None = None,
    scale: str = "slaney",
    normalise: bool = True,
) -> Block:
    """From [..., bins, frames] to [..., bands, frames]. The defaults are librosa's.

    torchaudio's are `scale="htk", normalise=False`. `normalise` gives each band's triangle the same area.
    """
    check_counts(size=size, bands=bands)
    check_numbers(rate=rate, low=low)
    high = rate / 2 if high is None else high
    check_numbers(high=high)
    require(0 <= low < high <= rate / 2, f"the bands must lie within 0 <= low < high <= {rate / 2}")
    require(scale in ("slaney", "htk"), f"`scale` must be 'slaney' or 'htk', not {scale!r}")
    require(bands <= size, f"{bands} bands are more than a transform of {size} can fill")
    weights = constant(filters.mel_weights(rate, size, bands, (low, high), scale, normalise), FLOAT32)

    def lower(builder: Builder, x: Tensor) -> Tensor:
        require(
            x.shape[-2] == weights.shape[1], f"its input must be [..., {weights.shape[1]}, frames], not {list(x.shape)}"
        )
        return _mix_rows(builder, weights, x)

    return Block("mel", [weights.value, bands], weights.elements, [2], lower)


@block
def decibels(power: float = 2, *, floor: float = 1e-10) -> Block:
    """`20 / power * log10(max(x, floor))`: of powers by default, and of amplitudes with `power=1`."""
    check_numbers(power=power, floor=floor)
    require(power > 0 and floor >= 0, "`power` must be positive, and `floor` must not be negative")
    scale = 20 / power / math.log(10)

    def lower(builder: Builder, x: Tensor) -> Tensor:
        return arrays.elementwise(builder, lambda value: apply("log", apply("maximum", value, floor)) * scale, x)

    return Block("decibels", [float(power), float(floor)], 1024, [1], lower)


@block
def mfcc(count: int = 20, *, lifter: float = 0) -> Block:
    """From mel bands in decibels, [..., bands, frames], to [..., count, frames], as librosa's with `S=`."""
    check_counts(count=count)
    check_numbers(lifter=lifter)
    require(lifter >= 0, f"`lifter` must not be negative, and is {lifter}")

    def lower(builder: Builder, x: Tensor) -> Tensor:
        bands = x.shape[-2]
        require(isinstance(bands, int) and count <= bands, f"{count} coefficients need as many bands, not {bands}")
        orders = np.arange(count)[:, np.newaxis]
        cosines = np.cos(np.pi * orders * (np.arange(fixed(bands)) + 0.5) / fixed(bands))
        weights = cosines * np.sqrt(np.where(orders, 2, 1) / fixed(bands))
        if lifter:
            weights *= 1 + lifter / 2 * np.sin(np.pi * (orders + 1) / lifter)
        return _mix_rows(builder, constant(weights, FLOAT32), x)

    return Block("mfcc", [count, float(lifter)], 128 * count, [2], lower)


@block
def hysteresis(high: float, low: float) -> Block:
    """A gate along the last axis, as bool. It starts shut, opens at `high` or more, and shuts below `low`."""
    check_numbers(high=high, low=low)
    require(low <= high, f"`low` must be at most `high`, and they are {low} and {high}")

    def gate(was_open: Expression, value: Expression) -> Expression:
        stays_open = apply("and", was_open, apply("not", apply("less", value, low)))
        return apply("or", apply("less_equal", high, value), stays_open)

    def step(builder: Builder, carried: list[Tensor], values: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        is_open = arrays.elementwise(builder, gate, carried[0], values[0])
        return [is_open], [is_open]

    def lower(builder: Builder, x: Tensor) -> Tensor:
        shut = movement.full(builder, x.shape[:-1], False, BOOL)
        _, (gates,) = scan(builder, x.shape[-1], [shut], [arrays.move_axis(builder, x, x.rank - 1, 0)], step)
        return arrays.move_axis(builder, gates, 0, x.rank - 1)

    return Block("hysteresis", [float(high), float(low)], 256, [1], lower)


def _mix_rows(builder: Builder, weights: Tensor, x: Tensor) -> Tensor:
    def element(*at: Index) -> Expression:
        return reduce_over("dot", weights.shape[1:], lambda k: (x[(*at[:-2], k, at[-1])], weights[at[-2], k]))

    return builder.compute((*x.shape[:-2], weights.shape[0], x.shape[-1]), element)
