"""Seeded random graphs against ONNX Runtime."""

import numpy as np
import pytest
from networks import Network, noise
from onnx_operators.operator_testing import check, given


def random_step(net, random, value, shape, earlier):
    """Adds an operator on a tensor with three axes, and gives its result and that one's shape."""
    axis, shape = int(random.integers(3)), list(shape)
    size, kind = shape[axis], random.integers(12)

    def resized(new):
        return [*shape[:axis], new, *shape[axis + 1 :]]

    def number(low, high):
        return int(random.integers(low, high + 1))

    if kind == 0:
        order = random.permutation(3).tolist()
        return net.Transpose(value, perm=order), [shape[each] for each in order]
    if kind == 1:
        shape = random.permutation(shape).tolist()
        return net.Reshape(value, shape), shape
    if kind == 2:
        start, step = number(0, size - 1), int(random.choice([-2, -1, 1, 2]))
        stop = size if step > 0 else -size - 1
        return net.Slice(value, [start], [stop], [axis], [step]), resized(len(range(size)[start:stop:step]))
    if kind == 3:
        widths, mode = (
            [number(0, min(size - 1, 3)) for _ in range(2)],
            str(random.choice(["constant", "reflect", "edge"])),
        )
        return net.Pad(value, widths, "", [axis], mode=mode), resized(size + sum(widths))
    if kind == 4 and size < 20:
        return net.Concat(value, net.Tanh(value), axis=axis), resized(2 * size)
    if kind == 5:
        picks = random.integers(-size, size, number(1, 18))
        return net.Gather(value, picks, axis=axis), resized(len(picks))
    if kind == 6:
        joined = getattr(net, random.choice(["ReduceMax", "ReduceMean", "ReduceL2"]))(value, [axis])
        return net.Sub(value, net.Mul(joined, 0.5)), shape
    if kind == 7:
        width = number(1, 35)
        return net.MatMul(value, net.weights(shape[2], width)), [*shape[:2], width]
    if kind == 8:
        width, taps, stride = number(1, 19), number(1, 3), number(1, 2)
        result = net.Conv(value, net.weights(width, shape[1], taps), net.weights(width), pads=[1, 1], strides=[stride])
        return result, [shape[0], width, (shape[2] + 2 - taps) // stride + 1]
    if kind == 9:
        return (net.Softmax(value, axis=axis) if number(0, 1) else net.CumSum(value, axis)), shape
    if kind == 10:
        return net.MaxPool(value, kernel_shape=[3], pads=[1, 1]), shape
    other = random.choice([name for name, own in earlier if own == shape])
    return getattr(net, random.choice(["Add", "Max"]))(net.LeakyRelu(value, alpha=0.3), str(other)), shape


def check_seed(seed):
    net, random, results, inputs = Network(seed), np.random.default_rng(seed), [], {}
    for chain in range(3):
        shape = random.integers(1, 12, 3).tolist()
        inputs |= given(net, **{f"x{chain}": noise(*shape, seed=seed)})
        values = [(f"x{chain}", shape)]
        for _ in range(7):
            values.append(random_step(net, random, *values[-1], values))
        results += [values[-1][0], values[random.integers(1, 7)][0]]
    check(net, results, inputs, tolerance=1e-4)


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 100))])
def test_random_graph(seed):
    check_seed(seed)
