import numpy as np
import pytest
from notation_testing import CASES, X, graph_of, noise, results_of, run, unary
from numpy.testing import assert_allclose, assert_array_equal

from ringlet.frontend.notation import parse
from ringlet.frontend.notation.fragment import NOMINAL_SIZE
from ringlet.frontend.notation.signatures import CALLABLE
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.kernels.functions import FUNCTIONS
from ringlet.kernels.length import Signal
from ringlet.kernels.printer import graph_text

CORRELATE = """
    fragment correlate(signal: f32[N], taps: f32[K]) -> (out: f32[N - K + 1]) {
        out[i] = sum(k < K, signal[i + k] * taps[k])
    }"""


@pytest.mark.parametrize("body", CASES)
def test_statements_equal_numpy_and_so_does_their_printed_form(body):
    graph = graph_of(unary(body), X)
    assert_allclose(results_of(graph, X)[0], CASES[body], atol=1e-5)
    assert_allclose(run(graph_text(graph), X)[0], CASES[body], atol=1e-5)


def test_correlate_is_one_dot():
    graph = graph_of(CORRELATE, X, noise(3))
    assert graph.kernels[0].body.kind == "dot"
    assert_allclose(results_of(graph, X, noise(3))[0], np.correlate(X, noise(3)), atol=1e-6)


def test_a_streamed_size_stays_symbolic_also_in_print():
    signal = Signal()
    arguments = Tensor("t", FLOAT32, (signal.length,)), noise(3)
    graph = graph_of(CORRELATE, *arguments)
    assert graph.outputs["out"].shape == (signal.length - 2,)
    assert signal.minimum == 3
    for each in (graph, graph_of(graph_text(graph), *arguments)):
        assert_allclose(results_of(each, X, noise(3), length=7)[0], np.correlate(X, noise(3)), atol=1e-6)


def test_sizes_are_solved_or_given_and_scalars_may_be_strides():
    text = """fragment f(x: f32[2 * N + 1], step: i32, gain: f32) -> (y: f32[N], z: f32[M, (2 * N) // step + 1]) {
        y[i] = gain * x[2 * i + 1]
        z[m, i] = x[i * step] + m
    }"""
    y, z = run(text, X, constant(3, np.int32), np.array(2, np.float32), sizes={"M": 2})
    assert_array_equal(y, 2 * X[1::2])
    assert_array_equal(z, [X[::3], X[::3] + 1])


def test_a_recurrence_may_hold_a_reduction():
    text = """fragment cell(x: f32[T, H], w: f32[H, H]) -> (h: f32[T, H]) {
        h[t, i] = tanh(x[t, i] + select(t > 0, sum(k < H, w[i, k] * h[t - 1, k]), 0))
    }"""
    x, w, states = noise(5, 3), noise(3, 3), [np.zeros(3)]
    for frame in x:
        states.append(np.tanh(frame + w @ states[-1]))
    assert_allclose(run(text, x, w)[0], states[1:], atol=1e-5)


@pytest.mark.parametrize("name", [name for name, (_, kinds) in CALLABLE.items() if "f" in kinds])
def test_functions_have_their_names_in_the_ir(name):
    count, x = CALLABLE[name][0], np.array([0.3, 1.7], np.float32)
    graph = graph_of(unary(f"y[i] = {name}({', '.join(['x[i]', '0.5'][:count])})"), x)
    with np.errstate(all="ignore"):
        assert_allclose(run(graph_text(graph), x)[0], FUNCTIONS[name](*[x, 0.5][:count]), rtol=1e-6)


def test_printed_names_never_clash_with_words_or_indices():
    builder, inputs = Builder(), {name: Tensor(name, FLOAT32, (1, 7)) for name in ("i", "in", "pi", "sum")}
    total = builder.compute((1, 7), lambda *at: sum(each[at] for each in inputs.values()))
    text = graph_text(builder.finish(inputs, {"j": total}))
    assert_allclose(run(text, *[X[None]] * 4)[0], 4 * X[None], rtol=1e-6)


@pytest.mark.parametrize("space", ["\r\n", "\r", "\n\t", "\u00a0", " # note\r"])
def test_white_space_and_a_byte_order_mark_change_nothing(space):
    assert_array_equal(run("\ufeff" + unary("y[i] = x[i]").replace(" ", space), X)[0], X)


def test_interface_and_work():
    fragment = parse(CORRELATE)
    assert [(each.name, each.dtype, each.rank) for each in fragment.results] == [("out", FLOAT32, 1)]
    assert fragment.work([(100,), (10,)]) == 91 * 10 * 2
    assert fragment.work([(Signal().length,), (10,)]) == NOMINAL_SIZE * 10 * 2
    assert fragment.work(None) == NOMINAL_SIZE**2 * 2
