"""Operators that scale elements by statistics of their neighbours."""

from __future__ import annotations

from collections.abc import Collection

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor, apply, reduce_over
from ringlet.kernels.index import Index
from ringlet.operators import arithmetic, reductions
from ringlet.operators.checks import require, require_least_rank, require_positive
from ringlet.operators.scalars import where_equal


def moments(builder: Builder, data: Tensor, axes: Collection[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    mean = reductions.mean(builder, data, axes)
    squares = elementwise(builder, lambda x, middle: (x - middle) * (x - middle), data, mean)
    return mean, reductions.mean(builder, squares, axes)


def _reciprocal_root(builder: Builder, variance: Tensor, epsilon: float) -> Tensor:
    return elementwise(builder, lambda x: 1 / apply("sqrt", x + epsilon), variance)


def standardise(builder: Builder, data: Tensor, axes: Collection[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The data with zero mean and unit variance, its mean, and the reciprocal of its deviation."""
    mean, variance = moments(builder, data, axes)
    scale = _reciprocal_root(builder, variance, epsilon)
    return elementwise(builder, lambda x, middle, factor: (x - middle) * factor, data, mean, scale), mean, scale


def scale_channels(builder: Builder, data: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    require_least_rank(data, 2)
    require(gain.shape == bias.shape == data.shape[1:2], f"its scale and bias do not fit {list(data.shape)}")
    return builder.compute(data.shape, lambda *at: data[at] * gain[at[1]] + bias[at[1]])


def batch_norm(
    builder: Builder, data: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    scale = elementwise(builder, lambda factor, spread: factor / apply("sqrt", spread + epsilon), gain, variance)
    shift = elementwise(builder, lambda offset, middle, factor: offset - middle * factor, bias, mean, scale)
    return scale_channels(builder, data, scale, shift)


def instance_norm(builder: Builder, data: Tensor, gain: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    standard, _, _ = standardise(builder, data, range(2, data.rank), epsilon)
    return scale_channels(builder, standard, gain, bias)


def group_norm(
    builder: Builder, data: Tensor, groups: int, gain: Tensor, bias: Tensor, epsilon: float, *, per_group: bool = False
) -> Tensor:
    """The gain and the bias have an element for each channel, or one `per_group`."""
    require_least_rank(data, 2)
    require_positive(groups, "number of groups")
    batch, channels, *rest = data.shape
    require(channels % groups == 0, f"its {channels} channels do not make {groups} groups")
    grouped = arrays.reshape(builder, data, (batch, groups, channels // groups, *rest))
    standard, _, _ = standardise(builder, grouped, range(2, grouped.rank), epsilon)
    if per_group:
        return arrays.reshape(builder, scale_channels(builder, standard, gain, bias), data.shape)
    return scale_channels(builder, arrays.reshape(builder, standard, data.shape), gain, bias)


def layer_norm(
    builder: Builder, data: Tensor, axes: Collection[int], gain: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean, and the reciprocal of the deviation. The gain and the bias broadcast."""
    result, mean, scale = standardise(builder, data, axes, epsilon)
    if gain is not None:
        result = arithmetic.multiply(builder, result, gain)
    return arithmetic.add(builder, result, bias), mean, scale


def rms_norm(
    builder: Builder, data: Tensor, axes: Collection[int], gain: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    """The result, and the reciprocal of the root mean square."""
    mean_square = reductions.mean(builder, arithmetic.multiply(builder, data, data), axes)
    scale = _reciprocal_root(builder, mean_square, epsilon)
    return arithmetic.multiply(builder, data, scale, gain), scale


def unit_norm(builder: Builder, data: Tensor, axes: Collection[int], order: int) -> Tensor:
    """Divides by the L1 or L2 norm. Zeros stay zeros."""
    require(order in (1, 2), "its p must be 1 or 2")
    norm = (reductions.l1_norm if order == 1 else reductions.l2_norm)(builder, data, axes)
    return elementwise(builder, lambda x, size: where_equal(size, 0, 0, x / size), data, norm)


def local_response_norm(builder: Builder, data: Tensor, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    """Divides by `(bias + alpha * mean square) ** beta`, with the mean over `size` neighbouring channels."""
    require_least_rank(data, 2)
    require_positive(size, "size")
    widths = [((size - 1) // 2, size // 2)] + [(0, 0)] * (data.rank - 2)
    squares = arrays.pad(builder, arithmetic.multiply(builder, data, data), widths, 0)

    def element(*at: Index) -> Expression:
        total = reduce_over("sum", [size], lambda k: squares[arrays.replaced(at, 1, at[1] + k)])
        return data[at] / apply("power", total * (alpha / size) + bias, beta)

    return builder.compute(data.shape, element)
