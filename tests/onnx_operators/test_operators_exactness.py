"""Operators at the values and sizes where a plain lowering is wrong or slow."""

import itertools

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference, streamed
from operator_testing import check, given, model_of

import ringlet


def results(net, names, inputs):
    return list(ringlet.compile(model_of(net, names)).run(inputs).values())


def test_the_log_of_a_softmax_is_finite():
    net = Network()
    inputs = given(net, x=np.float32([[0, -87, -100, -500], [3, 3, 1, 2]]))
    powers = net.Exp(net.Sub("x", net.ReduceMax("x", [1])))
    by_hand = net.Div(powers, net.ReduceSum(powers, [1]))
    turned = net.Transpose(net.Log(net.Transpose(net.Softmax("x"))))
    wide = inputs["x"].astype(float)
    for got in results(net, [net.Log(net.Softmax("x")), net.Log(by_hand), turned], inputs):
        np.testing.assert_allclose(got, wide - np.log(np.exp(wide).sum(1, keepdims=True)), atol=1e-6)


def test_integer_means_and_norms_do_not_wrap():
    net, inputs = Network(), {}
    for dtype in (np.int32, np.int64, np.uint32, np.uint64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        rows = [[high] * 3, [low, low, low + 1], [low, high, 2], [low, 1, 1], [high, high - 1, 0], [low, high, 0]]
        inputs |= given(net, **{dtype.__name__: np.array(rows, dtype)})
    means = [net.ReduceMean(name, [1], keepdims=0) for name in inputs]
    inputs |= given(net, sides=np.int32([300_000, 400_000]))
    *got, norm = results(net, [*means, net.ReduceL2("sides", keepdims=0)], inputs)
    for mean, rows in zip(got, inputs.values()):
        assert mean.tolist() == [sum(row) // 3 if sum(row) > 0 else -(-sum(row) // 3) for row in rows.tolist()]
    assert norm == 500_000


def test_cubic_resizing_of_integers_rounds_and_saturates():
    net = Network()
    inputs = given(net, x=np.uint8([[0, 255, 255, 0, 0]]), real=np.float32([[0, 255, 255, 0, 0]]))
    integers, real = results(net, [net.Resize(name, "", [1.0, 2.0], mode="cubic") for name in inputs], inputs)
    assert real.max() > 256 and real.min() < -1
    assert integers.tolist() == real.round().clip(0, 255).tolist()


@pytest.mark.parametrize("alignment", ["asymmetric", "half_pixel", "align_corners"])
def test_nearest_resizing_picks_what_onnx_runtime_picks(alignment):
    net = Network()
    inputs = given(net, x=np.arange(1000, dtype=np.float32))
    settings = itertools.product([0.2, 1 / 6, 1 / 7, 0.8, 1.2], ["floor", "ceil", "round_prefer_floor"])
    picks = [
        net.Resize("x", "", [scale], coordinate_transformation_mode=alignment, nearest_mode=rounding)
        for scale, rounding in settings
    ]
    check(net, [net.Concat(*picks, axis=0)], inputs, tolerance=0)


def shrinking(scale, **settings):
    net = Network()
    return net.model(y=net.Resize(net.input("x", [1, 1, "time"]), "", [1, 1, scale], **settings))


def test_shrinking_streams_only_where_it_is_regular():
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model, inputs = shrinking(0.2, **settings), {"x": noise(1, 1, 1003)}
    stream = ringlet.compile(model, time={"x": 2}).stream()
    assert_close(streamed(stream, inputs, {"x": 2}, [0, 1003], {"y": 2}), reference(model, inputs), 0)
    with pytest.raises(ringlet.RingletError, match="follow no pattern"):
        ringlet.compile(shrinking(1 / 7, **settings), time={"x": 2})
    model = shrinking(0.25, mode="linear", coordinate_transformation_mode="pytorch_half_pixel")
    assert ringlet.compile(model, time={"x": 2}).min_length == 8


def test_scattering_with_a_reduction_costs_no_more_than_its_updates():
    """A table of places by updates would pass the limit on elements."""
    net, random = Network(), np.random.default_rng(0)
    rows = np.minimum(random.geometric(1e-3, (70_000, 1)), 39_999)
    inputs = given(net, data=noise(40_000, 2), rows=rows, updates=noise(70_000, 2))
    small = random.integers(-100, 100, (2, 9)).astype(np.int8)
    inputs |= given(net, small=small[0], more=small[1], places=random.integers(-3, 3, 9))
    kinds = ("add", "mul", "max", "min")
    names = [net.ScatterND("data", "rows", "updates", reduction=kind) for kind in kinds]
    names += [net.ScatterElements("small", "places", "more", reduction=kind) for kind in kinds]
    check(net, [*names, net.ScatterND("data", rows, "updates", reduction="add")], inputs)


@pytest.mark.parametrize(("size", "parts", "inverse"), [(10007, 1, 0), (2 * 131, 2, 1)])
def test_a_transform_whose_size_has_a_large_prime_factor(size, parts, inverse):
    net = Network()
    inputs = given(net, x=noise(2, size, parts))
    (got,) = results(net, [net.DFT("x", inverse=inverse, onesided=int(parts == 1))], inputs)
    wide = inputs["x"].astype(float)
    wanted = np.fft.ifft(wide @ [1, 1j]) if inverse else np.fft.rfft(wide[..., 0])
    assert np.abs(got @ [1, 1j] - wanted).max() < 2e-6 * np.abs(wanted).max()
