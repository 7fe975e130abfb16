"""Resize and Upsample, one axis at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ringlet.frontend.onnx.node import Node, distinct_axes, operator, require
from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import FLOAT32, Expression, Tensor, apply, cast, lookup, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Length, Size, fixed, slope

_ROUNDINGS: dict[str, Any] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_REPEATING = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")


@dataclass(frozen=True)
class _Axis:
    node: Node
    scale: float
    crop: tuple[float, float]

    @property
    def transformation(self) -> str:
        is_old = self.node.opset < 11
        return self.node.attribute("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")

    def coordinates(self, size: int, count: int) -> np.ndarray:
        """Where in the input each output lies."""
        at, mode, exact = np.arange(count), self.transformation, self.scale * size
        if mode == "align_corners":
            return at * (size - 1) / max(count - 1, 1)
        if mode == "tf_crop_and_resize":
            start, stop = self.crop
            return (start + (stop - start) * (at / (exact - 1) if exact != 1 else at + 0.5)) * (size - 1)
        if mode == "pytorch_half_pixel" and count == 1:
            return at * 0.0
        if mode in ("asymmetric", "tf_half_pixel_for_nn"):
            return (at + 0.5 * (mode != "asymmetric")) / self.scale
        require(mode.endswith(("half_pixel", "half_pixel_symmetric")), f"its transformation {mode} is not supported")
        return (at + 0.5) / self.scale - 0.5 + (size / 2 * (1 - count / exact) if mode.endswith("symmetric") else 0)

    def taps(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each output, the inputs that it reads, perhaps past the ends, and their weights."""
        node, mode = self.node, self.node.attribute("mode", "nearest")
        if mode == "nearest":
            old = "floor" if self.scale >= 1 else "ceil"
            rounding = _ROUNDINGS[node.attribute("nearest_mode", old if node.opset < 11 else "round_prefer_floor")]
            return rounding(coordinates.round(6)).astype(np.int64)[:, None], np.ones((len(coordinates), 1))
        stretch = min(self.scale, 1) if node.attribute("antialias", 0) else 1
        reach = math.ceil((2 if mode == "cubic" else 1) / stretch)
        sources = np.floor(coordinates).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
        x, a = np.abs(sources - coordinates[:, None]) * stretch, node.attribute("cubic_coeff_a", -0.75)
        cubic = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4) * (x < 2))
        weights = cubic if mode == "cubic" else np.maximum(1 - x, 0)
        return sources, weights / weights.sum(1, keepdims=True)


def _repeating(node: Node, data: Tensor, axis: int, count: Size, how: _Axis) -> Tensor:
    """By a whole factor, up or down, so that the taps repeat and the axis may be time."""
    ratio = Fraction(how.scale).limit_denominator(4096)
    up, down = ratio.numerator, ratio.denominator
    sources, weights = how.taps(how.coordinates(2 * down, 2 * up)[:up])
    first, reach = int(sources.min()), int(sources.max() - sources.min()) + 1
    data = arrays.extend(node.builder, data, axis, max(-first, 0), max(first + reach - down, 0), "edge")
    start, shape = max(first, 0), replaced(data.shape, axis, count)
    if sources.shape[1] == 1:
        shift = int((sources > first).sum())
        return node.compute(shape, lambda *at: data[replaced(at, axis, (at[axis] + shift) // up * down + start)])
    table = np.zeros((up, reach))
    np.put_along_axis(table, sources - first, weights, 1)
    phases = constant(table, data.dtype)

    def element(*at: Index) -> Expression:
        frame, phase = at[axis] // up * down + start, at[axis] % up
        return reduce_over("dot", [reach], lambda k: (data[replaced(at, axis, frame + k)], phases[phase, k]))

    return node.compute(shape, element)


def _tabulated(node: Node, data: Tensor, axis: int, count: int, how: _Axis) -> Tensor:
    size = fixed(data.shape[axis])
    coordinates = how.coordinates(size, count)
    sources, weights = how.taps(coordinates)
    if node.attribute("exclude_outside", 0) and sources.shape[1] > 1:
        weights = weights * ((sources >= 0) & (sources < size))
        weights = weights / weights.sum(1, keepdims=True)
    rows, factors = constant(sources.clip(0, size - 1)), constant(weights, data.dtype)
    outside = constant(((coordinates < 0) | (coordinates > size - 1)) & (how.transformation == "tf_crop_and_resize"))

    def element(*at: Index) -> Expression:
        def term(k: Index) -> tuple[Expression, Expression]:
            return data[replaced(at, axis, lookup(rows[at[axis], k], size))], factors[at[axis], k]

        value = reduce_over("dot", sources.shape[1:], term)
        return apply("where", outside[at[axis]], node.attribute("extrapolation_value", 0.0), value)

    return node.compute(replaced(data.shape, axis, count), element)


def _scales_and_counts(node: Node, sizes: list[Size]) -> tuple[list[float], list[Any]]:
    counts = node.setting("sizes", 3, None)
    if not counts:
        scales = node.setting("scales", 1 if node.opset < 11 else 2)
        ratios = [Fraction(scale).limit_denominator(4096) for scale in scales]
        return scales, [
            size * ratio.numerator // ratio.denominator
            if isinstance(size, Length)
            else math.floor(np.float32(scale) * size)
            for size, scale, ratio in zip(sizes, scales, ratios, strict=True)
        ]
    scales = [
        float(slope(count) / slope(size)) if isinstance(size, Length) else fixed(count) / size
        for count, size in zip(counts, sizes, strict=True)
    ]
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return scales, counts
    common = min(scales) if policy == "not_larger" else max(scales)
    return [common] * len(sizes), [math.floor(common * fixed(size) + 0.5) for size in sizes]


@operator("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    data = node[0]
    if data.dtype.kind != "f" and node.attribute("mode", "nearest") != "nearest":
        data = arrays.elementwise(node.builder, lambda x: cast(x, FLOAT32), data)
    axes = distinct_axes(node.attribute("axes", range(data.rank)), data.rank)
    scales, counts = _scales_and_counts(node, [data.shape[axis] for axis in axes])
    require(all(scale > 0 for scale in scales) or node.optional(3), f"its scales must be positive, not {scales}")
    is_cropped = node.attribute("coordinate_transformation_mode", "") == "tf_crop_and_resize"
    region = node.setting("roi", 1) if is_cropped else [0] * len(axes) + [1] * len(axes)
    for axis, scale, count, start, stop in zip(axes, scales, counts, region, region[len(axes) :]):
        size, how = data.shape[axis], _Axis(node, scale, (start, stop))
        if scale == 1 and count == size and not is_cropped:
            continue
        check_shape([count])
        repeats = how.transformation in _REPEATING and not node.attribute("exclude_outside", 0) and scale > 0
        goes_up = repeats and float(scale).is_integer() and count == size * int(scale)
        if isinstance(size, Length):
            down = round(1 / scale) if repeats else 0
            require(
                goes_up or (down and math.isclose(scale * down, 1, rel_tol=1e-6) and not node.optional(3)),
                "along time it must scale by a whole factor, without align_corners, or each frame would depend on "
                "the signal's length",
            )
        data = (_repeating if goes_up or isinstance(size, Length) else _tabulated)(node, data, axis, count, how)
    return arrays.elementwise(node.builder, lambda x: cast(x, node[0].dtype), data)
