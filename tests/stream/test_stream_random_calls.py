"""Random networks called once per hop on overlapping windows, with a state and a control, equal those calls."""

import os

import numpy as np
import pytest
from networks import assert_close, assert_same_bits, noise, reference_per_call, streamed
from random_signal_networks import RandomNetwork, Signal

import ringlet

SEEDS = list(range(*map(int, os.environ.get("RINGLET_TEST_SEEDS", "0:10").split(":"))))
SEEDS += [24, 103]  # these have reads that only their guards keep inside the window, which must not delay them
WINDOW = 120


@pytest.mark.parametrize("seed", SEEDS)
def test_stream_equals_the_calls(seed):
    network = RandomNetwork(seed + 5000)
    net, x, hop, history = network.net, network.source, network.pick(1, 6, 12, 60, WINDOW), network.between(1, 9)
    for _ in range(network.between(1, 3)):
        x = network.pick(*network.LAYERS)(network, x)
    state = {"state": noise(1, x.channels, history)}
    newest = net.Mul(net.Slice(x.name, [-network.between(1, 3)], [2**62], [2]), net.input("gain", [1]))
    joined = net.Concat(net.input("state", state["state"].shape), newest, axis=2)
    later = network.activation(Signal(net.Concat(joined, x.name, axis=2), x.channels))
    model = net.model(
        y=network.pick(*network.LAYERS[:8])(network, later).name, update=net.Slice(joined, [-history], [2**62], [2])
    )
    inputs = {"x": noise(1, network.channels, 70 * hop + hop // 2), "gain": np.float32([0.7])}
    program = ringlet.compile(model, time={"x": 2}, hop=hop, window=WINDOW, states={"state": "update"})
    assert program.latency == 0
    results = [
        streamed(program.stream(state), inputs, {"x": 2}, cuts, {"y": 0})
        for cuts in ([0, 5, 10**6], range(0, 72 * hop, hop))
    ]
    assert_close(
        results[0], reference_per_call(model, inputs | state, {"x": 2}, hop, WINDOW, {"state": "update"}), 1e-4
    )
    assert_same_bits(*results)
