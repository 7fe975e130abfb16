"""Resizing by interpolation, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.count import Count, most_of
from ringlet.kernels.expression import (
    FLOAT32,
    FLOAT64,
    INT64,
    Expression,
    Tensor,
    apply,
    cast,
    literal,
    lookup,
    position,
    reduce_over,
)
from ringlet.kernels.index import Index, as_index
from ringlet.kernels.length import Length, Size, Symbolic, assume_nonnegative, fixed, larger, slope, unequal
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require
from ringlet.operators.reductions import reduce
from ringlet.operators.scalars import as_number, clamp, where_equal, where_less

_ROUNDINGS: dict[str, Callable[[Expression], Expression]] = {
    "round_prefer_floor": lambda x: apply("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: apply("floor", x + 0.5),
    "floor": lambda x: apply("floor", x),
    "ceil": lambda x: apply("ceil", x),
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

    scale: float | None  # None where it is the ratio of the sizes, and only the run can tell that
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
        return Scaling(up / down if count * down == size * up else None, count)
    if not isinstance(size, Length):
        require(size or count == 0, "it resizes an empty axis")
        if isinstance(count, Count):
            return Scaling(None, count)
        return Scaling(fixed(count) / size if size else 1, count)
    require(slope(size) and slope(count), "along time it resizes to a size that does not follow the signal's length")
    scale = slope(count) / slope(size)
    if count * scale.denominator != size * scale.numerator:
        problem = "along time it must scale by a whole factor, or each frame would depend on the signal's length"
        raise unequal(problem, [(count * scale.denominator, size * scale.numerator)])
    return Scaling(float(scale), count)


def cubic_weight(distance: Expression, coefficient: float) -> Expression:
    """Keys' kernel, for a distance from 0 to 2."""
    x, a = distance, coefficient
    return where_less(x, 1, ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a)


@dataclass(frozen=True)
class _Axis:
    """Where the outputs of one axis lie, and what they read. For fixed sizes, the builder folds all that to tables."""

    how: Interpolation
    scaling: Scaling
    size: Size  # of the input

    @property
    def _scale(self) -> Expression:
        if self.scaling.scale is None:
            return as_number(self.scaling.count, FLOAT64) / as_number(self.size, FLOAT64)
        return literal(self.scaling.scale, FLOAT64)

    def coordinate(self, output: Index) -> Expression:
        """Which element is nearest can hang on the last bit, so that is worked out in float32, as the frameworks do."""
        alignment, real = self.how.alignment, FLOAT32 if self.how.mode == "nearest" else FLOAT64
        at, scale, last = as_number(output, real), cast(self._scale, real), as_number(self.size - 1, real)
        size, count = as_number(self.size, FLOAT64), as_number(self.scaling.count, FLOAT64)
        exact_count = self._scale * size
        if alignment == "tf_crop_and_resize":
            start, stop = self.scaling.crop
            share = where_equal(exact_count, 1, at + 0.5, at / cast(exact_count - 1, real))
            return (share * (stop - start) + start) * last
        if alignment == "align_corners":
            return at * last / cast(apply("maximum", count - 1, 1), real)
        if alignment == "asymmetric":
            return at / scale
        if alignment == "tf_half_pixel_for_nn":
            return where_equal(self._scale, 1, at, (at + 0.5) / scale)
        if alignment == "half_pixel_symmetric":
            return cast(size / 2 * (1 - count / exact_count), real) + (at + 0.5) / scale - 0.5
        centre = (at + 0.5) / scale - 0.5
        return where_equal(count, 1, 0, centre) if alignment == "pytorch_half_pixel" else centre

    def _reach(self) -> Size:
        """The taps on each side of an output."""
        plain, scale = 2 if self.how.mode == "cubic" else 1, self.scaling.scale
        if not self.how.antialias:
            return plain
        if scale is None:
            return larger(-(-plain * self.size // fixed(self.scaling.count)), plain)
        return math.ceil(plain / min(scale, 1))

    def sources(self, builder: Builder) -> Tensor:
        """[output, tap]: the inputs that are read, perhaps past the ends."""

        def rounded(output: Index, rounding: str) -> Expression:
            return cast(_ROUNDINGS[rounding](cast(self.coordinate(output), FLOAT64)), INT64)

        def nearest(output: Index, _: Index) -> Expression:
            if self.how.rounding:
                return rounded(output, self.how.rounding)
            return where_less(self._scale, 1, rounded(output, "ceil"), rounded(output, "floor"))

        if self.how.mode == "nearest":
            return builder.compute((self.scaling.count, 1), nearest)
        reach = self._reach()
        return builder.compute(
            (self.scaling.count, 2 * reach), lambda output, tap: rounded(output, "floor") + position(tap + 1 - reach)
        )

    def weights(self, builder: Builder, sources: Tensor, dtype: np.dtype) -> Tensor:
        """[output, tap]. Those of each output add up to 1."""
        how = self.how

        def weight(output: Index, tap: Index) -> Expression:
            source = sources[output, tap]
            x = apply("abs", cast(source, FLOAT64) - self.coordinate(output))
            x = x * apply("minimum", self._scale, 1) if how.antialias else x
            if how.mode == "cubic":
                value = where_less(x, 2, cubic_weight(x, how.cubic_coefficient), 0)
            else:
                value = apply("maximum", 1 - x, 0)
            if how.excludes_outside:
                return where_less(source, 0, 0, where_less(source, position(self.size), value, 0))
            return value

        weights = builder.compute(sources.shape, weight)
        totals = reduce(builder, "sum", weights, [1])
        return arrays.elementwise(builder, lambda own, total: cast(own / total, dtype), weights, totals)


def _table(tensor: Tensor) -> np.ndarray:
    if tensor.value is None:
        raise MisfitError(f"its scale needs a table of the shape {list(tensor.shape)}, which is too large")
    return tensor.value


def _repeating(builder: Builder, data: Tensor, axis: int, scale: float, count: Size, how: Interpolation) -> Tensor:
    """By a whole factor, up or down, so that the taps repeat and the axis may be time."""
    up, down = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR).as_integer_ratio()
    two_periods = _Axis(how, Scaling(scale, 2 * up), 2 * down)
    taps = two_periods.sources(builder)
    sources = _table(taps)[:up]
    first = int(sources.min())
    reach = int(sources.max()) - first + 1
    data = arrays.extend(builder, data, axis, max(-first, 0), max(first + reach - down, 0), "edge")
    start, shape = max(first, 0), replaced(data.shape, axis, count)
    if how.mode == "nearest":
        shift = int((sources > first).sum())
        return builder.compute(shape, lambda *at: data[replaced(at, axis, (at[axis] + shift) // up * down + start)])
    table = np.zeros((up, reach))
    np.put_along_axis(table, sources - first, _table(two_periods.weights(builder, taps, FLOAT64))[:up], 1)
    phases = constant(table, data.dtype)

    def element(*at: Index) -> Expression:
        frame, phase = at[axis] // up * down + start, at[axis] % up
        return reduce_over("dot", [reach], lambda k: (data[replaced(at, axis, frame + k)], phases[phase, k]))

    return builder.compute(shape, element)


def _tabulated(builder: Builder, data: Tensor, axis: int, scaling: Scaling, how: Interpolation) -> Tensor:
    size = data.shape[axis]
    geometry = _Axis(how, scaling, size)
    sources = geometry.sources(builder)
    rows = arrays.elementwise(builder, lambda source: clamp(source, 0, position(size - 1)), sources)
    weights = None if how.mode == "nearest" else geometry.weights(builder, sources, data.dtype)

    def is_outside(output: Index) -> Expression:
        x = geometry.coordinate(output)
        return apply("or", apply("less", x, 0), apply("less", as_number(size - 1, x.dtype), x))

    outside = builder.compute([scaling.count], is_outside) if how.alignment == "tf_crop_and_resize" else None

    def element(*at: Index) -> Expression:
        def sample(tap: Index) -> Expression:
            return data[replaced(at, axis, lookup(rows[at[axis], tap], size))]

        if weights is None:
            value = sample(as_index(0))
        else:
            value = reduce_over("dot", rows.shape[1:], lambda tap: (sample(tap), weights[at[axis], tap]))
        return value if outside is None else apply("where", outside[at[axis]], how.extrapolation, value)

    return builder.compute(replaced(data.shape, axis, scaling.count), element)


def _resize_axis(builder: Builder, data: Tensor, axis: int, scaling: Scaling, how: Interpolation) -> Tensor:
    size, scale, count = data.shape[axis], scaling.scale, scaling.count
    if scale == 1 and count == size and how.alignment != "tf_crop_and_resize":
        return data
    check_shape([count])
    if count == 0:
        return arrays.take(builder, data, axis, 0, 0)
    repeats = how.alignment in _REPEATING and not how.excludes_outside
    if repeats and scale is not None and float(scale).is_integer() and count == size * int(scale):
        return _repeating(builder, data, axis, scale, count, how)
    if scale is None or not isinstance(size, Length):
        return _tabulated(builder, data, axis, scaling, how)
    require(
        repeats and math.isclose(scale * round(1 / scale), 1, rel_tol=1e-6),
        "along time it must scale by a whole factor, without align_corners, or each frame would depend on "
        "the signal's length",
    )
    require(
        _is_regular(builder, how, scale),
        f"float32 rounds the multiples of its scale {scale:.4g} now up and now down, so its frames follow no pattern "
        "along time; use a Slice or a pooling with that stride in the model, or stream it per call with `window`",
    )
    if how.alignment == "pytorch_half_pixel":
        assume_nonnegative(count - 2)  # a single output would lie elsewhere
    return _repeating(builder, data, axis, scale, count, how)


def _is_regular(builder: Builder, how: Interpolation, scale: float) -> bool:
    """Whether shrinking by a whole factor gives one output for each so many inputs, and picks evenly spaced ones."""
    factor = round(1 / scale)
    outputs = np.arange(1, _SAMPLED)
    if (np.floor(np.float32(scale) * (outputs * factor).astype(np.float32)) != outputs).any():
        return False
    if how.mode != "nearest":
        return True
    sources = _table(_Axis(how, Scaling(scale, _SAMPLED), _SAMPLED * factor).sources(builder))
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
