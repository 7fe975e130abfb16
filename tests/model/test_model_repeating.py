"""`ringlet.repeat`, against NumPy."""

import math
import pickle

import numpy as np
import pytest
from networks import Network, noise

import ringlet

EUCLID = "fragment euclid(a: i64, b: i64) -> (c: i64, d: i64, done: bool) { c = b; d = a % b; done = d == 0 }"


def program_of(code, inputs, outputs, **options):
    model = ringlet.Model()
    model.add(code, inputs, outputs)
    return ringlet.compile(model, **options)


def test_variables_read_each_others_earlier_values():
    program = program_of(ringlet.repeat(ringlet.fragment(EUCLID)), ["m", "n"], ["divisor", "zero", "steps"])
    program = pickle.loads(pickle.dumps(program))
    assert program.run({"m": 1071, "n": 462}) == {"divisor": 21, "zero": 0, "steps": 3}
    for m, n in np.random.default_rng(0).integers(1, 10**6, (20, 2)):
        assert program.run({"m": m, "n": n})["divisor"] == math.gcd(m, n)
    with pytest.raises(ringlet.RingletError, match="divided by zero"):
        program.run({"m": 1, "n": 0})


def test_a_model_with_a_network_and_a_c_function_is_repeated(tmp_path):
    net = Network()
    network = net.model(y=net.Add(net.MatMul(net.input("x", [20]), net.input("a", [20, 20])), net.input("b", [20])))
    is_settled = ringlet.c_function(
        "is_settled(x: f32[N], y: f32[N]) -> (done: bool)",
        """#include <stdint.h>
        int is_settled(const float *x, const float *y, uint8_t *done, int64_t N) {
            *done = 1;
            for (int64_t i = 0; i < N; i++) *done &= (x[i] - y[i]) * (x[i] - y[i]) < 1e-10f;
            return 0;
        }""",
    )
    step = ringlet.Model(inputs=["x", "a", "b"], outputs=["next", "done"])
    step.add(network, ["x", "a", "b"], ["next"])
    step.add(is_settled, ["x", "next"], ["done"])
    program_of(ringlet.repeat(step, most=100), ["x", "a", "b"], ["y", "steps"]).save(tmp_path / "solve.ringlet")
    program, a, b = ringlet.load(tmp_path / "solve.ringlet"), noise(20, 20) / 10, noise(20, seed=1)
    got = program.run({"x": 0 * b, "a": a, "b": b})
    np.testing.assert_allclose(got["y"], np.linalg.solve(np.eye(20) - a.T, b), atol=1e-4)
    assert 5 < got["steps"] < 40
    got = program.run({"x": 0 * b, "a": np.eye(20, dtype=np.float32), "b": b})
    np.testing.assert_allclose(got["y"], 100 * b, rtol=1e-5)
    assert got["steps"] == 100


def in_python():
    model = ringlet.Model()
    model.add(lambda x: (x, True), ["x"], ["y", "done"])
    return model


REFUSALS = {
    "`most` must be": lambda: ringlet.repeat(ringlet.fragment(EUCLID), most=0),
    "not function": lambda: ringlet.repeat(lambda x: x),
    "calls Python": lambda: ringlet.repeat(in_python()),
    "and then a test": lambda: ringlet.repeat(ringlet.fragment("fragment f(x: f32) -> (y: f32) { y = x }")),
    "must be one bool": lambda: ringlet.repeat(
        ringlet.fragment("fragment f(x: f32) -> (y: f32, z: f32) { y = x; z = x }")
    ),
    "changes from float32": lambda: ringlet.repeat(
        ringlet.fragment("fragment f(x: f32) -> (y: f64, z: bool) { y = f64(x); z = x > 0 }")
    ),
}


@pytest.mark.parametrize("problem", REFUSALS)
def test_refusals(problem):
    with pytest.raises(ringlet.RingletError, match=problem):
        program_of(REFUSALS[problem](), ["x"], ["y", "steps"]).run({"x": 1.0})


def test_a_streamed_signal_is_refused():
    halve = "fragment f(x: f32[T], n: f32) -> (y: f32[T], done: bool) { y[t] = x[t] / 2; done = n > 0 }"
    with pytest.raises(ringlet.RingletError, match="cannot take a whole signal"):
        program_of(ringlet.repeat(ringlet.fragment(halve)), ["x", "n"], ["y", "steps"], time={"x": 0})
