"""Large convolutions with three taps take fewer multiply-adds, and are as exact as the plain sum."""

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, plain_report, reference, stream_report, streamed

import ringlet


def test_the_work_falls_to_four_ninths_and_the_rounding_stays_that_of_float32():
    net, weights, inputs = Network(), noise(64, 64, 3, 3, seed=1), {"x": noise(1, 64, 16, 20)}
    program = ringlet.compile(net.model(y=net.Conv(net.input("x", inputs["x"].shape), weights, pads=[1] * 4)))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(inputs["x"][0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    exact = np.einsum("cyxij,ocij->oyx", windows.astype(np.float64), weights)[None]
    assert_close(program.run(inputs), {"y": exact.astype(np.float32)}, 2e-6)
    assert plain_report(program, inputs)["multiply_adds"] < 0.45 * weights.size * 16 * 20


def test_any_size_padding_and_other_axes():
    net, outputs = Network(), {}
    x = net.input("x", [2, 72, 15, 17])
    for name, taps, settings in (
        ("uneven", (3, 3), {"pads": [0, 2, 1, 0]}),
        ("rows", (3, 2), {"strides": [1, 2], "pads": [1, 0, 1, 0]}),
        ("dilated", (2, 3), {"dilations": [3, 1], "pads": [2, 1, 1, 1]}),
        ("grouped", (3, 3), {"group": 2, "pads": [1] * 4}),
    ):
        weights = net.weights(66, 72 // settings.get("group", 1), *taps)
        outputs[name] = net.Relu(net.Conv(x, weights, net.weights(66), **settings))
    outputs["cropped"] = net.Conv(net.Slice(x, [2], [16], [3]), net.weights(33, 72, 3, 3))
    outputs["line"] = net.Conv(net.Reshape(x, [1, 144, 255]), net.weights(40, 144, 3), pads=[2, 0])
    outputs["transposed"] = net.ConvTranspose(x, net.weights(72, 40, 3, 3))
    model, inputs = net.model(**outputs), {"x": noise(2, 72, 15, 17)}
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs), 5e-6)


@pytest.mark.parametrize("pads", [[2, 1, 0, 1], [1, 1, 1, 1]])
def test_a_stream_is_transformed_across_time_only(pads):
    net, inputs = Network(), {"x": noise(1, 32, 21, 161)}
    inner = net.Tanh(net.Conv(net.input("x", [1, 32, "time", 161]), net.weights(32, 32, 1, 1), net.weights(32)))
    model = net.model(y=net.Conv(inner, net.weights(32, 32, 3, 3), net.weights(32), pads=pads))
    program = ringlet.compile(model, time={"x": 2})
    got = streamed(program.stream(), inputs, {"x": 2}, range(22), {"y": 2})
    assert_close(got, reference(model, inputs), 5e-6)
    assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, [0, 21], {"y": 2}), got)
    assert stream_report(program)["multiply_adds"] < 0.75 * 32 * 32 * 10 * 161


def test_a_result_depends_only_on_its_own_taps_and_small_integers_stay_exact():
    random, net = np.random.default_rng(0), Network()
    weights, x = (random.integers(-8, 9, shape).astype(np.float32) for shape in ((32, 32, 3, 3), (1, 32, 15, 16)))
    model = net.model(y=net.Conv(net.input("x", x.shape), weights))
    program, exact = ringlet.compile(model), reference(model, {"x": x})["y"]
    np.testing.assert_array_equal(program.run({"x": x})["y"], exact)
    assert plain_report(program, {"x": x})["multiply_adds"] < 0.5 * weights.size * 13 * 14
    for row, column in ((7, 8), (6, 9)):
        spoilt, expected = x.copy(), exact.copy()
        spoilt[0, 0, row, column] = expected[..., row - 2 : row + 1, column - 2 : column + 1] = np.nan
        np.testing.assert_array_equal(program.run({"x": spoilt})["y"], expected)
