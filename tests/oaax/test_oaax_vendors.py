"""OAAX libraries as operations: Ringlet's own in each generation, and one that misbehaves."""

import functools
import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from api.stream_cases import STATEFUL
from c.c_hosts import WARNINGS, program_file
from networks import assert_close, noise, reference
from oaax.oaax_hosts import HERE, every_generation, scaling_file, scaling_model

import ringlet
from ringlet import RingletError
from ringlet.native import targets, toolchain
from ringlet.oaax import operation, runtime

pytestmark = pytest.mark.slow  # each generation is a library to build

ECHO, HANG, CRASH, EXIT, DROP, WRONG_ID, SHORT_DATA = (np.uint8([number, 9]) for number in range(7))


@functools.cache
def faulty_library():
    sources = runtime.headers() | {"faulty.c": (HERE / "faulty.c").read_text()}
    return toolchain.cached_library(sources, targets.native(), WARNINGS)


def program_of(code, inputs=("x",), outputs=("y",)):
    model = ringlet.Model()
    model.add(code, inputs=list(inputs), outputs=list(outputs))
    return ringlet.compile(model, inputs=list(inputs), outputs=list(outputs))


@pytest.fixture
def vendor_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.bin").touch()
    return tmp_path / "model.bin"


@every_generation
def test_each_generation_is_detected_and_computes(generation):
    options = {"original": {"runtime_count": 2}, "sync": {}}.get(generation, {"n_duplicates": 2, "num_threads": 1})
    code = operation(runtime.library_path(generation), scaling_file(2), ["x", "z"], ["total", "y"], options=options)
    model = ringlet.Model()
    model.add(np.negative, inputs=["a"], outputs=["negated"])
    model.add(code, inputs=["negated", "b"], outputs=["total", "y"])
    program, a, b = ringlet.compile(model, inputs=["a", "b"], outputs=["y", "total"]), noise(1, 4), noise(1, 4, seed=1)
    with pytest.raises(RingletError, match=r"'z' must have the shape \[1, 4\], not \[4, 1\]"):
        program.run({"a": a, "b": b.T})
    assert_close(program.run({"a": a, "b": b}), reference(scaling_model(2), {"x": -a, "z": b}))
    assert code.generation == generation
    code.close()


def test_state_lasts_until_it_is_closed():
    code, inputs = operation(runtime.library_path(), program_file(STATEFUL), generation="v1"), STATEFUL.inputs(6)
    program = program_of(code, ["x", "gain"])
    steps = [program.run(STATEFUL.part(inputs, start, start + 2) | STATEFUL.controls) for start in (0, 2, 4)]
    assert_close(STATEFUL.joined(*steps), STATEFUL.expected(inputs))
    code.close()
    assert_close(program.run(inputs), STATEFUL.expected(inputs))


@pytest.mark.parametrize(
    ("generation", "request_", "words"),
    [
        ("v1", HANG, "no answer within 0.3 s, and was stopped"),
        ("v1", DROP, r"no answer within 0.3 s \(the device is busy\)"),
        ("v1", EXIT, "exited with status 3"),
        ("v2", CRASH, r"crashed \(Segmentation fault\)"),
        ("v2", DROP, "no answer within 0.3 s"),
        ("v2", WRONG_ID, "a reply came to request 2"),
        ("v2", SHORT_DATA, "does not fill its shape"),
    ],
)
def test_a_library_that_misbehaves_costs_one_call(generation, request_, words, vendor_model, capfd):
    code = operation(faulty_library(), vendor_model, ["x"], generation=generation, timeout=0.3)
    program = program_of(code)
    with pytest.raises(RingletError, match=words):
        program.run({"x": request_})
    assert program.run({"x": ECHO})["y"].tolist() == ECHO.tolist()
    code.close()
    assert os.listdir() == ["model.bin"] and capfd.readouterr().out == ""


def test_a_library_that_hangs_while_it_loads(vendor_model):
    with pytest.raises(RingletError, match="raise `load_timeout`"):
        program_of(operation(faulty_library(), vendor_model.rename("hangs.bin"), load_timeout=1)).run({"x": ECHO})


def test_the_child_does_not_outlive_a_killed_parent(vendor_model):
    script = (
        "import sys, numpy, ringlet.oaax; code = ringlet.oaax.operation(*sys.argv[1:], ['x'], timeout=60)\n"
        "code.generation; print(code._child._process.pid, flush=True); code.call([numpy.uint8([1])], ['y'])"
    )
    command, environment = [sys.executable, "-c", script, faulty_library(), vendor_model], {"TMPDIR": os.getcwd()}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as parent:
        memory = Path(f"/proc/{int(parent.stdout.readline())}/exe")
        time.sleep(0.1)
        assert memory.exists()
        parent.kill()
    deadline = time.monotonic() + 10
    while memory.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write_manifest(model, inputs, outputs):
    manifest = {"schema": "oaax-manifest/1", "model_file": model.name, "inputs": inputs, "outputs": outputs}
    model.with_name("oaax-manifest.json").write_text(json.dumps(manifest))


def test_the_manifest_gives_names_layouts_and_quantization(vendor_model):
    onnx = {"dtype": "FLOAT", "shape": [1, 2, 3, 4], "layout": "NCHW"}
    native = {"dtype": "UINT8", "shape": [1, 3, 4, 2], "layout": "NHWC"}
    port = {"name": "x", "onnx": onnx, "native": native | {"quantization": {"scale": 0.5, "zero_point": 10}}}
    stored = np.arange(24).reshape(1, 2, 3, 4) * 12
    inputs, clipped = {"x": (stored - 10) / 2}, stored.clip(0, 255)
    write_manifest(vendor_model, [port], [{"name": "x", "native": native}])
    got = program_of(operation(faulty_library(), vendor_model)).run(inputs)
    assert_close(got, {"y": np.uint8(clipped.transpose(0, 2, 3, 1))}, 0)
    write_manifest(vendor_model, [port], [port])
    got = program_of(operation(faulty_library(), vendor_model)).run(inputs)
    assert_close(got, {"y": np.float32((clipped - 10) / 2)}, 0)
    with pytest.raises(RingletError, match=r"has the inputs \['x'\]"):
        program_of(operation(faulty_library(), vendor_model), ["x", "z"])
    write_manifest(vendor_model, [port | {"native": native}], [port])
    with pytest.raises(RingletError, match=r"cannot use .*quantization"):
        operation(faulty_library(), vendor_model)


def test_a_copy_through_pickle_starts_its_own_child(vendor_model):
    program = program_of(operation(faulty_library(), vendor_model, ["x"]))
    assert_close(program.run({"x": ECHO}), {"y": ECHO}, 0)
    assert_close(pickle.loads(pickle.dumps(program)).run({"x": ECHO}), {"y": ECHO}, 0)


def test_wrong_use(vendor_model):
    for arguments, words in [({"generation": "v3"}, "no generation"), ({"timeout": 0}, "positive")]:
        with pytest.raises(RingletError, match=words):
            operation(faulty_library(), vendor_model, **arguments)
    with pytest.raises(RingletError, match=r"no file absent\.so"):
        operation("absent.so", vendor_model)
    for code, words in [
        (operation(vendor_model, vendor_model), "for this machine"),
        (operation(faulty_library(), vendor_model, generation="sync"), "does not export runtime_inference_execution"),
        (operation(faulty_library(), vendor_model), "give `inputs`"),
        (operation(runtime.library_path(), vendor_model), "failed to load the model.*ringlet oaax convert"),
    ]:
        with pytest.raises(RingletError, match=words):
            program_of(code).run({"x": ECHO})
