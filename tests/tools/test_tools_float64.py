"""The float64 evaluation that settles disputes, and how its results are weighed."""

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference
from stream.random_signal_networks import RandomNetwork

from ringlet.tools.comparing import compare
from ringlet.tools.reference.float64 import Float64Evaluator


def in_float64(model, inputs):
    names = [value.name for value in model.graph.output]
    return dict(zip(names, Float64Evaluator(model).runner(None)(names, inputs)))


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_onnx_runtime(seed):
    network = RandomNetwork(seed)
    model, inputs = network.model(), {"x": noise(1, network.channels, 200)}
    results = in_float64(model, inputs)
    assert_close({name: result.astype(np.float32) for name, result in results.items()}, reference(model, inputs), 1e-4)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"])
@pytest.mark.parametrize("target", [([1.0, 1.0, 0.7, 2.6],), ("", [1, 2, 1, 20])])
def test_its_resize_agrees_with_onnx_runtime(mode, coordinates, target):
    net, inputs = Network(), {"x": noise(1, 2, 6, 9)}
    x = net.input("x", [1, 2, 6, 9])
    model = net.model(y=net.Resize(x, "", *target, mode=mode, coordinate_transformation_mode=coordinates))
    assert_close({"y": in_float64(model, inputs)["y"].astype(np.float32)}, reference(model, inputs))


def test_it_keeps_what_float32_loses():
    net = Network()
    model = net.model(y=net.Sub(net.Add(net.input("x", [1]), 1e8), 1e8))
    assert in_float64(model, {"x": np.float32([1.5])})["y"] == 1.5


def test_sizes_are_worked_out_in_the_types_of_the_file():
    net = Network()
    x = net.input("x", [10])
    tenth = net.Cast(net.Ceil(net.Mul(net.Cast(net.Shape(x), to=1), 0.1)), to=7)
    assert in_float64(net.model(y=net.Slice(x, [0], tenth)), {"x": noise(10)})["y"].shape == (1,)


@pytest.mark.parametrize(
    ("got", "expected", "agrees"),
    [
        ([1e3, 1e-3], [1e3, 2e-3], True),  # only the reference is wrong
        ([1e3, 2e-3], [1e3, 1e-3], False),  # the loud frame is no excuse
        ([1e3, np.nan], [1e3, 1e-3], False),
        ([1.1e3, 1e-3], [1.001e3, 1e-3], False),  # both are wrong, and the result is far worse
    ],
)
def test_float64_decides_each_frame(got, expected, agrees):
    result = compare("y", np.float32(got), np.float32(expected), None, 0, lambda _: np.array([1e3, 1e-3]))
    assert (result.problem is None) == agrees
