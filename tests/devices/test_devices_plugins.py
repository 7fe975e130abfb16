"""The conformance suite on OpenCL and CUDA, and the example plugin, installed as a user would."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from networks import Network, assert_close, noise, reference

import ringlet
from ringlet import conformance
from ringlet.tools import installation
from ringlet.tools.tracing import traced

EXAMPLE = Path(__file__).parents[2] / "examples" / "stack_device"
RELEASED = Path(__file__).with_name("released_plugin")  # the example as first released; never edit it
QUICK = ("matmul", "stream")


@functools.cache
def states():
    return {each["name"]: each for each in installation.devices()}


def require(device):
    """CI has PoCL, so there a missing OpenCL is a failure."""
    if not states()[device]["available"]:
        assert device not in os.environ.get("RINGLET_TEST_DEVICES", "").split(), states()[device]["detail"]
        pytest.skip(states()[device]["detail"])


@pytest.mark.parametrize("device", ["opencl", "cuda"])
@pytest.mark.parametrize(
    "case", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in conformance.CASES]
)
def test_conformance(device, case):
    require(device)
    assert conformance.check(device, case) > 0


@pytest.mark.parametrize("case", conformance.CASES)
@pytest.mark.slow
def test_cuda_compiles_every_kernel_without_a_gpu(case, tmp_path):
    model, options = conformance.CASES[case].model(), conformance.CASES[case].options
    ringlet.compile(model, devices=["cuda"], **options).save(tmp_path / "program")
    assert b".entry kernel0" in (tmp_path / "program").read_bytes()


def test_a_missing_driver_is_an_error_and_never_a_switch_to_the_cpu():
    if states()["cuda"]["available"]:
        pytest.skip("this machine has a GPU")
    program = ringlet.compile(conformance.CASES["same shapes"].model(), devices=["cpu", "cuda"])
    with pytest.raises(ringlet.RingletError, match=r"device 'cuda': .*(missing|GPU)"):
        program.run({"x": noise(6, 9), "y": noise(6, 9)})


def test_an_unknown_device_is_refused_with_the_choices():
    with pytest.raises(ringlet.RingletError, match=r"no device 'tpu'.*cpu, .*opencl"):
        ringlet.compile(conformance.CASES["same shapes"].model(), devices=["tpu"])


def test_weights_and_rings_stay_on_the_device(tmp_path):
    require("opencl")
    net = Network()
    hidden = net.Relu(net.Conv(net.input("x", [1, 4, "T"]), net.weights(32, 4, 3), pads=[2, 0]))
    model = net.model(y=net.Conv(hidden, net.weights(2, 32, 2), dilations=[50], pads=[50, 0]))
    program, signal = ringlet.compile(model, hop=8, devices=["opencl"]), noise(1, 4, 80)
    with traced(tmp_path / "trace.json"):
        assert_close(program.stream().push({"x": signal}), reference(model, {"x": signal}))
    events = [each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["ph"] == "X"]
    assert {each["cat"] for each in events} == {"opencl", "copy"}
    copies = [(each["name"], each["args"]["bytes"]) for each in events if each["cat"] == "copy"]
    assert copies[-16:] == [("copy to opencl", 4 * 8 * 4), ("copy from opencl", 2 * 8 * 4)] * 8


USER = """
import os, numpy, ringlet
from ringlet import conformance

assert conformance.main(["stack"]) == 0 and conformance.check("stack", "same shapes") == 1
model = ringlet.Model()
code = ringlet.device_function("stack", "f(a: f32[N], b: f32[N]) -> (c: f32[N])", "0 1 * 0 -")
model.add({"stack": code, "cpu": lambda a, b: a * 0}, ["a", "b"], ["c"])
model.add(ringlet.fragment("fragment total(c: f32[N]) -> (d: f32) { d = sum(i < N, c[i]) }"), ["c"], ["d"])
inputs = {"a": numpy.float32([1, 2, 3]), "b": numpy.float32([4, 5, 6])}
program = ringlet.compile(model, devices=["stack"])
assert program.run(inputs)["d"] == 26 and ringlet.compile(model).run(inputs)["d"] == 0
os.environ["STACK_UNPLUGGED"] = "1"
for lost in (program, ringlet.compile(model, devices=["stack"])):
    try:
        lost.run(inputs)
    except ringlet.RingletError as failure:
        print(failure)
del os.environ["STACK_UNPLUGGED"]
assert program.run(inputs)["d"] == 26
"""


@pytest.mark.slow
@pytest.mark.parametrize("plugin", [EXAMPLE, RELEASED], ids=["present", "released"])
def test_the_example_plugin_installs_and_runs(plugin, tmp_path):
    source, site = shutil.copytree(plugin, tmp_path / "source"), tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", site, source], check=True)
    path = os.pathsep.join(map(str, [site, Path(ringlet.__file__).parents[1]]))
    result = subprocess.run(
        [sys.executable, "-c", USER], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "device 'stack': it was unplugged while in use" in result.stdout
    assert "device 'stack': it is unplugged" in result.stdout


@pytest.mark.parametrize(("word", "status", "text"), [("--help", 0, "Example:"), ("absent", 2, "opencl")])
def test_the_conformance_command_explains_itself(capsys, word, status, text):
    with pytest.raises(SystemExit) as ending:
        conformance.main([word])
    assert ending.value.code == status and text in "".join(capsys.readouterr())
