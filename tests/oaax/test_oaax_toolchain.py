"""`ringlet oaax`, with OAAX's toolchain checks (TC) and its checks from end to end (E2E)."""

import hashlib
import io
import json
import os
import re
import stat
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli.test_cli_support import ringlet  # noqa: F401
from networks import Network, assert_close, noise, reference
from oaax.oaax_hosts import END, HERE, relay, scaling_model

from ringlet.native import targets
from ringlet.oaax import runtime

pytestmark = pytest.mark.slow

# ruff: noqa: F811
MODEL = scaling_model(2).SerializeToString()
SCALING = {"x": noise(1, 4), "z": noise(1, 4, seed=1)}
COMMAND = [sys.executable, "-m", "ringlet", "oaax", "convert"]


def read_log(folder):
    log = json.loads(Path(folder, "conversion-log.json").read_text())
    assert all(isinstance(each["Message"], str) and each.keys() <= {"Message", "Data"} for each in log)
    return log


def read_manifest(folder):
    """TC-23 and TC-24."""
    manifest = json.loads(Path(folder, "oaax-manifest.json").read_text())
    required = {"schema", "oaax_version", "model_file", "precision", "equivalent", "inputs", "outputs"}
    assert required <= manifest.keys() <= required | {"toolchain", "extra"}
    assert (manifest["schema"], manifest["oaax_version"], manifest["precision"]) == ("oaax-manifest/1", "2.1", "FP32")
    assert Path(folder, manifest["model_file"]).is_file() and not re.search(r"[/\\]", manifest["model_file"])
    for side in ("inputs", "outputs"):
        assert len({each["name"] for each in manifest[side]}) == len(manifest[side]) > 0
        for tensor in manifest[side]:
            views = ["native", "onnx"] if side == "inputs" or manifest["equivalent"] else ["native"]
            assert tensor.keys() == {"name", *views}
            for view in map(tensor.get, views):
                assert view.keys() == {"dtype", "shape", "layout"} and len(view["layout"]) == len(view["shape"])
                assert all(size >= 1 or size == -1 for size in view["shape"])
                assert all(
                    each == "X" or (each in "NCHWDT" and view["layout"].count(each) == 1) for each in view["layout"]
                )
    return manifest


def check_result(folder):
    """TC-20, TC-21 and E2E-01 to E2E-04."""
    program, last = Path(folder, read_manifest(folder)["model_file"]), read_log(folder)[-1]
    assert (last["Message"], last["Data"]["Output file name"]) == ("Successful Conversion", program.name)
    assert last["Data"]["Output file MD5"] == hashlib.md5(program.read_bytes()).hexdigest()
    assert_close(relay(program, "v2", [SCALING])[0], reference(scaling_model(2), SCALING), 1e-4)
    return program


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return data.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, contents in members.items():
            (member := tarfile.TarInfo(name)).size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return data.getvalue()


def test_the_runtime_and_its_headers_are_written(ringlet):
    ringlet("oaax runtime -o deep/runtime --generation v2")
    assert Path("deep/runtime/libRuntimeLibrary.so").read_bytes() == runtime.library_path("v2").read_bytes()
    assert sorted(os.listdir("deep/runtime/include")) == ["oaax_types.h", "oaax_v2.h"]
    ringlet("oaax runtime -o other --generation v3", status=2)


def test_a_conversion(ringlet):
    """TC-01, 04, 05, 07, 09, 22 and 25."""
    (source := Path("my input/modèle 1.onnx").absolute()).parent.mkdir()
    source.write_bytes(MODEL), source.chmod(0o444)
    ringlet("oaax convert", str(source), str(folder := Path("résultat/a b/c").absolute()))
    program, manifest = check_result(folder).read_bytes(), read_manifest(folder)
    assert list(source.parent.iterdir()) == [source] and source.read_bytes() == MODEL
    assert sorted(os.listdir(folder)) == ["conversion-log.json", "modèle 1.ringlet", "oaax-manifest.json"]
    Path("ordinary").touch()
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.iterdir()} == {os.stat("ordinary").st_mode & 0o777}
    shapes = {each["name"]: each["onnx"]["shape"] for each in manifest["inputs"] + manifest["outputs"]}
    assert manifest["equivalent"] and shapes == {"x": [1, 4], "z": [1, 4], "y": [1, 4], "total": []}
    sections = [struct.unpack_from("<II", program, 32 + 24 * index) for index in range(program[24])]
    expected = {1, 2, 3} if targets.native().name.startswith("x86") else {4}
    assert {target for kind, target in sections if kind == 1} == expected


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_with_external_data(ringlet, pack):
    """TC-08 too."""
    os.mkdir("loose"), os.mkdir("out")
    onnx.save(scaling_model(2), "loose/m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    members = {f"a/{each.name}": each.read_bytes() for each in Path("loose").iterdir()}
    assert len(members) == 2
    Path("upload").write_bytes(pack(members | {"__MACOSX/a/._m.onnx": b"?"}))
    ringlet("oaax convert upload out --target native")
    check_result("out")


def test_an_open_batch_is_one_and_a_stream_takes_options(ringlet):
    net = Network()
    model = net.model(y=net.Conv(net.input("x", ["batch", 1, "time"]), net.weights(2, 1, 3), pads=[1, 1]))
    onnx.save(model, "m.onnx")
    assert "--shape" in ringlet("oaax convert m.onnx out", status=1).err
    assert "taken as 1" in ringlet("oaax convert m.onnx out --shape x=?,1,8 --target arm64").err
    assert read_manifest("out")["outputs"][0]["native"] == {"dtype": "FLOAT", "shape": [1, 2, 8], "layout": "XXX"}
    ringlet("oaax convert m.onnx out --time x=2 --hop 4 --target native")
    manifest, inputs = read_manifest("out"), {"x": noise(1, 1, 4)}
    assert manifest["inputs"][0]["native"] == {"dtype": "FLOAT", "shape": [1, 1, 4], "layout": "XXT"}
    assert not manifest["equivalent"] and manifest["outputs"][0]["native"]["shape"] == [1, 2, -1]
    parts = [each["y"] for each in relay("out/m.ringlet", "sync", [inputs, END])]
    assert_close({"y": np.concatenate(parts, 2)}, reference(model, inputs))


def unsupported():
    net = Network()
    return net.model(y=net.Imaginary(net.input("x", [2]))).SerializeToString()


FAILURES = {
    "empty": (b"", "is empty"),
    "garbage": (bytes(range(256)), "not an ONNX model"),
    "truncated": (MODEL[:-30], "cut short"),
    "missing": (None, "cannot read"),
    "folder": (..., "not a regular file"),
    "unsupported": (unsupported(), "Imaginary"),
    "compiled": (b"\x89RINGLET", "compiled already"),
    "escaping zip": (zipped({"m.onnx": MODEL, "../../escaped": b"?"}), "leads out"),
    "escaping tar": (tarred({"m.onnx": MODEL, "../../escaped": b"?"}), "leads out"),
    "zip with a drive": (zipped({"m.onnx": MODEL, "C:/escaped": b"?"}), "leads out"),
    "cut zip": (zipped({"m.onnx": MODEL})[:-30], "cannot unpack"),
    "cut tar": (tarred({"m.onnx": MODEL})[:100], "cannot unpack"),
    "two models": (zipped({"a.onnx": MODEL, "b.onnx": MODEL}), "holds 2"),
}


@pytest.mark.parametrize(("contents", "words"), FAILURES.values(), ids=FAILURES)
def test_a_failure_leaves_a_log_and_no_model(ringlet, monkeypatch, contents, words):
    """TC-30 to TC-37, and TC-39."""
    os.mkdir("scratch"), monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("scratch"))
    if contents is not None:
        os.mkdir("m.onnx") if contents is ... else Path("m.onnx").write_bytes(contents)
    assert words in ringlet("oaax convert m.onnx out", status=1).err
    assert os.listdir("out") == ["conversion-log.json"] and words in read_log("out")[-1]["Data"]["Error"]
    assert not os.listdir("scratch")


def test_wrong_arguments_and_an_unwritable_output(ringlet):
    """TC-10 and TC-38."""
    Path("m.onnx").write_bytes(MODEL)
    for arguments in ("", "m.onnx", "m.onnx out more", "m.onnx out --hop none"):
        ringlet(f"oaax convert {arguments}", status=2)
    assert "none" in read_log("out")[-1]["Data"]["Error"]
    assert "cannot make the folder" in ringlet("oaax convert m.onnx m.onnx/out", status=1).err
    os.mkdir("out/oaax-manifest.json")
    assert "cannot write" in ringlet("oaax convert m.onnx out --target native", status=1).err
    assert not Path("out/m.ringlet").exists()
    Path("out/m.ringlet").write_bytes(b"earlier")
    ringlet("oaax convert m.onnx out --target native", status=1)
    assert Path("out/m.ringlet").read_bytes() == b"earlier"


def test_two_at_once(tmp_path):
    """TC-11."""
    (tmp_path / "m.onnx").write_bytes(MODEL)
    runs = [subprocess.Popen([*COMMAND, tmp_path / "m.onnx", tmp_path / name, "--target", "native"]) for name in "ab"]
    assert [each.wait() for each in runs] == [0, 0]
    check_result(tmp_path / "a"), check_result(tmp_path / "b")


def test_with_no_home_and_no_cache():
    """TC-02 and TC-06. It runs as a stranger if root runs it and others may use this Python."""
    folders = [*Path(sys.executable).resolve().parents, *HERE.parents]
    can_switch = os.getuid() == 0 and all(each.stat().st_mode & stat.S_IXOTH for each in folders)
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        (folder / "m.onnx").write_bytes(MODEL)
        user = (
            {
                "user": 12345,
                "group": 12345,
                "extra_groups": [],
            }
            if can_switch
            else {}
        )
        subprocess.run(
            [*COMMAND, folder / "m.onnx", folder / "out", "--target", "native"],
            env={"HOME": os.devnull},
            cwd="/",
            umask=0o22,
            check=True,
            **user,
        )
        assert check_result(folder / "out").stat().st_mode & stat.S_IROTH


def test_converting_needs_no_network(ringlet, monkeypatch):
    """TC-03."""
    Path("m.onnx").write_bytes(MODEL)
    monkeypatch.setattr("socket.socket", lambda *arguments, **options: pytest.fail("a socket was opened"))
    ringlet("oaax convert m.onnx out --target native")


def test_the_image_has_an_entry_point_and_is_not_root():
    """TC-50 to TC-52, as far as the text shows them."""
    root = HERE.parents[1]
    steps = dict(re.findall(r"^([A-Z]+) (.*)", (root / "Dockerfile").read_text(), re.MULTILINE))
    assert json.loads(steps["ENTRYPOINT"]) == COMMAND[2:] and int(steps["USER"].partition(":")[0]) > 0
    assert re.search(r"docker build -t oaax-ringlet-toolchain:\S+ \.", (root / "docs/oaax.md").read_text())
