"""Models whose sizes vary from call to call, or whose streams remember all of their past."""

import functools

import numpy as np
from c.c_hosts import saved
from networks import Network, noise, session

import ringlet

WIDTH = 8


@functools.cache
def encoder():
    """Attention from `ids` to a memory of another length, with a mask as long as the ids."""
    net = Network()
    ids, mask = net.input("ids", ["batch", "tokens"], np.int64), net.input("mask", ["batch", "tokens"])
    memory = net.input("memory", ["frames", 8])
    queries = net.Mul(net.Gather(net.weights(30, 8), ids), net.Unsqueeze(mask, [2]))
    weights = net.Softmax(net.MatMul(queries, net.Transpose(memory)))
    return net.model(weights=weights, total=net.ReduceSum(net.MatMul(weights, memory), [1], keepdims=0))


RANGES = {"ids": [range(1, 4), range(41)], "memory": [range(1, 20), 8]}


@functools.cache
def ranged_encoder():
    return ringlet.compile(encoder(), shapes=RANGES)


def encoder_inputs(batch, tokens, frames):
    ids = np.random.default_rng(tokens).integers(0, 30, (batch, tokens))
    return {"ids": ids, "mask": noise(batch, tokens), "memory": noise(frames, 8, seed=frames)}


@functools.cache
def encoder_file():
    return saved(ranged_encoder())


@functools.cache
def causal_attention(width=WIDTH):
    """A whole sequence: a convolution that looks one frame ahead, and attention to all earlier frames."""
    net = Network(3)
    x = net.input("x", ["time", width])
    mixed = net.Conv(
        net.Unsqueeze(net.Transpose(x), [0]), net.weights(width, width, 3), net.weights(width), pads=[1, 1]
    )
    hidden = net.Transpose(net.Squeeze(mixed, [0]))
    query, key, value = (net.MatMul(hidden, net.weights(width, width)) for _ in range(3))
    times = net.Range(0, net.Gather(net.Shape(x), 0), 1)
    is_past = net.LessOrEqual(net.Unsqueeze(times, [0]), net.Unsqueeze(times, [1]))
    scores = net.Where(is_past, net.MatMul(query, net.Transpose(key)), np.float32(-np.inf))
    return net.model(y=net.MatMul(net.Softmax(scores), value))


@functools.cache
def decoder(window=1):
    """Per call: attention to a cache that grows and to the rows of `memory`, with a table of 64 positions.

    With a `window`, a convolution over so many frames comes first. `total` is a state of fixed size.
    """
    net = Network(4)
    x = net.input("x", [1, window, WIDTH])
    past_keys, past_values = (net.input(name, [1, "past", WIDTH]) for name in ("keys", "values"))
    memory, total = net.input("memory", [1, "rows", WIDTH]), net.input("total", [1, 1, WIDTH])

    def attended(query, keys, values):
        return net.MatMul(net.Softmax(net.MatMul(query, net.Transpose(keys, perm=[0, 2, 1]))), values)

    frames = net.Tanh(net.Conv(net.Transpose(x, perm=[0, 2, 1]), net.weights(WIDTH, WIDTH, 1), net.weights(WIDTH)))
    mixed = net.Transpose(net.Conv(frames, net.weights(WIDTH, WIDTH, window)), perm=[0, 2, 1])
    positions = net.Shape(past_keys, start=1, end=2) if window > 1 else net.input("position_ids", [1, "new"], np.int64)
    hidden = net.Add(mixed, net.Gather(net.weights(64, WIDTH), positions))
    keys, values = (
        net.Concat(past, net.MatMul(hidden, net.weights(WIDTH, WIDTH)), axis=1) for past in (past_keys, past_values)
    )
    hidden = net.Add(hidden, attended(hidden, keys, values))
    y = net.Add(attended(hidden, net.MatMul(memory, net.weights(WIDTH, WIDTH)), memory), total)
    return net.model(y=y, new_keys=keys, new_values=values, new_total=net.Tanh(net.Add(total, hidden)))


DECODER_STATES = {"keys": "new_keys", "values": "new_values", "total": "new_total"}
DECODER_OPTIONS = {"time": {"x": 1}, "hop": 1, "states": DECODER_STATES, "shapes": {"memory": [1, range(1, 30), WIDTH]}}


def decoded(signal, memories, states=None, window=1, before=None):
    """ONNX Runtime's results, with a memory for each step, and the last states. `before` precedes the signal."""
    run, results = session(decoder(window)), []
    empty = np.zeros((1, 0, WIDTH), np.float32)
    states = {"keys": empty, "values": empty, "total": np.zeros((1, 1, WIDTH), np.float32)} | (states or {})
    lead = np.concatenate([np.zeros((1, window, WIDTH), np.float32), empty if before is None else before], 1)
    padded = np.concatenate([lead[:, lead.shape[1] - window + 1 :], signal], 1)
    for step, memory in enumerate(memories):
        positions = {} if window > 1 else {"position_ids": np.array([[states["keys"].shape[1]]])}
        outputs = run({"x": padded[:, step : step + window], "memory": memory, **positions, **states})
        states = {name: outputs[update] for name, update in DECODER_STATES.items()}
        results.append(outputs["y"])
    return {"y": np.stack(results)}, states
