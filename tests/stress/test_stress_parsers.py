"""Mutations whose checksums are made right again, for the parsers that are written in Python."""

import struct
import zlib
from pathlib import Path

from api.stream_cases import TWO_RATES, mutations
from stress.test_stress_released_files import needs_x86

import ringlet
from ringlet import RingletError
from ringlet.sparsr.image import Image


def sealed(data, place):
    """With the checksum at this place, of all that follows it."""
    return data[:place] + struct.pack("<I", zlib.crc32(data[place + 4 :])) + data[place + 4 :]


def test_a_kernel_image_is_refused_or_read_whole(tmp_path):
    path, accepted = tmp_path / "kernel.spex", set()
    Image(struct.pack("<3I", 0x13, 0x13, 0x8067), bytes(range(8)), 9).save(path)
    for data in (sealed(each, 4) for each in mutations(path.read_bytes(), 2000)):
        path.write_bytes(data)
        try:
            image = Image.read(path)
        except RingletError as refusal:
            assert "kernel.spex" in str(refusal)
            continue
        assert data.endswith(image.code + image.data) and len(data) - len(image.code + image.data) in (0, 28)
        accepted.add(image)
    assert 100 < len(accepted) < 1000


@needs_x86
def test_wrapped_frames_that_ran_ahead_are_refused_or_can_be_pushed_on_from():
    folder = Path(__file__).parent / "released" / "format1"
    stream, saved = (
        ringlet.load(folder / "program.ringlet")["two_rates"].stream(),
        (folder / "two_rates.state").read_bytes(),
    )
    rest, accepted = TWO_RATES.inputs(19)["fast"][..., 20:], 0
    for data in (sealed(each, 8) for each in mutations(saved, 2000)):
        stream.restore(saved)
        before = stream.save()
        try:
            stream.restore(data)
        except RingletError:
            assert stream.save() == before
            continue
        assert stream.push({"fast": rest})["y"].shape[2] + stream.flush()["y"].shape[2] == 14
        accepted += 1
    assert 20 < accepted < 1000
