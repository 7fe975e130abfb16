"""Models whose streams remember all of their past."""

import functools

import numpy as np
from networks import Network

WIDTH = 8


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
