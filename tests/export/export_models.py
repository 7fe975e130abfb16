"""Models for the tests and benchmarks of exports."""

import numpy as np
from api.stream_cases import CASES, Case
from networks import Network, noise


def _uneven():
    """Two outputs with several channels, whose delays differ and are no whole number of steps."""
    net = Network(5)
    x = net.input("x", [1, 9, "time"])
    near = net.Tanh(net.Conv(x, net.weights(11, 9, 3), net.weights(11), pads=[1, 1]))
    far = net.Conv(near, net.weights(3, 11, 13), net.weights(3), pads=[6, 6], strides=[2])
    return Case(net.model(near=near, far=far), {"hop": 4}, {"x": (1, 9, 1)}, {"near": 2, "far": 2})


UNEVEN = _uneven()
STREAMS = CASES | {"uneven": UNEVEN}


def every_kind_of_vector_code():
    """One call whose kernels use each operation of vectors.h, with inputs that reach the functions' edges."""
    net = Network(6)
    x, whole, places = (
        net.input("x", [5, 37]),
        net.input("whole", [5, 37], np.int32),
        net.input("places", [21], np.int64),
    )
    bytes_ = net.input("bytes", [6, 40], np.uint8)
    size = net.Abs(x)
    functions = [net.Exp(x), net.Tanh(x), net.Sigmoid(x), net.Erf(x), net.Log(net.Add(size, 0.01)), net.Softplus(x)]
    functions += [net.Sin(net.Mul(x, 40.0)), net.Cos(x), net.Pow(x, net.Floor(x)), net.Sqrt(size), net.Atan(x)]
    functions += [net.Ceil(x), net.Round(x), net.Where(net.Less(x, 0.3), net.Neg(x), net.Max(x, net.Mul(x, x)))]
    outputs = {f"function{number}": each for number, each in enumerate(functions)}
    outputs |= {
        "backward": net.Add(net.Slice(x, [-1], [-99], [1], [-1]), x),
        "alternate": net.Add(net.Slice(x, [0], [36], [1], [2]), net.Slice(x, [1], [37], [1], [2])),
        "looked_up": net.Relu(net.Gather(x, places, axis=1)),
        "turned": net.Add(net.Transpose(net.MatMul(x, net.weights(37, 29))), 1.0),
        "wrapped": net.Abs(net.Mul(net.Mul(whole, whole), net.Div(whole, np.int32(7)))),
        "doubles": net.MatMul(net.Cast(x, to=11), net.constant(noise(37, 9).astype(np.float64))),
        "quantised": net.MatMulInteger(bytes_, net.constant(net.random.integers(-64, 64, (40, 24), np.int8))),
        "found": net.NonZero(net.Greater(x, 1.0)),
    }
    random = np.random.default_rng(0)
    inputs = {
        "x": noise(5, 37) * 2,
        "whole": random.integers(-(2**31), 2**31, (5, 37), np.int32),
        "places": random.integers(-37, 37, 21),
        "bytes": random.integers(256, size=(6, 40), dtype=np.uint8),
    }
    return net.model(**outputs), inputs


def keyword_spotter(channels=64, blocks=5, features=10, words=12, hop=2):
    """Depthwise-separable convolutions over MFCC frames, with 25,000 weights and a state for each layer."""
    net, updates = Network(7), {}

    def remembering(x, width, taps, **attributes):
        name = f"state{len(updates)}"
        joined = net.Concat(net.input(name, [1, width, taps - attributes.get("strides", [1])[0]]), x, axis=2)
        updates[f"next{len(updates)}"] = net.Slice(joined, [attributes.get("strides", [1])[0]], [taps], [2])
        weights = net.weights(channels, width // attributes.get("group", 1), taps)
        return net.Relu(net.Conv(joined, weights, net.weights(channels), **attributes))

    x = remembering(net.input("x", [1, features, hop]), features, 4, strides=[hop])
    for _ in range(blocks):
        x = remembering(x, channels, 5, group=channels)
        x = net.Relu(net.Conv(x, net.weights(channels, channels, 1), net.weights(channels)))
    scores = net.Softmax(net.Gemm(net.Flatten(x), net.weights(channels, words), net.weights(words)))
    states = {f"state{number}": f"next{number}" for number in range(len(updates))}
    shapes = {each.name: [size.dim_value for size in each.type.tensor_type.shape.dim] for each in net.inputs}
    options = {"hop": hop, "window": hop, "states": states}
    values = {name: noise(*shapes[name]) for name in states}
    return Case(net.model(y=scores, **updates), options, {"x": (1, features, 1)}, {"y": 0}, states=values)


def sizes_that_vary():
    """The model, its option `shapes`, and inputs of two sizes."""
    net = Network(8)
    x = net.input("x", ["batch", "length", 6])
    scores = net.Softmax(net.MatMul(x, net.Transpose(x, perm=[0, 2, 1])))
    model = net.model(scores=scores, mean=net.ReduceMean(net.MatMul(scores, x), [1]))
    return model, {"x": [range(1, 4), range(1, 20), 6]}, [{"x": noise(2, 7, 6)}, {"x": noise(3, 19, 6)}]
