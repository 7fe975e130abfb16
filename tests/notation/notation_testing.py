"""Runs fragments through the NumPy evaluator."""

import numpy as np

from ringlet.frontend.notation import parse
from ringlet.kernels.builder import Builder
from ringlet.kernels.evaluate import evaluate
from ringlet.kernels.expression import Reduce, Tensor, placed


def graph_of(text, *arguments, sizes=None):
    """An argument is a Tensor, or an array that stands for an input like it."""
    fragment, builder = parse(text), Builder()
    tensors = [
        each if isinstance(each, Tensor) else Tensor(parameter.name, each.dtype, each.shape)
        for parameter, each in zip(fragment.parameters, arguments)
    ]
    results = fragment.lower(builder, tensors, sizes or {})
    assert [each.dtype for each in results] == [each.dtype for each in fragment.results]
    inputs = {tensor.name: tensor for tensor in tensors if tensor.value is None}
    graph = builder.finish(inputs, {each.name: tensor for each, tensor in zip(fragment.results, results)})
    for kernel in graph.kernels:
        places = [place for node, place in placed(kernel.body) if isinstance(node, Reduce)]
        assert len(places) <= 1
        assert not any(place.conditions or place.reduced for place in places)
        assert kernel.body.dtype == kernel.output.dtype
    return graph


def results_of(graph, *arrays, length=0):
    return list(evaluate(graph, dict(zip(graph.inputs, arrays, strict=True)), length).values())


def run(text, *arguments, sizes=None):
    arrays = [each for each in arguments if not isinstance(each, Tensor)]
    return results_of(graph_of(text, *arguments, sizes=sizes), *arrays)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def unary(body):
    return f"fragment f(x: f32[N]) -> (y: f32[N]) {{\n{body}\n}}"


X = noise(7)
I = np.arange(7)  # noqa: E741

# Bodies for `unary`, and what they give for X.
CASES = {
    "y[i] = -x[i] ** 2 + 3 * x[i] / 2 - 1e-1": -(X**2) + 3 * X / 2 - 0.1,
    "y[i] = x[i] * cos(2 * pi * i / N) + 2 ** -i": X * np.cos(2 * np.pi * I / 7) + 0.5**I,
    "y[i] = max(x[i], 0) + minimum(x[i], -inf * -1) + atan2(x[i], 2)": X.clip(0) + X + np.arctan2(X, 2),
    "y[i] = select(x[i] > 0 and not x[i] >= 1 or x[i] != x[i], 1, 0.5)": np.where((X > 0) & (X < 1), 1, 0.5),
    "y[i] = let left = x[i - 1], inside = i > 0 in select(inside, x[i] - left, 0)": np.diff(X, prepend=X[0]),
    "y[i] = select(i == 0 or i == N - 1, x[i], x[i - 1] + x[i + 1])": np.r_[X[0], X[:-2] + X[2:], X[-1]],
    "y[i] = select(i > 0 and x[i - 1] > 0, x[i - 1], 0)": np.r_[0, X[:-1].clip(0)],
    "y[i] = sum(k < 3, select(0 <= i + k - 1 < N, x[i + k - 1], 0))": np.convolve(X, np.ones(3), "same"),
    "y[i] = select(i < 2, -1, sum(k < 3, x[i - k] * x[k]))": np.r_[-1, -1, np.convolve(X, X[:3], "valid")],
    "y[i] = exp(x[i] - max(k < N, x[k])) / sum(k < N, exp(x[k] - max(j < N, x[j])))": np.exp(X) / np.exp(X).sum(),
    "y[i] = min(j < N, sum(k < N, x[k] * x[j]) + x[i]) + product(k < 2, x[k])": (X * X.sum()).min() + X + X[0] * X[1],
    "mean = sum(k < N, x[k]) / N; d[i] = x[i] - mean for i < N\ny[i] = d[i] * d[i]": (X - X.mean()) ** 2,
    "half = N // 2\nd[i] = x[2 * i] for i < half + 1\ny[i] = d[i // 2] + x[(i + half) % N]": X[I // 2 * 2]
    + X[(I + 3) % 7],
    "y[i] = x[min(i + 2, N - 1)] + x[i * i % N] + x[i - i // 2 * 2]": X[(I + 2).clip(0, 6)] + X[I * I % 7] + X[I % 2],
    "y[i] = x[i32(x[i] > 0) - 1]": X[(X > 0) - 1],
    "y[i] = f32(i32(x[i] * 9) // 4 + i32(x[i] * 9) % -4)": np.trunc(X * 9) // 4 + np.trunc(X * 9) % -4,
    "y[i] = f32(popcount(~(u8(i) << 2 ^ 0x0F) >> 1 | 0b1)) + x[i]": np.bitwise_count(
        ~(I.astype("u1") << 2 ^ 15) >> 1 | 1
    )
    + X,
    "y[t] = x[t] + 0.5 * select(t > 0, y[t - 1], 0)": np.convolve(X, 0.5**I)[:7],
    "s[t]: f32 = x[t] + select(t > 0, s[t - 1], 0) for t < N\ny[i] = s[N - 1 - i]": X.cumsum()[::-1],
    "y[i] = log2(abs(x[i])) + log10(i + 1)": np.log2(abs(X)) + np.log10(I + 1),
    "y[i] = argmax(k < N, x[k] * x[i])": np.outer(X, X).argmax(1),
    "y[i] = x[argmax(k < N, -abs(x[k] - i))]": X[abs(X - I[:, None]).argmin(1)],
    "y[i] = x[i] + sum(k < 0, x[k + 99]) + sum(k < 1, x[k])": X + X[0],
}
