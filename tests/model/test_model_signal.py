"""`ringlet.signal` against SciPy and plain NumPy, called once and streamed."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from networks import assert_close, assert_same_bits, noise, streamed

import ringlet
from ringlet import signal

pytestmark = pytest.mark.slow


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
        (lambda: signal.iir([[1, 0, 0, 0, 0, 0]]), "`sections`"),
        (lambda: signal.hysteresis(0.2, 0.5), "at most"),
        (lambda: signal.to_pcm("float32"), "`dtype`"),
        (lambda: signal.transpose([0, 0]), "once"),
        (lambda: ringlet.compile(chain(signal.reshape([-1, 4])), time={"x": 0}), "use `frame`"),
        (lambda: ringlet.compile(chain(signal.fft(8)), time={"x": 0}), "frames first"),
        (lambda: ringlet.compile(chain(signal.mfcc(9)), shapes={"x": [8, 3]}), "as many bands"),
        (lambda: signal.resample(44100.5, 8000), "whole"),
        (lambda: ringlet.compile(chain(signal.stft(64, 8))).run({"x": noise(10)}), "'stft'.*too short"),
        (lambda: ringlet.compile(chain(signal.istft(64, 8))).run({"x": noise(30, 4, 2)}), "33, frames, 2"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ringlet.RingletError, match=message):
        make()


@pytest.mark.parametrize("size, hop, lead", [(8, 3, 0), (8, 4, 4), (3, 5, 1)])
def test_frames_their_transform_and_their_sum(size, hop, lead):
    window = scipy.signal.get_window("hamming", size)

    def frames(x):
        return np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (lead, 0)]), size, 1)[:, ::hop] * window

    def bins(x):
        return np.fft.rfft(frames(x), 9)[..., None].view(np.float64)

    def summed(x):
        total = np.zeros((2, x.shape[1] + lead + size))
        for number, each in enumerate(frames(x).transpose(1, 0, 2)):
            total[:, number * hop :][:, :size] += each * window
        return total[:, lead : number * hop + size]

    framing = size, hop, "hamming"
    if hop == 3:
        check(chain(signal.frame(*framing, lead=lead), signal.fft(9)), bins, 1, [size, 50])
    there = signal.frame(*framing, lead=lead), signal.fft(size)
    check(chain(*there, signal.ifft(size), signal.overlap_add(*framing, lead=lead)), summed, 1, [size, 50])


def test_a_low_iir_filter_keeps_its_accuracy_from_an_onset():
    sections = scipy.signal.butter(4, 10, "highpass", fs=48000, output="sos")
    x = np.pad(1 + noise(2, 20000) / 100, [(0, 0), (50, 0)])
    program = ringlet.compile(chain(signal.iir(2 * sections)), shapes={"x": [2, None]}, time={"x": 1}, hop=16)
    y = streamed(program.stream(), {"x": x}, {"x": 1}, [0, 7, 60, 20050], {"y": 1})["y"]
    np.testing.assert_allclose(y, scipy.signal.sosfilt(sections, x.astype(np.float64)), atol=2e-7)
    assert not y[:, :50].any() and program.latency == 0
    assert_same_bits(ringlet.compile(chain(signal.iir(sections))).run({"x": x}), {"y": y})


def test_decibels_and_cepstral_coefficients():
    def expect(x):
        powers = abs(spectrum(x, scipy.signal.get_window("hann", 16), 8, None)) ** 2
        cepstrum = scipy.fft.dct(10 * np.log10(np.maximum(powers, 0.5)), axis=1, norm="ortho")[:, :5]
        return cepstrum * (1 + 11 * np.sin(np.pi * np.arange(1, 6) / 22))[:, None]

    blocks = (
        signal.stft(16, 8, center=False),
        signal.magnitude(2),
        signal.decibels(floor=0.5),
        signal.mfcc(5, lifter=22),
    )
    check(chain(*blocks), expect, 2, [100])


def test_a_gate_opens_at_one_threshold_and_shuts_below_the_other():
    x = {"x": np.float32([0.5, 0.75, 0.5, 0.25, np.nan, 0.2, 0.5, np.nan, 1])}
    expected = {"y": np.array([0, 1, 1, 1, 1, 0, 0, 0, 1], bool)}
    model = chain(signal.hysteresis(0.75, 0.25))
    assert_same_bits(
        streamed(ringlet.compile(model, time={"x": 0}).stream(), x, {"x": 0}, [0, 2, 9], {"y": 0}), expected
    )
    assert_same_bits(ringlet.compile(model).run(x), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
def test_pcm_rounds_clips_and_comes_back(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    scale, middle = (high - low + 1) // 2, (high + low + 1) // 2
    model = chain(signal.to_pcm(dtype), signal.from_pcm(dtype))
    x = np.float32([-np.inf, -1, -0.6 / scale, 0.5 / scale, 1.5 / scale, np.nan, 1, 1e30])
    results = ringlet.compile(model, ["x"], ["step1", "y"], time={"x": 0}).run({"x": x})
    samples = np.array([low, low, middle - 1, middle, middle + 2, middle, high, high])
    assert_same_bits(results, {"step1": samples.astype(dtype), "y": np.float32((samples - middle) / scale)})


def test_channels_and_axes():
    blocks = signal.transpose([1, 0]), signal.reshape([1, -1, 2, 1]), signal.downmix(-2), signal.reshape([-1])
    check(chain(*blocks), lambda x: x.mean(0), 0, [1, 30])
    check(chain(signal.transpose([-1, 0]), signal.reshape([-1])), lambda x: x.T.ravel(), 0, [9])


@pytest.mark.parametrize("wrong", [{"rate": "16k"}, {"low": None}, {"high": np.nan}])
def test_the_edges_of_mel_bands_are_numbers(wrong):
    with pytest.raises(ringlet.RingletError, match="must be a finite number"):
        signal.mel(**{"rate": 16000, "size": 512, "bands": 40} | wrong)
