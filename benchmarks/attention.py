"""Times a step of a small generated transformer: streamed from its offline export, and from a twin with a cache.

Usage: python benchmarks/attention.py     (needs `pip install '.[benchmark]'`)

ONNX Runtime gets the twin. Each figure is the mean over the first 256 steps of a signal.
"""

from workloads import TOLERANCE  # isort: skip (it makes `networks` importable)

import numpy as np
import onnxruntime
from measuring import markdown, microseconds
from networks import Network, assert_close, noise, reference

import ringlet

_LAYERS, _HEADS, _WIDTH, _WINDOW, _STEPS = 3, 4, 64, 32, 256
_FEATURES = _WIDTH // _HEADS


def transformer(window, has_cache):
    """Each frame sees `window` frames, or with None all earlier ones. The twin's first steps see zeros in a window."""
    net, updates = Network(), {}
    x = net.input("x", [1, 1 if has_cache else "time", _WIDTH])
    frames = net.Range(0, net.Squeeze(net.Shape(x, start=1, end=2)), 1)
    age = net.Sub(net.Unsqueeze(frames, [1]), frames)
    hidden = net.Or(net.Less(age, 0), net.GreaterOrEqual(age, window)) if window else net.Less(age, 0)

    def dense(data, inputs, outputs):
        return net.MatMul(data, net.constant(noise(inputs, outputs, seed=next(seeds)) / 8))

    def heads(data):
        return net.Transpose(net.Reshape(dense(data, _WIDTH, _WIDTH), [1, -1, _HEADS, _FEATURES]), perm=[0, 2, 1, 3])

    def cached(name, new):
        past = net.input(f"past_{name}", [1, _HEADS, window - 1 if window else "past", _FEATURES])
        joined = net.Concat(past, new, axis=2)
        updates[f"present_{name}"] = net.Slice(joined, [1], [window], [2]) if window else joined
        return joined

    seeds, gain = iter(range(1000)), np.ones(_WIDTH, np.float32)
    for layer in range(_LAYERS):
        normal = net.LayerNormalization(x, gain)
        queries, keys, values = heads(normal), heads(normal), heads(normal)
        if has_cache:
            keys, values = cached(f"key{layer}", keys), cached(f"value{layer}", values)
        scores = net.Div(net.MatMul(queries, net.Transpose(keys, perm=[0, 1, 3, 2])), _FEATURES**0.5)
        mixed = net.MatMul(net.Softmax(scores if has_cache else net.Where(hidden, -np.inf, scores)), values)
        x = net.Add(x, dense(net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [1, -1, _WIDTH]), _WIDTH, _WIDTH))
        inner = net.Relu(dense(net.LayerNormalization(x, gain), _WIDTH, 4 * _WIDTH))
        x = net.Add(x, dense(inner, 4 * _WIDTH, _WIDTH))
    return net.model(y=x, **updates)


def own_pass(model, signal, **options):
    stream = ringlet.compile(model, time={"x": 1}, hop=1, **options).stream()
    frames, slot = np.split(signal, _STEPS, 1), stream.inputs["x"]
    results = stream.push(signal)["y"].reshape(signal.shape)

    def run():
        stream.reset()
        for frame in frames:
            slot[...] = frame
            stream.step()

    return run, results


def peer_pass(model, signal, window):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    pasts = [value.name for value in model.graph.input][1:]

    def run():
        states = [np.zeros((1, _HEADS, window - 1 if window else 0, _FEATURES), np.float32)] * len(pasts)
        for frame in np.split(signal, _STEPS, 1):
            _, *states = session.run(None, dict(zip(pasts, states), x=frame))

    return run


def rows():
    signal = noise(1, _STEPS, _WIDTH)
    for title, window in ((f"A window of {_WINDOW}", _WINDOW), ("Causal", None)):
        offline, twin = transformer(window, has_cache=False), transformer(window, has_cache=True)
        bound = {} if window else {"max_length": 2 * _STEPS}
        passes, settled = {}, _LAYERS * _WINDOW if window else 0
        for name, model in (("offline", offline), ("twin", twin)):
            passes[name], results = own_pass(model, signal, **bound)
            expected = reference(offline, {"x": signal})["y"]
            assert_close({"y": results[:, settled:]}, {"y": expected[:, settled:]}, TOLERANCE)
        times = [time / _STEPS for time in microseconds(passes | {"peer": peer_pass(twin, signal, window)}, 1).values()]
        yield title, *(f"{time:.1f}" for time in times), f"{times[2] / times[0]:.1f}×"


if __name__ == "__main__":
    headings = ["Mask", "Offline export, µs", "Twin, µs", "ONNX Runtime on the twin, µs", "Lead"]
    print(markdown(headings, list(rows())))
