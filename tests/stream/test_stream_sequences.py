"""Whole-sequence streaming: latency, work per step, what exporters emit, and refusals."""

import numpy as np
import onnx
import pytest
from networks import Network, assert_close, noise, reference, stream_report, streamed

import ringlet

END = 2**63 - 1


def build(layers, channels=4):
    net = Network()
    return net.model(y=layers(net, net.input("x", ["batch", channels, "T"])))


def convolve(net, x, taps=3, **settings):
    return net.Conv(x, net.weights(4, 4, taps), net.weights(4), **settings)


def length_of(net, x):
    return net.Gather(net.Shape(x), [2])


def check(model, program, lengths):
    for length in lengths:
        inputs = {"x": noise(1, 4, length)}
        assert_close(
            streamed(program.stream(), inputs, {"x": 2}, [0, length // 2, length], {"y": 2}), reference(model, inputs)
        )


def pytorch_pad(net, x):
    """F.pad(x, (6, 0)) as the TorchScript exporter writes it."""
    zeros = net.ConstantOfShape(net.Sub([6], net.Shape([6, 0])), value=net.tensor([0]))
    pairs = net.Slice(net.Reshape(net.Concat([6, 0], zeros, axis=0), [-1, 2]), [-1], [-END], [0], [-1])
    return convolve(net, net.Pad(x, net.Cast(net.Reshape(net.Transpose(pairs), [-1]), to=7)), 7)


def zero_state_from_shape(net, x):
    state = net.ConstantOfShape(net.Concat([1], net.Gather(net.Shape(x), [0]), [4], axis=0))
    hidden = net.GRU(
        net.Transpose(x, perm=[2, 0, 1]), net.weights(1, 12, 4), net.weights(1, 12, 4), "", "", state, hidden_size=4
    )
    return net.Transpose(net.Squeeze(hidden, [1]), perm=[1, 2, 0])


def padding_by_rounding_up(net, x):
    """EnCodec works out its padding in floating point."""
    frames = net.Ceil(net.Div(net.Cast(length_of(net, x), to=1), 4.0))
    extra = net.Sub(net.Mul(net.Cast(frames, to=7), [4]), length_of(net, x))
    return convolve(net, net.Pad(x, net.Concat([0, 0, 4, 0, 0], extra, axis=0)), 8, strides=[4])


def tensorflow_convolution(net, x):
    """Channels last, a unit height, 32-bit sizes, and a large number for an open end."""
    last = net.Slice(net.Transpose(x, perm=[0, 2, 1]), [0], [1_000_000_000], [1])
    sizes = net.Cast(net.Concat(net.Cast(net.Slice(net.Shape(last), [0], [2]), to=6), np.int32([1, 4]), axis=0), to=7)
    planes = net.Conv(
        net.Transpose(net.Reshape(last, sizes), perm=[0, 3, 2, 1]), net.weights(4, 4, 1, 4), auto_pad="SAME_UPPER"
    )
    return net.Squeeze(planes, [2])


def framing_by_gather(net, x):
    """Tensor.unfold."""
    starts = net.Range(0, net.Sub(net.Squeeze(length_of(net, x)), 3), 2)
    return net.ReduceMax(net.Gather(x, net.Add(net.Unsqueeze(starts, [1]), [0, 1, 2, 3]), axis=2), [3], keepdims=0)


def position_encoding(net, x):
    return net.Add(x, net.Sin(net.Cast(net.Range(0, net.Squeeze(length_of(net, x)), 1), to=1)))


CASES = {
    # The layers, then the smallest hop, the latency, the start-up latency and the shortest signal.
    "causal": (lambda net, x: convolve(net, x, pads=[8, 0], dilations=[4]), 1, 0, 0, 1),
    "centred": (lambda net, x: convolve(net, convolve(net, x, pads=[1, 1]), 5, pads=[2, 2]), 1, 3, 3, 1),
    "valid": (lambda net, x: convolve(net, x, 5), 1, 4, 4, 5),
    "chomp": (lambda net, x: net.Slice(convolve(net, x, pads=[2, 2]), [0], [-2], [2]), 1, 0, 0, 1),
    "long left pad": (
        lambda net, x: convolve(net, convolve(net, net.Pad(x, [0, 0, 4092, 0, 0, 0]), dilations=[2045])),
        1,
        0,
        0,
        1,
    ),
    "reflect": (lambda net, x: convolve(net, net.Pad(x, [0, 0, 6, 0, 0, 0], mode="reflect"), 7), 1, 0, 6, 7),
    "stride equal to kernel": (lambda net, x: convolve(net, x, 12, strides=[12]), 12, 0, 0, 12),
    "down and up": (
        lambda net, x: net.ConvTranspose(convolve(net, x, 4, strides=[4]), net.weights(4, 4, 4), strides=[4]),
        4,
        0,
        0,
        4,
    ),
    "pytorch pad": (pytorch_pad, 1, 0, 0, 1),
    "zero state": (zero_state_from_shape, 1, 0, 0, 1),
    "rounding up": (padding_by_rounding_up, 4, 0, 0, 1),
    "tensorflow": (tensorflow_convolution, 1, 2, 2, 1),
    "unfold": (framing_by_gather, 2, 2, 2, 4),
    "positions": (position_encoding, 1, 0, 0, 1),
}


@pytest.mark.parametrize("case", CASES)
def test_time_and_hop_are_inferred_and_the_latency_is_the_least(case):
    layers, hop, latency, startup_latency, shortest = CASES[case]
    model = build(layers)
    program = ringlet.compile(model, mode="sequence")
    assert stream_report(program)["settings"] == {"time": {"x": 2}, "hop": {"x": hop}, "window": {}, "states": {}}
    assert (program.latency, program.startup_latency, program.min_length) == (latency, startup_latency, shortest)
    check(model, program, [shortest, shortest + 1, 203])
    counts = [
        len(program.stream().push({"x": noise(1, 4, steps * hop)})["y"].T)
        for steps in (startup_latency // hop, startup_latency // hop + 1)
    ]
    assert counts[0] == 0 < counts[1]


def test_each_step_computes_only_its_own_frames():
    def layers(net, x):
        for dilation in (1, 8, 64, 512):
            x = net.Add(x, net.Tanh(convolve(net, x, pads=[2 * dilation, 0], dilations=[dilation])))
        return x

    report = stream_report(ringlet.compile(build(layers), hop=16))
    assert report["multiply_adds"] == 4 * 16 * 4 * 4 * 3
    assert report["receptive_field"] == 2 * (1 + 8 + 64 + 512) + 1
    assert sorted(each["history"] for each in report["tensors"] if each["history"]) == [2, 16, 128, 1024]
    assert report["batch_steps"] > 1


def test_signals_shorter_than_the_delay():
    model = build(lambda net, x: convolve(net, net.Relu(convolve(net, x, 21, pads=[10, 10])), 21, pads=[10, 10]))
    check(model, ringlet.compile(model, hop=3), [1, 2, 3, 7, 19, 20, 21])


def test_a_model_that_pads_short_signals_takes_them():
    def layers(net, x):
        missing = net.Max(net.Sub([10], length_of(net, x)), [0])
        return convolve(net, net.Pad(net.Sigmoid(x), net.Concat([0, 0, 0, 0, 0], missing, axis=0)), 10, strides=[2])

    program = ringlet.compile(model := build(layers), mode="sequence")
    assert program.min_length == 1
    check(model, program, [1, 5, 9, 10, 11, 12, 50])


def test_annotations_that_keep_the_length_of_an_example_are_ignored():
    """As PyTorch's default exporter can leave them."""
    model = build(lambda net, x: convolve(net, net.Relu(convolve(net, x, pads=[2, 0])), pads=[1, 1]))
    stale = onnx.ModelProto.FromString(model.SerializeToString())
    *inner, last = (
        onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, [1, 4, 100])
        for node in model.graph.node
    )
    stale.graph.value_info.extend(inner)
    stale.graph.output[0].CopyFrom(last)
    check(model, ringlet.compile(stale, mode="sequence"), [7, 203])


def test_junk_outside_the_signal_cannot_fail_the_run():
    net = Network()
    quotient = net.Cast(net.Div(100, net.input("x", [1, 4, "T"], np.int64)), to=1)
    model, inputs = net.model(y=convolve(net, quotient, 5, pads=[2, 2])), {"x": np.arange(1, 41).reshape(1, 4, 10)}
    stream = ringlet.compile(model, hop=4).stream()
    assert_close(streamed(stream, inputs, {"x": 2}, [0, 10], {"y": 2}), reference(model, inputs))


def backward(net, x):
    weights = net.weights(2, 16, 4), net.weights(2, 16, 4)
    return net.LSTM(
        net.Transpose(x, perm=[2, 0, 1]), *weights, hidden_size=4, direction="bidirectional", name="culprit"
    )


REFUSALS = {
    "backward along time": backward,
    "all of time": lambda net, x: net.Sub(x, net.ReduceMean(x, [2], name="culprit")),
    "joins all of time": lambda net, x: net.InstanceNormalization(x, net.weights(4), net.weights(4), name="culprit"),
    "sums over all of time": lambda net, x: net.Relu(net.MatMul(x, net.Transpose(x, perm=[0, 2, 1]), name="culprit")),
    "attention": lambda net, x: net.MatMul(net.Transpose(x, perm=[0, 2, 1]), x, name="culprit"),
    "frozen the length": lambda net, x: net.Reshape(x, [1, 4, 100], name="culprit"),
    "end to end": lambda net, x: net.Reshape(x, [1, -1], name="culprit"),
    "backward": lambda net, x: net.Relu(net.Slice(x, [-1], [-END], [2], [-1], name="culprit")),
    "end of the signal": lambda net, x: net.Relu(net.Sub(x, net.Slice(x, [-1], [END], [2]), name="culprit")),
    "total length": lambda net, x: net.Div(x, net.Cast(length_of(net, x), to=1), name="culprit"),
    "length": lambda net, x: net.Concat(x, net.Relu(x), axis=2, name="culprit"),
    "whole factor": lambda net, x: net.Resize(x, "", [1.0, 1.0, 1.5], name="culprit"),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusals_name_the_node_and_the_reason(reason):
    with pytest.raises(ringlet.RingletError, match=f"'culprit'.*{reason}"):
        ringlet.compile(build(REFUSALS[reason]), mode="sequence")


def test_an_impossible_hop_is_refused_with_those_that_work():
    with pytest.raises(ringlet.RingletError, match="multiple of 6, not 8; try 6 or 12"):
        ringlet.compile(build(lambda net, x: convolve(net, convolve(net, x, strides=[2]), strides=[3])), hop=8)


def test_an_unclear_time_axis_lists_the_candidates():
    net = Network()
    with pytest.raises(ringlet.RingletError, match=r"'x' \[1, height, width\] along axis 1 or 2"):
        ringlet.compile(net.model(y=net.Relu(net.input("x", [1, "height", "width"]))), hop=1)


def test_the_rates_of_several_inputs_are_found_where_they_meet():
    net = Network()
    slow, fast, middle = (net.input(name, [1, 4, f"{name}_frames"]) for name in ("slow", "fast", "middle"))
    joined = net.Concat(slow, convolve(net, fast, 6, strides=[6]), axis=1)
    model = net.model(y=net.Add(net.ReduceMax(joined, [1]), net.MaxPool(middle, kernel_shape=[2], strides=[2])))
    program, rates = ringlet.compile(model, mode="sequence"), {"slow": 1, "fast": 6, "middle": 2}
    assert stream_report(program)["settings"]["hop"] == rates
    inputs = {name: noise(1, 4, 9 * rate) for name, rate in rates.items()}
    assert_close(program.stream().push(inputs), reference(model, inputs))
