"""Random networks on OpenCL, whole and streamed, equal ONNX Runtime."""

import numpy as np
import pytest
from exactness import seeds
from networks import assert_close, noise, reference, streamed
from stream.random_signal_networks import RandomNetwork
from test_devices_plugins import require

import ringlet


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(4))
def test_random_networks(seed):
    require("opencl")
    network, random = RandomNetwork(seed), np.random.default_rng(seed)
    model = network.model()
    program = ringlet.compile(model, time={"x": 2}, devices=["opencl"])
    length = program.min_length + 77
    inputs = {"x": noise(1, network.channels, length, seed=seed)}
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}
    cuts = [0, *sorted(random.integers(0, length + 1, 3).tolist()), length]
    assert_close(streamed(program.stream(), inputs, {"x": 2}, cuts, axes), reference(model, inputs), 1e-4)
    binary, signature = program.implementation.streaming()
    assert any("opencl" in task["places"] for task in binary.report_of(signature)["tasks"])
