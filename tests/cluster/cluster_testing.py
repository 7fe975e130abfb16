"""What the tests of batches and clusters share."""

import os
from pathlib import Path

import numpy as np
import onnx
import soundfile
from cli.test_cli_support import ringlet as command  # noqa: F401
from networks import Network, assert_close, noise, session


def filter_model(seed=0):
    """Its receptive field is 7 frames."""
    net = Network(seed)
    hidden = net.Relu(net.Conv(net.input("x", [1, 1, "time"]), net.weights(2, 1, 5), net.weights(2), pads=[2, 2]))
    onnx.save(model := net.model(y=net.Conv(hidden, net.weights(1, 2, 3), pads=[2, 0])), "filter.onnx")
    return model


def recordings(count, frames=1000, seed=0):
    signals = {f"{number}.wav": 0.1 * noise(1, 1, frames, seed=seed + number) for number in range(count)}
    for name, samples in signals.items():
        soundfile.write(name, samples.ravel(), 8000, "FLOAT")
    return signals


def assert_results(model, signals):
    """The folder holds the right result for each recording, and nothing else."""
    run, names = session(model), {f"{Path(name).stem}.npz": samples for name, samples in signals.items()}
    assert sorted(os.listdir("out")) == sorted(names)
    for name, samples in names.items():
        assert_close(dict(np.load(f"out/{name}")), run({"x": samples}))
