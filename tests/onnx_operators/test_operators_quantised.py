"""Quantised models, and what ONNX Runtime's tools leave in files."""

import numpy as np
import onnx
import pytest
from networks import Network, assert_close, noise, streamed
from onnxruntime import quantization
from operator_testing import check, exact_session, given, model_of

import ringlet

MICROSOFT = {"domain": "com.microsoft"}


def integers(*shape, dtype=np.int8, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def test_integer_products_are_exact_and_their_weights_stay_narrow(tmp_path):
    net, weights = Network(), integers(512, 1024)
    inputs = given(net, x=integers(3, 512, dtype=np.uint8))
    offsets = integers(1024, seed=1)
    program = ringlet.compile(net.model(y=net.MatMulInteger("x", weights, np.uint8(7), offsets)))
    np.testing.assert_array_equal(
        program.run(inputs)["y"], (inputs["x"].astype(int) - 7) @ (weights.astype(int) - offsets)
    )
    program.save(tmp_path / "saved.ringlet")
    assert (tmp_path / "saved.ringlet").stat().st_size < 1.5 * weights.nbytes


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.pending = [inputs]

    def get_next(self):
        return self.pending.pop() if self.pending else None


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_network_from_the_quantiser(form, tmp_path):
    net = Network()
    inputs = given(net, x=noise(1, 4, 8, 8))
    first = net.Conv("x", net.weights(8, 4, 3, 3), net.weights(8), pads=[1, 1, 1, 1])
    second = net.LeakyRelu(net.Conv(first, net.weights(8, 1, 3, 3), group=8, pads=[1, 1, 1, 1]))
    joined = net.Concat(net.Add(first, second), net.Mul(first, net.Sigmoid(second)), axis=1)
    pooled = net.Flatten(net.GlobalAveragePool(net.AveragePool(joined, kernel_shape=[2, 2])))
    dense = net.MatMul(net.Gemm(pooled, net.weights(12, 16), net.weights(12), transB=1), net.weights(12, 5))
    model = net.model(y=net.Softmax(dense), joined=joined)
    model.graph.ClearField("output")
    for name, shape in (("y", [1, 5]), ("joined", [1, 16, 8, 8])):
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    path, unsigned = tmp_path / "quantised.onnx", quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=unsigned)
    else:
        settings = {"per_channel": True, "activation_type": unsigned, "reduce_range": True}
        quantization.quantize_static(model, path, Calibration(inputs), quantization.QuantFormat[form], **settings)
    assert_close(ringlet.compile(path).run(inputs), exact_session(onnx.load(path))(inputs), 0.01)


def test_fused_operators():
    net = Network()
    inputs = given(net, x=noise(2, 5, 8), skip=noise(2, 5, 8, seed=1))
    gains, bias, weights = net.weights(8), net.weights(8), integers(8, 6) // 2
    normal, _, _, total = net.SkipLayerNormalization("x", "skip", gains, bias, bias, outputs=4, **MICROSOFT)
    settings = {"activation": "HardSigmoid", "activation_params": [0.3, 0.4], "pads": [1, 1]}
    results = [
        normal,
        total,
        net.Gelu("x", **MICROSOFT),
        net.BiasGelu("x", bias, **MICROSOFT),
        net.FastGelu("x", bias, **MICROSOFT),
        net.QuickGelu("x", **MICROSOFT),
        net.FusedConv("x", net.weights(5, 5, 3), net.weights(5), "skip", **settings, **MICROSOFT),
        net.FusedMatMul("x", "skip", transB=1, alpha=0.5, **MICROSOFT),
        net.FusedGemm(net.Flatten("x"), net.weights(40, 3), activation="LeakyRelu", activation_alpha=0.2, **MICROSOFT),
        net.DynamicQuantizeMatMul("x", weights, np.abs(noise(6)), np.zeros(6, np.int8), net.weights(6), **MICROSOFT),
    ]
    check(net, results, inputs)


def test_a_quantised_lstm_runs_and_streams():
    net = Network()
    inputs = given(net, x=noise(2, 1, 8), h=noise(1, 1, 4), c=noise(1, 1, 4, seed=1))
    weights = [integers(1, size, 16, seed=size) // 2 for size in (8, 4)]
    ranges = [[0.01], np.int8([3]), [0.02], np.int8([0])]
    y, h, c = net.DynamicQuantizeLSTM(
        "x", *weights, net.weights(1, 32), "", "h", "c", "", *ranges, hidden_size=4, outputs=3, **MICROSOFT
    )
    model = model_of(net, [y, h, c])
    y, h, c = (value.name for value in model.graph.output)
    program, run = ringlet.compile(model, time={"x": 0}, hop=2, states={"h": h, "c": c}), exact_session(model)
    assert_close(program.run(inputs), run(inputs))
    signal, steps = noise(8, 1, 8, seed=2), [{h: np.zeros((1, 1, 4), np.float32), c: np.zeros((1, 1, 4), np.float32)}]
    for frames in np.split(signal, 4):
        steps.append(run({"x": frames, "h": steps[-1][h], "c": steps[-1][c]}))
    got = streamed(program.stream(), {"x": signal}, {"x": 0}, [0, 3, 8], {y: 0})
    assert_close(got, {y: np.stack([step[y] for step in steps[1:]])})
