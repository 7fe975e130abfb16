"""Generated code gives the right numbers on the stand-in, by the operators that it should use."""

import ascend_testing
import numpy as np
import pytest
from ascend_testing import compiled, random, run
from numpy.lib.stride_tricks import sliding_window_view

from ringlet import conformance

pytestmark = pytest.mark.slow

standin = ascend_testing.clean_standin

OPERATORS = {
    "elementwise": "Mul Tanh Sigmoid Sub Exp Relu Div Add",
    "matmul": "Matmul Addmm Relu",
    "convolution": "Convolution Relu",
    "reductions": "ReduceSum Exp Divs",
    "recurrence": "Addmm Sigmoid Tanh",
    "stream": "Convolution Tanh",
    "stream with a recurrence": "Addmm Sigmoid",
}


@pytest.mark.parametrize("name", list(conformance.CASES))
def test_conformance(standin, name):
    conformance.check("ascend", name)
    assert [each for each in OPERATORS.get(name, "").split() if not standin.calls(f"aclnn{each}")] == []


def fragment(parameters, shape, body):
    return f"fragment f({parameters}) -> (y: f32[{shape}]) {{ {body} }}"


SIGNALS, MATRIX = "x: f32[N], w: f32[K]", "x: f32[M, N]"
CORRELATE = fragment(SIGNALS, "N - K + 1", "y[i] = sum(k < K, x[i + k] * w[k])")
FRAGMENTS = {
    "correlation": (CORRELATE, [(90,), (7,)], np.correlate, "Convolution"),
    "signal too long for Convolution": (CORRELATE, [(5000,), (7,)], np.correlate, "Matmul"),
    "kernel too long for Convolution": (CORRELATE, [(400,), (256,)], np.correlate, "Matmul"),
    "backwards": (
        fragment(SIGNALS, "N - K + 1", "y[i] = sum(k < K, x[i + K - 1 - k] * w[k])"),
        [(90,), (7,)],
        lambda x, w: np.convolve(x, w, "valid"),
        "Convolution",
    ),
    "three dimensions": (
        fragment(
            "x: f32[5, 6, 7], w: f32[2, 3, 2]",
            "4, 2, 5",
            "y[i, j, k] = sum(a < 2, b < 3, c < 2, x[i + a, 2 * j + b, k + 2 * c] * w[a, b, c])",
        ),
        [(5, 6, 7), (2, 3, 2)],
        lambda x, w: np.einsum("ijkabc,abc", sliding_window_view(x, (2, 3, 3))[:, ::2, :, :, :, ::2], w),
        "Convolution",
    ),
    "3-D stride too long for Convolution": (
        fragment(
            "x: f32[3, 3, 66], w: f32[2, 2, 2]",
            "2, 2, 2",
            "y[i, j, k] = sum(a < 2, b < 2, c < 2, x[i + a, j + b, 64 * k + c] * w[a, b, c])",
        ),
        [(3, 3, 66), (2, 2, 2)],
        lambda x, w: np.einsum("ijkabc,abc", sliding_window_view(x, (2, 2, 2))[:, :, ::64], w),
        "Matmul",
    ),
    "3-D dilation too long for Convolution": (
        fragment(
            "x: f32[3, 258, 3], w: f32[2, 2, 2]",
            "2, 2, 2",
            "y[i, j, k] = sum(a < 2, b < 2, c < 2, x[i + a, j + 256 * b, k + c] * w[a, b, c])",
        ),
        [(3, 258, 3), (2, 2, 2)],
        lambda x, w: np.einsum("ijkabc,abc", sliding_window_view(x, (2, 257, 2))[:, :, :, :, ::256], w),
        "Matmul",
    ),
    "too many groups for Convolution": (
        fragment("x: f32[G, 4], w: f32[G, 2]", "G, 3", "y[g, i] = sum(k < 2, x[g, i + k] * w[g, k])"),
        [(65536, 4), (65536, 2)],
        lambda x, w: x[:, :3] * w[:, :1] + x[:, 1:] * w[:, 1:],
        "Matmul",
    ),
    "transposed product": (
        fragment("x: f32[K, M], w: f32[N, K]", "N, M", "y[j, i] = sum(k < K, x[k, i] * w[j, k])"),
        [(5, 9), (11, 5)],
        lambda x, w: w @ x,
        "Matmul",
    ),
    "softmax": (
        fragment(MATRIX, "M, N", "y[i, j] = exp(x[i, j]) / sum(k < M, exp(x[k, j]))"),
        [(5, 9)],
        lambda x: np.exp(x) / np.exp(x).sum(0),
        "ReduceSum",
    ),
    "distances": (
        fragment(MATRIX, "M, M", "y[i, j] = sum(k < N, (x[i, k] - x[j, k]) * (x[i, k] - x[j, k]))"),
        [(6, 5)],
        lambda x: ((x[:, None] - x) ** 2).sum(2),
        "ReduceSum",
    ),
    "scalars and a mirror": (
        fragment(MATRIX, "M, N", "y[i, j] = (2 - x[i, N - 1 - j]) / 3 + -x[0, j] * 0.5 - 4"),
        [(3, 7)],
        lambda x: (2 - x[:, ::-1]) / 3 - x[0] * 0.5 - 4,
        "Subs",
    ),
    "larger than the staging memory": (
        fragment("x: f32[N]", "N", "y[i] = x[i] + 1"),
        [(1_100_001,)],
        lambda x: x + 1,
        "Adds",
    ),
}


@pytest.mark.parametrize("name", FRAGMENTS)
def test_fragments(standin, name):
    text, shapes, reference, operator = FRAGMENTS[name]
    inputs = {key: random(*shape) for key, shape in zip("xw", shapes)}
    result = run(text, inputs, constants=["w"] * (name == "backwards"))
    np.testing.assert_allclose(result, reference(*inputs.values()), atol=1e-4, rtol=1e-5)
    assert standin.calls(f"aclnn{operator}")


def test_what_has_no_operator_stays_on_the_cpu(standin):
    x = random(4, 5)
    np.testing.assert_array_equal(run(fragment(MATRIX, "M", "y[i] = max(k < N, x[i, k])"), {"x": x}), x.max(1))
    assert not standin.calls("aclCreateTensor")


@pytest.mark.parametrize(("taps", "hop"), [(11, 4), (101, 80)])
def test_rings_wrap_on_the_device(standin, taps, hop):
    x, w = random(700), random(taps)
    program = compiled(CORRELATE, {"x": x, "w": w}, ["w"], shapes={"x": [None]}, time={"x": 0}, hop=hop)
    with program.stream() as stream:
        pieces = [stream.push({"x": x[: 4 * hop]})["y"]]
        copies = standin.calls("aclrtMemcpyAsync")
        pieces.append(stream.push({"x": x[4 * hop : 8 * hop]})["y"])
        assert standin.calls("aclrtMemcpyAsync") - copies == 2 * 4  # each step's input and output, and no ring
        pieces += [stream.push({"x": x[8 * hop :]})["y"], stream.flush()["y"]]
    np.testing.assert_allclose(np.concatenate(pieces), np.correlate(x, w), atol=1e-4)
