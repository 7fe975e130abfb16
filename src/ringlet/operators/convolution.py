"""Convolution and its transpose, on data of the shape [batch, channels, ...]."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor, cast, choose, reduce_over
from ringlet.kernels.index import Index, flatten
from ringlet.kernels.length import Length, Size, assume_equal, fixed, largest
from ringlet.operators.checks import require, require_least_rank, require_positive, require_rank, require_same_type
from ringlet.operators.linear import total_type
from ringlet.operators.overlap import overlap_add
from ringlet.operators.windows import Sliding, padded_for, sliding_windows, transposed_windows, window_indices


def add_bias(builder: Builder, result: Tensor, bias: Tensor | None) -> Tensor:
    """Adds one number to each channel."""
    if bias is None:
        return result
    require(bias.shape == result.shape[1:2], f"its bias has the shape {list(bias.shape)}")
    require_same_type(result, bias)
    return builder.compute(result.shape, lambda *at: result[at] + bias[at[1]])


def check_operands(data: Tensor, weights: Tensor, groups: int) -> None:
    require_least_rank(data, 2)
    require_rank(weights, data.rank, "weights")
    require_positive(groups, "number of groups")


def convolve(
    builder: Builder,
    data: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    sliding: Sliding,
    groups: int = 1,
    zero: Expression | None = None,
) -> Tensor:
    """The weights are [outputs, channels / groups, taps...]. With the zero point of its data, it takes bytes.

    They are padded with that, and summed as they are in int32.
    """
    check_operands(data, weights, groups)
    dtype = total_type(data, weights, widens=zero is not None)
    outputs, depth, *taps = map(fixed, weights.shape)
    require(
        data.shape[1] == depth * groups,
        f"its input has {data.shape[1]} channels and its weights expect {depth * groups}",
    )
    require(outputs and outputs % groups == 0, f"its {outputs} output channels do not make {groups} groups")
    windows = sliding_windows(sliding, data.shape[2:], taps)
    padded = padded_for(builder, data, windows, 0 if zero is None else zero)

    def element(batch: Index, channel: Index, *at: Index) -> Expression:
        def term(*inner: Index) -> tuple[Expression, Expression]:
            *tap, member = inner
            source = channel // (outputs // groups) * depth + member
            sample = padded[(batch, source, *window_indices(windows, at, tap))]
            return cast(sample, dtype), cast(weights[(channel, member, *tap)], dtype)

        return reduce_over("dot", [*taps, depth], term)

    result = builder.compute((data.shape[0], outputs, *(window.count for window in windows)), element)
    return add_bias(builder, result, bias)


def convolve_transposed(
    builder: Builder,
    data: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    sliding: Sliding,
    groups: int = 1,
    *,
    output_padding: Sequence[int] | None = None,
    output_sizes: Sequence[int] | None = None,
) -> Tensor:
    """The weights are [channels, outputs / groups, taps...], and the pads are cut off the result.

    It is one ordinary convolution per output phase: position p takes the taps p % stride, p % stride + stride, ...
    """
    check_operands(data, weights, groups)
    require_same_type(data, weights)
    inputs, width, *taps = map(fixed, weights.shape)
    require(data.shape[1] == inputs and inputs % groups == 0, f"its weights expect {inputs} channels")
    require_positive(width, "number of output channels")
    depth = inputs // groups
    windows = transposed_windows(sliding, data.shape[2:], taps, output_padding, output_sizes)
    # A dilation is kept as a step between the frames read where the stride allows, and else spelled out with zeros.
    steps = [window.dilation if window.stride == 1 else 1 for window in windows]
    gaps = [window.dilation // step for window, step in zip(windows, steps)]
    phase_taps = [-(-((window.taps - 1) * gap + 1) // window.stride) for window, gap in zip(windows, gaps)]

    def spread(source: Index, target: Index, *at: Index) -> Expression:
        is_tap = []
        for index, gap, size in zip(at, gaps, taps):
            is_tap += [-(index % gap), size - 1 - index // gap]
        return choose(is_tap, weights[(source, target, *(index // gap for index, gap in zip(at, gaps)))], 0)

    spread_sizes = [count * window.stride for count, window in zip(phase_taps, windows)]
    spread_weights = builder.compute((inputs, width, *spread_sizes), spread)
    widths = []
    for size, window, count, step in zip(data.shape[2:], windows, phase_taps, steps):
        overhang = (window.count - 1 + window.before) // window.stride + 1 - size
        widths.append(((count - 1) * step, max(largest(overhang), 0)))
    padded = arrays.pad(builder, data, widths, 0)

    def element(batch: Index, channel: Index, *at: Index) -> Expression:
        def term(*inner: Index) -> tuple[Expression, Expression]:
            source = channel // width * depth + inner[-1]
            frames, phases = [], []
            for index, tap, window, count, step in zip(at, inner, windows, phase_taps, steps):
                frames.append((index + window.before) // window.stride + tap * step)
                phases.append((index + window.before) % window.stride + (count - 1 - tap) * window.stride)
            return padded[(batch, source, *frames)], spread_weights[(source, channel % width, *phases)]

        return reduce_over("dot", [*phase_taps, depth], term)

    result = builder.compute((data.shape[0], width * groups, *(window.count for window in windows)), element)
    return add_bias(builder, result, bias)


def fold_columns(
    builder: Builder, columns: Tensor, sizes: Sequence[Size], taps: Sequence[int], sliding: Sliding
) -> Tensor:
    """Adds up overlapping blocks, from [batch, channels * taps, positions] to [batch, channels, sizes...]."""
    require_rank(columns, 3)
    windows, area = sliding_windows(sliding, sizes, taps), math.prod(taps)
    counts = [window.count for window in windows]
    is_tiled = columns.shape[1] % area == 0 and assume_equal(columns.shape[2], math.prod(counts))
    require(is_tiled, "its blocks do not tile its image")
    long_axes = [axis for axis, count in enumerate(counts) if count != 1]
    require(
        not any(isinstance(counts[axis], Length) for axis in long_axes[1:]),
        "its blocks come row by row with time along each row; make time the first axis of its image",
    )
    blocks = arrays.reshape(builder, columns, (*columns.shape[:2], *counts))

    def block_element(batch: Index, channel: Index, *at: Index) -> Expression:
        """The last axes are a position and a place in the block, for each axis of the image in turn."""
        places = list(zip(at[1::2], windows))
        tap = flatten([place // window.dilation for place, window in places], taps)
        is_tap = [-(place % window.dilation) for place, window in places]
        return choose(is_tap, blocks[(batch, channel * area + tap, *at[::2])], 0)

    pairs = [size for window in windows for size in (window.count, window.span)]
    result = builder.compute((columns.shape[0], columns.shape[1] // area, *pairs), block_element)
    for window, size in zip(reversed(windows), reversed(sizes)):
        joined = overlap_add(builder, result, window.stride, fixed(window.before), size)
        result = arrays.move_axis(builder, joined, joined.rank - 1, 2)
    return result
