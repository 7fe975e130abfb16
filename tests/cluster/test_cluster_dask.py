"""Plans, batches and long signals on two worker processes."""

import collections
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from cluster_testing import (  # noqa: F401
    BLOCKS,
    DOUBLE,
    MULTIPLY,
    assert_results,
    client,
    command,
    filter_model,
    model_of,
    recordings,
    small_pieces,
)
from networks import Network, assert_close, assert_same_bits, noise, reference, streamed

import ringlet
from ringlet.cluster import grouping, session, worker_cache
from ringlet.cluster.messages import Machine
from ringlet.cluster.subprograms import CompiledSubprogram
from ringlet.native import targets, toolchain

pytestmark = pytest.mark.slow

# ruff: noqa: F811


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(grouping, "WORTH_SENDING", 0)


@pytest.fixture
def patch(client):
    """Sets an attribute of a module on some workers, for one test."""

    def change(module, name, value):
        import importlib

        found = vars(importlib.import_module(module))
        found.setdefault("originals", {}).setdefault(name, found[name])
        found[name] = value

    def restore(module):
        import importlib

        found = vars(importlib.import_module(module))
        found.update(found.pop("originals", {}))

    modules = []
    yield lambda module, name, value, workers=None: (
        modules.append(module),
        client.run(change, module, name, value, workers=workers),
    )
    for module in modules:
        client.run(restore, module)


def test_blocks_are_multiplied_across_workers(client, small_tasks, monkeypatch):
    a, b, gathered, gather = noise(32, 32), noise(32, 32, seed=1), [], client.gather
    monkeypatch.setattr(client, "gather", lambda futures: (gathered.extend(futures), gather(futures))[1])
    program, inputs = ringlet.compile(BLOCKS["model"]), BLOCKS["blocks"]("A", a) | BLOCKS["blocks"]("B", b)
    results = ringlet.cluster.run(program, inputs, client)
    assert_close({"c": np.block([[results[f"C[{i}, {j}, 1]"] for j in range(2)] for i in range(2)])}, {"c": a @ b})
    assert len(gathered) == 4
    assert not any(client.run(lambda: list(worker_cache._CACHES)).values())


def test_python_runs_on_workers_between_native_operations(client):
    def positive(x, scale):
        return x[x > 0] * scale, os.getpid()

    model = model_of((DOUBLE, "x", "y"), (positive, "y scale", "z pid"), (DOUBLE, "z", "w"))
    program = ringlet.compile(model, outputs=["w", "pid", "x"], constants={"scale": np.float32(10)})
    results = ringlet.cluster.run(program, {"x": [1.0, -2.0, 3.0]}, client)
    assert results["w"].tolist() == [40, 120] and results["x"].tolist() == [1, -2, 3]
    assert results["pid"] in client.run(os.getpid).values()


def test_a_batch_on_the_cluster(client, command):
    model, signals = filter_model(), recordings(6)
    Path("bad.wav").write_bytes(b"no audio")
    line = f"run filter.onnx bad.wav absent.wav -o out/ --cluster {client.scheduler.address}"
    errors = command(line, *signals, status=1).err
    assert (
        "bad.wav as audio" in errors and "absent.wav: No such file" in errors and "2 of 8 recordings failed" in errors
    )
    assert_results(model, signals)
    assert "6 of 6 recordings were finished" in command("run filter.onnx -o out/", *signals).err


def test_a_long_signal_on_the_cluster(client, command, small_pieces):
    x = {"x": noise(1, 1, 60)}
    program = ringlet.compile(filter_model(), time={"x": 2})
    whole = streamed(program.stream(), x, {"x": 2}, [0, 60], {"y": 2})
    assert_same_bits(ringlet.cluster.stream(program, x, client), whole)
    assert len(small_pieces) > 5


def test_another_version_is_refused(client, patch):
    address = min(client.nthreads())
    patch("ringlet.version", "VERSION", "0.0.0", [address])
    with pytest.raises(ringlet.RingletError, match=f"{address}.* has Ringlet 0.0.0, and this client has Ringlet"):
        ringlet.cluster.run(ringlet.compile(model_of((abs, "x", "y"))), {"x": 1}, client)


def test_operations_go_where_their_device_is(client, patch):
    def code(tag):
        def run(x):
            import time

            time.sleep(0.1)
            return np.array([tag, os.getpid()])

        return run

    model = ringlet.Model()
    model.add({"cuda": code(1)}, ["x"], ["only[i]"], each={"i": 4}, name="only")
    model.add({"cuda": code(1), "cpu": code(0)}, ["y[i]"], ["either[i]"], each={"i": 12})
    only = ringlet.compile(model, ["x"], model.family("only"), devices=["cpu", "cuda"])
    either = ringlet.compile(model, model.family("y"), model.family("either"), devices=["cpu", "cuda"])
    (first, first_pid), (_, second_pid) = client.run(os.getpid).items()
    patch("ringlet.tools.installation", "accelerator", lambda _: {"available": False})
    with pytest.raises(ringlet.RingletError, match=r"operation 'only\[\d\]' needs 'cuda', which no worker has"):
        ringlet.cluster.run(only, {"x": 1}, client)
    patch("ringlet.tools.installation", "accelerator", lambda _: {"available": True}, [first])
    assert set(map(tuple, ringlet.cluster.run(only, {"x": 1}, client).values())) == {(1, first_pid)}
    results = ringlet.cluster.run(either, dict.fromkeys(model.family("y"), 1), client)
    assert set(map(tuple, results.values())) == {(1, first_pid), (0, second_pid)}


def test_native_code_uses_a_real_device_on_the_worker_that_has_it(client, patch):
    from ringlet.tools.installation import accelerator

    if not accelerator("opencl")["available"] and "opencl" not in os.environ.get("RINGLET_TEST_DEVICES", ""):
        pytest.skip("there is no OpenCL device")
    patch("ringlet.tools.installation", "accelerator", lambda _: {"available": False}, [min(client.nthreads())])
    model = model_of((DOUBLE, "x", "y"), ({"opencl": DOUBLE}, "y", "z"))
    results = ringlet.cluster.run(ringlet.compile(model, devices=["cpu", "opencl"]), {"x": [1.0, 2.0]}, client)
    assert results["z"].tolist() == [4, 8]
    has_driver = client.run(lambda: "libOpenCL" in Path("/proc/self/maps").read_text())
    assert [has_driver[address] for address in sorted(has_driver)] == [False, True]


@pytest.mark.parametrize("kinds", [1, 2])
def test_a_program_is_compiled_once_per_kind_and_sent_once_per_worker(client, command, patch, monkeypatch, kinds):
    if kinds == 2:
        if (plain := targets.baseline(targets.native())) == targets.native():
            pytest.skip("this processor runs only one kind of code")
        patch("ringlet.native.targets", "native", lambda: plain, [min(client.nthreads())])
    patch("ringlet.api.job", "Job", None)  # no worker compiles
    built, sent, build, answer = [], collections.Counter(), toolchain.shared_library, session.Session._answer
    monkeypatch.setattr("ringlet.api.job._compiler_digest", os.urandom(8).hex)  # so that nothing is cached
    monkeypatch.setattr(toolchain, "shared_library", lambda *given: (built.append(given[1]), build(*given))[1])
    monkeypatch.setattr(
        session.Session,
        "_answer",
        lambda *given: (sent.update([given[1]] * (b"_executable" in given[2])), answer(*given)),
    )
    model, signals = filter_model(), recordings(40)
    ringlet.cluster.run_files(ringlet.compile(model, time={"x": 2}), signals, "out", client)
    assert_results(model, signals)
    assert len(built) == len(set(built)) == kinds
    assert sent == dict.fromkeys(client.nthreads(), 1)


def test_a_worker_of_another_family_gets_its_own_code(tmp_path):
    other = "arm64" if targets.native().name != "arm64" else "x86-64"
    subprogram = CompiledSubprogram(ringlet.compile(model_of((DOUBLE, "x", "y")), time={"x": 0}).implementation.job)
    (tmp_path / "sent").write_bytes(subprogram.stream_executable(Machine(other, ())).contents)
    assert ringlet.load(tmp_path / "sent").implementation.binary.report["targets"][0] == other


def test_workers_without_the_files_are_sent_them(client, command, patch):
    patch("ringlet.cluster.recording", "sees_files", lambda _: False)
    model, signals, seen = filter_model(), recordings(9), []
    Path("bad.wav").write_bytes(b"no audio")
    program, names = ringlet.compile(model), ["bad.wav", *signals, "absent.wav"]
    results = ringlet.cluster.run_files(program, names, "out", client, progress=lambda *counts: seen.append(counts))
    assert_results(model, signals)
    assert list(results) == names and results["3.wav"] == Path("out/3.npz") and seen[-1] == (11, 11)
    assert f"{Path.cwd()}/bad.wav as audio" in str(results["bad.wav"]) and "absent.wav" in str(results["absent.wav"])
    assert "9 of 9 recordings were finished" in command("run filter.onnx -o out/", *signals).err


SCRIPT = """
import ringlet
model = ringlet.Model()
model.add(lambda x: x[x > 0], ["x"], ["y"])
model.add(ringlet.fragment("fragment double(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + x[i] }"), ["y"], ["z"])
"""


def test_the_command_spreads_calls_and_plans(client, command):
    Path("script.py").write_text(SCRIPT)
    np.save("a", np.float32([1, -1]))
    np.save("b", np.float32([2, 3]))
    line = f"run script.py --cluster {client.scheduler.address} b.npy"
    assert command(line).out == "z: float32[2], values 4.0 6.0\n"
    assert command(line, "a.npy").out == "b.npy: z: float32[2], values 4.0 6.0\na.npy: z: float32[1], values 2.0\n"


def test_networks_and_program_files_run_whole(client, tmp_path):
    net = Network()
    model = net.model(y=net.Reshape(net.Relu(net.input("x", ["n"])), net.input("shape", [2], np.int64)))
    inputs = {"x": noise(6), "shape": np.array([3, 2])}
    assert_same_bits(ringlet.cluster.run(ringlet.compile(model), inputs, client), reference(model, inputs))
    ringlet.compile(model_of((DOUBLE, "x", "y")), shapes={"x": [2]}).save(tmp_path / "saved")
    assert ringlet.cluster.run(ringlet.load(tmp_path / "saved"), {"x": [1, 2]}, client)["y"].tolist() == [2, 4]


def test_types_constants_and_second_producers_survive_the_division(client, small_tasks):
    split = ringlet.fragment("fragment split(x: f32[N]) -> (y: f32[N], n: i32[N]) { y[i] = x[i]  n[i] = i32(x[i]) }")
    net = Network()
    negate = net.model(y=net.Neg(net.input("x", ["n"], np.int32)))
    model = model_of((split, "x", "k n"), (negate, "n", "minus"), (negate, "n", "less"), (DOUBLE, "k", "twice"))
    program = ringlet.compile(model, ["x"], ["minus", "less", "twice", "k"], constants={"k": np.float32([5, 6])})
    inputs = {"x": np.float32([1, 2])}
    results = ringlet.cluster.run(program, inputs, client)
    assert (results["minus"].tolist(), results["twice"].tolist()) == ([-1, -2], [10, 12])
    assert_same_bits(results, program.run(inputs))


def test_failures_name_their_operation(client, small_tasks):
    def run(*operations, **inputs):
        ringlet.cluster.run(ringlet.compile(model_of(*operations)), inputs, client)

    lock = threading.Lock()
    with pytest.raises(ringlet.RingletError, match="operation 'step0': its function raised ZeroDivisionError"):
        run((lambda x: 1 // 0, "x", "y"), x=1)
    with pytest.raises(ringlet.RingletError, match="operation 'step0': its function cannot be sent"):
        run((lambda x: lock.locked(), "x", "y"), x=1)
    with pytest.raises(ringlet.RingletError, match="operation 'step1'"):
        run((abs, "a", "c"), (MULTIPLY, "c b", "d"), a=noise(2, 3), b=noise(2, 3))
    with pytest.raises(ringlet.RingletError, match="missing: 'x'"):
        run((abs, "x", "y"))
    with pytest.raises(ringlet.RingletError, match=r"dask\.distributed\.Client"):
        ringlet.cluster.run(ringlet.compile(model_of((abs, "x", "y"))), {"x": 1}, "local")
