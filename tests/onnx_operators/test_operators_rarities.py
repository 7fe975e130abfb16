"""Old and rare operators and settings that ONNX Runtime runs."""

import numpy as np
import onnx.parser
import onnx.reference
import onnxruntime.capi.onnxruntime_pybind11_state as runtime
import pytest
from networks import Network, assert_close, noise, reference
from onnx import defs, helper, numpy_helper
from operator_testing import check, finished, given, subgraph

import ringlet
from ringlet.frontend.onnx import standard
from ringlet.frontend.onnx.node import OPERATORS


def test_every_operator_that_onnx_runtime_has_for_numbers_is_known():
    kernels = runtime.get_all_opkernel_def()
    theirs = {kernel.op_name for kernel in kernels if kernel.provider == "CPUExecutionProvider" and not kernel.domain}
    unknown = {
        name for name in theirs - set(OPERATORS) if not standard.schema_with_body(name, defs.onnx_opset_version())
    }
    assert not [name for name in unknown if not name.startswith(("Memcpy", "String", "Regex", "Random", "Multinomial"))]


def test_operators_that_left_the_standard():
    net = Network(opset=8)
    inputs = given(net, x=noise(2, 3, 5, 6), total=noise(2, 5, 6))
    body = subgraph(net, before=np.float32, item=np.float32)
    after = body.Tanh(body.Add("before", "item"))
    results = [
        *(getattr(net, kind)("x", alpha=0.5, beta=1.5) for kind in ("Affine", "ScaledTanh", "ParametricSoftplus")),
        net.Scale("x", scale=3.0),
        net.ImageScaler("x", scale=0.5, bias=[1.0, 2.0, 3.0]),
        net.Crop("x", border=[1, 2, 0, 1]),
        net.Crop("x", border=[2, 1, 0, 0], scale=[2, 3]),
        net.DynamicSlice("x", [1], [-1], [3]),
        *net.Scan("", "total", "x", body=finished(body, after, after), num_scan_inputs=1, directions=[1], outputs=2),
    ]
    check(net, results, inputs)


def test_regions_and_ngrams():
    net = Network()
    regions = np.float32([[0, 0, 0, 11, 9], [1, 3, 5, 8, 6], [1, -4, 7, 30, 30], [0, 20, 20, 25, 25]])
    inputs = given(net, x=noise(2, 2, 5, 6), regions=regions, words=np.random.default_rng(0).integers(0, 3, (2, 12)))
    grams = {"pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 2], "ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 1, 3, 2]}
    grams |= {"max_gram_length": 3, "max_skip_count": 2, "weights": [0.5, 1.0, 2.0, 3.0, 4.0]}
    counts = [
        net.TfIdfVectorizer("words", mode=mode, min_gram_length=least, **grams)
        for mode, least in (("TF", 1), ("IDF", 2), ("TFIDF", 1))
    ]
    check(net, [net.MaxRoiPool("x", "regions", pooled_shape=[2, 3], spatial_scale=0.5), *counts], inputs)


def test_sparse_constants():
    def sparse(name, indices):
        values = numpy_helper.from_array(np.float32([3, 4]), name)
        return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])

    net = Network()
    inputs = given(net, x=noise(2, 3))
    model = net.model(y=net.Sum("x", "held", net.Constant(sparse_value=sparse("own", [1, 5]))))
    model.graph.sparse_initializer.append(sparse("held", [[0, 2], [1, 0]]))
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs))


@pytest.mark.parametrize(
    ("kind", "gates", "activations"),
    [
        ("RNN", 1, ["ScaledTanh", "Affine"]),
        ("GRU", 3, ["HardSigmoid", "ScaledTanh", "Sigmoid", "Affine"]),
        ("LSTM", 4, ["Sigmoid", "Affine", "Softsign", "HardSigmoid", "Elu", "ScaledTanh"]),
    ],
)
def test_recurrent_activations_and_lengths(kind, gates, activations):
    net, states = Network(), 2 if kind == "LSTM" else 1
    inputs = given(net, x=noise(5, 3, 2), lengths=np.int32([5, 0, 2]))
    weights = net.weights(2, gates * 4, 2), net.weights(2, gates * 4, 4), net.weights(2, gates * 8)
    settings = {"activation_alpha": [0.3, 0.6, 0.5, 0.8], "activation_beta": [0.4, 0.2, 0.7], "hidden_size": 4}
    settings |= {"activations": activations, "direction": "bidirectional", "outputs": states + 1}
    results = getattr(net, kind)("x", *weights, "lengths", *[noise(2, 3, 4)] * states, **settings)
    program = check(net, results, inputs, inputs | {"lengths": np.int32([1, 3, 3])})
    for outside in (6, -1):
        with pytest.raises(ringlet.RingletError, match="out of range"):
            program.run(inputs | {"lengths": np.int32([1, outside, 3])})


def test_recurrent_lengths_where_the_steps_and_the_batch_vary():
    net = Network()
    x, lengths = net.input("x", ["steps", "batch", 2]), net.input("lengths", ["batch"], np.int32)
    weights = net.weights(2, 12, 2), net.weights(2, 12, 4)
    y, last = net.GRU(x, *weights, "", lengths, hidden_size=4, direction="bidirectional", outputs=2)
    model = net.model(y=y, last=last)
    program = ringlet.compile(model, shapes={"x": [range(1, 10), range(1, 4), 2]})
    for steps, own in [(9, [9, 0, 4]), (1, [1]), (5, [2, 5])]:
        inputs = {"x": noise(steps, len(own), 2), "lengths": np.int32(own)}
        assert_close(program.run(inputs), reference(model, inputs))
    for outside in (-1, 6):
        with pytest.raises(ringlet.RingletError, match="out of range"):
            program.run(inputs | {"lengths": np.int32([1, outside])})


def with_functions(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "own": 1]> {text}')


def test_overloads_of_a_function_are_told_apart():
    model = with_functions("""test (float[3] x) => (float[3] a, float[3] b) { a = own.F:neg(x)  b = own.F:abs(x) }
        <domain: "own", overload: "neg", opset_import: ["": 18]> F (x) => (y) { y = Neg(x) }
        <domain: "own", overload: "abs", opset_import: ["": 18]> F (x) => (y) { y = Abs(x) }""")
    inputs = {"x": noise(3)}
    assert_close(ringlet.compile(model).run(inputs), {"a": -inputs["x"], "b": abs(inputs["x"])})


def test_a_loop_in_a_function_appends_along_the_axis_that_its_caller_names():
    model = with_functions("""test (float[2, 2] x) => (float[2, 14] y) { y = own.Grow<along = 1>(x) }
        <domain: "own", opset_import: ["": 18]> Grow <along> (x) => (y) {
            trips = Constant<value_int = 6>()
            y = Loop(trips, , x) <body = step (int64 i, bool go, float[2, N] old) => (bool on, float[2, M] new) {
                on = Identity(go)
                new = Concat<axis: int = @along>(old, x)
            }>
        }""")
    x = noise(2, 2)
    assert_close(ringlet.compile(model).run({"x": x}), {"y": np.tile(x, 7)})


def test_gemm_of_integers_with_fractional_factors():
    net = Network()
    inputs = given(net, a=np.int32([[1, 2], [3, -4]]), c=np.int32([10, -7]))
    model = net.model(y=net.Gemm("a", "a", "c", alpha=0.5, beta=1.5))
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    assert_close(ringlet.compile(model).run(inputs), {"y": expected})
