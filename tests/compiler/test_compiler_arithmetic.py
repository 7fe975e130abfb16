"""Values at the limits of their types, long sums, and small models that must not blow up."""

import numpy as np
import onnx
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference, streamed

import ringlet
from ringlet.api.program import unbuilt
from ringlet.kernels.index import Quotient, Remainder

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def saturated(value, name):
    limits = np.iinfo(name)
    return (
        0
        if value != value
        else limits.max
        if value >= limits.max
        else limits.min
        if value <= limits.min
        else int(value)
    )


@pytest.mark.parametrize("source", ["float32", "float64", "float16"])
def test_a_cast_to_an_integer_saturates_in_vectors_in_single_numbers_and_in_constants(source):
    powers = [
        sign * 2.0**power + step for power in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1) for step in (-1, 0)
    ]
    with np.errstate(over="ignore"):
        x = np.array([0.9, -0.9, -1.5, np.nan, np.inf, -np.inf, 1e30, *powers]).astype(source)
    net = Network()
    net.input("x", ["T"], source)
    types = {name: onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in INTEGERS}
    expected = {name: np.array([saturated(float(value), name) for value in x], name) for name in INTEGERS}
    program = ringlet.compile(net.model(**{name: net.Cast("x", to=to) for name, to in types.items()}), time={"x": 0})
    assert_same_bits(
        streamed(program.stream(), {"x": x}, {"x": 0}, range(len(x) + 1), dict.fromkeys(types, 0)), expected
    )
    assert_same_bits(program.run({"x": np.tile(x, 3)}), {name: np.tile(each, 3) for name, each in expected.items()})
    folded = net.model(**{name: net.Cast(x, to=to) for name, to in types.items()})
    assert_same_bits(ringlet.compile(folded).run({"x": x}), expected)


def test_functions_that_level_off_reach_their_limits():
    net, x = Network(), np.float32([9.1, 20, 1e9, np.inf, -9.1, -20, -1e9, -np.inf])
    got = ringlet.compile(net.model(tanh=net.Tanh(net.input("x", [8])), erf=net.Erf("x"))).run({"x": x})
    assert_same_bits(got, {"tanh": np.sign(x), "erf": np.sign(x)})


def test_long_sums_and_products_stay_accurate_whatever_their_last_axis():
    net = Network()
    flat, rows = np.full((300_001, 3), 0.7, np.float32), np.random.default_rng(0).random((8, 400_003), np.float32)
    net.input("flat", flat.shape), net.input("rows", rows.shape)
    model = net.model(
        total=net.ReduceSum("flat", keepdims=0),
        columns=net.ReduceSum("flat", [0], keepdims=0),
        gram=net.MatMul("rows", net.Transpose("rows")),
    )
    exact = {"total": flat.sum(dtype=float), "columns": flat.sum(0, float), "gram": rows.astype(float) @ rows.T}
    got = ringlet.compile(model).run({"flat": flat, "rows": rows})
    assert_close(got, {name: np.asarray(value, np.float32) for name, value in exact.items()}, 3e-5)


@pytest.mark.slow
def test_shuffles_of_shuffles_keep_their_indices_small():
    net, inputs = Network(), {"x": noise(210)}
    value = net.input("x", [210])
    for number in range(12):
        blocks = net.Reshape(value, [5, 6, 7] if number % 2 else [3, 35, 2])
        value = net.Reshape(net.Transpose(blocks, perm=[1, 0, 2] if number % 3 else [2, 1, 0]), [210])
    model = net.model(y=value)
    assert_same_bits(ringlet.compile(model).run(inputs), reference(model, inputs))
    (entry,) = unbuilt(model).implementation.job.entries("main", False)
    indices = [index for kernel in entry.graph.kernels for load in kernel.body.loads for index in load.indices]
    assert max(sum(isinstance(atom, Quotient | Remainder) for atom in index.atoms()) for index in indices) < 100


def test_a_long_reflection_costs_each_step_only_its_own_frames():
    net, inputs = Network(), {"x": noise(1, 1, 9000)}
    padded = net.Pad(net.input("x", [1, 1, "T"]), [0, 0, 4000, 0, 0, 4000], mode="reflect")
    model = net.model(y=net.Conv(padded, net.weights(1, 1, 5)))
    assert_close(ringlet.compile(model, time={"x": 2}).run(inputs), reference(model, inputs))
    entry = unbuilt(model, time={"x": 2}).implementation.job.stream_entry("main")
    assert not [nest.origin for nest in entry.procedures["single"].nests if nest.variables and not nest.guards]


def test_a_group_divides_integers():
    net = Network()
    model = net.model(y=net.Mod(net.Div(net.input("x", ["T"], np.int64), 3), 5))
    program, x = ringlet.compile(model, time={"x": 0}, group=4), np.arange(-20, 20)
    for got in program.push([program.stream() for _ in range(4)], [x] * 4):
        assert_same_bits(got, reference(model, {"x": x}))
