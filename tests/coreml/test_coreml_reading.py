"""Opening Core ML models, sound and damaged, from Python and from the commands."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from coreml_text import RANGED, STREAMING, TAPS, compiled, filtered, function
from networks import Network
from typer.testing import CliRunner

import ringlet
from ringlet.cli.main import app
from ringlet.frontend.coreml.lowering import OPERATORS

SIGNAL = np.random.default_rng(0).standard_normal((1, 2, 20)).astype(np.float32)
PAGE = Path(__file__).parents[2] / "docs" / "coreml.md"


def streamed(program):
    with program.stream() as stream:
        return stream.push({"x": SIGNAL})["y"]


def test_a_function_marked_for_bnns_streams_with_no_options(tmp_path):
    path = compiled(tmp_path, function(attributes=STREAMING))
    ringlet.compile(path).save(tmp_path / "filter.ringlet")
    np.testing.assert_allclose(streamed(ringlet.load(tmp_path / "filter.ringlet")).ravel(), filtered(SIGNAL), atol=1e-5)


def test_other_weights_are_not_taken_from_the_cache(tmp_path):
    path = compiled(tmp_path, function(attributes=STREAMING))
    before = streamed(ringlet.compile(path))
    weights = path / "weights" / "weight.bin"
    weights.write_bytes(weights.read_bytes()[:128] + (TAPS * 2).tobytes())
    np.testing.assert_allclose(streamed(ringlet.compile(path)) + 0.75, (before + 0.75) * 2, atol=1e-5)


def test_a_ranged_axis_is_called_with_its_usual_size(tmp_path):
    path = compiled(tmp_path, function(frames="?", attributes=RANGED))
    assert streamed(ringlet.compile(path)).shape == (4, 1, 1, 5)


@pytest.mark.slow
def test_run_starts_with_the_declared_range_and_goes_past_it(tmp_path):
    program = ringlet.compile(compiled(tmp_path, function(frames="?", attributes=RANGED)))
    for frames, sizes in [(5, range(3, 10)), (9, range(3, 10)), (12, range(1, 513))]:
        inputs = {"x": np.ones((1, 2, frames), np.float32), "past": np.zeros((1, 2, 2), np.float32)}
        np.testing.assert_allclose(program.run(inputs)["y"].ravel(), filtered(inputs["x"]), atol=1e-5)
        argument = program.implementation.specialised(inputs).inputs["x"]
        assert argument.allowed_shape == (1, 2, sizes)


def test_the_metadata_gives_the_default_function_and_the_order_of_inputs(tmp_path):
    path = compiled(tmp_path, function("a", "?"), function("b", "?"))
    described = {"name": "b", "inputSchema": [{"name": "x"}], "stateSchema": [{"name": "past"}]}
    (path / "metadata.json").write_text(json.dumps([{"defaultFunctionName": "b", "functions": [described]}]))
    program = ringlet.compile(path)
    assert program.functions == ("b", "a")
    with pytest.raises(ringlet.RingletError, match=r"'x'.*'past'"):
        program.run({})
    with pytest.raises(ringlet.RingletError, match="no function 'c'; choose from 'b', 'a'"):
        ringlet.compile(path, function="c")


def test_the_commands_take_a_model(tmp_path):
    def command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    path, net = compiled(tmp_path, function(attributes=STREAMING)), Network()
    twin = net.Conv(net.input("x", [1, 2, "time"]), TAPS.astype(np.float32), np.float32([-0.75]), pads=[2, 0])
    (tmp_path / "twin.onnx").write_bytes(net.model(y=twin).SerializeToString())
    np.savez(tmp_path / "expected.npz", x=SIGNAL, y=filtered(SIGNAL))
    for reference in ("twin.onnx", "expected.npz"):
        assert json.loads(command("check", path, "--against", tmp_path / reference, "--json"))["passed"]
    assert "--against" in command("check", path)
    assert "past" in command("explain", path, "--graph", tmp_path / "plan.dot")


def test_unsupported_operators_are_named_at_once(tmp_path):
    path = compiled(tmp_path, function().replace("conv(", "conv_quantized(").replace("cast(", "unheard_of("))
    with pytest.raises(ringlet.RingletError, match=r"not supported: conv_quantized \(first at .*'y'\), unheard_of"):
        ringlet.compile(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("uint64(64)", "uint64(1000)", "the offset 1000 is outside"),
        ("uint64(64)", "uint64(0)", "no fp16 weights at the offset 0"),
        ("weights/weight.bin", "../secret.bin", "leads outside"),
        ("@model_path/weights/weight.bin", "/", "leads outside"),
        ("weight.bin", "gone.bin", "'weights/gone.bin' is missing"),
        ("val = tensor<fp16, [1, 2, 3]>", "val = tensor<fp16, [1, 2, 4]>", "does not fill its type"),
        ("[1, 1, 4]> y", "[1, 1, 5]> y", r"shape \[1, 1, 4\], where the file says"),
        ("-> (y)", "-> (z)", "lacks its outputs"),
        ("> tail =", "> wide =", "defined twice"),
        ("} ->", "->", "cannot be read at line 14"),
        ("ios18", "ios26", "minimum_deployment_target"),
        ("input = past);", "input = x);", "not a state"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    (tmp_path / "secret.bin").write_bytes(bytes(200))
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(compiled(tmp_path, function().replace(old, new)))


def test_weights_cannot_end_or_lie_outside(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path / "cache"))
    weights = compiled(tmp_path) / "weights" / "weight.bin"
    sound = weights.read_bytes()
    weights.write_bytes(sound[:80] + struct.pack("<Q", 2**64 - 4) + sound[88:])
    with pytest.raises(ringlet.RingletError, match="end outside"):
        ringlet.compile(weights.parents[1])
    (tmp_path / "elsewhere.bin").write_bytes(sound)
    weights.unlink()
    weights.symlink_to(tmp_path / "elsewhere.bin")
    with pytest.raises(ringlet.RingletError, match="leads outside"):
        ringlet.compile(weights.parents[1])


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.mlpackage/other", b"", "'Manifest.json' is missing"),
        ("a.mlpackage/Manifest.json", b"[]", "names no model"),
        ("a.mlmodelc/coremldata.bin", b"", "compiled neural network"),
        ("a.mlmodel", b"", "holds no ML program"),
        ("a.mlmodel", b"\xff\xff", "not a protobuf"),
        ("a.mlmodel", b"\xa2\x1f\x00", "older form"),
        ("a.mlmodel", b"\xd2\x0c\x00", "pipeline"),
    ],
)
def test_what_is_no_program_is_refused(tmp_path, name, contents, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(tmp_path / name.split("/")[0])


def test_the_manual_lists_the_supported_operators():
    listed = re.search(r"\| Supported \| (.*) \|", PAGE.read_text())[1].split(", ")
    assert set(listed) == {*OPERATORS, "read_state", "write_state"}, "run coreml_table.py to write the table again"
