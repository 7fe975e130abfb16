"""Models that stream for some lengths only, and the forms of framing and overlap-add."""

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference, streamed
from onnx import TensorProto

import ringlet


def assert_streams(model, program, length, shape=(1, 2), axis=2):
    inputs = {"x": noise(*shape[:axis], length, *shape[axis:])}
    expected = reference(model, inputs)
    axes = {name: value.ndim - 1 for name, value in expected.items()}
    assert_close(streamed(program.stream(), inputs, {"x": axis}, [0, length // 3, length], axes), expected)


def unet(net, x, depth, down, up):
    if not depth:
        return x
    inner = unet(net, net.Tanh(net.Conv(x, net.weights(2, 2, 3), strides=[2], **down)), depth - 1, down, up)
    return net.Add(x, net.ConvTranspose(inner, net.weights(2, 2, 3), strides=[2], **up))


@pytest.mark.parametrize(
    ("down", "up", "first"),
    [
        ({"pads": [1, 1]}, {"pads": [1, 1], "output_padding": [1]}, 24),
        ({"pads": [1, 1]}, {"pads": [1, 1]}, 25),
        ({}, {}, 23),
        ({"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_UPPER"}, 24),
    ],
)
def test_a_unet_streams_for_the_lengths_that_fit(down, up, first):
    net = Network()
    model = net.model(y=unet(net, net.input("x", [1, 2, "time"]), 2, down, up))
    program = ringlet.compile(model, time={"x": 2})
    for length in (program.min_length, first, first + 4):
        assert_streams(model, program, length)
    stream, signal = program.stream(), noise(1, 2, first)
    pieces = [stream.push({"x": signal[..., :-2]})]
    with pytest.raises(ringlet.RingletError, match=f"such as {first}, {first + 4} and {first + 8}; push 2 more"):
        stream.flush()
    pieces += [stream.push({"x": signal[..., -2:]}), stream.flush()]
    assert_close({"y": np.concatenate([piece["y"] for piece in pieces], 2)}, reference(model, {"x": signal}))


def test_same_padding_streams_where_it_is_known_and_runs_anywhere():
    net = Network()
    x = net.input("x", [1, 2, "time"])
    model = net.model(y=net.Conv(x, net.weights(2, 2, 7), strides=[3], auto_pad="SAME_UPPER"))
    program = ringlet.compile(model, time={"x": 2})
    for length in (29, 30):  # both have two frames of padding on the left
        assert_streams(model, program, length)
    inputs, stream = {"x": noise(1, 2, 31)}, program.stream()
    stream.push(inputs)
    with pytest.raises(ringlet.RingletError, match="such as 32, 33 and 35"):
        stream.flush()
    assert_close(program.run(inputs), reference(model, inputs))


def test_a_skip_connection_that_never_fits_is_refused():
    net = Network()
    x = net.input("x", [1, 2, "time"])
    up = net.Resize(net.MaxPool(x, kernel_shape=[4], strides=[2]), "", [1.0, 1.0, 2.0])
    with pytest.raises(ringlet.RingletError, match="do not match"):
        ringlet.compile(net.model(y=net.Add(x, up)), time={"x": 2})


SIZE, HOP = 12, 4


def sizes(net, *parts):
    return net.Concat(*(part if isinstance(part, str) else [part] for part in parts), axis=0)


def frame_indices(net, count):
    """As int32, of the shape [frames, size]."""
    numbers = net.Range(np.int32(0), net.Cast(net.Squeeze(count), to=TensorProto.INT32), np.int32(1))
    return net.Add(net.Unsqueeze(net.Mul(numbers, np.int32(HOP)), [1]), np.arange(SIZE, dtype=np.int32))


def by_reshapes(net, frames, count):
    """TensorFlow's: each part of the frames is padded, and shifted by being cut to another length."""
    parts = SIZE // HOP
    padded = net.Transpose(net.Reshape(net.Pad(frames, [0, 0, parts, 0]), [-1, parts, HOP]), perm=[1, 0, 2])
    kept = net.Slice(net.Reshape(padded, [-1, HOP]), [0], net.Mul(net.Add(count, parts - 1), parts))
    return net.Reshape(net.ReduceSum(net.Reshape(kept, [parts, -1, HOP]), [0]), [-1])


def test_framing_and_every_form_of_overlap_add_stream():
    net = Network()
    x = net.input("x", ["time"])
    count = net.Add(net.Div(net.Sub(net.Shape(x), SIZE), HOP), 1)
    indices = frame_indices(net, count)
    frames = net.Tanh(net.Gather(x, indices))
    length = net.Add(net.Mul(count, HOP), SIZE - HOP)
    ones = net.ConstantOfShape(length, value=net.tensor(np.float32([1])))
    flat, flat_indices = net.Reshape(frames, [-1]), net.Cast(net.Reshape(indices, [-1]), to=TensorProto.INT64)
    columns = net.Unsqueeze(net.Transpose(frames), [0])
    model = net.model(
        flat_frames=net.Gather(x, flat_indices),
        slices=net.ScatterND(ones, net.Unsqueeze(flat_indices, [1]), flat, reduction="add"),
        elements=net.ScatterElements(ones, flat_indices, net.Mul(flat, 3.0), reduction="max"),
        folded=net.Col2Im(columns, sizes(net, 1, net.Sub(length, 3)), [1, SIZE], strides=[1, HOP], pads=[0, 1, 0, 2]),
        reshaped=by_reshapes(net, frames, count),
    )
    program = ringlet.compile(model, time={"x": 0})
    for length in (program.min_length, 40, 43):
        assert_streams(model, program, length, (), 0)
