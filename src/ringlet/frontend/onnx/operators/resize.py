"""Resize and Upsample."""

from __future__ import annotations

import math
from dataclasses import replace

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import Size, fixed
from ringlet.operators.checks import distinct_axes, require
from ringlet.operators.resize import Interpolation, Scaling, by_scale, resize, to_size


def _interpolation(node: Node) -> Interpolation:
    is_old = node.opset < 11
    return Interpolation(
        mode=node.attribute("mode", "nearest").removeprefix("bi"),
        alignment=node.attribute("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"),
        rounding=node.attribute("nearest_mode", None if is_old else "round_prefer_floor"),
        antialias=bool(node.attribute("antialias", 0)),
        cubic_coefficient=node.attribute("cubic_coeff_a", -0.75),
        excludes_outside=bool(node.attribute("exclude_outside", 0)),
        extrapolation=node.attribute("extrapolation_value", 0.0),
    )


def _scalings(node: Node, sizes: list[Size]) -> list[Scaling]:
    counts = node.setting("sizes", 3, None)
    if not counts:
        scales = node.setting("scales", 1 if node.opset < 11 else 2)
        require(len(scales) == len(sizes), f"it has {len(scales)} scales for {len(sizes)} axes")
        require(all(isinstance(scale, float) for scale in scales), "its scales depend on a size that is not fixed")
        return list(map(by_scale, sizes, scales))
    require(len(counts) == len(sizes), f"it has {len(counts)} sizes for {len(sizes)} axes")
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return list(map(to_size, sizes, counts))
    require(0 not in sizes, "it resizes an empty axis")
    common = (min if policy == "not_larger" else max)(fixed(count) / fixed(size) for size, count in zip(sizes, counts))
    return [Scaling(common, math.floor(common * fixed(size) + 0.5)) for size in sizes]


@operator("Resize", "Upsample")
def resizing(node: Node) -> Tensor:
    data, how = node[0], _interpolation(node)
    axes = distinct_axes(node.attribute("axes", range(data.rank)), data.rank)
    scalings = _scalings(node, [data.shape[axis] for axis in axes])
    if how.alignment == "tf_crop_and_resize":
        region = node.setting("roi", 1)
        require(len(region) == 2 * len(axes), f"its roi must have a start and an end for {len(axes)} axes")
        require(all(isinstance(bound, float) and math.isfinite(bound) for bound in region), "its roi must be finite")
        crops = zip(region[: len(axes)], region[len(axes) :])
        scalings = [replace(scaling, crop=crop) for scaling, crop in zip(scalings, crops)]
    return resize(node.builder, data, dict(zip(axes, scalings)), how)
