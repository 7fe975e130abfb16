"""Each family of operators against ONNX Runtime, many to a model."""

import numpy as np
from networks import Network, assert_close, noise, reference
from onnx import TensorProto
from operator_testing import check, given, model_of

import ringlet


def test_windows():
    net = Network(opset=19)
    inputs = given(net, x=noise(2, 4, 7, 6), columns=noise(1, 12, 12))
    peaks, places = net.MaxPool("x", kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    results = [
        net.MaxUnpool(peaks, places, [2, 4, 7, 6], kernel_shape=[2, 2], strides=[2, 2]),
        *net.MaxPool("x", kernel_shape=[3, 2], pads=[1, 0, 1, 1], storage_order=1, outputs=2),
        net.AveragePool("x", kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1),
        net.LpPool("x", kernel_shape=[2, 3], p=3),
        net.GlobalLpPool("x"),
        net.LRN("x", size=3, alpha=0.5),
        net.Col2Im("columns", [5, 5], [2, 3], strides=[2, 1], pads=[1, 1, 0, 0]),
    ]
    check(net, results, inputs)


def test_sampling():
    net = Network(opset=20)
    regions = np.float32([[0, 0, 5, 6], [1.5, 2, 3, 2.5], [-2, -1, 7, 9]])
    inputs = given(net, x=noise(2, 3, 7, 6), grid=noise(2, 4, 3, 2, seed=1), regions=regions)
    modes = [("linear", "zeros", 0), ("nearest", "border", 1), ("cubic", "reflection", 0), ("linear", "reflection", 1)]
    results = [net.GridSample("x", "grid", mode=a, padding_mode=b, align_corners=c) for a, b, c in modes]
    for ratio in (0, 2):
        results.append(net.RoiAlign("x", "regions", [1, 0, 1], output_height=2, output_width=3, sampling_ratio=ratio))
    results.append(
        net.Resize("x", "", [1.0, 1, 0.6, 1.7], mode="linear", coordinate_transformation_mode="align_corners")
    )
    check(net, results, inputs)


def test_indexing_and_matrices():
    net = Network()
    inputs = given(net, x=noise(3, 4, 4), picks=[3, -1, 0], lengths=[2, 3, 1, 3], shift=-1)
    results = [
        net.OneHot("picks", 5, [0.5, 2.0], axis=0),
        net.ReverseSequence("x", "lengths"),
        net.Trilu("x", "shift"),
        net.Trilu("x", upper=0),
        net.EyeLike(net.Flatten("x"), k=2),
        net.Det("x"),
        net.Hardmax("x", axis=1),
        net.LpNormalization("x", p=1),
        net.LogSoftmax(net.Round("x"), axis=1),
        net.ScatterND("x", net.Unsqueeze("picks", [1]), "x", reduction="add"),
    ]
    check(net, results, inputs | {"picks": np.array([2, -1, 0])})


def test_function_bodies():
    net = Network(opset=23)
    inputs = given(net, x=noise(2, 8, 4, 6), labels=np.arange(48).reshape(2, 4, 6) % 8)
    results = [
        net.DepthToSpace("x", blocksize=2, mode="CRD"),
        net.SpaceToDepth("x", blocksize=2),
        net.Shrink("x", lambd=0.3),
        net.RMSNormalization("x", net.weights(6)),
        net.Attention("x", "x", "x", is_causal=1),
        net.SoftmaxCrossEntropyLoss("x", "labels"),
        net.CenterCropPad("x", [3, 9], axes=[2, 3]),
    ]
    check(net, results, inputs)


def test_float16_is_computed_in_float32():
    """A float16 sum would stop growing at 2048."""
    net = Network()
    inputs = given(net, x=np.ones((2, 3000), np.float16))
    total = net.ReduceSum("x", [1])
    results = [total, net.MatMul("x", np.ones((3000, 1), np.float16)), net.Cast(total, to=TensorProto.INT32)]
    got = ringlet.compile(model_of(net, results)).run(inputs).values()
    assert [(each.dtype, each.ravel().tolist()) for each in got] == [
        (dtype, [3000, 3000]) for dtype in (np.float16, np.float16, np.int32)
    ]


def test_empty_tensors():
    net = Network()
    net.input("x", [2, "count"])
    results = [net.ReduceSum("x", [1]), net.Concat("x", net.weights(2, 3), axis=1), net.NonZero("x"), net.Relu("x")]
    check(net, results, {"x": noise(2, 0)}, {"x": noise(2, 2)})


def test_an_input_that_decides_a_shape_is_specialised():
    net = Network()
    inputs = given(net, x=noise(2, 6), shape=[3, 4])
    model = model_of(net, [net.Softmax(net.Reshape("x", "shape"))])
    program = ringlet.compile(model)
    for shape in ([3, 4], [6, 2], [3, 4]):
        inputs["shape"] = np.array(shape)
        assert_close(program.run(inputs), reference(model, inputs))
