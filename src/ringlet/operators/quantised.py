"""Operators on integers that stand for `(integer - zero point) * scale`. Products are exact, in int32."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder, Quantised, constant
from ringlet.kernels.expression import FLOAT32, INT32, Expression, Tensor, apply, cast, position
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, fixed
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import normal_axis, require
from ringlet.operators.convolution import add_bias, convolve
from ringlet.operators.linear import matrix_product
from ringlet.operators.reductions import reduce
from ringlet.operators.scalars import clamp, where_equal, where_less
from ringlet.operators.windows import Sliding

INT8, UINT8 = np.dtype(np.int8), np.dtype(np.uint8)
_ZERO = constant(0, INT32)


def saturated(value: Expression, zero: Expression, dtype: np.dtype) -> Expression:
    """Rounds half to even. NaN becomes the least integer."""
    require(dtype.kind in "iu" and dtype.itemsize <= 2, f"it cannot quantise to {dtype}; use 8- or 16-bit integers")
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    shifted = apply("round", value) + cast(zero, value.dtype)
    return cast(cast(apply("minimum", where_less(low, shifted, shifted, low), high), INT32), dtype)


def quantise(builder: Builder, data: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """To the type of the zero point. The scale and the zero point broadcast."""
    return elementwise(builder, lambda x, step, origin: saturated(x / step, origin, zero.dtype), data, scale, zero)


def centred(builder: Builder, data: Tensor, zero: Tensor | None) -> Tensor:
    return elementwise(builder, lambda x, origin: cast(x, INT32) - cast(origin, INT32), data, zero or _ZERO)


def scaled(builder: Builder, integers: Tensor, *scales: Tensor) -> Tensor:
    """The float32 values of centred integers."""
    scale = converted(builder, scales[0], FLOAT32)
    for other in scales[1:]:
        scale = elementwise(builder, lambda x, y: x * cast(y, FLOAT32), scale, other)
    return elementwise(builder, lambda x, step: cast(x, FLOAT32) * step, integers, scale)


def _parameter_reader(
    data: Tensor, parameter: Tensor, axis: int, block: int
) -> Callable[[Sequence[Index]], Expression]:
    if parameter.elements == 1:
        return lambda _: parameter[[0] * parameter.rank]
    require(block >= 0, f"its block size is {block}")
    axis = normal_axis(axis, data.rank)
    size = data.shape[axis]
    expected = arrays.replaced(data.shape, axis, -(-size // block)) if block else (size,)
    require(parameter.shape == expected, f"its scale and zero point must have the shape {list(expected)}")
    return lambda at: parameter[arrays.replaced(at, axis, at[axis] // block) if block else at[axis]]


def quantise_along(
    builder: Builder,
    data: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    dtype: np.dtype,
    *,
    axis: int,
    block: int = 0,
    precision: np.dtype = FLOAT32,
) -> Tensor:
    """The scale and the zero point are single numbers, or one for each slice or each `block` of slices along the axis.

    The ratio to the scale is rounded to `precision` first.
    """
    read_scale = _parameter_reader(data, scale, axis, block)
    read_zero = _parameter_reader(data, zero or _ZERO, axis, block)

    def element(*at: Index) -> Expression:
        ratio = cast(cast(data[at], FLOAT32) / cast(read_scale(at), FLOAT32), precision)
        return saturated(cast(ratio, FLOAT32), read_zero(at), dtype)

    return builder.compute(data.shape, element)


def dequantise_along(
    builder: Builder, data: Tensor, scale: Tensor, zero: Tensor | None, dtype: np.dtype, *, axis: int, block: int = 0
) -> Tensor:
    """The inverse of `quantise_along`."""
    read_scale = _parameter_reader(data, scale, axis, block)
    read_zero = _parameter_reader(data, zero or _ZERO, axis, block)

    def element(*at: Index) -> Expression:
        steps = cast(data[at], INT32) - cast(read_zero(at), INT32)
        return cast(cast(steps, FLOAT32) * cast(read_scale(at), FLOAT32), dtype)

    result = builder.compute(data.shape, element)
    if data.dtype in (INT8, UINT8) and dtype == FLOAT32 and not block:
        own_axis = None if scale.elements == 1 and (zero or _ZERO).elements == 1 else normal_axis(axis, data.rank)
        builder.dequantised[result] = Quantised(data, scale, zero or _ZERO, own_axis)
    return result


def dynamic_range(builder: Builder, data: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and zero point with which uint8 spans the data and zero."""
    low, high = (arrays.reshape(builder, reduce(builder, kind, data, range(data.rank)), ()) for kind in ("min", "max"))
    least, most = apply("minimum", low[()], 0), apply("maximum", high[()], 0)
    scale = builder.compute((), lambda: where_equal(least, most, 1, (most - least) / 255))
    return scale, builder.compute((), lambda: saturated(clamp(-least / scale[()], 0, 255), _ZERO[()], UINT8))


def per_row(builder: Builder, parameter: Tensor) -> Tensor:
    """A vector of scales or zero points as a column, so that it broadcasts over the rows of a matrix."""
    if parameter.rank == 1 and parameter.elements > 1:
        return arrays.reshape(builder, parameter, (*parameter.shape, 1))
    return parameter


def per_channel(builder: Builder, parameter: Tensor, later_axes: int) -> Tensor:
    return arrays.reshape(builder, parameter, (parameter.elements, *[1] * later_axes))


def _signed(builder: Builder, weights: Tensor, zero: Tensor | None) -> tuple[Tensor, Tensor]:
    """The same weights as int8, and their zero points as int32."""
    zero = single(builder, zero or _ZERO)
    require(
        arrays.broadcast_shape(weights.shape, zero.shape) == weights.shape,
        f"its zero points of the shape {list(zero.shape)} do not fit its weights",
    )
    if weights.dtype == INT8:
        return weights, converted(builder, zero, INT32)
    flipped = elementwise(builder, lambda byte: cast(apply("xor", byte, 128), INT8), weights)
    return flipped, elementwise(builder, lambda origin: cast(origin, INT32) - 128, zero)


def single(builder: Builder, parameter: Tensor) -> Tensor:
    """One number has no axes."""
    return arrays.reshape(builder, parameter, ()) if parameter.elements == 1 else parameter


def _require_bytes(*tensors: Tensor) -> None:
    require(all(tensor.dtype in (INT8, UINT8) for tensor in tensors), "its factors must be int8 or uint8")


def _sums(builder: Builder, data: Tensor, axes: Sequence[int]) -> Tensor:
    """In int32. The axes stay, with size 1."""
    if data.value is not None:  # without a widened copy
        return constant(data.value.sum(tuple(axes), INT32, keepdims=True))
    return reduce(builder, "sum", converted(builder, data, INT32), axes)


def _without_zero_points(
    builder: Builder, total: Tensor, sums: tuple[Tensor, Tensor], zeros: tuple[Tensor, Tensor], terms: Size
) -> Tensor:
    """From the sum of `x * w` to that of `(x - zero) * (w - zero)`. The pairs are for `x` and `w`, and broadcast."""
    weight_sums = elementwise(builder, lambda sum_, zero: sum_ - zero * cast(position(terms), INT32), sums[1], zeros[1])
    offsets = elementwise(builder, lambda sum_, zero: sum_ * cast(zero, INT32), weight_sums, zeros[0])
    return elementwise(
        builder, lambda x, offset, sum_, zero: x - offset - sum_ * zero, total, offsets, sums[0], zeros[1]
    )


def integer_product(
    builder: Builder, left: Tensor, left_zero: Tensor | None, right: Tensor, right_zero: Tensor | None
) -> Tensor:
    """As numpy.matmul. Each row of `left` and each column of `right` may have a zero point of its own."""
    _require_bytes(left, right)
    require(left.rank and right.rank, f"it cannot multiply {list(left.shape)} by {list(right.shape)}")
    if left.rank == 1:
        row = arrays.reshape(builder, left, (1, *left.shape))
        total = integer_product(builder, row, left_zero, right, right_zero)
        return arrays.pick(builder, total, total.rank - min(right.rank, 2), 0)
    if right.rank == 1:
        total = integer_product(builder, left, left_zero, arrays.reshape(builder, right, (*right.shape, 1)), right_zero)
        return arrays.pick(builder, total, total.rank - 1, 0)
    left_zero = per_row(builder, single(builder, left_zero or _ZERO))
    right, right_zero = _signed(builder, right, right_zero)
    is_outside_sum = left_zero.shape[-1:] in ((), (1,)) and right_zero.shape[-2:-1] in ((), (1,))
    require(is_outside_sum, "its zero points must be single numbers, or one for each row or column")
    total = matrix_product(builder, left, right, widens=True)
    sums = _sums(builder, left, [left.rank - 1]), _sums(builder, right, [right.rank - 2])
    return _without_zero_points(builder, total, sums, (left_zero, right_zero), left.shape[-1])


def integer_convolution(
    builder: Builder,
    data: Tensor,
    zero: Tensor | None,
    weights: Tensor,
    weight_zero: Tensor | None,
    bias: Tensor | None,
    sliding: Sliding,
    groups: int = 1,
) -> Tensor:
    """The weights have one zero point, or one for each output channel."""
    _require_bytes(data, weights)
    require(zero is None or zero.elements == 1, "its input must have a single zero point")
    zero = converted(builder, single(builder, zero or _ZERO), data.dtype)
    weights, weight_zero = _signed(builder, weights, per_channel(builder, weight_zero or _ZERO, weights.rank - 1))
    total = convolve(builder, data, weights, None, sliding, groups, zero[()])

    outputs, *window = map(fixed, weights.shape)
    of_groups = convolve(builder, data, constant(np.ones((groups, *window), INT8)), None, sliding, groups, zero[()])
    data_sums = builder.compute(
        total.shape, lambda batch, channel, *at: of_groups[(batch, channel // (outputs // groups), *at)]
    )
    weight_sums = per_channel(builder, _sums(builder, weights, range(1, weights.rank)), total.rank - 2)
    zeros = zero, per_channel(builder, weight_zero, total.rank - 2)
    centred_total = _without_zero_points(builder, total, (data_sums, weight_sums), zeros, math.prod(window))
    return add_bias(builder, centred_total, bias)


def requantise(builder: Builder, total: Tensor, scales: tuple[Tensor, Tensor], scale: Tensor, zero: Tensor) -> Tensor:
    """From an int32 product, whose factors have two `scales`, to integers with another scale and zero point."""
    factor = elementwise(builder, lambda left, right, step: left * right / step, *scales, scale)
    return elementwise(
        builder, lambda x, by, origin: saturated(cast(x, FLOAT32) * by, origin, zero.dtype), total, factor, zero
    )
