"""Large products become chains of short sums over panels, with the right result and no more multiply-adds."""

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, plain_report, reference

import ringlet

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("equation", "left", "right"),
    [
        ("mk,kn->mn", (48, 512), (512, 32)),
        ("mk,kn->mn", (83, 1201), (1201, 61)),
        ("mk,nk->mn", (50, 300), (95, 300)),
        ("km,kn->nm", (400, 49), (400, 50)),
        ("bmk,bkn->bmn", (2, 90, 800), (2, 800, 97)),
        ("mjk,kjn->mn", (70, 3, 350), (350, 3, 65)),
    ],
)
def test_both_factors_known_only_at_run_time(equation, left, right):
    net, inputs = Network(), {"a": noise(*left), "b": noise(*right, seed=1)}
    model = net.model(y=net.Relu(net.Einsum(net.input("a", left), net.input("b", right), equation=equation)))
    exact = np.einsum(equation, *(each.astype(np.float64) for each in inputs.values())).clip(0).astype(np.float32)
    got = (program := ringlet.compile(model, threads=1)).run(inputs)
    assert_close(got, {"y": exact}, 2e-6)
    assert_same_bits(ringlet.compile(model, threads=2).run(inputs), got)
    sizes = dict(zip(equation.split("->")[0].replace(",", ""), (*left, *right)))
    assert plain_report(program, inputs)["multiply_adds"] == np.prod(list(sizes.values()))
    assert len(plain_report(program, inputs)["tasks"]) > 1


@pytest.mark.parametrize(("weights", "tolerance"), [("float32", 3e-6), ("float16", 1e-3), ("int8", 2e-2)])
def test_long_sums_over_weights(weights, tolerance):
    net, inputs = Network(), {"x": noise(64, 1250), "image": noise(1, 200, 9, 9)}
    dense = net.Add(net.MatMul(net.input("x", [64, 1250]), net.weights(1250, 70)), net.weights(70))
    image = net.Conv(net.input("image", [1, 200, 9, 9]), net.weights(56, 200, 4, 2), net.weights(56), pads=[2, 1, 1, 0])
    model = net.model(y=net.Relu(dense), z=image)
    program = ringlet.compile(model, weights=weights)
    assert_close(program.run(inputs), reference(model, inputs), tolerance)
    assert sum(kernel["multiply_adds"] > 0 for kernel in plain_report(program, inputs)["tasks"]) > 4


def test_an_infinite_element_stays_in_its_row_and_column():
    net, inputs = Network(), {"a": noise(64, 1100), "b": noise(1100, 70, seed=1)}
    inputs["a"][5, 1099] = inputs["b"][0, 69] = np.inf
    got = ringlet.compile(net.model(y=net.MatMul(net.input("a", [64, 1100]), net.input("b", [1100, 70])))).run(inputs)
    assert (np.isfinite(got["y"]) == np.outer(np.arange(64) != 5, np.arange(70) != 69)).all()
