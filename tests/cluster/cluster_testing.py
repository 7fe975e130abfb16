"""What the tests of batches and clusters share."""

import os
import runpy
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from cli.test_cli_support import ringlet as command  # noqa: F401
from networks import Network, assert_close, noise, session

import ringlet
from ringlet.cluster import cutting
from ringlet.cluster.connection import local_cluster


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


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes pieces as short as they may be, and lists the inputs of each."""
    monkeypatch.setattr(cutting, "PIECE_BYTES", 1)
    monkeypatch.setattr(cutting, "_LEAST_OVERLAPS", 0)
    pieces, submit = [], cutting.CutStream._submit
    monkeypatch.setattr(
        cutting.CutStream,
        "_submit",
        lambda self, signals, is_last: (pieces.append(signals), submit(self, signals, is_last)),
    )
    return pieces


@contextmanager
def cluster_of(workers):
    from distributed import Client

    with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as client:
        yield client


def model_of(*operations):
    model = ringlet.Model()
    for number, (code, inputs, outputs) in enumerate(operations):
        model.add(code, inputs.split(), outputs.split(), name=f"step{number}")
    return model


MULTIPLY = ringlet.fragment(
    "fragment multiply(a: f32[M, K], b: f32[K, N]) -> (c: f32[M, N]) { c[m, n] = sum(k < K, a[m, k] * b[k, n]) }"
)
DOUBLE = ringlet.fragment("fragment double(x: f32[N]) -> (y: f32[N]) { y[i] = x[i] + x[i] }")
BLOCKS = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "block_matmul.py"))
