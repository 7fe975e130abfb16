"""Convolution and pooling: operators that slide a window over their input."""

from __future__ import annotations

from dataclasses import replace

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.operators import convolution, dequantised, pooling
from ringlet.operators.checks import require, require_least_rank
from ringlet.operators.windows import Sliding, Window, sliding_windows, transposed_windows


def sliding_of(node: Node) -> Sliding:
    ceil_mode = bool(node.attribute("ceil_mode", 0))
    sliding = Sliding(node.attribute("strides", None), node.attribute("dilations", None), None, ceil_mode)
    mode, pads = node.attribute("auto_pad", "NOTSET"), node.attribute("pads", None)
    if mode.startswith("SAME"):
        return replace(sliding, pads="same_upper" if mode == "SAME_UPPER" else "same_lower")
    if pads is None or mode == "VALID":
        return sliding
    require(len(pads) % 2 == 0, "its pads must be a start and an end for each axis")
    rank = len(pads) // 2
    return replace(sliding, pads=list(zip(pads[:rank], pads[rank:])))


@operator("Conv")
def convolve(node: Node) -> Tensor:
    groups = node.attribute("group", 1)
    return dequantised.convolve(node.builder, node[0], node[1], node.optional(2), sliding_of(node), groups)


@operator("ConvTranspose")
def convolve_transposed(node: Node) -> Tensor:
    shape = node.attribute("output_shape", None)  # with or without the batch and the channels
    return convolution.convolve_transposed(
        node.builder,
        node[0],
        node[1],
        node.optional(2),
        sliding_of(node),
        node.attribute("group", 1),
        output_padding=node.attribute("output_padding", None),
        output_sizes=shape[2 - node[0].rank :] if shape else None,
    )


@operator("Col2Im")
def fold_columns(node: Node) -> Tensor:
    sizes, taps = node.setting("image_shape", 1), list(map(fixed, node.setting("block_shape", 2)))
    return convolution.fold_columns(node.builder, node[0], sizes, taps, sliding_of(node))


def _pooling_windows(node: Node) -> list[Window]:
    require_least_rank(node[0], 2)
    return sliding_windows(sliding_of(node), node[0].shape[2:], node.attribute("kernel_shape"))


@operator("MaxPool")
def max_pool(node: Node) -> list[Tensor]:
    windows = _pooling_windows(node)
    peaks = pooling.pool(node.builder, "max", node[0], windows)
    if node.output_count < 2:
        return [peaks]
    column_major = node.attribute("storage_order", 0)
    return [peaks, pooling.peak_positions(node.builder, node[0], peaks, windows, column_major=column_major)]


@operator("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    data = node[0]
    windows = transposed_windows(sliding_of(node), data.shape[2:], node.attribute("kernel_shape"))
    shape = node.setting("output_shape", 2, [*data.shape[:2], *(window.count for window in windows)])
    return pooling.unpool(node.builder, data, node[1], shape)


@operator("LpPool", "GlobalLpPool")
def norm_pool(node: Node) -> Tensor:
    windows = _pooling_windows(node) if node.kind == "LpPool" else None
    return pooling.norm_pool(node.builder, node[0], windows, node.attribute("p", 2))


@operator("AveragePool")
def average_pool(node: Node) -> Tensor:
    counts_padding = node.attribute("count_include_pad", 0)
    return pooling.average_pool(node.builder, node[0], _pooling_windows(node), counts_padding=counts_padding)
