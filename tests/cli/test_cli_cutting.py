"""Models that stream only in part, or only for some lengths."""

import shlex

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference, streamed
from test_cli_support import ringlet, saved  # noqa: F401

from ringlet import RingletError, compile

# ruff: noqa: F811


def centred_model():
    """A mean over all of time lies between two filters, and the last node takes its shape from the input."""
    net = Network()
    x = net.input("x", [1, 2, "time"])
    features = net.Relu(net.Conv(x, net.weights(2, 2, 3), pads=[2, 0]), name="features")
    centred = net.Sub(features, net.ReduceMean(features, [2]))
    result = net.Reshape(net.Conv(centred, net.weights(2, 2, 3), pads=[1, 1]), net.Shape(x))
    return net.model(y=result), features, centred


def test_explain_names_cuts_that_work(ringlet):
    model, features, centred = centred_model()
    saved(model, "centred.onnx")
    _, start, end = ringlet("explain centred.onnx --time x=2", status=1).err.strip().splitlines()
    assert start.endswith(f"--output {features}") and f"--input {centred} " in end
    for line in (start, end):
        assert "a whole-sequence stream" in ringlet("explain centred.onnx", *shlex.split(line.partition("with")[2])).out


def test_an_input_that_is_only_measured_can_be_left_out():
    model, _, centred = centred_model()
    x = noise(1, 2, 30)
    inner = compile(model, outputs=[centred]).run({"x": x})
    program = compile(model, inputs=[centred], time={centred: 2})
    assert_close(streamed(program.stream(), inner, {centred: 2}, [0, 30], {"y": 2}), reference(model, {"x": x}))


def test_a_size_that_the_inputs_do_not_settle_is_asked_for():
    net = Network()
    model = net.model(y=net.Expand(net.input("level", [1]), net.Shape(net.input("x", ["rows"]))))
    with pytest.raises(RingletError, match=r"only the shape of 'x' is needed.*`shapes`"):
        compile(model, inputs=["level"])
    assert compile(model, inputs=["level"], shapes={"x": [3]}).run({"level": np.float32([2])})["y"].tolist() == [2] * 3
    with pytest.raises(RingletError, match="nothing supplies 'level'"):
        compile(model, inputs=["x"])


def test_a_recording_is_padded_to_a_length_that_the_model_takes(ringlet):
    net = Network()
    x = net.input("x", [1, 1, "time"])
    coarse = net.Resize(net.MaxPool(x, kernel_shape=[4], strides=[4]), "", [1.0, 1.0, 4.0])
    model, signal = saved(net.model(y=net.Add(x, coarse)), "skip.onnx"), noise(1, 1, 21)
    np.save("x", signal)
    assert "added 3 frame(s) of zeros" in ringlet("run skip.onnx x.npy --time x=2 -o y.npy").err
    assert_close({"y": np.load("y.npy")}, reference(model, {"x": np.pad(signal, [(0, 0), (0, 0), (0, 3)])}))
    assert "signal lengths    4n\n" in ringlet("explain skip.onnx --time x=2").out
    assert "matches" in ringlet("check skip.onnx --time x=2").out
