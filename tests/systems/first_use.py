"""The main jobs of the installed package, on whichever system runs this. `.ci/run windows` runs it under Wine."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import soundfile
from api.stream_cases import STATEFUL
from coreml.coreml_text import STREAMING, compiled, filtered, function
from networks import Network, assert_close, noise, reference

import ringlet


def command(*arguments, status=0):
    result = subprocess.run([sys.executable, "-m", "ringlet", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def test_a_stream_is_compiled_saved_and_loaded(tmp_path):
    STATEFUL.compile().save(path := tmp_path / "größe.ringlet")
    inputs = STATEFUL.inputs(40)
    with ringlet.load(path).stream() as stream:
        assert_close(stream.push(inputs | STATEFUL.controls), STATEFUL.expected(inputs))
        ringlet.load(path).save(path)  # an open program does not hold its file


def test_threads_float16_and_the_c_library():
    net = Network()
    x = net.MatMul(net.input("x", [64, 256]), net.weights(256, 256))
    model = net.model(y=net.Atan(x), half=net.Cast(net.Cast(net.input("z", [33]), to=10), to=1))
    inputs = {"x": noise(64, 256), "z": noise(33)}
    assert_close(ringlet.compile(model, threads=2, target="x86-64").run(inputs), reference(model, inputs))


def test_a_c_function():
    source = "#include <math.h>\nint f(const float *x, float *y) { *y = cbrtf(*x); return 0; }"
    model = ringlet.Model()
    model.add(ringlet.c_function("f(x: f32[1]) -> (y: f32[1])", source), ["x"], ["y"])
    assert ringlet.compile(model).run({"x": [27]})["y"] == pytest.approx(3)


def test_a_core_ml_model(tmp_path):
    signal = noise(1, 2, 20)
    with ringlet.compile(compiled(tmp_path, function(attributes=STREAMING))).stream() as stream:
        np.testing.assert_allclose(stream.push(signal)["y"].ravel(), filtered(signal), atol=1e-5)


def test_the_commands(tmp_path):
    net, sound = Network(), noise(4000) / 8
    model = net.model(y=net.Conv(net.input("x", [1, 1, "time"]), net.weights(1, 1, 9), pads=[8, 0]))
    onnx.save(model, path := tmp_path / "filter.onnx")
    soundfile.write(tmp_path / "größe.wav", sound, 8000, "FLOAT")
    command("run", path, tmp_path / "größe.wav", "-o", tmp_path / "out.npz")
    assert_close(dict(np.load(tmp_path / "out.npz")), reference(model, {"x": sound[None, None]}))
    assert json.loads(command("check", path, "--json"))["passed"]
    command("bench", path, "--seconds", 0.05)
    if sys.platform != "linux":
        assert "needs Linux with glibc" in command("sparsr", "sdk", "-o", tmp_path / "sparsr", status=1)
