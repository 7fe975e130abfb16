"""Pooling, on data of the shape [batch, channels, ...]. `windows.sliding_windows` makes the windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder, check_shape
from ringlet.kernels.expression import Expression, Tensor, apply, choose, literal, position, reduce_over
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.index import Index, within
from ringlet.kernels.length import Size
from ringlet.operators import movement
from ringlet.operators.checks import bounded, require
from ringlet.operators.reductions import reduce
from ringlet.operators.scalars import flat_position, power, where_less
from ringlet.operators.scattering import scatter_elements
from ringlet.operators.windows import Window, padded_for, window_indices


def pool(builder: Builder, kind: str, data: Tensor, windows: Sequence[Window]) -> Tensor:
    """The "max", "min" or "sum" of each window. Padding takes no part."""
    padded = padded_for(builder, data, windows, neutral_value(kind, data.dtype))
    taps = [window.taps for window in windows]

    def element(*at: Index) -> Expression:
        return reduce_over(kind, taps, lambda *inner: padded[(*at[:2], *window_indices(windows, at[2:], inner))])

    return builder.compute((*data.shape[:2], *(window.count for window in windows)), element)


def average_pool(builder: Builder, data: Tensor, windows: Sequence[Window], *, counts_padding: bool) -> Tensor:
    """What a window hangs over the padding never counts."""
    total = pool(builder, "sum", data, windows)
    sizes = list(data.shape[2:])
    if counts_padding:
        sizes = [size + window.before + window.after for size, window in zip(sizes, windows)]
        windows = [replace(window, before=0, after=0) for window in windows]
    ones = movement.full(builder, (1, 1, *sizes), 1, data.dtype)
    are_all_whole = padded_for(builder, ones, windows, 0) is ones
    if are_all_whole:
        return elementwise(builder, lambda x: x / math.prod(window.taps for window in windows), total)
    return elementwise(builder, lambda x, count: x / count, total, pool(builder, "sum", ones, windows))


def norm_pool(builder: Builder, data: Tensor, windows: Sequence[Window] | None, order: float) -> Tensor:
    """The Lp norm of each window. Without windows, that of each whole channel."""
    require(order != 0, "its p is zero")
    powers = elementwise(builder, lambda x: power(apply("abs", x), literal(order, x.dtype)), data)
    if windows is None:
        totals = reduce(builder, "sum", powers, range(2, data.rank))
    else:
        totals = pool(builder, "sum", powers, windows)
    return elementwise(builder, lambda x: power(x, literal(1 / order, x.dtype)), totals)


def peak_positions(
    builder: Builder, data: Tensor, peaks: Tensor, windows: Sequence[Window], *, column_major: bool = False
) -> Tensor:
    """Where in the flattened data each window first has its peak. The order is that of the pooled axes."""
    sizes = [bounded(size) for size in data.shape[2:]]
    area = position(math.prod(sizes))
    planes = data.shape[0], bounded(data.shape[1])

    def first(*at: Index) -> Expression:
        def term(*inner: Index) -> Expression:
            places = [index - window.before for index, window in zip(window_indices(windows, at[2:], inner), windows)]
            inside = [condition for index, size in zip(places, sizes) for condition in within(index, 0, size)]
            found = where_less(data[(*at[:2], *places)], peaks[at], area, flat_position(places, sizes))
            return choose(inside, found, area)

        return reduce_over("min", [window.taps for window in windows], term)

    def element(*at: Index) -> Expression:
        total = flat_position(at[:2], planes) * area
        if not column_major:
            return total + in_plane[at]
        for axis, size in enumerate(sizes):
            place = apply("remainder", in_plane[at] / position(math.prod(sizes[axis + 1 :])), position(size))
            total += place * position(math.prod(sizes[:axis]))
        return total

    in_plane = builder.compute(peaks.shape, first)
    return builder.compute(peaks.shape, element)


def unpool(builder: Builder, peaks: Tensor, positions: Tensor, shape: Sequence[Size]) -> Tensor:
    """Zeros, with the peaks back at their `peak_positions`."""
    check_shape(shape)
    zeros = movement.full(builder, [math.prod(map(bounded, shape))], 0, peaks.dtype)
    indices = arrays.reshape(builder, positions, [math.prod(positions.shape)])
    updates = arrays.reshape(builder, peaks, [math.prod(peaks.shape)])
    return arrays.reshape(builder, scatter_elements(builder, zeros, indices, updates, 0), shape)
