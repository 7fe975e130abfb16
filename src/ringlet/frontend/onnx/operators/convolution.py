"""Convolution and pooling: operators that slide a window over their input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.elementwise import raise_to, same_type
from ringlet.frontend.onnx.operators.linear import weight_reader
from ringlet.kernels import arrays
from ringlet.kernels.expression import Expression, Operand, Tensor, apply, choose, literal, position, reduce_over
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.index import Index, flatten, within
from ringlet.kernels.length import Length, Size, fixed, larger, largest


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis."""

    taps: int
    stride: int
    dilation: int
    before: Size = 0
    after: Size = 0
    count: Size = 0  # of its positions

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1


def _plain_windows(node: Node, taps: Sequence[Size]) -> list[Window]:
    rank = len(taps)
    pads = node.attribute("pads", [0] * 2 * rank)
    settings = node.attribute("strides", [1] * rank), node.attribute("dilations", [1] * rank), pads[:rank], pads[rank:]
    windows = [Window(*each) for each in zip(map(fixed, taps), *settings, strict=True)]
    require(all(min(each.taps, each.stride, each.dilation) > 0 for each in windows), "its window is empty")
    return windows


def _halves(total: Size, mode: str) -> tuple[Size, Size]:
    return (total // 2, total - total // 2) if mode == "SAME_UPPER" else (total - total // 2, total // 2)


def sliding_windows(node: Node, sizes: Sequence[Size], taps: Sequence[Size]) -> list[Window]:
    mode, windows = node.attribute("auto_pad", "NOTSET"), []
    for size, window in zip(sizes, _plain_windows(node, taps), strict=True):
        before, after = (0, 0) if mode == "VALID" else (window.before, window.after)
        if mode.startswith("SAME"):
            before, after = _halves(larger((size - 1) // window.stride * window.stride + window.span - size, 0), mode)
        room = size + before + after - window.span
        count = room // window.stride + 1
        if node.attribute("ceil_mode", 0):
            starting_inside = (size + before - 1) // window.stride + 1
            count = -larger(-room // window.stride - 1, -starting_inside)
        require(count >= 1, f"its input has {size} frames along an axis where its window needs {window.span}")
        windows.append(Window(window.taps, window.stride, window.dilation, before, after, count))
    return windows


def padded_for(node: Node, data: Tensor, windows: Sequence[Window], fill: Operand) -> Tensor:
    """The data with as much padding as the windows reach."""
    widths = []
    for size, window in zip(data.shape[2:], windows):
        reach = (window.count - 1) * window.stride + window.span - window.before - size
        widths.append((window.before, max(largest(reach), 0)))
    return arrays.pad(node.builder, data, widths, fill)


def window_indices(windows: Sequence[Window], at: Sequence[Index], taps: Sequence[Index]) -> list[Index]:
    return [index * window.stride + tap * window.dilation for window, index, tap in zip(windows, at, taps)]


def add_bias(node: Node, result: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return result
    require(bias.shape == result.shape[1:2], f"its bias has the shape {list(bias.shape)}")
    return node.compute(result.shape, lambda *at: result[at] + bias[at[1]])


def convolve(node: Node, data: Tensor, weights: Tensor, offset: Tensor | None = None) -> Tensor:
    read = weight_reader(data, weights, offset)
    groups, (outputs, depth, *taps) = node.attribute("group", 1), map(fixed, weights.shape)
    require(
        data.shape[1] == depth * groups and outputs % groups == 0,
        f"its input has {data.shape[1]} channels and its weights expect {depth * groups}",
    )
    windows = sliding_windows(node, data.shape[2:], taps)
    padded = padded_for(node, data, windows, 0)

    def element(batch: Index, channel: Index, *at: Index) -> Expression:
        def term(*inner: Index) -> tuple[Expression, Expression]:
            source = channel // (outputs // groups) * depth + inner[-1]
            return padded[(batch, source, *window_indices(windows, at, inner))], read((channel, inner[-1], *inner[:-1]))

        return reduce_over("dot", [*taps, depth], term)

    return node.compute((data.shape[0], outputs, *(window.count for window in windows)), element)


@operator("Conv")
def convolution(node: Node) -> Tensor:
    return add_bias(node, convolve(node, node[0], node[1]), node.optional(2))


def _transposed_windows(node: Node, sizes: Sequence[Size], taps: Sequence[Size]) -> list[Window]:
    mode, wanted = node.attribute("auto_pad", "NOTSET"), node.attribute("output_shape", None)
    extras, windows = node.attribute("output_padding", [0] * len(taps)), []
    for axis, (size, window) in enumerate(zip(sizes, _plain_windows(node, taps), strict=True)):
        full = (size - 1) * window.stride + window.span + extras[axis]
        before, count = window.before, full - window.before - window.after
        if wanted or mode.startswith("SAME"):
            require(not (wanted and isinstance(size, Length)), "its output_shape freezes the signal's length")
            count = wanted[axis - len(taps)] if wanted else size * window.stride
            before = _halves(larger(full - count, 0), mode)[0]
        windows.append(Window(window.taps, window.stride, window.dilation, before, 0, count))
    return windows


@operator("ConvTranspose")
def transposed_convolution(node: Node) -> Tensor:
    """One ordinary convolution per output phase: position p takes the taps p % stride, p % stride + stride, ..."""
    data, weights, groups = node[0], node[1], node.attribute("group", 1)
    same_type(data, weights)
    inputs, width, *taps = map(fixed, weights.shape)
    require(data.shape[1] == inputs and inputs % groups == 0, f"its weights expect {inputs} channels")
    depth, windows = inputs // groups, _transposed_windows(node, data.shape[2:], taps)
    # A dilation is kept as a step between the frames read where the stride allows, and else spelled out with zeros.
    steps = [window.dilation if window.stride == 1 else 1 for window in windows]
    gaps = [window.dilation // step for window, step in zip(windows, steps)]
    counts = [-(-((window.taps - 1) * gap + 1) // window.stride) for window, gap in zip(windows, gaps)]

    def spread(source: Index, target: Index, *at: Index) -> Expression:
        real = [each for i, gap, size in zip(at, gaps, taps) for each in (-(i % gap), size - 1 - i // gap)]
        return choose(real, weights[(source, target, *(i // gap for i, gap in zip(at, gaps)))], 0)

    filled = node.compute((inputs, width, *(count * window.stride for count, window in zip(counts, windows))), spread)
    widths = [
        ((count - 1) * step, max(largest((window.count - 1 + window.before) // window.stride + 1 - size), 0))
        for size, window, count, step in zip(data.shape[2:], windows, counts, steps)
    ]
    padded = arrays.pad(node.builder, data, widths, 0)

    def element(batch: Index, channel: Index, *at: Index) -> Expression:
        def term(*inner: Index) -> tuple[Expression, Expression]:
            source, frames, phases = channel // width * depth + inner[-1], [], []
            for index, tap, window, count, step in zip(at, inner, windows, counts, steps):
                frames.append((index + window.before) // window.stride + tap * step)
                phases.append((index + window.before) % window.stride + (count - 1 - tap) * window.stride)
            return padded[(batch, source, *frames)], filled[(source, channel % width, *phases)]

        return reduce_over("dot", [*counts, depth], term)

    result = node.compute((data.shape[0], width * groups, *(window.count for window in windows)), element)
    return add_bias(node, result, node.optional(2))


def pool(node: Node, kind: str, data: Tensor, windows: Sequence[Window]) -> Tensor:
    padded = padded_for(node, data, windows, neutral_value(kind, data.dtype))

    def element(*at: Index) -> Expression:
        taps = [window.taps for window in windows]
        return reduce_over(kind, taps, lambda *inner: padded[(*at[:2], *window_indices(windows, at[2:], inner))])

    return node.compute((*data.shape[:2], *(window.count for window in windows)), element)


@operator("MaxPool")
def max_pool(node: Node) -> list[Tensor]:
    data = node[0]
    windows = sliding_windows(node, data.shape[2:], node.attribute("kernel_shape"))
    peaks = pool(node, "max", data, windows)
    return [peaks, _peak_positions(node, peaks, windows)] if node.output_count > 1 else [peaks]


def _peak_positions(node: Node, peaks: Tensor, windows: Sequence[Window]) -> Tensor:
    """Where in the flattened input each window first has its peak."""
    data, order = node[0], -1 if node.attribute("storage_order", 0) else 1
    sizes = [fixed(size) for size in data.shape[2:]]
    area = math.prod(sizes)

    def first(*at: Index) -> Expression:
        def term(*inner: Index) -> Expression:
            places = [index - window.before for index, window in zip(window_indices(windows, at[2:], inner), windows)]
            value = data[(*at[:2], *places)]
            found = apply("where", apply("less", value, peaks[at]), area, position(flatten(places, sizes)))
            return choose([each for index, size in zip(places, sizes) for each in within(index, 0, size)], found, area)

        return reduce_over("min", [window.taps for window in windows], term)

    def element(*at: Index) -> Expression:
        total, rest = position(flatten(at[:2], data.shape[:2]) * area), firsts[at]
        if order == 1:
            return total + rest
        for axis, size in enumerate(sizes):
            total += apply("remainder", rest / math.prod(sizes[axis + 1 :]), size) * math.prod(sizes[:axis])
        return total

    firsts = node.compute(peaks.shape, first)
    return node.compute(peaks.shape, element)


@operator("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    windows = _transposed_windows(node, data.shape[2:], node.attribute("kernel_shape"))
    shape = node.setting("output_shape", 2, [*data.shape[:2], *(window.count for window in windows)])
    zeros = node.compute([math.prod(map(fixed, shape))], lambda _: literal(0, data.dtype))
    indices, values = (arrays.reshape(builder, each, [each.elements]) for each in (node[1], data))
    return arrays.reshape(builder, node.call("ScatterElements", zeros, indices, values), shape)


@operator("LpPool", "GlobalLpPool")
def norm_pool(node: Node) -> Tensor:
    data, power = node[0], node.attribute("p", 2)
    windows = sliding_windows(node, data.shape[2:], node.attribute("kernel_shape", data.shape[2:]))
    powers = arrays.elementwise(node.builder, lambda x: raise_to(apply("abs", x), literal(power, x.dtype)), data)
    total = pool(node, "sum", powers, windows)
    return arrays.elementwise(node.builder, lambda x: raise_to(x, literal(1 / power, x.dtype)), total)


@operator("Col2Im")
def fold_columns(node: Node) -> Tensor:
    data, sizes, taps = node[0], node.setting("image_shape", 1), node.setting("block_shape", 2)
    windows, area = sliding_windows(node, sizes, taps), math.prod(taps)
    counts = [window.count for window in windows]
    require(data.shape[1] % area == 0 and data.shape[2] == math.prod(counts), "its blocks do not tile its image")

    def element(batch: Index, channel: Index, *at: Index) -> Expression:
        def term(*inner: Index) -> Expression:
            blocks, exists = [], []
            for index, tap, window in zip(at, inner, windows):
                start = index + window.before - tap * window.dilation
                blocks.append(start // window.stride)
                exists += [-(start % window.stride), *within(blocks[-1], 0, window.count)]
            return choose(exists, data[batch, channel * area + flatten(inner, taps), flatten(blocks, counts)], 0)

        return reduce_over("sum", taps, term)

    return node.compute((data.shape[0], data.shape[1] // area, *sizes), element)


@operator("AveragePool")
def average_pool(node: Node) -> Tensor:
    data = node[0]
    windows = sliding_windows(node, data.shape[2:], node.attribute("kernel_shape"))
    total = pool(node, "sum", data, windows)
    sizes, counted = list(data.shape[2:]), windows
    if node.attribute("count_include_pad", 0):
        sizes = [size + window.before + window.after for size, window in zip(sizes, windows)]
        counted = [Window(each.taps, each.stride, each.dilation, count=each.count) for each in windows]
    ones = node.compute((1, 1, *sizes), lambda *_: literal(1, data.dtype))
    if padded_for(node, ones, counted, 0) is ones:
        return arrays.elementwise(node.builder, lambda x: x / math.prod(window.taps for window in windows), total)
    return arrays.elementwise(node.builder, lambda x, count: x / count, total, pool(node, "sum", ones, counted))
