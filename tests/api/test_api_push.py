"""What `push` takes, how it copies, and what it holds on to."""

import contextlib
import gc
import pickle
import sys
import threading
import tracemalloc
import types

import numpy as np
import pytest
from api.stream_cases import CAUSAL, REFLECTED, STATEFUL, TWO_RATES
from networks import Network, assert_close, assert_same_bits, noise, session

import ringlet
from ringlet import RingletError


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: types.MappingProxyType({"x": x}),
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape),
    ],
    ids=["array", "list", "swapped", "unpickled", "mapping", "unaligned"],
)
def test_a_bare_array_is_the_only_streamed_input(form):
    x = CAUSAL.inputs(1000)["x"]
    assert_same_bits(CAUSAL.program.stream().push(form(x)), CAUSAL.program.stream().push({"x": x}))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16, np.int64])
def test_any_layout_is_copied_element_for_element(dtype):
    random = np.random.default_rng(0)
    for shape in ([5, 2], [2, 9], [3, 7, 6]):
        net = Network()
        stream = ringlet.compile(net.model(y=net.Identity(net.input("x", ["time", *shape], dtype))), hop=5).stream()
        given, results = [], []
        for _ in range(60):
            sizes = [random.integers(23), *shape]
            order, steps = random.permutation(len(sizes)), random.choice([1, 1, 1, -1, 2], len(sizes))
            stored = random.integers(100, size=[sizes[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
            given.append(stored.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)])
            results.append(stream.push(given[-1])["y"])
        np.testing.assert_array_equal(np.concatenate([*results, stream.flush()["y"]]), np.concatenate(given))


def test_an_input_may_run_any_distance_ahead():
    random, inputs, stream = np.random.default_rng(0), TWO_RATES.inputs(900), TWO_RATES.program.stream()
    rest, results = dict(inputs), []
    while any(each.size for each in rest.values()):
        name = random.choice(list(rest))
        chunk, rest[name] = np.split(rest[name], [random.integers(200)], axis=2)
        results.append(stream.push({name: chunk}))
    assert_same_bits(TWO_RATES.joined(*results, stream.flush()), TWO_RATES.whole(inputs))


def test_pushes_keep_no_objects():
    program, x = REFLECTED.program, noise(1, 2, 3)
    streams = [program.stream(), program.stream()]

    def use():
        for chunk in (x, {"x": x}, x.tolist(), {"x": x, "z": x}, x[0]):
            for push in (streams[0].push, lambda each: program.push(streams, [x, each])):
                try:
                    push(chunk)
                except RingletError:
                    continue
        program.stream().step()

    def bytes_kept_after(count):
        for _ in range(count):
            use()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    bytes_kept_after(1)
    references = sys.getrefcount(x), sys.getrefcount(x.dtype), sys.getrefcount(np.ndarray)
    tracemalloc.start()
    settled = bytes_kept_after(300)
    growth = bytes_kept_after(500) - settled
    tracemalloc.stop()
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype), sys.getrefcount(np.ndarray)) == references
    assert growth < 500 * 16  # the smallest object, once a round


def test_other_threads_run_during_a_push():
    stream, refusals, is_over = CAUSAL.program.stream(), [], threading.Event()

    def meddle():
        while not (refusals or is_over.is_set()):
            try:
                stream.outputs["y"]
            except RingletError as refusal:
                refusals.append(str(refusal))

    thread = threading.Thread(target=meddle)
    thread.start()
    x = noise(1, 1, 1 << 20)
    pushes = 0
    while pushes < 200 and not refusals:
        with contextlib.suppress(RingletError):  # the other thread was there first
            stream.push(x)
            pushes += 1
    is_over.set()
    thread.join()
    assert "another thread" in refusals[0]


def windowed_model():
    """The convolution's frames are kept from call to call, and the state and the control come after it."""
    net = Network()
    x, h, gain = net.input("x", [1, 2, 11]), net.input("h", [1, 3, 1]), net.input("gain", [1])
    frames = net.Tanh(net.Conv(x, net.weights(3, 2, 3), net.weights(3)))
    y = net.Mul(net.Add(net.Conv(frames, net.weights(3, 3, 9)), h), gain)
    return net.model(y=y, hn=net.Tanh(y))


@pytest.mark.parametrize("given", [0, 1, 8, 11, 40])
def test_a_window_starts_from_given_frames(given):
    model, before, x = windowed_model(), noise(1, 2, given, seed=1), noise(1, 2, 12)
    program = ringlet.compile(model, time={"x": 2}, hop=3, window=11, states={"h": "hn"})
    signal, call = np.concatenate([np.zeros((1, 2, 11), np.float32), before, x], 2), session(model)
    first_h, gain = noise(1, 3, 1, seed=2), np.float32([0.5])
    h, expected = first_h, []
    for end in range(signal.shape[2] - 9, signal.shape[2] + 1, 3):
        result = call({"x": signal[..., end - 11 : end], "h": h, "gain": gain})
        h = result["hn"]
        expected.append(result["y"])
    stream, other = program.stream({"x": before, "h": first_h}), program.stream()
    other.restore(stream.save())
    for each in (stream, stream, other):
        assert_close(each.push({"x": x, "gain": gain}), {"y": np.stack(expected)})
        assert len(each.flush()["y"]) == 0
        each.reset()


def test_a_window_of_the_wrong_shape_or_model_is_refused():
    with pytest.raises(RingletError, match=r"\[1, 1, frames\]"):
        STATEFUL.program.stream({"x": noise(4)})
    with pytest.raises(RingletError, match="per-call"):
        CAUSAL.program.stream({"x": noise(1, 1, 4)})
