"""Random tensors. `label` tells a node from others of the same name, as a seed that the file gives it does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import FLOAT32, FLOAT64, INT32, INT64, Expression, Tensor, apply, cast, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size
from ringlet.kernels.seeds import SEED, random_bits
from ringlet.operators import reductions
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require, require_least_rank


def _drawn(
    builder: Builder, shape: Sequence[Size], label: object, element: Callable[[Expression], Expression]
) -> Tensor:
    """`element` makes a number of 64 random bits."""
    purpose = builder.new_draw(f"{builder.name} {label}")
    return builder.compute(shape, lambda *at: element(random_bits(SEED[()], purpose, at)))


def _working_type(dtype: np.dtype) -> np.dtype:
    require(dtype.kind == "f", f"it draws floating-point numbers, and not {dtype}")
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def _fraction(bits: Expression, dtype: np.dtype) -> Expression:
    """From 0 to just below 1."""
    count = np.finfo(dtype).nmant + 1
    whole = cast(apply("shift_right", bits, 64 - count), INT64 if dtype == FLOAT64 else INT32)
    return cast(whole, dtype) * 2.0**-count


def uniform(builder: Builder, shape: Sequence[Size], dtype: np.dtype, low: float, high: float, label: object) -> Tensor:
    working = _working_type(dtype)
    require(-math.inf < low <= high < math.inf, f"it cannot draw numbers from {low} up to {high}")
    below_high = max(np.nextafter(dtype.type(high), dtype.type(low)), dtype.type(low))

    def element(bits: Expression) -> Expression:
        return cast(apply("minimum", _fraction(bits, working) * (high - low) + low, below_high), dtype)

    return _drawn(builder, shape, label, element)


def normal(
    builder: Builder, shape: Sequence[Size], dtype: np.dtype, mean: float, deviation: float, label: object
) -> Tensor:
    """By the method of Box and Muller, from 31 bits for the radius and 31 for the angle."""
    working = _working_type(dtype)

    def element(bits: Expression) -> Expression:
        above_zero = (cast(cast(apply("shift_right", bits, 33), INT32), working) + 0.5) * 2.0**-31
        angle = cast(cast(apply("and", bits, 2**31 - 1), INT32), working) * (2 * math.pi * 2.0**-31)
        radius = apply("sqrt", apply("abs", apply("log", above_zero) * 2))
        return cast(radius * apply("cos", angle) * deviation + mean, dtype)

    return _drawn(builder, shape, label, element)


def bernoulli(builder: Builder, shape: Sequence[Size], probability: Tensor, label: object) -> Tensor:
    """Booleans. The probability of each being true is broadcast to the shape."""
    working = _working_type(probability.dtype)
    fractions = _drawn(builder, shape, label, lambda bits: _fraction(bits, working))
    return arrays.elementwise(builder, lambda x, limit: apply("less", x, cast(limit, working)), fractions, probability)


def categorical(builder: Builder, weights: Tensor, count: Size, label: object) -> Tensor:
    """So many int32 positions along the last axis, each as likely as its share of the weights there."""
    require_least_rank(weights, 1)
    *batch, classes = weights.shape
    require(classes != 0, "it has no classes to draw from")
    working = _working_type(weights.dtype)
    totals = reductions.cumulative(builder, "sum", converted(builder, weights, working), len(batch))
    fractions = _drawn(builder, (*batch, count), label, lambda bits: _fraction(bits, working))
    marks = builder.compute(fractions.shape, lambda *at: fractions[at] * totals[(*at[:-1], classes - 1)])

    def classes_before(*at: Index) -> Expression:
        def is_before(place: Index) -> Expression:
            return cast(apply("less_equal", totals[(*at[:-1], place)], marks[at]), INT32)

        return reduce_over("sum", [classes - 1], is_before)

    return builder.compute(marks.shape, classes_before)
