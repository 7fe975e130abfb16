"""`ringlet.signal` against SciPy and plain NumPy, called once and streamed."""

import numpy as np
import pytest
import scipy.signal
from networks import assert_close, assert_same_bits, noise, streamed

import ringlet
from ringlet import signal


def chain(*codes):
    model, names = ringlet.Model(), ["x", *(f"step{number}" for number in range(1, len(codes))), "y"]
    for code, source, result in zip(codes, names, names[1:]):
        model.add(code, [source], [result])
    return model


def check(model, expect, axis, lengths, hop=None):
    program = ringlet.compile(model, ["x"], ["y"], shapes={"x": [2, None]}, time={"x": 1}, hop=hop)
    for length in lengths:
        inputs = {"x": noise(2, length)}
        results = [
            streamed(program.stream(), inputs, {"x": 1}, cuts, {"y": axis})
            for cuts in ([0, length], [*range(0, length, 7), length])
        ]
        assert_close(results[0], {"y": expect(inputs["x"].astype(np.float64)).astype(np.float32)})
        assert_same_bits(*results)
    assert_close(ringlet.compile(model, ["x"], ["y"]).run(inputs), results[0])
    return program


def spectrum(x, window, hop, padding):
    padded = np.pad(x, [(0, 0), (len(window) // 2,) * 2], padding) if padding else x
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(window), 1)[:, ::hop]
    return np.fft.rfft(frames * window).transpose(0, 2, 1)


@pytest.mark.parametrize("size, hop, padding", [(64, 16, "reflect"), (100, 30, "constant"), (53, 53, None)])
def test_stft(size, hop, padding):
    code = signal.stft(size, hop, center=bool(padding), padding=padding or "edge")

    def expect(x):
        bins = spectrum(x, scipy.signal.get_window("hann", size), hop, padding)
        return np.stack([bins.real, bins.imag], -1)

    check(chain(code), expect, 2, [size, 5 * size + 3])


@pytest.mark.parametrize("size, hop, window", [(64, 32, "sqrt-hann"), (60, 16, np.hamming(50))])
def test_inverse_gives_the_signal_back(size, hop, window):
    model = chain(signal.stft(size, hop, window), signal.istft(size, hop, window))
    check(model, lambda x: x[:, : x.shape[1] // hop * hop], 1, [size, 300, 20 * hop])


def test_inverse_takes_the_length_of_the_original():
    model = ringlet.Model()
    model.add(signal.stft(32, 8, "hamming", padding="constant"), ["x"], ["spectrum"])
    model.add(signal.istft(32, 8, "hamming"), ["spectrum", "x"], ["y"])
    check(model, lambda x: x, 1, [1, 8, 101])


def test_uncentred_inverse():
    framing = {"size": 16, "hop": 4, "window": "hamming", "center": False}
    check(chain(signal.stft(**framing), signal.istft(**framing)), lambda x: x[:, : x.shape[1] // 4 * 4], 1, [16, 99])


def test_mel_power_spectrum():
    def triangle(frequency, left, middle, right):
        return max(0, min((frequency - left) / (middle - left), (right - frequency) / (right - middle)))

    corners = 700 * np.expm1(np.linspace(0, np.log1p(4000 / 700), 12))
    weights = np.array([[triangle(125 * k, *corners[band : band + 3]) for k in range(33)] for band in range(10)])
    model = chain(signal.stft(64, 32), signal.magnitude(2), signal.mel(8000, 64, 10, scale="htk", normalise=False))
    check(
        model, lambda x: weights @ abs(spectrum(x, scipy.signal.get_window("hann", 64), 32, "reflect")) ** 2, 2, [200]
    )


def test_slaney_bands_have_unit_area_and_even_spacing_below_a_kilohertz():
    program = ringlet.compile(chain(signal.mel(16000, 4000, 14, high=1000)), ["x"], ["y"])
    weights = program.run({"x": np.eye(2001, dtype=np.float32)})["y"]
    np.testing.assert_allclose(weights.sum(1) * 4, 1, atol=1e-3)
    np.testing.assert_allclose(weights.argmax(1) * 4, np.arange(1, 15) * 1000 / 15, atol=2)


def test_fir_is_causal():
    taps = noise(37)
    assert check(chain(signal.fir(taps)), lambda x: scipy.signal.lfilter(taps, 1, x), 1, [1, 500], hop=32).latency == 0


@pytest.mark.parametrize("rates", [(48000, 16000), (16000, 24000), (44100, 16000)])
def test_resample(rates):
    check(chain(signal.resample(*rates)), lambda x: scipy.signal.resample_poly(x, *rates[::-1], axis=1), 1, [5, 2000])


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: signal.stft(0, 1), "`size`"),
        (lambda: signal.stft(8, 2, "kaiser"), "no window"),
        (lambda: signal.stft(8, 2, np.ones(9)), "`window`"),
        (lambda: signal.istft(8, 9), "gaps"),
        (lambda: signal.mel(8000, 64, 8, high=5000), "within"),
        (lambda: signal.fir([]), "`taps`"),
        (lambda: signal.resample(44100.5, 8000), "whole"),
        (lambda: ringlet.compile(chain(signal.stft(64, 8))).run({"x": noise(10)}), "'stft'.*too short"),
        (lambda: ringlet.compile(chain(signal.istft(64, 8))).run({"x": noise(30, 4, 2)}), "33, frames, 2"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ringlet.RingletError, match=message):
        make()
