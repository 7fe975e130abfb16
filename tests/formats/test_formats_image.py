import numpy as np
import pytest
from PIL import Image

from ringlet import RingletError
from ringlet.formats import ImageOptions, Input, ReadOptions, open_recording

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 8, 3), np.uint8)


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.PNG")
    return tmp_path / "a.PNG"


def read(path, shape, dtype="float32", **options):
    settings = ReadOptions(image=ImageOptions(**options))
    (block,) = open_recording(path, Input("x", dtype, shape), lambda _: None, settings).blocks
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
