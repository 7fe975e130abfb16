"""`ringlet.backend`, and the node tests of the `onnx` package."""

import collections
import warnings

import numpy as np
import onnx
import pytest
from networks import Network
from onnx.backend.test.loader import load_model_tests

import ringlet

ORDINARY = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
TYPES = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in ORDINARY.split()}
RANDOM = ("test_bernoulli", "test_training_dropout")
REFUSED = (
    *("test_dequantizepacked_", "test_image_decoder_"),
    *("test_scatter_elements_mean_integer", "test_scatternd_mean_integer"),
)
# Its expected values count what a window hangs over the padding; ONNX Runtime, like Ringlet, does not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def in_scope(case):
    graph = case.model.graph
    return (
        all(value.type.tensor_type.elem_type in TYPES for value in (*graph.input, *graph.output))
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and not (case.name.startswith(RANDOM) and "zero_ratio" not in case.name)
    )


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def verdict(case):
    """A "rounded" result misses the case's tolerance by no more than two roundings of its type, at a scale of 1."""
    try:
        prepared = ringlet.backend.prepare(case.model)
        pairs = [
            pair
            for inputs, outputs in case.data_sets
            for pair in zip(prepared.run(arrays(inputs)), arrays(outputs), strict=True)
        ]
    except ringlet.RingletError as failure:
        return "wrong" if "the C compiler failed" in str(failure) else "refused"

    def agrees(got, wanted, roundings):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            return False
        if wanted.dtype.kind != "f":
            return np.array_equal(got, wanted)
        slack = case.atol + roundings * float(np.finfo(wanted.dtype).eps)
        return np.allclose(got.astype(float), wanted.astype(float), case.rtol, slack, equal_nan=True)

    if all(agrees(*pair, 0) for pair in pairs):
        return "passed"
    return "rounded" if all(agrees(*pair, 2) for pair in pairs) else "wrong"


@pytest.mark.slow
def test_node_tests_pass_or_are_refused():
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if in_scope(case)]
    names = collections.defaultdict(list)
    for case in cases:
        names[verdict(case)].append(case.name)
    print({kind: len(each) if kind == "passed" else each for kind, each in names.items()}, "of", len(cases))
    assert set(names["wrong"]) <= {DISPUTED}
    assert names["refused"] == [case.name for case in cases if case.name.startswith(REFUSED)]
    assert len(names["passed"]) >= 0.9 * len(cases) > 1000


def test_backend_takes_inputs_in_order_or_by_name():
    net = Network()
    model = net.model(difference=net.Sub(net.input("a", [2]), net.input("b", [2])))
    a, b = np.float32([5, 7]), np.float32([1, 2])
    assert ringlet.backend.run_model(model, [a, b])[0].tolist() == [4, 5]
    assert ringlet.backend.prepare(model).run({"b": a, "a": b})["difference"].tolist() == [-4, -5]
    assert ringlet.backend.run_node(onnx.helper.make_node("Max", ["a", "b"], ["c"]), [a, b])[0].tolist() == [5, 7]
    with pytest.raises(ringlet.RingletError, match="takes 2 inputs"):
        ringlet.backend.run_model(model, [a])
    assert ringlet.backend.supports_device("CPU")
    with pytest.raises(ringlet.RingletError, match="must be 'CPU'"):
        ringlet.backend.prepare(model, "CUDA")
