"""Products whose factors were both dequantised, as in a QDQ model, are taken on the integers and scaled afterwards."""

from __future__ import annotations

import math

from ringlet.kernels.builder import Builder, Quantised
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import Size, nominal
from ringlet.operators import convolution, linear, quantised
from ringlet.operators.windows import Sliding

_MOST_TERMS = (2**31 - 1) // 255**2  # whose sum surely fits in int32


def _factors(builder: Builder, data: Tensor, weights: Tensor, axis: int, terms: Size) -> list[Quantised]:
    """Nothing, unless the scales can be taken out of the sum. The weights may have one for each place along `axis`."""
    first, second = builder.dequantised.get(data), builder.dequantised.get(weights)
    if first is None or second is None or weights.value is None or nominal(terms) > _MOST_TERMS:
        return []
    return [first, second] if first.axis is None and second.axis in (None, axis) else []


def transposed(builder: Builder, matrices: Tensor) -> Tensor:
    """As `linear.transposed`, and what a matrix was dequantised from is transposed with it."""
    result = linear.transposed(builder, matrices)
    source = builder.dequantised.get(matrices)
    if source and matrices.rank == 2:
        axis = None if source.axis is None else 1 - source.axis
        builder.dequantised[result] = Quantised(
            linear.transposed(builder, source.integers), source.scale, source.zero, axis
        )
    return result


def matrix_product(builder: Builder, left: Tensor, right: Tensor) -> Tensor:
    """As `linear.matrix_product`."""
    factors = right.rank > 1 and _factors(builder, left, right, right.rank - 1, right.shape[-2])
    if not factors:
        return linear.matrix_product(builder, left, right)
    data, weights = factors
    total = quantised.integer_product(builder, data.integers, data.zero, weights.integers, weights.zero)
    return quantised.scaled(builder, total, *(quantised.single(builder, factor.scale) for factor in factors))


def convolve(
    builder: Builder, data: Tensor, weights: Tensor, bias: Tensor | None, sliding: Sliding, groups: int
) -> Tensor:
    """As `convolution.convolve`."""
    factors = _factors(builder, data, weights, 0, math.prod(map(nominal, weights.shape[1:])))
    if not factors:
        return convolution.convolve(builder, data, weights, bias, sliding, groups)
    signal, taps = factors
    total = quantised.integer_convolution(
        builder, signal.integers, signal.zero, taps.integers, taps.zero, None, sliding, groups
    )
    scales = (quantised.per_channel(builder, factor.scale, total.rank - 2) for factor in factors)
    return convolution.add_bias(builder, quantised.scaled(builder, total, *scales), bias)
