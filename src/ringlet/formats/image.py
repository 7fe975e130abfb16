"""Reads a PNG or JPEG file as a model's input."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ringlet.errors import RingletError
from ringlet.formats.arrangement import convert
from ringlet.formats.descriptions import Input, Notify
from ringlet.formats.pixels import DEEP_LEVELS, decode_image

_RESIZERS: dict[str, Callable[..., Image.Image]] = {
    "stretch": Image.Image.resize,
    "crop": ImageOps.fit,
    "pad": ImageOps.pad,
}


@dataclass(frozen=True)
class ImageOptions:
    """A value is (pixel * scale - mean) / std, for pixels from 0 to 255."""

    resize: str = "stretch"  # or "crop", "pad", "none"
    scale: float | None = None  # default: 1/255 for a float input, 1 for an integer one
    mean: tuple[float, ...] = (0.0,)  # one value, or one per channel in the model's order
    std: tuple[float, ...] = (1.0,)
    channel_order: str = "rgb"  # or "bgr"
    layout: str | None = None  # "nchw" or "nhwc"; default: what the input's shape allows


def read_image(path: Path, target: Input, options: ImageOptions, notify: Notify) -> np.ndarray:
    _check_choice("--resize", options.resize, *_RESIZERS, "none")
    _check_choice("--channel-order", options.channel_order, "rgb", "bgr")
    layout, channels, height, width = _geometry(path, target, options.layout)
    planes = decode_image(path, channels, notify)
    if planes[0].mode == "F" and _takes_integers(target) and options.scale is None:
        notify(f"{path}: rounding 16-bit pixels to the levels from 0 to 255; --scale {DEEP_LEVELS} keeps them all")
    size = _size(planes[0], width, height, options.resize)
    if size != planes[0].size:
        change = f"{planes[0].width}x{planes[0].height} to {size[0]}x{size[1]}"
        if options.resize == "none":
            raise RingletError(f"{path} must go from {change} to fit {target}; use --resize stretch, crop or pad")
        notify(f"{path}: resizing from {change} ({options.resize})")
        try:
            planes = [_RESIZERS[options.resize](plane, size, Image.Resampling.BILINEAR) for plane in planes]
        except ValueError as failure:
            raise RingletError(f"cannot resize {path} from {change}: {failure}; use --resize stretch") from None
    width, height = size
    pixels = np.broadcast_to(np.dstack([np.asarray(plane) for plane in planes]), (height, width, channels))
    values = _normalised(pixels[..., ::-1] if options.channel_order == "bgr" else pixels, target, options)
    if layout == "nchw":
        values = values.transpose(2, 0, 1)
    leading = (1,) * (len(target.shape) - 3)
    shape = (height, width) if len(target.shape) == 2 else leading + values.shape
    return convert(values.reshape(shape), target, str(path))


def _check_choice(option: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise RingletError(f"{option} {value} is unknown; use one of: {', '.join(choices)}")


def _geometry(path: Path, target: Input, layout: str | None) -> tuple[str, int, int | None, int | None]:
    """The layout, channels, height and width that the input asks for."""
    shape = [None if axis == target.time_axis else size for axis, size in enumerate(target.shape)]
    if layout is not None:
        _check_choice("--layout", layout, "nchw", "nhwc")
    if len(shape) == 2:
        return "nhwc", 1, shape[0], shape[1]
    fitting = []
    if len(shape) > 2 and all(size in (1, None) for size in shape[:-3]):
        first, second, third = shape[-3:]
        for name, channels, height, width in ("nchw", first, second, third), ("nhwc", third, first, second):
            if layout in (None, name) and (channels in (1, 3) or (layout and channels is None)):
                fitting.append((name, channels or 3, height, width))
    if len(fitting) != 1:
        raise RingletError(
            f"cannot tell how the image {path} fits {target}, which needs one axis of 1 or 3 channels and a "
            "batch of 1; set --layout nchw or nhwc, or fix the axes with --shape"
        )
    return fitting[0]


def _size(image: Image.Image, width: int | None, height: int | None, resize: str) -> tuple[int, int]:
    """Where the model fixes one side only, the other keeps the image's proportions."""
    factor = 1.0
    if resize != "none" and width:
        factor = width / image.width
    elif resize != "none" and height:
        factor = height / image.height
    return width or max(1, round(image.width * factor)), height or max(1, round(image.height * factor))


def _normalised(pixels: np.ndarray, target: Input, options: ImageOptions) -> np.ndarray:
    channels = pixels.shape[-1]
    for option, values in ("--mean", options.mean), ("--std", options.std):
        if len(values) not in (1, channels):
            raise RingletError(f"{option} has {len(values)} values for {channels} channel(s); give one, or one each")
    whole = _takes_integers(target)
    usual_scale = 1.0 if whole else 1 / 255
    scale = usual_scale if options.scale is None else options.scale
    if 0 in options.std or not np.isfinite([scale, *options.mean, *options.std]).all():
        raise RingletError("--scale, --mean or --std cannot be applied; give finite numbers, and no zero in --std")
    result = (pixels * np.float64(scale) - options.mean) / options.std
    return np.rint(result) if whole else result


def _takes_integers(target: Input) -> bool:
    return np.dtype(target.dtype).kind in "biu"
