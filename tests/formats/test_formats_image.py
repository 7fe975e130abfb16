import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from ringlet import RingletError
from ringlet.formats import ImageOptions, Input, ReadOptions, open_recording

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 8, 3), np.uint8)


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.PNG")
    return tmp_path / "a.PNG"


def read(path, shape, dtype="float32", notify=lambda _: None, **options):
    settings = ReadOptions(image=ImageOptions(**options))
    (block,) = open_recording(path, Input("x", dtype, shape), notify, settings).blocks
    return block


def test_layout_and_normalisation(picture):
    np.testing.assert_array_equal(read(picture, [None, None, None, 3], "uint8"), PIXELS[None], strict=True)
    result = read(picture, [1, 3, 4, 8], mean=(0.1, 0.2, 0.3), std=(0.5,), channel_order="bgr")
    np.testing.assert_allclose(result[0, 0], (PIXELS[..., 2] / 255 - 0.1) / 0.5, atol=1e-6)


def test_resizing(picture):
    np.testing.assert_array_equal(read(picture, [4, 4, 3], "uint8", resize="crop"), PIXELS[:, 2:6])
    padded = read(picture, [8, 8, 3], "uint8", resize="pad")
    np.testing.assert_array_equal(padded, np.pad(PIXELS, [(2, 2), (0, 0), (0, 0)]))
    assert read(picture, [1, 1, 8, None]).shape == (1, 1, 8, 16)


def test_sixteen_bits_transparency_and_rotation(tmp_path):
    Image.fromarray(np.full((4, 8), 13107, np.uint16)).save(tmp_path / "deep.png")
    np.testing.assert_allclose(read(tmp_path / "deep.png", [1, 3, 2, 2]), 0.2, atol=1e-6)
    Image.new("RGBA", (4, 4)).save(tmp_path / "clear.png")
    np.testing.assert_array_equal(read(tmp_path / "clear.png", [1, 3, 4, 4]), 1)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / "turned.jpg", exif=exif)
    assert read(tmp_path / "turned.jpg", [1, 3, None, None]).shape == (1, 3, 8, 4)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ([1, 3, 3, 3], {}, "--layout"),
        ([1, 3, 5, 5], {"resize": "none"}, "8x4 to 5x5"),
        ([1, 3, 4, 8], {"mean": (1, 2)}, "2 values for 3"),
        ([1, 3, 4, 8], {"std": (0,)}, "no zero"),
    ],
)
def test_refusals(picture, shape, options, message):
    with pytest.raises(RingletError, match=message):
        read(picture, shape, **options)


def test_truncated_image(picture):
    picture.write_bytes(picture.read_bytes()[:80])
    with pytest.raises(RingletError, match="as an image"):
        read(picture, [1, 3, 4, 8])


def deep_png(pixels, clear=None):
    """Each row is stored as its difference from the row above."""
    height, width, bands = pixels.shape
    rows = pixels.astype(">u2").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    chunks = [b"IHDR" + struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[bands])]
    chunks += [] if clear is None else [b"tRNS" + clear.astype(">u2").tobytes()]
    chunks += [b"IDAT" + zlib.compress(filtered.tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(("colours", "has_alpha"), [(1, False), (1, True), (3, False), (3, True)])
def test_every_bit_of_a_deep_png_arrives(tmp_path, colours, has_alpha):
    path, pixels = tmp_path / "a.png", np.random.default_rng(0).integers(0, 1 << 16, (4, 8, colours + has_alpha))
    path.write_bytes(deep_png(pixels, None if has_alpha else pixels[0, 0]))
    opacity = pixels[..., -1:] / 65535 if has_alpha else np.arange(32).reshape(4, 8, 1) > 0
    expected = np.broadcast_to(pixels[..., :colours] / 65535 * opacity + 1 - opacity, (4, 8, 3))
    np.testing.assert_allclose(read(path, [4, 8, 3]), expected, atol=1e-6)
    np.testing.assert_allclose(read(path, [4, 8]), expected @ [0.299, 0.587, 0.114], atol=1e-6)
    np.testing.assert_allclose(read(path, [4, 4, 3], resize="crop"), expected[:, 2:6], atol=1e-6)


def test_a_deep_png_for_an_integer_input(tmp_path):
    path, pixels, notices = tmp_path / "a.png", np.arange(96).reshape(4, 8, 3) * 689, []
    path.write_bytes(deep_png(pixels))
    np.testing.assert_array_equal(read(path, [4, 8, 3], "uint16", notices.append), np.rint(pixels / 257))
    assert "--scale 257" in notices[0]
    np.testing.assert_array_equal(read(path, [4, 8, 3], "uint16", scale=257), pixels)


def exif_bytes(*tags):
    """Each tag is a number, a type, a count and four bytes."""
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mistyped_tag_does_not_keep_an_image_from_being_turned(tmp_path, orientation):
    turn, resolution_as_text = (0x0112, 3, 1, bytes([orientation])), (0x011A, 2, 3, b"72")
    Image.fromarray(PIXELS).save(tmp_path / "clean.jpg", exif=exif_bytes(turn))
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif_bytes(turn, resolution_as_text))
    with Image.open(tmp_path / "clean.jpg") as clean:
        expected = np.asarray(ImageOps.exif_transpose(clean))
    np.testing.assert_array_equal(read(tmp_path / "a.jpg", [None, None, 3], "uint8"), expected)


@pytest.mark.parametrize("exif", [exif_bytes((0x0112, 2, 2, b"6")), b"Exif\0\0nonsense", b"Exif\0\0II*\0"])
def test_an_unreadable_orientation_is_reported(tmp_path, exif):
    notices = []
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read(tmp_path / "a.png", [4, 8, 3], "uint8", notices.append), PIXELS)
    assert "not turned" in notices[0]
