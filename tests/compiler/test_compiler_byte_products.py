"""8-bit products with each instruction, against NumPy in int64."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from networks import Network, assert_close, noise, plain_report, streamed
from numpy.lib.stride_tricks import sliding_window_view

import ringlet
from ringlet.kernels.functions import BYTE_PRODUCTS
from ringlet.native import targets


def integers(*shape, dtype=np.int8, seed=0):
    """Half of them are the type's limits, which makes a saturating instruction fail."""
    limits, random = np.iinfo(dtype), np.random.default_rng(seed)
    spread = random.integers(limits.min, limits.max, shape, endpoint=True)
    return np.where(random.random(shape) < 0.5, spread, random.choice([limits.min, limits.max], shape)).astype(dtype)


def convolved(x, weights, groups):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (2, 0)]), weights.shape[-1], 2)
    parts = zip(np.split(windows, groups, 1), np.split(weights, groups))
    return np.concatenate([np.einsum("bctk,ock->bot", *part) for part in parts], 1)


def integer_network():
    """The model, its inputs and its results."""
    net, outputs, expected = Network(), {}, {}
    inputs = {"unsigned": integers(2, 12, 19, dtype=np.uint8), "signed": integers(2, 12, 19, seed=1)}
    for name, x in inputs.items():
        net.input(name, x.shape, x.dtype)
        zero = x.dtype.type(101)
        centred = x.astype(int) - 101
        matrices = {
            "full": (integers(19, 21), integers(21, seed=2)),
            "small": (np.where(integers(19, 5) < 0, -64, 64).astype(np.int8), np.int8(0)),
            "barely_large": (np.int8([[64] * 4, [65] * 4] * 10)[:19], np.int8(0)),
            "unsigned": (integers(19, 8, dtype=np.uint8), np.uint8(131)),
            "vector": (integers(19), np.int8(3)),
        }
        for kind, (weights, offsets) in matrices.items():
            outputs[f"{name}_{kind}"] = net.MatMulInteger(name, weights, zero, offsets)
            expected[f"{name}_{kind}"] = centred @ (weights.astype(int) - offsets)
        for groups, width in ((1, 9), (2, 16), (4, 16), (12, 12)):
            weights, offsets = integers(width, 12 // groups, 3) >> (groups == 2), integers(width, seed=3)
            outputs[f"{name}_{groups}"] = net.ConvInteger(name, weights, zero, offsets, group=groups, pads=[2, 0])
            expected[f"{name}_{groups}"] = convolved(centred, weights.astype(int) - offsets[:, None, None], groups)
    return net.model(**outputs), inputs, expected


FOREIGN = [name for name in (*BYTE_PRODUCTS, None) if name not in targets.native().byte_products]


@pytest.mark.parametrize(
    "function", [*targets.native().byte_products, *(pytest.param(name, marks=pytest.mark.slow) for name in FOREIGN)]
)
def test_every_instruction_gives_the_same_integers(function, monkeypatch):
    """Where this processor lacks one, its stand-in in C runs."""
    base = targets.native() if function in targets.native().byte_products else targets.baseline(targets.native())
    chosen = replace(base, name=f"with {function}", byte_products=(function,) if function else (), extends=None)
    monkeypatch.setitem(targets.TARGETS, chosen.name, chosen)
    monkeypatch.setattr(targets, "runs_here", lambda _: True)
    model, inputs, expected = integer_network()
    program = ringlet.compile(model, target=chosen.name)
    np.testing.assert_equal(program.run(inputs), expected)
    assert (f"{function}(word(" in str(plain_report(program, inputs)["tasks"])) == bool(function)


def test_a_product_of_two_inputs_sums_over_an_axis_that_varies(tmp_path):
    net = Network()
    operands = net.input("a", [2, "n", "m"], np.uint8), net.input("b", [2, "m", "n"], np.int8)
    model, sizes = net.model(y=net.MatMulInteger(*operands, np.uint8(120), np.int8(-3))), range(1, 8)
    ringlet.compile(model, shapes={name: [2, sizes, sizes] for name in "ab"}).save(tmp_path / "saved.ringlet")
    program = ringlet.load(tmp_path / "saved.ringlet")
    for n, m in itertools.product(sizes, sizes):
        a, b = integers(2, n, m, dtype=np.uint8), integers(2, m, n, seed=1)
        np.testing.assert_equal(program.run({"a": a, "b": b}), {"y": (a.astype(int) - 120) @ (b.astype(int) + 3)})


def quantised_stream():
    """A causal convolution and a dense layer as a quantiser writes them, and the same in float64."""
    net, scale, zero = Network(), np.float32(0.02), np.int8(-9)
    taps, matrix, steps = integers(16, 6, 3), integers(5, 16, seed=1), np.abs(noise(16)) / 300

    def rounded(value):
        return net.DequantizeLinear(net.QuantizeLinear(value, scale, zero), scale, zero)

    x = rounded(net.input("x", [1, 6, "T"]))
    hidden = net.Conv(x, net.DequantizeLinear(taps, steps, np.zeros(16, np.int8), axis=0), pads=[2, 0])
    weights = net.DequantizeLinear(matrix.T.copy(), scale, np.int8(4))
    model = net.model(hidden=hidden, y=net.MatMul(rounded(net.Transpose(hidden, perm=[0, 2, 1])), weights))

    def levels(value):
        return (np.clip(np.rint(np.float32(value) / scale) + zero, -128, 127) - zero).astype(float) * scale

    def expected(x, own_hidden):
        """The second layer starts from the program's own first, since a rounding may fall either way."""
        return {
            "hidden": convolved(levels(x), taps * steps.astype(float)[:, None, None], 1),
            "y": levels(own_hidden).transpose(0, 2, 1) @ ((matrix.T - 4.0) * scale),
        }

    return model, expected


def test_a_dequantised_product_is_taken_on_integers_and_streams():
    (model, expected), x = quantised_stream(), noise(1, 6, 23) * 2
    x[0, 0, 3:6] = np.inf, -np.inf, 1e30
    program = ringlet.compile(model, time={"x": 2}, hop=4)
    got = streamed(program.stream(), {"x": x}, {"x": 2}, [0, 1, 9, 23], {"hidden": 2, "y": 1})
    assert_close(got, {name: np.float32(value) for name, value in expected(x, got["hidden"]).items()})
    whole = ringlet.compile(model, shapes={"x": x.shape})
    np.testing.assert_equal(whole.run({"x": x}), got)
    assert sum(task["weight_bytes"] for task in plain_report(whole, {"x": x})["tasks"]) < 2 * (16 * 8 * 3 + 5 * 16)
