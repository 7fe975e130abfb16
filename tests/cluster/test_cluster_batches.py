"""Many recordings on the cores of one machine."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from cluster_testing import assert_results, command, filter_model, recordings  # noqa: F401
from networks import Network, noise

import ringlet

# ruff: noqa: F811

RUN = "run filter.onnx -o out/"


def rewritten(command, line, *names):
    """The stems of the results that a command writes again."""
    before = {path: path.stat().st_ino for path in Path("out").iterdir()}
    command(line, *names)
    return {path.stem for path, number in before.items() if path.stat().st_ino != number}


def test_only_what_changed_is_done_again(command):
    model, signals = filter_model(), recordings(4)
    command(RUN, *signals)
    assert "4 of 4 recordings were finished already" in command(RUN, *signals).err
    assert not rewritten(command, RUN, *signals)

    status = os.stat("0.wav")
    signals |= recordings(1, seed=50)
    os.utime("0.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/1.npz").write_bytes(Path("out/1.npz").read_bytes()[:-30])
    os.utime("2.wav")
    assert rewritten(command, RUN, *signals) == {"0", "1"}
    assert_results(model, signals)

    model = filter_model(seed=1)
    assert len(rewritten(command, RUN, *signals)) == 4
    assert_results(model, signals)
    assert len(rewritten(command, f"{RUN} --rate 4000", *signals)) == 4
    assert np.load("out/0.npz")["y"].size == 500


def test_changed_constants_external_weights_and_program_files_are_noticed(command):
    def save(seed):
        net = Network(seed)
        model = net.model(y=net.Mul(net.MatMul(net.input("x", [1, 6]), net.weights(6, 3)), net.input("gain", [1])))
        Path("weights").unlink(missing_ok=True)
        onnx.save(model, "dense.onnx", save_as_external_data=True, location="weights", size_threshold=0)

    np.save("a", noise(1, 6))
    np.save("b", noise(1, 6, seed=1))
    line = "run dense.onnx a.npy b.npy -o out/ --constant"
    save(0)
    command(line, "gain=1")
    assert not rewritten(command, line, "gain=1")
    assert rewritten(command, line, "gain=2") == {"a", "b"}
    save(1)
    assert rewritten(command, line, "gain=2") == {"a", "b"}
    for gain, expected in (1, {"a", "b"}), (1, set()), (2, {"a", "b"}):
        command(f"compile dense.onnx -o dense.ringlet --constant gain={gain}")
        assert rewritten(command, "run dense.ringlet a.npy b.npy -o out/") == expected


MEETING = """
import threading, ringlet
both = threading.Barrier(2, timeout=60)
model = ringlet.Model()
model.add(lambda x: (both.wait(), x + 1)[1], ["x"], ["y"])
"""


def test_recordings_run_at_once_and_python_is_never_taken_for_unchanged(command):
    Path("meeting.py").write_text(MEETING)
    np.save("a", np.float32([1]))
    np.save("b", np.float32([2]))
    line = "run meeting.py a.npy b.npy --jobs 2"
    assert command(line).out.splitlines() == ["a.npy: y: float32[1], values 2.0", "b.npy: y: float32[1], values 3.0"]
    command(line, "-o", "out/")
    assert rewritten(command, line, "-o", "out/") == {"a", "b"}
    assert not [each for each in threading.enumerate() if each.name.startswith("ringlet")]


def test_a_result_that_cannot_be_written_stops_no_other(command):
    filter_model()
    Path("out/1.npz").mkdir(parents=True)
    assert "cannot write out/1.npz" in command(RUN, *recordings(3), status=1).err
    assert Path("out/0.npz").is_file() and Path("out/2.npz").is_file()


def test_the_staging_of_a_living_job_is_left_alone(command):
    filter_model()
    for name in ("living", "dead"):
        Path(f"out/.ringlet-partial-{name}").mkdir(parents=True)
        Path(f"out/.ringlet-partial-{name}/lock").touch()
    with open("out/.ringlet-partial-living/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command(RUN, *recordings(2))
    assert sorted(os.listdir("out")) == [".ringlet-partial-living", "0.npz", "1.npz"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_job_resumes_and_never_imports_dask(command, ending):
    model, signals = filter_model(), recordings(600)
    line = [sys.executable, "-X", "importtime", "-m", "ringlet", *RUN.split(), *signals]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        for message in process.stderr:  # it cannot get far ahead, since the pipe fills
            assert "dask" not in message and "distributed" not in message
            if "(5 of 600)" in message:
                break
        process.send_signal(ending)
        process.communicate()
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    finished = {path: path.stat().st_ino for path in Path("out").glob("*.npz")}
    assert 5 <= len(finished) < 600
    assert f"{len(finished)} of 600 recordings were finished already" in command(RUN, *signals).err
    assert all(path.stat().st_ino == number for path, number in finished.items())
    assert_results(model, signals)


@pytest.mark.slow
def test_a_missing_plot_is_drawn_again(command):
    filter_model()
    signals = recordings(2)
    command(f"{RUN} --plot plots/", *signals)
    Path("plots/1.png").unlink()
    assert rewritten(command, f"{RUN} --plot plots/", *signals) == {"1"}
    assert [path.read_bytes()[:4] for path in Path("plots").iterdir()] == [b"\x89PNG"] * 2


def test_files_are_resampled_to_the_rate_that_a_model_carries(command):
    model, signals = ringlet.Model(time={"x": 0}, rate=4000), recordings(1)
    model.add(ringlet.signal.fir([1]), ["x"], ["y"])
    (result,) = ringlet.cluster.run_files(ringlet.compile(model), signals, "out").values()
    assert np.load(result)["y"].shape == (500,)
