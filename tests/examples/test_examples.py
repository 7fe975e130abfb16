"""The scripts in examples/, run as their docstrings say."""

import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.signal
import soundfile
from c.c_hosts import executable, run
from networks import Network, assert_close, noise, reference_per_call

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def printed(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return printed


def masking_network():
    net = Network()
    mix, cache = net.input("mix", [1, 257, 1, 2]), net.input("cache", [1, 257, 1, 1])
    updated = net.Add(net.Mul(cache, 0.8), net.ReduceL2(mix, [3]))
    return net.model(enh=net.Mul(mix, net.Sigmoid(net.Mul(updated, net.weights(257, 1, 1)))), cache_out=updated)


def test_the_denoiser_in_python_and_in_c(example):
    onnx.save(network := masking_network(), "network.onnx")
    soundfile.write("noisy.wav", x := noise(5000) / 8, 16000, "FLOAT")
    example("denoise.py", "network.onnx", "noisy.wav", "python.wav")
    run(executable("../../examples/stream_wav.c"), "denoiser.ringlet", "noisy.wav", "c.wav")

    window = np.sqrt(scipy.signal.get_window("hann", 512))
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(np.pad(x, 256, "reflect"), 512)[::256] * window)
    feeds = {"mix": np.float32([spectra.real, spectra.imag]).T[None], "cache": np.zeros((1, 257, 1, 1), np.float32)}
    masked = reference_per_call(network, feeds, {"mix": 2}, 1, states={"cache": "cache_out"})["enh"][:, 0, :, 0]
    total, weight = np.zeros((2, len(x) + 512))
    for number, frame in enumerate(np.fft.irfft(masked @ [1, 1j])):
        total[256 * number :][:512] += frame * window
        weight[256 * number :][:512] += window**2
    for file, tolerance in ("python.wav", 2e-4), ("c.wav", 2e-5):  # the first has 16 bits
        clean, rate = soundfile.read(file)
        assert rate == 16000
        assert_close({"clean": clean}, {"clean": total[256:-256] / weight[256:-256]}, tolerance)


def test_the_triangle_answers_three_questions(example):
    lines = example("triangle.py")
    assert [line.partition(":")[0] for line in lines] == ["area = 6.0000", "inradius = 1.0000", "perimeter = 6.0000"]
    assert lines[0].endswith(": area from gamma")


def test_block_matrix_multiplication(example):
    np.save("a", a := noise(9, 14))
    np.save("b", b := noise(14, 11, seed=1))
    example("block_matmul.py", "a.npy", "b.npy", "c.npy")
    assert_close({"c": np.load("c.npy")}, {"c": a @ b})


def test_correlation_finds_the_echoes(example):
    assert [line.split()[-2] for line in example("seismic.py")] == ["0.40", "0.50", "0.70", "1.00"]
