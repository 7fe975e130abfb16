"""Builds small ONNX models, and says what they must give according to ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Network:
    """`net.Conv(x, net.weights(4, 2, 3), pads=[2, 0])` adds a node and gives its output's name.

    Arguments that are not names become initializers: Python floats as float32 and integers as int64.
    """

    def __init__(self, seed=0, opset=18):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.inputs, self.initializers = [], [], []
        self._numbers = itertools.count()

    def input(self, name, shape, dtype=np.float32):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"constant{next(self._numbers)}"))
        return self.initializers[-1].name

    def tensor(self, value):
        """For an attribute."""
        return numpy_helper.from_array(np.asarray(value))

    def weights(self, *shape):
        scale = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.5
        return self.constant((self.random.standard_normal(shape) * scale).astype(np.float32))

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, name=None, **attributes):
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            results = [f"{kind.lower()}{next(self._numbers)}" for _ in range(outputs)]
            self.nodes.append(helper.make_node(kind, names, results, name or results[0], **attributes))
            return results[0] if outputs == 1 else results

        return add

    def graph(self, **outputs):
        nodes = self.nodes + [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(nodes, "network", self.inputs, results, self.initializers)

    def model(self, **outputs):
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(self.graph(**outputs), opset_imports=opsets, ir_version=10)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    runner = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in model.graph.output]
    return lambda inputs: dict(zip(names, runner.run(names, inputs)))


def reference(model, inputs):
    return session(model)(inputs)


def cut(array, axis, start, stop):
    return array[(slice(None),) * axis + (slice(start, stop),)]


def reference_per_call(model, inputs, time, hop, window=None, states=None):
    """One call per hop. `inputs` has the whole signals, the controls and the initial states."""
    run, feeds, window, results = session(model), dict(inputs), window or hop, []
    padded = {}
    for name, axis in time.items():
        length = inputs[name].shape[axis]
        widths = [(window - hop, -length % hop) if each == axis else (0, 0) for each in range(inputs[name].ndim)]
        padded[name] = np.pad(inputs[name], widths)
    for start in range(0, length, hop):
        results.append(
            run(feeds | {name: cut(padded[name], axis, start, start + window) for name, axis in time.items()})
        )
        feeds |= {state: results[-1].pop(update) for state, update in (states or {}).items()}
    return {name: np.stack([result[name] for result in results]) for name in results[0]}


def streamed(stream, inputs, time, cuts, axes):
    """Pushes the signals in the pieces between `cuts`, flushes, and joins each output along its axis in `axes`."""
    pieces = [
        stream.push(inputs | {name: cut(inputs[name], axis, start, stop) for name, axis in time.items()})
        for start, stop in itertools.pairwise(cuts)
    ]
    pieces.append(stream.flush())
    return {name: np.concatenate([piece[name] for piece in pieces], axis) for name, axis in axes.items()}


def assert_close(got, expected, tolerance=2e-5):
    """Within a fraction of each output's largest magnitude."""
    assert got.keys() == expected.keys()
    for name, wanted in expected.items():
        assert (got[name].shape, got[name].dtype) == (wanted.shape, wanted.dtype), name
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1e-2)
        np.testing.assert_allclose(got[name], wanted, rtol=0, atol=tolerance * scale, err_msg=name)


def assert_same_bits(got, expected):
    assert got.keys() == expected.keys()
    for name, wanted in expected.items():
        np.testing.assert_array_equal(got[name], wanted, err_msg=name, strict=True)


def plain_report(program, inputs):
    """What `ringlet explain` shows of a call with these inputs."""
    return program.implementation.specialised(inputs).idle[0].context.report


def stream_report(program):
    """What `ringlet explain` shows of a program's stream."""
    return program.implementation.streaming()[0].report["functions"]["main"]["STREAMING"]
