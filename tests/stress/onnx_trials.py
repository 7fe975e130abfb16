"""Puts a mutated model through the compiler, and holds what comes out against ONNX Runtime."""

import math
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from networks import assert_close, session
from stress.capped import DiedError

import ringlet

MOST_ELEMENTS = 1 << 18  # larger inputs are compiled for but not made, and larger outputs are not compared


def fitted(data, inputs):
    """The original inputs, in the types and shapes that the mutated model declares. None if that cannot be done."""
    try:
        graph, arrays = onnx.ModelProto.FromString(data).graph, {}
        for value in (each for each in graph.input if all(each.name != tensor.name for tensor in graph.initializer)):
            tensor, original = value.type.tensor_type, inputs.get(value.name, np.ones(1))
            shape = [size.dim_value if size.dim_value > 0 else original.shape[-1] for size in tensor.shape.dim]
            if math.prod(shape) > MOST_ELEMENTS:
                return None
            with np.errstate(all="ignore"):
                converted = original.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
            arrays[value.name] = np.resize(converted, shape) if tensor.HasField("shape") else converted
        return arrays
    except Exception:
        return None


def ringlet_outcome(data, inputs, options):
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
            (path := Path(folder) / "model.onnx").write_bytes(data)
            program = ringlet.compile(path, **options)
            results = None if inputs is None else program.run(inputs)
    except ringlet.RingletError as refusal:
        is_ours = "the C compiler failed" in str(refusal)
        return ("fault", str(refusal)) if is_ours else ("refused", str(refusal))
    except Exception:
        return "fault", traceback.format_exc()
    is_small = results is not None and all(each.size <= MOST_ELEMENTS for each in results.values())
    return ("ran", results) if is_small else ("compiled", None)


def reference_outcome(data, inputs):
    onnxruntime.set_default_logger_severity(4)
    try:
        model = onnx.ModelProto.FromString(data)
        for output in model.graph.output:  # Ringlet ignores these, too
            output.ClearField("type")
        return session(model)(inputs)
    except Exception as failure:
        return str(failure)


def has_finite_constants(data):
    graph = onnx.ModelProto.FromString(data).graph
    floats = [[each.f, *each.floats] for node in graph.node for each in node.attribute]
    tensors = [each for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT]
    floats += [np.frombuffer(each.raw_data, np.float32, len(each.raw_data) // 4) for each in tensors]
    return all(np.isfinite(each).all() for each in floats)


def trial(capped, data, inputs, options):
    """One of "refused", "compiled", "unchecked" (the reference refuses it), "equal", "wrong" and "fault"; and why."""
    inputs = fitted(data, inputs)
    try:
        verdict, results = capped(ringlet_outcome, data, inputs, options)
    except DiedError:
        return "fault", "it crashed, or passed its cap on time"
    if verdict != "ran":
        return verdict, results
    if not has_finite_constants(data):
        return "unchecked", "the standard leaves open where a NaN spreads"
    try:
        expected = capped(reference_outcome, data, inputs)
    except DiedError:
        expected = "the reference crashed"
    if isinstance(expected, str):
        return "unchecked", expected
    for update in set(options.get("states", {}).values()) - expected.keys():
        del results[update]
    try:
        assert_close(results, expected, 1e-2 if any(each.dtype == np.float16 for each in results.values()) else 2e-4)
    except AssertionError as difference:
        return "wrong", str(difference)
    return "equal", None
