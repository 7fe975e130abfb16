"""Random networks whose results leave no room for rounding: sums of small integers, and values at a type's limits."""

from dataclasses import replace

import numpy as np
import pytest
from exactness import at_limits, clicks, in_float64, seeds, small_integers
from networks import Network, assert_same_bits, streamed
from onnx.helper import np_dtype_to_tensor_dtype
from random_signal_networks import RandomNetwork

import ringlet

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


class WholeWeights(Network):
    def weights(self, *shape):
        return self.constant(self.random.integers(-1, 2, shape).astype(np.float32))


class WholeNumberNetwork(RandomNetwork):
    """Its sums stay far below 2^24, so float32 holds every one of them, in any order."""

    def __init__(self, seed):
        super().__init__(seed, WholeWeights)

    def rectifier(self, x):
        return replace(x, name=self.net.Clip(x.name, self.pick(0.0, -20.0), 20.0))

    def wide_convolution(self, x):
        """Large enough for the fast ways to convolve."""
        rows, width = self.pick(1, 4, 48), self.pick(32, 48)
        spread = self.net.Conv(self.rectifier(x).name, self.net.weights(width * rows, x.channels, 1))
        plane = self.net.Clip(self.net.Reshape(spread, [1, width, rows, -1]), -9.0, 9.0)
        plane = self.net.Conv(plane, self.net.weights(32, width, 3, 3), pads=self.pick([1, 1, 1, 1], [1, 2, 1, 0]))
        return replace(x, name=self.net.ReduceSum(plane, [2], keepdims=0), channels=32)

    def dense(self, x):
        width, frames = self.pick(1, 7, 40), self.net.Transpose(x.name, perm=[0, 2, 1])
        product = self.net.MatMul(frames, self.net.weights(x.channels, width))
        return replace(x, name=self.net.Transpose(product, perm=[0, 2, 1]), channels=width)

    def running_sum(self, x):
        return replace(x, name=self.net.CumSum(self.rectifier(x).name, 2))

    LAYERS = (
        *(RandomNetwork.convolution, RandomNetwork.plane_convolution, RandomNetwork.transposed_convolution),
        *(RandomNetwork.crop, RandomNetwork.frame, RandomNetwork.unframe, RandomNetwork.pad_to_multiple),
        *(RandomNetwork.prefix_and_suffix, rectifier, wide_convolution, dense, running_sum),
    )

    def model(self):
        x = self.source
        for _ in range(self.between(1, 4)):
            x = self.pick(*self.LAYERS)(self, x)
        return self.net.model(y=x.name)


def streamed_and_called(model, inputs, random):
    """The results of a stream, which must have the same bits in any chunks, and those of one call."""
    length, axes = inputs["x"].shape[2], {value.name: 2 for value in model.graph.output}
    program, cuts = ringlet.compile(model, time={"x": 2}), [0, *sorted(random.integers(0, length, 2)), length]
    ragged = streamed(program.stream(), inputs, {"x": 2}, cuts, axes)
    assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, range(length + 1), axes), ragged)
    return ragged, ringlet.compile(model).run(inputs)


@pytest.mark.parametrize("seed", seeds(2))
def test_sums_of_small_integers_are_exact(seed):
    network, random = WholeNumberNetwork(seed), np.random.default_rng(seed)
    model, shape = network.model(), (1, network.channels, 100)
    inputs = {"x": np.concatenate([small_integers(random, shape), np.sign(clicks(random, shape))], 2)}
    for results in streamed_and_called(model, inputs, random):
        np.testing.assert_array_equal(results["y"], in_float64(model, inputs)()["y"])


def delayed(net, x):
    return net.Slice(net.Pad(x, [0, 0, 1, 0, 0, 0]), [0], [-1], [2])


def integer_step(network, x, dtype):
    """An operator whose result is defined for all values: it wraps. Gives that and its type."""
    net, other = network.net, network.pick(delayed(network.net, x), at_limits(network.random, (1, 1, 1), dtype))
    kind = network.pick("arithmetic", "arithmetic", "unary", "division", "choice", "cast", "reduction", "shift")
    if kind == "unary":
        return getattr(net, network.pick("BitwiseNot", "Abs", "Sign", *["Neg"] * (dtype.kind == "i")))(x), dtype
    if kind == "division":
        return getattr(net, network.pick("Div", "Mod"))(x, np.array(network.pick(2, 3, 7, 64, 127), dtype)), dtype
    if kind == "choice":
        return net.Where(getattr(net, network.pick("Less", "GreaterOrEqual", "Equal"))(x, other), x, other), dtype
    if kind == "cast":
        target = network.pick(*INTEGERS)
        return net.Cast(x, to=np_dtype_to_tensor_dtype(target)), target
    if kind == "reduction" and dtype.itemsize >= 4:
        return net.Sub(x, getattr(net, network.pick("ReduceSum", "ReduceMax", "ReduceMin"))(x, [1])), dtype
    if kind == "shift" and dtype.kind == "u":
        amount = np.array(network.between(0, 8 * dtype.itemsize - 1), dtype)
        return net.BitShift(x, amount, direction=network.pick("LEFT", "RIGHT")), dtype
    return getattr(net, network.pick("Add", "Sub", "Mul", "Min", "Max", "BitwiseXor"))(x, other), dtype


@pytest.mark.parametrize("seed", seeds(2))
def test_integers_at_their_limits(seed):
    network, random, outputs = RandomNetwork(seed), np.random.default_rng(seed), {}
    dtype, channels = network.pick(*INTEGERS), network.pick(1, 3, 17)
    network.net = Network(seed)
    x, inputs = network.net.input("x", [1, channels, "T"], dtype), {"x": at_limits(random, (1, channels, 150), dtype)}
    for number in range(6):
        x, dtype = integer_step(network, x, dtype)
        outputs |= {f"y{number}": x} if number % 2 else {}
    model = network.net.model(**outputs)
    for results in streamed_and_called(model, inputs, random):
        assert_same_bits(results, in_float64(model, inputs)())


def softplus(x):
    return np.logaddexp(x, 0)


def sigmoid(x):
    return np.exp(-softplus(-x))


FUNCTIONS = {
    **{"Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Reciprocal": np.reciprocal, "Tanh": np.tanh, "Atan": np.arctan},
    **{"Sin": np.sin, "Cos": np.cos, "Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh, "Atanh": np.arctanh},
    **{"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint, "Sign": np.sign, "Sigmoid": sigmoid, "Softplus": softplus},
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * np.tanh(softplus(x)),
}


@pytest.mark.parametrize("seed", seeds(1))
def test_functions_of_floats_at_their_limits(seed):
    """Every value is judged by its own magnitude."""
    network, random = RandomNetwork(seed), np.random.default_rng(seed)
    x = at_limits(random, (1, network.channels, 150), np.float32)
    model = network.net.model(**{kind: getattr(network.net, kind)(network.source.name) for kind in FUNCTIONS})
    for results in streamed_and_called(model, {"x": x}, random):
        for kind, function in FUNCTIONS.items():
            with np.errstate(all="ignore"):
                exact = function(x.astype(np.float64)).astype(np.float32)
            np.testing.assert_allclose(results[kind], exact, rtol=1e-4, atol=1e-35, err_msg=kind)
