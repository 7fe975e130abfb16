"""A product with one vector from a ReLU skips its zeros, and gives what the whole sum does."""

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference, streamed

import ringlet
from ringlet import cache
from ringlet.devices.cpu.sparse import SparseWriter

pytestmark = pytest.mark.slow


@pytest.fixture
def sparse_nests(monkeypatch, tmp_path):
    """Those written so, in a compile that no cache answers."""
    nests, write = [], SparseWriter.write_prologue
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(cache.folder() / "zig"))
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path))
    monkeypatch.setattr(SparseWriter, "write_prologue", lambda self: (nests.append(self.nest), write(self)))
    return nests


def dense(weights):
    net = Network()
    return net.model(y=net.MatMul(net.Relu(net.input("x", [1, len(weights)])), weights))


@pytest.mark.parametrize("threads", [1, 2])
def test_any_share_of_zeros(sparse_nests, threads):
    weights = noise(1301, 2203)
    program = ringlet.compile(dense(weights), threads=threads)
    for shift in (-10, -1, 0, 10):
        x = noise(1, 1301, seed=1) + np.float32(shift)
        assert_close(program.run({"x": x}), {"y": (x.clip(0).astype(np.float64) @ weights).astype(np.float32)}, 3e-6)
    x[0, 77] = np.nan
    assert np.isnan(program.run({"x": x})["y"]).all()
    assert sparse_nests


def test_zero_times_an_infinite_weight_is_still_nan():
    weights = noise(200, 100)
    weights[3, 5] = np.inf
    y = ringlet.compile(dense(weights)).run({"x": -np.ones((1, 200), np.float32)})["y"]
    assert np.flatnonzero(np.isnan(y)).tolist() == [5]


@pytest.mark.parametrize(("weights", "tolerance"), [("float32", 3e-6), ("int8", 3e-2)])
def test_single_steps_skip_and_equal_large_pushes(sparse_nests, weights, tolerance):
    net, inputs = Network(), {"x": noise(1, 20, 150)}
    hidden = net.Relu(net.Conv(net.input("x", [1, 20, "time"]), net.weights(90, 20, 1), net.weights(90)))
    model = net.model(y=net.Conv(hidden, net.weights(75, 90, 3), net.weights(75), pads=[3, 1], dilations=[2]))
    program = ringlet.compile(model, time={"x": 2}, hop=1, weights=weights)
    got = streamed(program.stream(), inputs, {"x": 2}, range(151), {"y": 2})
    assert_close(got, reference(model, inputs), tolerance)
    assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, [0, 150], {"y": 2}), got)
    assert sparse_nests
