"""Whatever runs with fixed sizes also streams per call, however it reads its window."""

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference, reference_per_call
from onnx import TensorProto
from onnx_operators.test_operators_random_graphs import random_step

import ringlet


def looped(net, value, size):
    """A running total of the frames, by a Loop."""
    body = Network()
    body._numbers = net._numbers
    body.input("number", [], np.int64), body.input("going", [], bool), body.input("total", None)
    total = body.Tanh(body.Add("total", body.Gather(value, "number", axis=2)))
    graph = body.graph(**{f"result{next(net._numbers)}": name for name in ("going", total, total)})
    _, totals = net.Loop(size, True, net.Gather(value, 0, axis=2), body=graph, outputs=2)
    return net.Transpose(totals, perm=[1, 2, 0])


def irregular_step(net, random, value, shape):
    """An operator along the last axis, which no frame of another window could be reused for."""
    size, kind = shape[2], random.integers(8)
    other = int(random.integers(1, 2 * size + 1))
    if kind == 0:
        mode = str(random.choice(["nearest", "linear"]))
        return net.Resize(value, "", "", [*shape[:2], other], mode=mode), [*shape[:2], other]
    if kind == 1:
        count = min(other, size)
        return net.TopK(value, [count], outputs=2)[0], [*shape[:2], count]
    if kind == 2:
        return net.Gather(value, random.integers(-size, size, other), axis=2), [*shape[:2], other]
    if kind == 3:
        return looped(net, value, size), shape
    if kind == 4:
        return net.CumSum(value, 2, reverse=1), shape
    # Rounding could move an index that was computed, so these come from the input itself.
    picks = net.Mod(net.Cast(net.Mul(net.Abs(net.Reshape("x", [-1])), 64.0), to=TensorProto.INT64), size)
    picks = net.Slice(picks, [-3], [2**31])
    if kind == 5:
        return net.Gather(value, picks, axis=2), [*shape[:2], 3]
    indices = net.Expand(picks, [*shape[:2], 3])
    if kind == 6:
        return net.GatherElements(value, indices, axis=2), [*shape[:2], 3]
    return net.ScatterElements(value, indices, noise(*shape[:2], 3), axis=2, reduction="add"), shape


def check_seed(seed):
    net, random = Network(seed), np.random.default_rng(seed)
    window = int(random.integers(4, 20))
    hop, shape = int(random.integers(1, window + 1)), [1, int(random.integers(1, 4)), window]
    values = [(net.input("x", shape), shape)]
    for _ in range(5):
        is_irregular = random.random() < 0.5
        values.append(
            irregular_step(net, random, *values[-1]) if is_irregular else random_step(net, random, *values[-1], values)
        )
    model = net.model(y=values[-1][0], inner=values[random.integers(1, 5)][0])
    program = ringlet.compile(model, time={"x": 2}, hop=hop, window=window)
    call = {"x": noise(*shape, seed=seed)}
    assert_close(program.run(call), reference(model, call), 1e-4)
    signal = {"x": noise(*shape[:2], 60 * hop, seed=seed)}
    assert program.latency == 0
    assert_close(program.stream().push(signal), reference_per_call(model, signal, {"x": 2}, hop, window), 1e-4)


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 25))])
def test_random_window(seed):
    check_seed(seed)
