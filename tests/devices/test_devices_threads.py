"""Programs on several CPU threads."""

import gc
import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference, stream_report, streamed

import ringlet
from ringlet.tools.tracing import traced


def thread_count():
    gc.collect()
    return len(os.listdir("/proc/self/task"))


def image_network():
    net = Network()
    x = net.Relu(net.Conv(net.input("x", [1, 3, 61, 67]), net.weights(20, 3, 3, 3), net.weights(20), pads=[1, 1, 1, 1]))
    sides = [net.Tanh(net.Conv(x, net.weights(13, 20, taps, taps), pads=[taps // 2] * 4)) for taps in (1, 3, 5)]
    picked = net.Gather(net.Concat(*sides, axis=1), net.input("channels", [30], np.int64), axis=1)
    return net.model(y=net.Conv(picked, net.weights(9, 30, 3, 3), strides=[2, 2]))


INPUTS = {"x": noise(1, 3, 61, 67), "channels": np.arange(30) + 4}


@pytest.fixture(scope="module")
def shared():
    return ringlet.compile(image_network(), threads=3)


def test_threads_give_the_same_bits_as_one(shared, tmp_path):
    expected = ringlet.compile(image_network()).run(INPUTS)
    assert_close(expected, reference(image_network(), INPUTS))
    with traced(tmp_path / "trace.json"):
        program = ringlet.compile(image_network(), threads=3)
        for _ in range(200):
            assert_same_bits(program.run(INPUTS), expected)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len({each["tid"] for each in events}) > 1


def test_a_failing_task_ends_the_run_and_leaves_the_program_usable(shared):
    expected = shared.run(INPUTS)
    with pytest.raises(ringlet.RingletError, match="index is out of range"):
        shared.run(INPUTS | {"channels": INPUTS["channels"] + 100})
    assert_same_bits(shared.run(INPUTS), expected)


def test_a_forked_child_runs_without_the_parents_threads(shared):
    expected = shared.run(INPUTS)
    if (child := os.fork()) == 0:
        os._exit(int(not np.array_equal(shared.run(INPUTS)["y"], expected["y"])))
    assert os.waitpid(child, 0)[1] == 0


def test_workers_start_with_a_context_sleep_when_idle_and_end_with_it():
    before, others = thread_count(), set(os.listdir("/proc/self/task"))
    program = ringlet.compile(image_network(), threads=3)
    program.run(INPUTS)
    workers = set(os.listdir("/proc/self/task")) - others
    assert len(workers) == 2
    for _ in range(500):
        if (states := {open(f"/proc/self/task/{each}/stat").read().rsplit(") ")[-1][0] for each in workers}) == {"S"}:  # noqa: SIM115
            break
        time.sleep(0.01)
    assert states == {"S"}
    del program
    assert thread_count() <= before


def signal_network(channels):
    net = Network()
    x = net.input("x", [1, channels, "T"])
    for dilation in (1, 9):
        x = net.Tanh(
            net.Conv(
                x, net.weights(channels, channels, 3), net.weights(channels), dilations=[dilation], pads=[dilation] * 2
            )
        )
    return net.model(y=x)


def test_a_large_stream_shares_its_steps_and_a_small_one_does_not():
    inputs, model = {"x": noise(1, 160, 2000)}, signal_network(160)
    programs = [ringlet.compile(model, hop=96, threads=count) for count in (1, 2)]
    assert_same_bits(*(streamed(each.stream(), inputs, {"x": 2}, [0, 100, 2000], {"y": 2}) for each in programs))
    assert stream_report(programs[1])["threads"] == 2
    assert stream_report(ringlet.compile(signal_network(8), hop=4, threads=2))["threads"] == 1


@pytest.mark.slow
def test_ctrl_c_ends_a_long_run(request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts without it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    net = Network()
    x, weights = net.input("x", [2000, 512]), net.weights(512, 512)
    for _ in range(400):
        x = net.MatMul(x, weights)
    program = ringlet.compile(net.model(y=x), threads=2)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt) as raised:
        program.run({"x": noise(2000, 512)})
    assert raised.traceback[-1].name == "_refuse"  # the runtime gave up the run; it did not just come to its end


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 5000}, {"devices": []}, {"policy": "random"}])
def test_bad_options(options):
    with pytest.raises(ringlet.RingletError, match=f"`{next(iter(options))}` must be"):
        ringlet.compile(image_network(), **options)
