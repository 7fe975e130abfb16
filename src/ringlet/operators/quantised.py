"""Operators on integers that stand for `(integer - zero point) * scale`. Products are exact, in int32."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, INT32, Expression, Tensor, apply, cast
from ringlet.kernels.index import Index
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import normal_axis, require
from ringlet.operators.convolution import convolve
from ringlet.operators.linear import matrix_product
from ringlet.operators.reductions import reduce
from ringlet.operators.scalars import clamp, where_equal, where_less
from ringlet.operators.windows import Sliding

UINT8 = np.dtype(np.uint8)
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

    return builder.compute(data.shape, element)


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


def integer_product(
    builder: Builder, left: Tensor, left_zero: Tensor | None, right: Tensor, right_zero: Tensor | None
) -> Tensor:
    rows = centred(builder, left, left_zero and per_row(builder, left_zero))
    return matrix_product(builder, rows, right, right_zero or _ZERO)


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
    require(zero is None or zero.elements == 1, "its input must have a single zero point")
    weight_zeros = per_channel(builder, weight_zero or _ZERO, weights.rank - 1)
    return convolve(builder, centred(builder, data, zero), weights, bias, sliding, groups, weight_zeros)


def requantise(builder: Builder, total: Tensor, scales: tuple[Tensor, Tensor], scale: Tensor, zero: Tensor) -> Tensor:
    """From an int32 product, whose factors have two `scales`, to integers with another scale and zero point."""
    factor = elementwise(builder, lambda left, right, step: left * right / step, *scales, scale)
    return elementwise(
        builder, lambda x, by, origin: saturated(cast(x, FLOAT32) * by, origin, zero.dtype), total, factor, zero
    )
