"""Resizing, sampling, and moving pixels between the axes of an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import check_shape, constant
from ringlet.kernels.expression import FLOAT32, Expression, Tensor, cast
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, fixed, larger
from ringlet.operators import arithmetic, movement, sampling
from ringlet.operators.checks import bounded, require, require_least_rank, require_positive, require_rank
from ringlet.operators.resize import Interpolation, Scaling, by_scale, resize, to_size

_ALIGNMENTS = {
    "DEFAULT": "asymmetric",
    "UNALIGN_CORNERS": "half_pixel",
    "STRICT_ALIGN_CORNERS": "align_corners",
    "ALIGN_CORNERS": "tf_crop_and_resize",
    "OFFSET_CORNERS": "tf_crop_and_resize",
}
_NEAREST_TO_CENTRE = Interpolation("nearest", "tf_half_pixel_for_nn", "floor")
_SIDES = ("height", "width")


def _resized(node: Node, counts: Sequence[Size], how: Interpolation) -> Tensor:
    """Resizes the last axes."""
    data = node["x"]
    require_least_rank(data, len(counts))
    scalings = {axis: to_size(data.shape[axis], count) for axis, count in enumerate(counts, data.rank - len(counts))}
    if how.alignment == "tf_crop_and_resize":
        scalings = {axis: _cropped(node, scaling) for axis, scaling in scalings.items()}
    return resize(node.builder, data, scalings, how)


def _cropped(node: Node, scaling: Scaling) -> Scaling:
    """Both modes put a single output in the middle, and "OFFSET_CORNERS" keeps half a step from the ends."""
    has_margin = node.text("sampling_mode") == "OFFSET_CORNERS" or scaling.count == 1
    margin = 0.5 / fixed(scaling.count) if has_margin else 0
    return replace(scaling, crop=(margin, (1 - margin) * (1 - 1e-12)))  # rounding must not leave the image


def _linear(node: Node) -> Interpolation:
    return Interpolation("linear", node.choice("sampling_mode", _ALIGNMENTS, "DEFAULT"))


@operator("resize_bilinear", "resize_nearest_neighbor")
def resize_to_size(node: Node) -> Tensor:
    counts = [node.size(f"target_size_{side}", 1) for side in _SIDES]
    return _resized(node, counts, _linear(node) if node.kind == "resize_bilinear" else _NEAREST_TO_CENTRE)


@operator("resize")
def resize_to_shape(node: Node) -> Tensor:
    count = node.integer("resized_dims")
    require_positive(count, "resized_dims")
    require_least_rank(node["x"], count)
    require(node["shape"].elements >= count, f"its shape must have an entry for each of {count} axes")
    pairs = zip(node.sizes("shape")[-count:], node["x"].shape[-count:], strict=True)
    sizes = [own if size == 0 else size for size, own in pairs]
    if node.choice("interpolation_mode", {"LINEAR": True, "NEAREST_NEIGHBOR": False}, "LINEAR"):
        return _resized(node, sizes, _linear(node))
    return _resized(node, sizes, node.choice("sampling_mode", {"DEFAULT": _NEAREST_TO_CENTRE}, "DEFAULT"))


@operator("upsample_bilinear", "upsample_nearest_neighbor")
def upsample(node: Node) -> Tensor:
    """The factors only give the sizes, from which the spacing follows."""
    data, how = node["x"], _upsampling(node)
    require_least_rank(data, 2)
    scalings = {}
    for axis, side in enumerate(_SIDES, data.rank - 2):
        size, factor = data.shape[axis], float(node.number(f"scale_factor_{side}", 1))
        is_whole = factor >= 1 and factor.is_integer()
        scalings[axis] = (
            Scaling(factor, size * int(factor)) if is_whole else to_size(size, by_scale(size, factor).count)
        )
    return resize(node.builder, data, scalings, how)


def _upsampling(node: Node) -> Interpolation:
    if node.kind == "upsample_nearest_neighbor":
        return Interpolation("nearest", "asymmetric", "floor")
    aligns_corners = node.number("align_corners", True)
    has_half_pixels = node.number("half_pixel_centers", not aligns_corners)
    require(not (aligns_corners and has_half_pixels), "it cannot both align corners and have half-pixel centres")
    alignment = "align_corners" if aligns_corners else "half_pixel" if has_half_pixels else "asymmetric"
    return Interpolation("linear", alignment)


def _sampled(node: Node, grid: Tensor) -> Tensor:
    """The grid has coordinates from -1 to 1."""
    data, builder = node["x"], node.builder
    mode = node.choice("sampling_mode", {"bilinear": "linear", "nearest": "nearest"})
    padding = node.choice("padding_mode", {"constant": "zeros", "border": "border", "reflection": "reflection"})
    aligns_corners = node.number("align_corners") or node.text("coordinates_mode") == "unnormalized"
    if padding != "zeros" or not (fill := node.number("padding_value")):
        return sampling.grid_sample(builder, data, grid, mode, padding, aligns_corners=aligns_corners)
    shifted = node.elementwise(lambda x: x - fill, data)
    result = sampling.grid_sample(builder, shifted, grid, mode, padding, aligns_corners=aligns_corners)
    return node.elementwise(lambda x: x + fill, result)


@operator("resample")
def resample(node: Node) -> Tensor:
    require_rank(node["x"], 4, "image")
    grid = arithmetic.converted(node.builder, node["coordinates"], FLOAT32)
    last_pixels = [larger(bounded(size) - 1, 1) for size in node["x"].shape[:1:-1]]
    ends: dict[str, Sequence[Size] | None] = {
        "normalized_minus_one_to_one": None,
        "normalized_zero_to_one": [1, 1],
        "unnormalized": last_pixels,
    }
    if end := node.choice("coordinates_mode", ends):
        grid = node.elementwise(lambda x, last: x * 2 / cast(last, FLOAT32) - 1, grid, movement.size_tensor(end))
    return _sampled(node, grid)


@operator("affine")
def warp(node: Node) -> Tensor:
    data, matrices = node["x"], node["transform_matrix"]
    require_rank(data, 4, "image")
    require(matrices.shape in ((1, 6), (data.shape[0], 6)), "its transform_matrix must have six numbers an image")
    require(node.number("align_corners"), "it must align corners")
    node.choice("coordinates_mode", {"normalized_minus_one_to_one": None})
    counts = [node.integer(f"output_{side}") for side in _SIDES]
    check_shape(counts)
    rows, columns = (constant([2 * at / max(count - 1, 1) - 1 for at in range(count)], FLOAT32) for count in counts)

    def place(image: Index, row: Index, column: Index, axis: Index) -> Expression:
        across, down, shift = (matrices[image, axis * 3 + number] for number in range(3))
        return across * columns[column] + down * rows[row] + shift

    return _sampled(node, node.compute((data.shape[0], *counts, 2), place))


def _block_size(node: Node) -> int:
    require_rank(node["x"], 4, "image")
    size = node.integer(next((name for name in ("upscale_factor", "downscale_factor") if name in node), "block_size"))
    require_positive(size, "block size")
    return size


@operator("depth_to_space", "pixel_shuffle")
def depth_to_space(node: Node) -> Tensor:
    data, size = node["x"], _block_size(node)
    batch, depth, height, width = data.shape
    channels = fixed(depth) // size**2
    require(channels * size**2 == depth, f"its {depth} channels do not make blocks of {size} by {size}")

    def element(image: Index, channel: Index, row: Index, column: Index) -> Expression:
        phase = row % size * size + column % size
        source = channel * size**2 + phase if node.kind == "pixel_shuffle" else phase * channels + channel
        return data[image, source, row // size, column // size]

    return node.compute((batch, channels, height * size, width * size), element)


@operator("space_to_depth", "pixel_unshuffle")
def space_to_depth(node: Node) -> Tensor:
    data, size = node["x"], _block_size(node)
    batch, depth, height, width = data.shape
    channels = fixed(depth)
    require_positive(channels, "number of channels")

    def element(image: Index, own: Index, row: Index, column: Index) -> Expression:
        is_shuffle = node.kind == "pixel_unshuffle"
        channel, phase = (own // size**2, own % size**2) if is_shuffle else (own % channels, own // channels)
        return data[image, channel, row * size + phase // size, column * size + phase % size]

    return node.compute((batch, channels * size**2, height // size, width // size), element)


def _block_shape(node: Node) -> tuple[int, int]:
    require_rank(node["x"], 4, "image")
    require(node["block_shape"].elements == 2, "its block_shape must have two entries")
    down, across = map(fixed, node.sizes("block_shape"))
    require_positive(min(down, across), "block_shape")
    return down, across


@operator("space_to_batch")
def space_to_batch(node: Node) -> Tensor:
    down, across = _block_shape(node)
    data = arrays.pad(node.builder, node["x"], node.pairs("paddings"), 0)
    batch, (channels, height, width) = fixed(data.shape[0]), data.shape[1:]
    require_positive(batch, "batch size")

    def element(image: Index, channel: Index, row: Index, column: Index) -> Expression:
        phase = image // batch
        return data[image % batch, channel, row * down + phase // across, column * across + phase % across]

    return node.compute((batch * down * across, channels, height // down, width // across), element)


@operator("batch_to_space")
def batch_to_space(node: Node) -> Tensor:
    data, (down, across) = node["x"], _block_shape(node)
    batch, (channels, height, width) = fixed(data.shape[0]) // (down * across), data.shape[1:]

    def element(image: Index, channel: Index, row: Index, column: Index) -> Expression:
        phase = row % down * across + column % across
        return data[phase * batch + image, channel, row // down, column // across]

    whole = node.compute((batch, channels, height * down, width * across), element)
    return arrays.pad(node.builder, whole, [(-before, -after) for before, after in node.pairs("crops")], 0)
