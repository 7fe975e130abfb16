"""What a call, a step and a group ask of the driver."""

import ctypes
import gc
import os

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference

import ringlet
from ringlet.devices.cuda import nvrtc

WIDTH = 128


def recurrent_model():
    net = Network()
    hidden = net.Relu(net.Conv(net.input("x", [1, 16, "T"]), net.weights(WIDTH, 16, 3), dilations=[3], pads=[6, 0]))
    weights = net.weights(1, 3 * 32, WIDTH), net.weights(1, 3 * 32, 32)
    return net.model(y=net.GRU(net.Transpose(hidden, perm=[2, 0, 1]), *weights, hidden_size=32))


def wide_model():
    net = Network()
    hidden = net.Tanh(net.MatMul(net.input("x", [1, 512]), net.weights(512, 1024)))
    return net.model(y=net.MatMul(hidden, net.weights(1024, 512)))


@pytest.mark.slow
def test_a_step_of_one_stream_or_of_many_is_one_graph_and_one_wait(gpu):
    model = recurrent_model()
    program = ringlet.compile(model, time={"x": 2}, hop=2, devices=["cuda"], group=20)
    signals = [noise(1, 16, 20, seed=seed) for seed in range(19)]
    streams = [program.stream() for _ in signals[:3]]
    starts = program.push(streams, [signal[..., :12] for signal in signals[:3]])
    streams += [program.stream() for _ in signals[3:]]  # the slots grow under the states of the first three
    starts += program.push(streams[3:], [signal[..., :12] for signal in signals[3:]])
    ends = program.push(streams, [signal[..., 12:] for signal in signals])
    for signal, start, end in zip(signals, starts, ends):
        got = {"y": np.concatenate([start["y"], end["y"]])}
        assert_close(got, reference(model, {"x": signal}))
    assert_same_bits(got, program.stream().push(signal))

    streams[0].step()
    for step, members in ((lambda: program.step(streams), 20), (streams[0].step, 1)):
        with gpu.counting() as counts:
            step()
        assert (counts["graph_launches"], counts["kernel_launches"], counts["waits"]) == (1, 0, 1)
        assert counts["pageable_bytes_uploaded"] == counts["pageable_bytes_downloaded"] == 0
        assert counts["pinned_bytes_downloaded"] == members * 2 * 32 * 4  # the states stay on the card
        assert counts["bytes_allocated"] == counts["graphs_instantiated"] == 0
    assert gpu.counts()["modules_loaded"] == 2  # for single steps and for groups


@pytest.mark.slow
def test_the_weights_are_stored_and_uploaded_once(gpu, tmp_path):
    model, weight_bytes = wide_model(), 2 * 512 * 1024 * 4
    ringlet.compile(model, time={"x": 0}, devices=["cuda"], group=8).save(tmp_path / "program")
    assert gpu.counts()["cuInit"] == 0
    assert (tmp_path / "program").stat().st_size < 1.2 * weight_bytes

    program = ringlet.load(tmp_path / "program")
    streams = [program.stream() for _ in range(6)]
    program.step(streams)
    inputs = {"x": noise(1, 512)}
    assert_close(program.run(inputs), reference(model, inputs))
    assert weight_bytes < gpu.counts()["pageable_bytes_uploaded"] < 1.2 * weight_bytes

    if (child := os.fork()) == 0:
        try:
            streams[0].step()
        except ringlet.RingletError as refusal:
            os._exit("after a fork" not in str(refusal))
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_work_that_is_shared_with_the_cpu_waits_only_where_it_changes_place(gpu):
    net = Network()
    value = net.input("x", [4, 64])
    for _ in range(4):
        value = net.Add(net.Tanh(net.MatMul(value, net.weights(64, 64))), net.MatMul(value, net.weights(64, 64)))
    model, inputs = net.model(y=net.TopK(value, np.array([64]), outputs=2)[0]), {"x": noise(4, 64)}
    program = ringlet.compile(model, devices=["cuda"])
    program.run(inputs)
    with gpu.counting() as counts:
        assert_close(program.run(inputs), reference(model, inputs))
    assert counts["kernels"] >= 8
    assert counts["waits"] == counts["cuMemcpyDtoHAsync_v2"] + 2  # the kernels before and after TopK, and no upload
    assert counts["pageable_bytes_uploaded"] == counts["pageable_bytes_downloaded"] == 0


@pytest.mark.slow
def test_work_that_is_shared_with_the_cpu_may_exceed_its_pinned_memory(gpu):
    net = Network()
    sizes = {"a": 200_000, "b": 200_000, "c": 400_000}  # floats, against a mebibyte
    joined = net.Tanh(net.Concat(*(net.input(name, [size]) for name, size in sizes.items()), axis=0))
    model = net.model(y=joined, largest=net.TopK(joined, np.array([3]), outputs=2)[0])
    program = ringlet.compile(model, devices=["cuda"])
    for seed in range(2):
        inputs = {name: noise(size, seed=3 * seed + at) for at, (name, size) in enumerate(sizes.items())}
        assert_close(program.run(inputs), reference(model, inputs))


@pytest.mark.slow
def test_the_callers_context_stays_current(gpu):
    own, current = ctypes.c_void_p(), ctypes.c_void_p()
    assert gpu.library.cuInit(0) == gpu.library.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
    ringlet.compile(wide_model(), devices=["cuda"]).run({"x": noise(1, 512)})
    gc.collect()
    gpu.library.cuCtxGetCurrent(ctypes.byref(current))
    assert current.value == own.value
    gpu.library.cuCtxDestroy_v2(own)


@pytest.mark.slow
@pytest.mark.standin(driver=12040, nvrtc=13000)
def test_a_driver_that_is_too_old_is_named_with_the_compiler(gpu):
    with pytest.raises(ringlet.RingletError, match=r"NVRTC 13.0 compiled them.*CUDA 12.4.*ringlet\[cuda12\]"):
        ringlet.compile(wide_model(), devices=["cuda"]).run({"x": noise(1, 512)})


@pytest.mark.slow
def test_a_failure_of_any_call_is_reported_and_leaks_nothing(gpu):
    program = ringlet.compile(recurrent_model(), time={"x": 2}, hop=2, devices=["cuda"], group=20)
    for function in ("cuModuleGetFunction", "cuMemAlloc_v2", "cuMemHostAlloc", "cuLaunchKernel", "cuGraphLaunch"):
        gpu.fail(function, 2)
        with pytest.raises(ringlet.RingletError, match="device 'cuda'"):
            program.stream().push(noise(1, 16, 2))
    assert program.stream().push(noise(1, 16, 2))["y"].shape == (2, 1, 1, 32)


@pytest.mark.parametrize(("driver", "chosen"), [(13010, 13000), (12090, 12080), (12040, 12080), (None, 12080)], ids=str)
def test_nvrtc_is_chosen_by_the_driver(driver, chosen):
    assert nvrtc.best_version([13000, 12080], driver) == chosen
