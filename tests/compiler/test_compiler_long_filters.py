"""Long filters through the FFT, against direct sums in float64."""

import numpy as np
import pytest
import scipy.signal
from networks import Network, assert_same_bits, noise, plain_report, stream_report, streamed

import ringlet

TAPS, HOP = 1500, 64


def reverberation(*shape):
    return noise(*shape, TAPS, seed=1) * np.exp(np.linspace(-4, 0, TAPS, dtype=np.float32))


def convolution(weights, groups=1):
    net = Network()
    x = net.input("x", [1, weights.shape[1] * groups, "T"])
    return net.model(y=net.Conv(x, weights, group=groups, pads=[TAPS - 1, 0]))


def filtered(x, taps):
    return scipy.signal.lfilter(taps[::-1].astype(float), 1, x.astype(float))


def test_a_stream_is_accurate_and_reads_only_what_is_under_its_taps():
    weights = reverberation(1, 1)
    program = ringlet.compile(convolution(weights), time={"x": 2}, hop=HOP)
    assert stream_report(program)["multiply_adds"] < 0.5 * TAPS * HOP
    assert program.latency == 0

    def pushed(x, cuts):
        return streamed(program.stream(), {"x": x[None, None]}, {"x": 2}, cuts, {"y": 2})

    x = np.zeros(8001, np.float32)
    x[101], x[2000:2900], x[5000:] = 1000, 5 + noise(900), np.sin(np.arange(3001) / 9)
    got, expected = pushed(x, [0, 1, 130, 7000, 8001]), filtered(x, weights[0, 0])
    assert_same_bits(got, pushed(x, [*range(0, 8001, HOP), 8001]))
    for part in (slice(2000), slice(2000, 5000), slice(5000, None)):
        assert np.abs(got["y"][0, 0, part] - expected[part]).max() < 2e-6 * np.abs(expected[part]).max()
    np.testing.assert_array_equal(got["y"][0, 0, expected == 0], 0)

    x[3003] = np.nan
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(pushed(x, [0, 8001])["y"])), np.arange(3003, 3003 + TAPS))


@pytest.mark.parametrize("groups", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_call_with_channels(groups):
    weights, inputs = reverberation(4, 3), {"x": noise(1, 3 * groups, 2011)}
    program = ringlet.compile(convolution(weights, groups))
    sources = np.repeat(inputs["x"].reshape(groups, 3, -1), 4 // groups, 0)
    expected = np.array([sum(map(filtered, channels, taps)) for channels, taps in zip(sources, weights)])
    assert np.abs(program.run(inputs)["y"][0] - expected).max() < 2e-6 * np.abs(expected).max()
    assert plain_report(program, inputs)["multiply_adds"] < 0.5 * weights.size * 2011


def test_eager_results_do_not_wait_for_a_block():
    model, x = convolution(reverberation(1, 1)), noise(1, 1, 1700)
    ordinary, eager = (ringlet.compile(model, time={"x": 2}, hop=HOP, eager=flag) for flag in (False, True))
    with eager.stream() as stream:
        pieces = [stream.push({"x": piece})["y"] for piece in np.split(x, [1601, 1610], 2)]
    assert [piece.shape[2] for piece in pieces] == [1601, 9, 90]
    assert_same_bits(
        {"y": np.concatenate(pieces, 2)}, streamed(ordinary.stream(), {"x": x}, {"x": 2}, [0, 1700], {"y": 2})
    )
