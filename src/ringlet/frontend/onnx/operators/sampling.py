"""Operators that read images at coordinates given as data."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.convolution import add_bias, sliding_windows
from ringlet.frontend.onnx.operators.elementwise import clamp, where_less
from ringlet.kernels import arrays
from ringlet.kernels.expression import INT64, Expression, Tensor, apply, cast, literal, lookup, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
Taps = tuple[Tensor, Tensor]  # the positions read along one axis and their weights, each [..., tap]


def _reflected(x: Expression, low: float, high: float) -> Expression:
    span = high - low
    return high - apply("abs", apply("modulo", x - low, 2 * span) - span) if span else literal(low, x.dtype)


def _taps(node: Node, places: Tensor, size: int, mode: str, inside: Callable[[Expression], Expression] | None) -> Taps:
    """`inside` moves a position into the image. Without it, what lies outside counts as zero."""
    count = _TAPS[mode]

    def source(*at: Index) -> Expression:
        if mode == "nearest":
            return apply("round", places[at[:-1]])
        return apply("floor", places[at[:-1]]) + cast(position(at[-1] - (count // 2 - 1)), places.dtype)

    def weight(*at: Index) -> Expression:
        x, a = apply("abs", sources[at] - places[at[:-1]]), -0.75
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
        value = {"nearest": literal(1, x.dtype), "linear": 1 - x, "cubic": where_less(x, 1, near, far)}[mode]
        return value if inside else where_less(-1, sources[at], where_less(sources[at], size, value, 0), 0)

    def safe(x: Expression) -> Expression:
        x = inside(x) if inside else x
        return cast(where_less(0, x, apply("minimum", apply("round", x), size - 1), 0), INT64)

    sources = node.compute((*places.shape, count), source)
    return arrays.elementwise(node.builder, safe, sources), node.compute(sources.shape, weight)


def _weighted(
    data: Tensor, plane: Sequence[Index], taps: Sequence[tuple[Taps, Sequence[Index]]], kind: str = "sum"
) -> Expression:
    """Joins the taps of all axes, each given with the indices of its place."""

    def term(*inner: Index) -> Expression:
        sources = [lookup(own[0][(*at, tap)], size) for (own, at), tap, size in zip(taps, inner, data.shape[2:])]
        weights = [own[1][(*at, tap)] for (own, at), tap in zip(taps, inner)]
        return functools.reduce(lambda left, right: left * right, weights) * data[(*plane, *sources)]

    return reduce_over(kind, [own[0].shape[-1] for own, _ in taps], term)


@operator("GridSample")
def grid_sample(node: Node) -> Tensor:
    data, grid, is_aligned = node[0], node[1], node.attribute("align_corners", 0)
    mode, padding = node.attribute("mode", "linear").removeprefix("bi"), node.attribute("padding_mode", "zeros")
    require(data.dtype.kind == "f", "its image must be of a floating-point type; cast it first")
    require(grid.shape[0] == data.shape[0] and grid.shape[-1] == data.rank - 2, "its grid does not fit its image")
    all_taps = []
    for axis, size in enumerate(map(fixed, data.shape[2:])):
        low, high = (0, size - 1) if is_aligned else (-0.5, size - 0.5)
        inside = {
            "zeros": None,
            "border": functools.partial(clamp, low=0, high=size - 1),
            "reflection": functools.partial(_reflected, low=low, high=high),
        }[padding]

        def place(*at: Index) -> Expression:
            x = cast(grid[(*at, data.rank - 3 - axis)], data.dtype) + 1
            x = x / 2 * (size - 1) if is_aligned else (x * size - 1) / 2
            return inside(x) if inside and mode != "cubic" else x

        all_taps.append(_taps(node, node.compute(grid.shape[:-1], place), size, mode, inside))
    return node.compute(
        (*data.shape[:2], *grid.shape[1:-1]),
        lambda *at: _weighted(data, at[:2], [(taps, (at[0], *at[2:])) for taps in all_taps]),
    )


@operator("DeformConv")
def deformable_convolution(node: Node) -> Tensor:
    data, weights, offsets, mask = node[0], node[1], node[2], node.optional(4)
    (outputs, depth, *sizes), batch = map(fixed, weights.shape), data.shape[0]
    groups, parts, area = node.attribute("group", 1), node.attribute("offset_group", 1), math.prod(sizes)
    windows = sliding_windows(node, data.shape[2:], sizes)
    counts, rank, channels = [window.count for window in windows], len(sizes), depth * groups
    require(
        data.shape[1] == channels and channels % parts == outputs % groups == 0, "its channels do not fit its groups"
    )
    require(offsets.shape == (batch, parts * area * rank, *counts), "its offsets have the wrong shape")
    require(not mask or mask.shape == (batch, parts * area, *counts), "its mask has the wrong shape")
    all_taps = []
    for axis, window in enumerate(windows):

        def place(image: Index, tap: Index, *at: Index) -> Expression:
            own = tap // math.prod(sizes[axis + 1 :]) % sizes[axis]
            regular = position(at[axis] * window.stride + own * window.dilation - window.before)
            return cast(regular, data.dtype) + offsets[(image, tap * rank + axis, *at)]

        places = node.compute((batch, parts * area, *counts), place)
        all_taps.append(_taps(node, places, fixed(data.shape[2 + axis]), "linear", None))

    def sample(image: Index, channel: Index, tap: Index, *at: Index) -> Expression:
        where = (image, channel // (channels // parts) * area + tap, *at)
        value = _weighted(data, (image, channel), [(taps, where) for taps in all_taps])
        return value * mask[where] if mask else value

    def element(image: Index, channel: Index, *at: Index) -> Expression:
        first = channel // (outputs // groups) * depth
        return reduce_over(
            "dot", [depth, area], lambda k, tap: (samples[(image, first + k, tap, *at)], flat[channel, k, tap])
        )

    samples = node.compute((batch, channels, area, *counts), sample)
    flat = arrays.reshape(node.builder, weights, (outputs, depth, area))
    return add_bias(node, node.compute((batch, outputs, *counts), element), node.optional(3))


def _region_taps(node: Node, axis: int, bins: int, room: int) -> tuple[Taps, Tensor]:
    """Taps for each [region, bin, sample] along one axis, and how many samples each region really has."""
    regions, size, dtype = node[1], fixed(node[0].shape[2 + axis]), node[0].dtype
    is_shifted = node.opset >= 16 and node.attribute("coordinate_transformation_mode", "half_pixel") == "half_pixel"
    scale, ratio = node.attribute("spatial_scale", 1.0), node.attribute("sampling_ratio", 0)

    def edge(region: Index, side: int) -> Expression:
        return regions[region, 2 * side + 1 - axis] * scale - 0.5 * is_shifted

    def width(region: Index) -> Expression:
        length = edge(region, 1) - edge(region, 0)
        return (length if is_shifted else apply("maximum", length, 1)) / bins

    def samples(region: Index) -> Expression:
        """A region that needs more samples than there is room for fails the run."""
        needed = literal(ratio, dtype) if ratio > 0 else apply("ceil", width(region))
        whole = cast(where_less(0, needed, apply("minimum", needed, room + 1), 0), INT64)
        return cast(position(lookup(whole, room + 1)), dtype)

    def place(region: Index, cell: Index, sample: Index) -> Expression:
        start = edge(region, 0) + cast(position(cell), dtype) * width(region)
        x = start + (cast(position(sample), dtype) + 0.5) * width(region) / counts[region]
        x = where_less(x, -1, -2, where_less(size, x, -2, clamp(x, 0, size - 1)))  # -2 is outside, and reads as zero
        return where_less(cast(position(sample), dtype), counts[region], x, -2)

    counts = node.compute(regions.shape[:1], samples)
    return _taps(node, node.compute((regions.shape[0], bins, room), place), size, "linear", None), counts


@operator("RoiAlign")
def align_regions(node: Node) -> Tensor:
    data, is_mean = node[0], node.attribute("mode", "avg") == "avg"
    require(data.rank == 4 and node[1].shape == (*node[2].shape, 4), "its regions must have the shape [count, 4]")
    bins, ratio = (
        [node.attribute(f"output_{name}", 1) for name in ("height", "width")],
        node.attribute("sampling_ratio", 0),
    )
    rooms = [ratio if ratio > 0 else -(-2 * fixed(size) // count) + 1 for size, count in zip(data.shape[2:], bins)]
    (rows, high), (columns, wide) = map(functools.partial(_region_taps, node), (0, 1), bins, rooms)

    def sample(region: Index, channel: Index, y: Index, x: Index, down: Index, across: Index) -> Expression:
        plane = lookup(node[2][region], data.shape[0]), channel
        taps = [(rows, (region, y, down)), (columns, (region, x, across))]
        value = _weighted(data, plane, taps, "sum" if is_mean else "max")
        for number, count in () if is_mean else ((down, high), (across, wide)):
            value = where_less(cast(position(number), data.dtype), apply("maximum", count[region], 1), value, -math.inf)
        return value

    def element(*at: Index) -> Expression:
        joined = reduce_over("sum" if is_mean else "max", rooms, lambda *inner: samples[at + inner])
        return joined / apply("maximum", high[at[0]] * wide[at[0]], 1) if is_mean else joined

    shape = (node[1].shape[0], data.shape[1], *bins)
    samples = node.compute((*shape, *rooms), sample)
    return node.compute(shape, element)
