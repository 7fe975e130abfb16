"""Operators that read images at coordinates given as data."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import (
    INT64,
    Expression,
    Tensor,
    apply,
    cast,
    literal,
    lookup,
    position,
    reduce_over,
    sign,
)
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, assume_equal, fixed
from ringlet.operators.checks import assume_shape, bounded, require, require_least_rank, require_positive, require_rank
from ringlet.operators.convolution import add_bias, check_operands
from ringlet.operators.resize import cubic_weight
from ringlet.operators.scalars import as_number, clamp, where_equal, where_less
from ringlet.operators.windows import Sliding, sliding_windows

_TAP_COUNTS = {"nearest": 1, "linear": 2, "cubic": 4}
_OUTSIDE = -2  # a coordinate of which no linear tap is inside


@dataclass(frozen=True)
class _Taps:
    """What is read along one axis. Both are [..., tap]."""

    sources: Tensor
    weights: Tensor


def _reflected(x: Expression, low: Expression, high: Expression) -> Expression:
    span = high - low
    return where_equal(span, 0, low, high - apply("abs", apply("modulo", x - low, span * 2) - span))


def _taps(
    builder: Builder, places: Tensor, size: Size, mode: str, inside: Callable[[Expression], Expression] | None = None
) -> _Taps:
    """`inside` moves a position into the image. Without it, what lies outside counts as zero."""
    require(size != 0, "its image is empty")
    count, end = _TAP_COUNTS[mode], as_number(size, places.dtype)

    def source(*at: Index) -> Expression:
        if mode == "nearest":
            return apply("round", places[at[:-1]])
        return apply("floor", places[at[:-1]]) + cast(position(at[-1] - (count // 2 - 1)), places.dtype)

    def weight(*at: Index) -> Expression:
        x = apply("abs", sources[at] - places[at[:-1]])
        value = {"nearest": literal(1, x.dtype), "linear": 1 - x, "cubic": cubic_weight(x, -0.75)}[mode]
        return value if inside else where_less(-1, sources[at], where_less(sources[at], end, value, 0), 0)

    def safe(x: Expression) -> Expression:
        x = inside(x) if inside else x
        return cast(where_less(0, x, apply("minimum", apply("round", x), end - 1), 0), INT64)

    sources = builder.compute((*places.shape, count), source)
    return _Taps(arrays.elementwise(builder, safe, sources), builder.compute(sources.shape, weight))


def _weighted(
    data: Tensor, plane: Sequence[Index], axes: Sequence[tuple[_Taps, Sequence[Index]]], kind: str = "sum"
) -> Expression:
    """Joins the taps of all axes, each given with the indices of its place."""

    def term(*inner: Index) -> Expression:
        sources, weights = [], []
        for (taps, at), tap, size in zip(axes, inner, data.shape[2:]):
            sources.append(lookup(taps.sources[(*at, tap)], size))
            weights.append(taps.weights[(*at, tap)])
        return functools.reduce(lambda left, right: left * right, weights) * data[(*plane, *sources)]

    return reduce_over(kind, [taps.sources.shape[-1] for taps, _ in axes], term)


def grid_sample(
    builder: Builder, data: Tensor, grid: Tensor, mode: str, padding: str, *, aligns_corners: bool
) -> Tensor:
    """The grid is [batch, ..., axes], with coordinates from -1 to 1, that of the last axis first.

    `mode` is "nearest", "linear" or "cubic", and `padding` is "zeros", "border" or "reflection".
    """
    require(data.dtype.kind == "f", "its image must be of a floating-point type; cast it first")
    require_least_rank(data, 3, "image")
    require_rank(grid, data.rank, "grid")
    require(
        assume_equal(grid.shape[0], data.shape[0]) and grid.shape[-1] == data.rank - 2,
        "its grid does not fit its image",
    )
    all_taps = []
    for axis, size in enumerate(map(bounded, data.shape[2:])):
        end, margin = as_number(size, data.dtype), 0 if aligns_corners else 0.5
        low, high = literal(-margin, data.dtype), end - (1 - margin)
        inside = {
            "zeros": None,
            "border": functools.partial(clamp, low=0, high=end - 1),
            "reflection": functools.partial(_reflected, low=low, high=high),
        }[padding]

        def place(*at: Index) -> Expression:
            x = cast(grid[(*at, data.rank - 3 - axis)], data.dtype) + 1
            x = x / 2 * (end - 1) if aligns_corners else (x * end - 1) / 2
            return inside(x) if inside and mode != "cubic" else x

        all_taps.append(_taps(builder, builder.compute(grid.shape[:-1], place), size, mode, inside))
    return builder.compute(
        (*data.shape[:2], *grid.shape[1:-1]),
        lambda *at: _weighted(data, at[:2], [(taps, (at[0], *at[2:])) for taps in all_taps]),
    )


def convolve_deformed(
    builder: Builder,
    data: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    offsets: Tensor,
    mask: Tensor | None,
    sliding: Sliding,
    groups: int = 1,
    offset_groups: int = 1,
) -> Tensor:
    """A convolution in which data moves and scales each tap."""
    check_operands(data, weights, groups)
    require_least_rank(data, 3)
    require_positive(offset_groups, "number of offset groups")
    outputs, depth, *sizes = map(fixed, weights.shape)
    batch, channels, area = data.shape[0], depth * groups, math.prod(sizes)
    require(outputs and depth, "its weights are empty")
    require(
        data.shape[1] == channels and channels % offset_groups == outputs % groups == 0,
        "its channels do not fit its groups",
    )
    windows = sliding_windows(sliding, data.shape[2:], sizes)
    counts, rank = [window.count for window in windows], len(sizes)
    require(assume_shape(offsets, (batch, offset_groups * area * rank, *counts)), "its offsets have the wrong shape")
    require(not mask or assume_shape(mask, (batch, offset_groups * area, *counts)), "its mask has the wrong shape")
    all_taps = []
    for axis, window in enumerate(windows):

        def place(image: Index, tap: Index, *at: Index) -> Expression:
            own = tap // math.prod(sizes[axis + 1 :]) % sizes[axis]
            regular = position(at[axis] * window.stride + own * window.dilation - window.before)
            return cast(regular, data.dtype) + offsets[(image, tap * rank + axis, *at)]

        places = builder.compute((batch, offset_groups * area, *counts), place)
        all_taps.append(_taps(builder, places, bounded(data.shape[2 + axis]), "linear"))

    def sample(image: Index, channel: Index, tap: Index, *at: Index) -> Expression:
        where = (image, channel // (channels // offset_groups) * area + tap, *at)
        value = _weighted(data, (image, channel), [(taps, where) for taps in all_taps])
        return value * mask[where] if mask else value

    def element(image: Index, channel: Index, *at: Index) -> Expression:
        first = channel // (outputs // groups) * depth
        return reduce_over(
            "dot", [depth, area], lambda k, tap: (samples[(image, first + k, tap, *at)], flat[channel, k, tap])
        )

    samples = builder.compute((batch, channels, area, *counts), sample)
    flat = arrays.reshape(builder, weights, (outputs, depth, area))
    return add_bias(builder, builder.compute((batch, outputs, *counts), element), bias)


@dataclass(frozen=True)
class RegionGrid:
    """How regions of interest are sampled."""

    bins: tuple[int, int]  # the height and width of a result
    scale: float = 1.0  # from the regions' coordinates to the image's
    samples: int = 0  # along each side of a bin; 0 is as many as it has pixels
    is_shifted: bool = True  # whether a pixel's centre is half a pixel from its corner


def _region_taps(builder: Builder, data: Tensor, regions: Tensor, grid: RegionGrid, axis: int) -> tuple[_Taps, Tensor]:
    """Taps for each [region, bin, sample] along one axis, and how many samples each region really has."""
    size, bins, dtype = bounded(data.shape[2 + axis]), grid.bins[axis], data.dtype
    require_positive(bins, "number of bins")
    room = grid.samples if grid.samples > 0 else -(-2 * size // bins) + 1
    end = as_number(size, dtype)

    def edge(region: Index, side: int) -> Expression:
        return regions[region, 2 * side + 1 - axis] * grid.scale - (0.5 if grid.is_shifted else 0)

    def width(region: Index) -> Expression:
        length = edge(region, 1) - edge(region, 0)
        return (length if grid.is_shifted else apply("maximum", length, 1)) / bins

    def samples(region: Index) -> Expression:
        """A region that needs more samples than there is room for fails the run."""
        needed = literal(grid.samples, dtype) if grid.samples > 0 else apply("ceil", width(region))
        whole = cast(where_less(0, needed, apply("minimum", needed, as_number(room + 1, dtype)), 0), INT64)
        return cast(position(lookup(whole, room + 1)), dtype)

    def place(region: Index, cell: Index, sample: Index) -> Expression:
        start = edge(region, 0) + as_number(cell, dtype) * width(region)
        x = start + (as_number(sample, dtype) + 0.5) * width(region) / counts[region]
        x = where_less(x, -1, _OUTSIDE, where_less(end, x, _OUTSIDE, clamp(x, 0, end - 1)))
        return where_less(as_number(sample, dtype), counts[region], x, _OUTSIDE)

    counts = builder.compute(regions.shape[:1], samples)
    return _taps(builder, builder.compute((regions.shape[0], bins, room), place), size, "linear"), counts


def align_regions(
    builder: Builder, data: Tensor, regions: Tensor, images: Tensor, grid: RegionGrid, *, is_mean: bool
) -> Tensor:
    """The mean or the maximum of each bin. A region is (left, top, right, bottom) in one of the `images`."""
    require_rank(data, 4, "image")
    require(
        images.rank == 1 and assume_shape(regions, (*images.shape, 4)), "its regions must have the shape [count, 4]"
    )
    rows, high = _region_taps(builder, data, regions, grid, 0)
    columns, wide = _region_taps(builder, data, regions, grid, 1)
    rooms = [rows.sources.shape[2], columns.sources.shape[2]]
    kind = "sum" if is_mean else "max"

    def sample(region: Index, channel: Index, y: Index, x: Index, down: Index, across: Index) -> Expression:
        plane = lookup(images[region], data.shape[0]), channel
        value = _weighted(data, plane, [(rows, (region, y, down)), (columns, (region, x, across))], kind)
        if is_mean:
            return value
        for number, count in ((down, high), (across, wide)):
            value = where_less(as_number(number, data.dtype), apply("maximum", count[region], 1), value, -math.inf)
        return value

    def element(*at: Index) -> Expression:
        joined = reduce_over(kind, rooms, lambda *inner: samples[at + inner])
        return joined / apply("maximum", high[at[0]] * wide[at[0]], 1) if is_mean else joined

    shape = (regions.shape[0], data.shape[1], *grid.bins)
    samples = builder.compute((*shape, *rooms), sample)
    return builder.compute(shape, element)


def pool_regions(builder: Builder, data: Tensor, regions: Tensor, bins: Sequence[int], scale: float) -> Tensor:
    """The maximum of the whole pixels in each bin, or 0 for none. A region is (image, left, top, right, bottom)."""
    require_rank(data, 4, "image")
    require(regions.shape[1:] == (5,) and len(bins) == 2, "it needs regions of the shape [count, 5], and two sizes")
    require_positive(min(bins), "number of bins")

    def membership(axis: int) -> Tensor:
        """[region, bin, pixel]: whether the pixel lies in the bin along one axis."""

        def edge(region: Index, side: int) -> Expression:
            scaled = regions[region, 2 + 2 * side - axis] * scale
            return apply("floor", apply("abs", scaled) + 0.5) * sign(scaled)

        def element(region: Index, cell: Index, pixel: Index) -> Expression:
            width = apply("maximum", edge(region, 1) - edge(region, 0) + 1, 1) / bins[axis]
            low, high = (as_number(number, data.dtype) * width for number in (cell, cell + 1))
            place = as_number(pixel, data.dtype) - edge(region, 0)
            return apply("and", apply("less_equal", apply("floor", low), place), apply("less", place, high))

        return builder.compute((regions.shape[0], bins[axis], data.shape[2 + axis]), element)

    def peak(region: Index, channel: Index, y: Index, x: Index) -> Expression:
        image = lookup(cast(regions[region, 0], INT64), data.shape[0])

        def term(row: Index, column: Index) -> Expression:
            is_inside = apply("and", rows[region, y, row], columns[region, x, column])
            return apply("where", is_inside, data[image, channel, row, column], -math.inf)

        return reduce_over("max", data.shape[2:], term)

    rows, columns = membership(0), membership(1)
    peaks = builder.compute((regions.shape[0], data.shape[1], *bins), peak)
    return arrays.elementwise(builder, lambda x: where_equal(x, -math.inf, 0, x), peaks)
