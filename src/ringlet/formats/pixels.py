"""Decodes a PNG or JPEG file: upright, opaque, and with every bit that it has."""

from __future__ import annotations

import struct
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify

DEEP_LEVELS = 257  # levels of a 16-bit pixel for each level of an 8-bit one

_LUMA = (0.299, 0.587, 0.114)  # as Pillow makes grey of 8-bit colour
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow keeps only the high byte of these 16-bit pixels. Each has a raw mode that gives the low bytes, in these bands.
_LOW_BYTES = {
    "RGB;16B": ("RGB;16L", [0, 1, 2]),
    "RGBA;16B": ("RGBA;16L", [0, 1, 2, 3]),
    "LA;16B": ("RGBA", [1, 1, 1, 3]),
}


def decode_image(path: Path, channels: int, notify: Notify) -> list[Image.Image]:
    """Pixels from 0 to 255: one 8-bit image, or for a 16-bit file a float image for each of its colours."""
    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as stored:
            deep = _deep_pixels(path, stored)
            planes = [_shallow(path, stored, channels, notify)] if deep is None else _deep(path, deep, channels, notify)
            turn = _turn(path, stored, notify)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as failure:
        raise RingletError(f"cannot read {path} as an image: {failure}; give a whole PNG or JPEG file") from None
    return planes if turn is None else [plane.transpose(turn) for plane in planes]


def _turn(path: Path, image: Image.Image, notify: Notify) -> Image.Transpose | None:
    """Only the orientation is read, so a fault in any other tag does no harm."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):
        orientation = None
    if orientation not in (0, 1, *_UPRIGHT):
        notify(f"{path}: its EXIF orientation cannot be read, so it is not turned")
    return _UPRIGHT.get(orientation)


def _shallow(path: Path, image: Image.Image, channels: int, notify: Notify) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if np.asarray(image.getchannel("A")).min() < 255:
            notify(f"{path}: filling transparent pixels with white")
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if channels == 1 and image.mode not in ("1", "L"):
        notify(f"{path}: converting colour to grey")
    return image.convert("L" if channels == 1 else "RGB")


def _deep(path: Path, pixels: np.ndarray, channels: int, notify: Notify) -> list[Image.Image]:
    """The last band of `pixels` is the opacity."""
    colours: np.ndarray = pixels[..., :-1].astype(np.float32) / DEEP_LEVELS
    opacity = pixels[..., -1:].astype(np.float32) / 0xFFFF
    if opacity.min() < 1:
        notify(f"{path}: filling transparent pixels with white")
        colours = colours * opacity + 255 * (1 - opacity)
    if channels == 1 and colours.shape[-1] > 1:
        notify(f"{path}: converting colour to grey")
        colours = (colours @ _LUMA).astype(np.float32)[..., np.newaxis]
    return [Image.fromarray(plane) for plane in np.moveaxis(colours, -1, 0)]


def _deep_pixels(path: Path, image: Image.Image) -> np.ndarray | None:
    """uint16 [height, width, colours + 1], with the opacity last. None for a file of 8 bits or fewer."""
    if image.format != "PNG":
        return None
    tiles = list(image.tile)  # type: ignore[attr-defined]
    raw_mode = tiles[0][3] if tiles else None
    if image.mode.startswith("I"):
        pixels = np.atleast_3d(np.asarray(image)).astype(np.uint16)
    elif raw_mode in _LOW_BYTES:
        low_mode, bands = _LOW_BYTES[raw_mode]
        with Image.open(path, formats=["PNG"]) as again:
            again.tile = [tile._replace(args=low_mode) for tile in tiles]
            pixels = np.asarray(image).astype(np.uint16) << 8 | np.asarray(again)[..., bands]
    else:
        return None
    if image.mode == "RGBA":
        return pixels
    is_clear = (pixels == image.info.get("transparency", -1)).all(axis=-1, keepdims=True)
    return np.concatenate([pixels, np.where(is_clear, 0, 0xFFFF).astype(np.uint16)], axis=-1)
