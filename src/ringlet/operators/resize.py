"""Resizing by interpolation, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.count import Count, most_of
from ringlet.kernels.expression import FLOAT32, Expression, Tensor, apply, cast, lookup, position, reduce_over
from ringlet.kernels.index import Index, as_index
from ringlet.kernels.length import Length, Size, Symbolic, assume_nonnegative, fixed, slope, unequal
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require
from ringlet.operators.scalars import clamp

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
# With these, where an output lies in the input does not depend on the size of either.
_REPEATING = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_ALIGNMENTS = (*_REPEATING, "half_pixel_symmetric", "align_corners", "tf_crop_and_resize")
_LARGEST_DENOMINATOR = 4096  # of a scale along time
_SAMPLED = 1 << 14  # so many outputs show any way in which float32 rounds a scale's multiples


@dataclass(frozen=True)
class Interpolation:
    mode: str = "nearest"  # or "linear", or "cubic"
    alignment: str = "half_pixel"  # one of `_ALIGNMENTS`
    rounding: str | None = "round_prefer_floor"  # for "nearest"; None is "floor" when enlarging, and else "ceil"
    antialias: bool = False
    cubic_coefficient: float = -0.75
    excludes_outside: bool = False  # whether taps past the ends are dropped, instead of reading the nearest element
    extrapolation: float = 0.0  # what lies outside a crop's input


@dataclass(frozen=True)
class Scaling:
    """What becomes of one axis. `by_scale` and `to_size` make one."""

    scale: float
    count: Size
    crop: tuple[float, float] = (0, 1)  # the part of the input that "tf_crop_and_resize" takes


def by_scale(size: Size, scale: float) -> Scaling:
    require(0 < scale < math.inf, f"its scales must be positive, not {scale}")
    if not isinstance(size, Symbolic):
        return Scaling(scale, math.floor(np.float32(scale) * size))
    up, down = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR).as_integer_ratio()
    if isinstance(size, Count):
        sizes = size.possible_values()
        if (np.floor(np.float32(scale) * sizes.astype(np.float32)) != sizes * up // down).any():
            size.refuse(f"float32 rounds the multiples of its scale {scale:.4g} now up and now down")
    return Scaling(scale, size * up // down)


def to_size(size: Size, count: Size) -> Scaling:
    if isinstance(size, Count):
        up, down = Fraction(most_of(count), size.most).as_integer_ratio()
        if count * down != size * up:
            size.refuse("its scale changes with the size")
        return Scaling(up / down, count)
    if not isinstance(size, Length):
        require(size or count == 0, "it resizes an empty axis")
        return Scaling(fixed(count) / size if size else 1, count)
    require(slope(size) and slope(count), "along time it resizes to a size that does not follow the signal's length")
    scale = slope(count) / slope(size)
    if count * scale.denominator != size * scale.numerator:
        problem = "along time it must scale by a whole factor, or each frame would depend on the signal's length"
        raise unequal(problem, [(count * scale.denominator, size * scale.numerator)])
    return Scaling(float(scale), count)


def _coordinates(how: Interpolation, scaling: Scaling, size: int, count: int) -> np.ndarray:
    """Where in the input each output lies.

    Which element is nearest can hang on the last bit, so that is worked out in float32, as the frameworks do.
    """
    real: Any = np.float32 if how.mode == "nearest" else np.float64
    at, scale = np.arange(count).astype(real), real(scaling.scale)
    exact_count = scaling.scale * size
    if how.alignment == "align_corners":
        return at * (size - 1) / max(count - 1, 1)
    if how.alignment == "tf_crop_and_resize":
        start, stop = scaling.crop
        return (start + (stop - start) * (at / (exact_count - 1) if exact_count != 1 else at + 0.5)) * (size - 1)
    if how.alignment == "pytorch_half_pixel" and count == 1:
        return at * 0.0
    if how.alignment == "asymmetric":
        return at / scale
    if how.alignment == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    margin = size / 2 * (1 - count / exact_count) if how.alignment == "half_pixel_symmetric" else 0
    return margin + (at + 0.5) / scale - 0.5


def _taps(how: Interpolation, scale: float, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each output, the inputs that it reads, perhaps past the ends, and their weights."""
    if how.mode == "nearest":
        rounding = _ROUNDINGS[how.rounding or ("floor" if scale >= 1 else "ceil")]
        return rounding(coordinates.astype(np.float64)).astype(np.int64)[:, None], np.ones((len(coordinates), 1))
    stretch = min(scale, 1) if how.antialias else 1
    reach = math.ceil((2 if how.mode == "cubic" else 1) / stretch)
    sources = np.floor(coordinates).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    x, a = np.abs(sources - coordinates[:, None]) * stretch, how.cubic_coefficient
    if how.mode == "cubic":
        weights = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4) * (x < 2))
    else:
        weights = np.maximum(1 - x, 0)
    return sources, weights / weights.sum(1, keepdims=True)


def _repeating(builder: Builder, data: Tensor, axis: int, scaling: Scaling, how: Interpolation) -> Tensor:
    """By a whole factor, up or down, so that the taps repeat and the axis may be time."""
    up, down = Fraction(scaling.scale).limit_denominator(_LARGEST_DENOMINATOR).as_integer_ratio()
    sources, weights = _taps(how, scaling.scale, _coordinates(how, scaling, 2 * down, 2 * up)[:up])
    first = int(sources.min())
    reach = int(sources.max()) - first + 1
    data = arrays.extend(builder, data, axis, max(-first, 0), max(first + reach - down, 0), "edge")
    start, shape = max(first, 0), replaced(data.shape, axis, scaling.count)
    if how.mode == "nearest":
        shift = int((sources > first).sum())
        return builder.compute(shape, lambda *at: data[replaced(at, axis, (at[axis] + shift) // up * down + start)])
    table = np.zeros((up, reach))
    np.put_along_axis(table, sources - first, weights, 1)
    phases = constant(table, data.dtype)

    def element(*at: Index) -> Expression:
        frame, phase = at[axis] // up * down + start, at[axis] % up
        return reduce_over("dot", [reach], lambda k: (data[replaced(at, axis, frame + k)], phases[phase, k]))

    return builder.compute(shape, element)


def _tabulated(builder: Builder, data: Tensor, axis: int, scaling: Scaling, how: Interpolation) -> Tensor:
    """Where the size varies, the tables are those of its capacity."""
    real_size = data.shape[axis]
    if isinstance(real_size, Count) and (how.alignment not in _REPEATING or how.excludes_outside):
        real_size.refuse("where its outputs lie in the input depends on the size")
    if isinstance(real_size, Count) and how.alignment == "pytorch_half_pixel":
        assume_nonnegative(scaling.count - 2)  # a single output would lie elsewhere
    size, count = most_of(real_size), most_of(scaling.count)
    coordinates = _coordinates(how, scaling, size, count)
    sources, weights = _taps(how, scaling.scale, coordinates)
    if how.excludes_outside and how.mode != "nearest":
        weights = weights * ((sources >= 0) & (sources < size))
        weights = weights / weights.sum(1, keepdims=True)
    rows, factors = constant(sources.clip(0, size - 1)), constant(weights, data.dtype)
    outside = constant(((coordinates < 0) | (coordinates > size - 1)) & (how.alignment == "tf_crop_and_resize"))

    def element(*at: Index) -> Expression:
        def term(k: Index) -> tuple[Expression, Expression]:
            row = rows[at[axis], k]
            if isinstance(real_size, Count):
                row = apply("minimum", row, position(real_size - 1))
            return data[replaced(at, axis, lookup(row, real_size))], factors[at[axis], k]

        value = term(as_index(0))[0] if how.mode == "nearest" else reduce_over("dot", sources.shape[1:], term)
        return apply("where", outside[at[axis]], how.extrapolation, value)

    return builder.compute(replaced(data.shape, axis, scaling.count), element)


def _resize_axis(builder: Builder, data: Tensor, axis: int, scaling: Scaling, how: Interpolation) -> Tensor:
    size, scale, count = data.shape[axis], scaling.scale, scaling.count
    if scale == 1 and count == size and how.alignment != "tf_crop_and_resize":
        return data
    check_shape([count])
    if count == 0:
        return arrays.take(builder, data, axis, 0, 0)
    repeats = how.alignment in _REPEATING and not how.excludes_outside
    if repeats and float(scale).is_integer() and count == size * int(scale):
        return _repeating(builder, data, axis, scaling, how)
    if not isinstance(size, Length):
        return _tabulated(builder, data, axis, scaling, how)
    require(
        repeats and math.isclose(scale * round(1 / scale), 1, rel_tol=1e-6),
        "along time it must scale by a whole factor, without align_corners, or each frame would depend on "
        "the signal's length",
    )
    require(
        _is_regular(how, scaling),
        f"float32 rounds the multiples of its scale {scale:.4g} now up and now down, so its frames follow no pattern "
        "along time; use a Slice or a pooling with that stride in the model, or stream it per call with `window`",
    )
    if how.alignment == "pytorch_half_pixel":
        assume_nonnegative(count - 2)  # a single output would lie elsewhere
    return _repeating(builder, data, axis, scaling, how)


def _is_regular(how: Interpolation, scaling: Scaling) -> bool:
    """Whether shrinking by a whole factor gives one output for each so many inputs, and picks evenly spaced ones."""
    factor = round(1 / scaling.scale)
    outputs = np.arange(1, _SAMPLED)
    if (np.floor(np.float32(scaling.scale) * (outputs * factor).astype(np.float32)) != outputs).any():
        return False
    if how.mode != "nearest":
        return True
    sources, _ = _taps(how, scaling.scale, _coordinates(how, scaling, _SAMPLED * factor, _SAMPLED))
    return bool((np.diff(sources[:, 0]) == factor).all())


def resize(builder: Builder, data: Tensor, scalings: Mapping[int, Scaling], how: Interpolation) -> Tensor:
    """Resizes some axes. Integers are interpolated as floating-point numbers, and held to the range of their type.

    Plain linear interpolation then drops the fraction, as ONNX Runtime does, and any other rounds it.
    """
    require(how.alignment in _ALIGNMENTS, f"its transformation {how.alignment!r:.100} is not supported")
    is_converted = data.dtype.kind != "f" and how.mode != "nearest"
    require(not is_converted or data.dtype.kind in "iu", "it cannot interpolate booleans; cast them first")
    result = converted(builder, data, np.result_type(data.dtype, FLOAT32)) if is_converted else data
    for axis, scaling in scalings.items():
        result = _resize_axis(builder, result, axis, scaling, how)
    if not is_converted:
        return result
    limits = np.iinfo(data.dtype)
    highest = np.nextafter(float(limits.max + 1), 0) if limits.bits == 64 else limits.max

    def as_integer(x: Expression) -> Expression:
        is_rounded = how.mode == "cubic" or how.antialias
        return cast(clamp(apply("round", x) if is_rounded else x, limits.min, highest), data.dtype)

    return arrays.elementwise(builder, as_integer, result)
