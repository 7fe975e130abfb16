"""Damaged data files, archives and names are read or refused, in a child process that is capped in time and memory."""

import collections
import functools
import io
import itertools
import json
import random
import re
import struct
import tarfile
import tempfile
import warnings
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from formats.test_formats_audio import CONTAINERS, NOISE, encoded
from formats.test_formats_image import PIXELS, deep_png, exif_bytes
from PIL import Image
from pipelines.test_pipelines_denoisers import CONFIG, deep_filter_archive
from stress.capped import Capped
from stress.test_stress_onnx_files import SEEDS

from ringlet import RingletError, pipelines
from ringlet.formats import Input, Output, open_recording, write_results
from ringlet.oaax import archives, manifest
from ringlet.pretrained.catalogue import locate
from ringlet.tools.reference.recorded import Recorded

pytestmark = pytest.mark.slow
TOKENS = ["", "0", "1", "-1", "99", "1e308", "5e-324", "9" * 30, "NaN", "Infinity", "x", '"', "[]", "%", "\0", "٣"]


def with_other_bytes(data, chance):
    """Most damage is near the start, where headers are. A whole field is often all zeros or all ones."""
    copy = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        size = chance.choice([1, 1, 2, 4, 8])
        at = chance.randrange(min(len(data), chance.choice([16, 96, len(data)]))) // size * size
        copy[at : at + size] = chance.choice([bytes(size), b"\xff" * size, chance.randbytes(size)])
    return bytes(copy[: chance.randrange(1, 4 * len(copy))])


def with_other_tokens(data, chance):
    tokens = re.split(r"(\w+)", data.decode())
    for _ in range(chance.choice([1, 1, 2, 4])):
        tokens[chance.randrange(len(tokens))] = chance.choice(chance.choice([TOKENS, tokens]))
    return "".join(tokens).encode()


def outcomes(path, originals, mutate, read):
    found = collections.Counter()
    for seed in SEEDS:
        chance = random.Random(seed)
        path.write_bytes(mutate(chance.choice(originals), chance))
        try:
            with warnings.catch_warnings(action="ignore"):
                read(path)
            found["read"] += 1
        except RingletError:
            found["refused"] += 1
        except Exception as fault:
            raise AssertionError(f"seed {seed}: {fault!r}") from fault
    return found


def fuzz(path, originals, mutate, read):
    """Both outcomes must occur, or the damage tests little."""
    with Capped() as child:
        assert child(outcomes, path, originals, mutate, read).keys() == {"read", "refused"}


def read_audio(path):
    for block in open_recording(path, Input("x", "float32", [1, None], 1), lambda _: None).blocks:
        assert block.dtype == np.float32 and block.size


@pytest.mark.parametrize("container", CONTAINERS)
def test_audio(tmp_path, container):
    data = encoded(NOISE[:4000], container)
    tagged = b"ID3\4\0\0\0\0\0\2ab" + data + b"TAG" + bytes(125)
    fuzz(tmp_path / f"a.{container}", [data, data * 2, tagged], with_other_bytes, read_audio)


def copy_table(path):
    """Each row comes out three times, so that times are interpolated too."""
    recording = open_recording(path, Input("x", "float64", [None, 2], 0), lambda _: None)
    assert recording.rate is None or 0 < recording.rate < np.inf
    if stamps := recording.timestamps:
        assert len(list(itertools.islice(stamps.every(stamps.stride / 3), 30))) == 30
    output = Output(0, recording.rate, None, recording.channel_names, stamps)
    pieces = [{"y": block} for block in recording.blocks]
    for suffix in ".csv", ".jsonl":
        write_results(path.with_name(f"out{suffix}"), pieces, {"y": output}, lambda _: None)


def test_tables_with_times(tmp_path):
    tables = [
        "t_ms,x,y\n0,1.5,2\n10,3,4\n",
        "Trial 3\ntime;x;y\ns;g;g\n0,5;1,5;2\n1,0;3;4\n1,5;5;6\n",
        "23:59:59.5\t1\t2\n0:00:00\t3\t4\n0:00:00.5\t5\t6\n",
        "date,x,y\n9999-12-31T23:59:58+01:00,1,2\n9999-12-31T23:59:59+01:00,3,4\n",
        "x,timestamp,y\n1,1700000000000,2\n3,1700000000020,4\n",
    ]
    fuzz(tmp_path / "a.csv", [table.encode() for table in tables], with_other_tokens, copy_table)


def read_image(path):
    for shape in [1, 3, 5, 5], [5, 5]:
        (block,) = open_recording(path, Input("x", "float32", shape), lambda _: None).blocks
        assert list(block.shape) == shape and 0 <= block.min() <= block.max() <= 1.001


def with_other_chunk(data, chance):
    """Of a PNG file, whose checksums stay right."""
    chunks, at = [], 8
    while at < len(data):
        (size,) = struct.unpack_from(">I", data, at)
        chunks.append(data[at + 4 : at + 8 + size])
        at += size + 12
    number = chance.randrange(len(chunks) - 1)
    chunks[number] = chunks[number][:4] + with_other_bytes(chunks[number][4:], chance)
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return data[:8] + b"".join(framed)


def picture(mode, format, **options):
    exif = exif_bytes((0x0112, 3, 1, b"\6"), (0x011A, 2, 3, b"72"))
    Image.fromarray(PIXELS).convert(mode).save(file := io.BytesIO(), format, exif=exif, **options)
    return file.getvalue()


def test_images(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)  # a damaged size below Pillow's own limit takes long
    deep = np.arange(128).reshape(4, 8, 4) * 500
    pngs = [deep_png(deep[..., :bands], deep[0, 0, :bands] if bands % 2 else None) for bands in (1, 2, 3, 4)]
    pngs += [picture("P", "PNG", transparency=3), picture("L", "PNG", transparency=3), picture("RGBA", "PNG")]
    fuzz(tmp_path / "a.png", pngs, with_other_chunk, read_image)
    fuzz(tmp_path / "a.jpg", [picture("RGB", "JPEG"), picture("CMYK", "JPEG")], with_other_bytes, read_image)


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return file.getvalue()


def in_each_compression(members):
    kinds = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    return [zipped(members, kind) for kind in kinds]


def read_results(path):
    Recorded(path, {"x": Input("x", "float32", [1, 2], 1)}, [], ["y"], {})


def with_other_header(data, chance):
    """Of an array in an .npz file."""
    end = data.index(b"}") + 1
    return zipped({"x.npy": data[:10] + with_other_tokens(data[10:end], chance) + data[end:], "y.npy": data})


def test_recorded_results(tmp_path):
    np.save(file := io.BytesIO(), np.ones((1, 6), np.float32))
    members = dict.fromkeys(["x.npy", "y.npy"], file.getvalue())
    fuzz(tmp_path / "a.npz", in_each_compression(members), with_other_bytes, read_results)
    fuzz(tmp_path / "a.npz", [file.getvalue()], with_other_header, read_results)


def with_other_member(data, chance):
    """Of a tar file, which is then compressed."""
    at = chance.randrange(0, len(data.rstrip(b"\0")), 512)
    block = bytearray(with_other_bytes(data[at : at + 512], chance).ljust(512, b"\0"))
    if data[at + 257 : at + 262] == b"ustar":
        block[148:156] = b"%06o\0 " % (sum(block[:148] + block[156:]) + 8 * ord(" "))
    return zlib.compress(data[:at] + block + data[at + 512 :], wbits=31)


def repacked(path):
    """Without the times and owners that would differ from run to run."""
    with tarfile.open(path) as source, tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as copy:
        for member in source:
            plain = tarfile.TarInfo(member.name)
            plain.size = member.size
            copy.addfile(plain, source.extractfile(member))
    return file.getvalue()


def test_deep_filter_exports(tmp_path):
    tar = repacked(deep_filter_archive(tmp_path))
    fuzz(tmp_path / "a.tar.gz", [tar], with_other_member, pipelines.deepfilternet3)
    fuzz(tmp_path / "a.tar.gz", [zlib.compress(tar, wbits=31)], with_other_bytes, pipelines.deepfilternet3)
    fuzz(tmp_path / "config.ini", [CONFIG.encode()], with_other_tokens, read_folder)


def read_folder(path):
    pipelines.deepfilternet3(path.parent)


def unpack(path):
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        archives.model_in(path, Path(scratch))


def test_archives_for_conversion(tmp_path):
    members = {"folder/m.onnx": bytes(range(200)), "folder/weights": bytes(100)}
    fuzz(tmp_path / "a.zip", in_each_compression(members), with_other_bytes, unpack)


def use_manifest(path):
    inputs, outputs = manifest.ports_of(path.with_name("m.bin"))
    for port in *inputs.values(), *outputs.values():
        port.to_onnx(port.to_native(np.ones((1, 2, 3, 4), port.onnx_type)))


def test_manifests(tmp_path):
    native = {"dtype": "UINT8", "layout": "NHWC", "quantization": {"scale": 2, "zero_point": 10}}
    port = {"name": "x", "onnx": {"dtype": "FLOAT", "layout": "NCHW"}, "native": native}
    text = json.dumps({"schema": "oaax-manifest/1", "model_file": "m.bin", "inputs": [port], "outputs": []})
    fuzz(tmp_path / manifest.FILE_NAME, [text.encode()], with_other_tokens, use_manifest)


def build_named(folder, path):
    locate(f"deepfilternet3:{folder},{path.read_text()}")


def test_the_settings_after_a_name(tmp_path):
    deep_filter_archive(tmp_path)
    settings = [b"rate=16000,channels=2,dtype=int16", b"dtype=float32"]
    fuzz(tmp_path / "settings", settings, with_other_tokens, functools.partial(build_named, tmp_path))
