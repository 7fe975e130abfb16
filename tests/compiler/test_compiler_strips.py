"""Chains of large tensors run strip by strip, with the bits that they have when each tensor is computed whole."""

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, plain_report, reference

import ringlet
from ringlet.emit import procedures
from ringlet.schedule import strips


def attention(net, x, heads, width):
    def split(order):
        return net.Transpose(net.Reshape(net.MatMul(x, net.weights(width, width)), [0, heads, -1]), perm=order)

    shares = net.Softmax(net.MatMul(split([1, 0, 2]), split([1, 2, 0])))
    return net.Reshape(net.Transpose(net.MatMul(shares, split([1, 0, 2])), perm=[1, 0, 2]), [0, -1])


@pytest.mark.parametrize(("size", "threads"), [(1201, 1), (1201, 2), (range(1, 1202), 1)])
def test_the_scores_of_attention_are_never_whole_in_memory(size, threads):
    net = Network()
    model = net.model(y=attention(net, net.input("x", ["time", 16]), 4, 16))
    program = ringlet.compile(model, shapes={"x": [size, 16]}, threads=threads)
    for length in (1201, 1, 25) if isinstance(size, range) else (1201,):
        inputs = {"x": noise(length, 16)}
        assert_close(program.run(inputs), reference(model, inputs))
    assert plain_report(program, inputs)["arena_bytes"] < 4 * 1201 * 1201 * 4


def test_a_row_that_picks_its_own_columns():
    """As in attention with relative positions. The row's number is that in the whole tensor, and not in the strip."""
    net = Network()
    x, places = net.input("x", [1000, 4]), net.input("places", [1000, 1000], np.int64)
    picked = net.GatherElements(net.MatMul(x, net.Transpose(x)), places, axis=1)
    model = net.model(y=net.MatMul(net.Softmax(picked), x))
    inputs = {"x": noise(1000, 4), "places": net.random.integers(1000, size=(1000, 1000))}
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs))


def random_layers(seed):
    random, net = np.random.default_rng(seed), Network(seed)
    width, length = 4 * int(random.integers(1, 6)), int(random.integers(30, 150))
    values = [net.input("x", ["time", width])]
    layers = [
        lambda x: attention(net, x, int(random.choice([1, 2, 4])), width),
        lambda x: net.MatMul(net.Tanh(net.MatMul(x, net.weights(width, 50))), net.weights(50, width)),
        lambda x: net.LayerNormalization(x, net.weights(width)),
        lambda x: net.Add(x, str(random.choice(values))),
        lambda x: net.Sub(x, net.ReduceMean(x, [0])),
        lambda x: net.Slice(net.Pad(x, [2, 0, 0, 0]), [0], [-2], [0]),
        lambda x: net.MatMul(net.Concat(x, net.Relu(x), axis=1), net.weights(2 * width, width)),
    ]
    for number in (random.integers(2), *random.integers(len(layers), size=4)):
        values.append(layers[number](values[-1]))
    return net.model(y=values[-1], z=str(random.choice(values[1:]))), length, width


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 9))])
def test_random_layers_in_a_tiny_cache(seed, monkeypatch):
    model, length, width = random_layers(seed)
    is_ranged = seed % 2 == 1
    options = {"shapes": {"x": [range(1, length + 1) if is_ranged else length, width]}, "threads": 1 + seed // 2 % 2}
    calls = [{"x": noise(size, width)} for size in ((length, 1, length // 2) if is_ranged else (length,))]
    whole = list(map(ringlet.compile(model, **options).run, calls))
    loops = []

    def in_tiny_strips(tasks, procedure, _, threads):
        loops.extend(set(found := strips.in_strips(tasks, procedure, 1024, threads)) - set(tasks))
        return found

    monkeypatch.setattr(strips, "_GRAIN", 4)
    monkeypatch.setattr(strips, "_MOST_OVERLAP", 0.5)
    monkeypatch.setattr(strips, "_STRIPS_PER_THREAD", 1)
    monkeypatch.setattr(strips, "_LEAST_FOR_WEIGHTS", 4)
    monkeypatch.setattr(procedures, "in_strips", in_tiny_strips)
    program = ringlet.compile(model, **options, seed=np.random.default_rng().integers(1 << 62).item())  # not cached
    for inputs, expected in zip(calls, whole):
        assert_same_bits(program.run(inputs), expected)
        assert_close(expected, reference(model, inputs), 1e-4)
    assert loops
