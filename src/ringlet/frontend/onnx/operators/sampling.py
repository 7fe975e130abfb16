"""Operators that read images at coordinates given as data."""

from __future__ import annotations

from ringlet.frontend.onnx.node import Node, operator
from ringlet.frontend.onnx.operators.convolution import sliding_of
from ringlet.kernels.expression import Tensor
from ringlet.operators import sampling


@operator("GridSample")
def grid_sample(node: Node) -> Tensor:
    mode, padding = node.attribute("mode", "linear").removeprefix("bi"), node.attribute("padding_mode", "zeros")
    aligns_corners = node.attribute("align_corners", 0)
    return sampling.grid_sample(node.builder, node[0], node[1], mode, padding, aligns_corners=aligns_corners)


@operator("DeformConv")
def deformable_convolution(node: Node) -> Tensor:
    return sampling.convolve_deformed(
        node.builder,
        node[0],
        node[1],
        bias=node.optional(3),
        offsets=node[2],
        mask=node.optional(4),
        sliding=sliding_of(node),
        groups=node.attribute("group", 1),
        offset_groups=node.attribute("offset_group", 1),
    )


@operator("RoiAlign")
def align_regions(node: Node) -> Tensor:
    grid = sampling.RegionGrid(
        bins=(node.attribute("output_height", 1), node.attribute("output_width", 1)),
        scale=node.attribute("spatial_scale", 1.0),
        samples=node.attribute("sampling_ratio", 0),
        is_shifted=node.opset >= 16 and node.attribute("coordinate_transformation_mode", "half_pixel") == "half_pixel",
    )
    is_mean = node.attribute("mode", "avg") == "avg"
    return sampling.align_regions(node.builder, node[0], node[1], node[2], grid, is_mean=is_mean)


@operator("MaxRoiPool")
def pool_regions(node: Node) -> Tensor:
    bins, scale = node.attribute("pooled_shape"), node.attribute("spatial_scale", 1.0)
    return sampling.pool_regions(node.builder, node[0], node[1], bins, scale)
