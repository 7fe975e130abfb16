"""Random networks on OpenCL, streamed in ragged chunks, equal ONNX Runtime."""

import math

import numpy as np
import pytest
from exactness import seeds
from networks import assert_close, noise, reference, streamed
from stream.random_attention_networks import TABLE, RandomAttentionNetwork
from stream.random_signal_networks import RandomNetwork, Signal
from test_devices_plugins import require

import ringlet
from ringlet.api.program import unbuilt

pytestmark = pytest.mark.slow
LEAST_HOP = 36  # which is long enough for products to be tiled


class WideNetwork(RandomNetwork):
    """Wide layers get tiles, and with them barriers. Those side by side share a kernel, in which work-groups idle."""

    def width(self):
        return self.pick(9, 13, 16, 24, 44)

    def side_by_side(self, x):
        net, widths = self.net, [self.width() for _ in range(self.between(2, 3))]
        parts = [net.Tanh(net.Conv(x.name, net.weights(width, x.channels, 1), net.weights(width))) for width in widths]
        return Signal(net.Concat(*parts, x.name, axis=1), sum(widths) + x.channels, x.rate)

    LAYERS = (*RandomNetwork.LAYERS, *[side_by_side] * 12)


def check(network, seed, **options):
    require("opencl")
    model, random = network.model(), np.random.default_rng(seed)
    smallest = unbuilt(model, time={"x": 2}, **options).implementation.job.stream_entry("main").arguments[0].shape[2]
    hop = -(-LEAST_HOP // smallest) * smallest
    program = ringlet.compile(model, time={"x": 2}, hop=hop, devices=["opencl"], **options)
    length = min(program.min_length + 2 * hop + 5, program.max_length or math.inf)
    inputs = {"x": noise(1, network.channels, length, seed=seed)}
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}
    cuts = [0, *sorted(random.integers(0, length + 1, 3).tolist()), length]
    assert_close(streamed(program.stream(), inputs, {"x": 2}, cuts, axes), reference(model, inputs), 1e-4)
    binary, signature = program.implementation.streaming()
    assert any("opencl" in task["places"] for task in binary.report_of(signature)["tasks"])


@pytest.mark.parametrize("seed", seeds(3))
def test_signal_networks(seed):
    check(WideNetwork(seed), seed)


@pytest.mark.parametrize("seed", seeds(1))
def test_attention_networks(seed):
    check(RandomAttentionNetwork(seed), seed, max_length=TABLE - 10)
