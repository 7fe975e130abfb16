"""Per-call models: finding the states, finding the rings inside them, and reusing overlapping windows."""

import numpy as np
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference_per_call, stream_report, streamed

import ringlet

END = 2**63 - 1
CHANNELS = 8


def layer(net, state, x, history):
    """The result, and the state joined to the input."""
    joined = net.Concat(state, x, axis=2)
    return net.Tanh(
        net.Conv(joined, net.weights(CHANNELS, CHANNELS, 2), net.weights(CHANNELS), dilations=[history])
    ), joined


def tail(net, joined, history):
    return net.Slice(joined, [-history], [END], [2])


def cut_to_length(net, x):
    y, joined = layer(net, net.input("state", [1, CHANNELS, 11]), x, 11)
    return y, tail(net, joined, 11), [11]


def left_uncut(net, x):
    y, joined = layer(net, net.input("state", [1, CHANNELS, 9]), x, 9)
    return y, joined, [9]


def behind_transposes(net, x):
    y, joined = layer(net, net.Transpose(net.input("state", [13, 1, CHANNELS]), perm=[1, 2, 0]), x, 13)
    return y, net.Transpose(tail(net, joined, 13), perm=[2, 0, 1]), [13]


def flattened(net, x):
    y, joined = layer(net, net.Reshape(net.input("state", [1, CHANNELS * 10]), [1, CHANNELS, 10]), x, 10)
    return y, net.Reshape(tail(net, joined, 10), [1, -1]), [10]


def newest_first(net, x):
    def backward(value):
        return net.Slice(value, [-1], [-END], [2], [-1])

    y, joined = layer(net, backward(net.input("state", [1, CHANNELS, 12])), x, 12)
    return y, backward(tail(net, joined, 12)), None


def packed_by_concat(net, x):
    state, updates = net.input("state", [1, CHANNELS, 16]), []
    for start, history in ((0, 6), (6, 10)):
        x, joined = layer(net, net.Slice(state, [start], [start + history], [2]), x, history)
        updates.append(tail(net, joined, history))
    return x, net.Concat(*updates, axis=2), [6, 10]


def packed_by_scatter(net, x):
    state = net.input("state", [3, 1, CHANNELS, 7])
    for row in range(2):
        x, joined = layer(net, net.Gather(state, row), x, 7)
        state = net.ScatterND(state, [[row]], net.Unsqueeze(tail(net, joined, 7), [0]))
    return net.Add(x, net.ReduceSum(net.Gather(state, 2))), state, [1, 7, 7]


def fed_back(net, x):
    """The ring holds the model's own outputs."""
    state = net.input("state", [1, CHANNELS, 9])
    y = net.Tanh(net.Add(x, net.Conv(state, net.weights(CHANNELS, CHANNELS, 9))))
    return y, tail(net, net.Concat(state, y, axis=2), 9), [9]


def rotated(net, x):
    state = net.input("state", [1, CHANNELS, 5])
    update = net.Concat(net.Slice(state, [1], [5], [2]), net.Slice(state, [0], [1], [2]), axis=2)
    return net.Add(x, net.Slice(state, [0], [1], [2])), update, None


FORMS = (
    cut_to_length,
    left_uncut,
    behind_transposes,
    flattened,
    newest_first,
    packed_by_concat,
    packed_by_scatter,
    fed_back,
    rotated,
)


@pytest.mark.parametrize("hop", [1, 4])
@pytest.mark.parametrize("form", FORMS)
def test_states_are_rings_and_equal_the_calls(form, hop):
    net = Network()
    y, update, histories = form(net, net.Relu(net.input("x", [1, CHANNELS, hop])))
    shape = [size.dim_value for size in net.inputs[1].type.tensor_type.shape.dim]
    program = ringlet.compile(net.model(y=y, new_state=update), time={"x": 2})
    model = net.model(y=y, new_state=tail(net, update, 9) if form is left_uncut else update)
    inputs, state = {"x": noise(1, CHANNELS, 150 * hop + 1)}, {"state": noise(*shape, seed=1)}
    expected = reference_per_call(model, inputs | state, {"x": 2}, hop, states={"state": "new_state"})
    results = [
        streamed(program.stream(state), inputs, {"x": 2}, cuts, {"y": 0}) for cuts in ([0, 3, 999], range(0, 999, 5))
    ]
    assert_close(results[0], expected, 1e-4)
    assert_same_bits(*results)
    report = stream_report(program)
    if histories:
        assert sorted(each["history"] for each in report["tensors"] if each["state"]) == histories
        copies = [
            each for each in report["tensors"] if not each["state"] and f", {max(histories) + hop}]" in each["shape"]
        ]
        assert not copies


def test_a_state_shorter_than_the_hop_is_a_ring_too():
    net = Network()
    y, update, _ = cut_to_length(net, net.Relu(net.input("x", [1, CHANNELS, 32])))
    model, inputs = net.model(y=y, next_state=update), {"x": noise(1, CHANNELS, 320)}
    program = ringlet.compile(model, time={"x": 2})
    expected = reference_per_call(
        model, inputs | {"state": np.zeros((1, CHANNELS, 11), "f")}, {"x": 2}, 32, states={"state": "next_state"}
    )
    assert_close(streamed(program.stream(), inputs, {"x": 2}, [0, 320], {"y": 0}), expected)
    assert [(each["frames"], each["history"]) for each in stream_report(program)["tensors"] if each["state"]] == [
        (32, 11)
    ]


def test_recurrent_states_are_found_by_where_they_go():
    net = Network()
    weights = net.weights(1, 24, 5), net.weights(1, 24, 6), net.weights(1, 48)
    states = net.input("first", [1, 1, 6]), net.input("second", [1, 1, 6])
    y, hidden, cell = net.LSTM(net.input("x", ["time", 1, 5]), *weights, "", *states, hidden_size=6, outputs=3)
    model, inputs = net.model(a=cell, y=y, b=hidden), {"x": noise(200, 1, 5)}
    program, pairs = ringlet.compile(model, hop=3), {"first": "b", "second": "a"}
    assert stream_report(program)["settings"]["states"] == pairs
    expected = reference_per_call(
        model, inputs | dict.fromkeys(pairs, np.zeros((1, 1, 6), "f")), {"x": 0}, 3, states=pairs
    )
    assert_close(streamed(program.stream(), inputs, {"x": 0}, [0, 7, 200], {"y": 0}), expected)


def test_an_input_that_may_be_a_state_is_not_taken_for_a_control():
    net = Network()
    total = net.Add(net.input("p", [1, 4]), net.ReduceSum(net.input("x", [1, 8])))
    model = net.model(q=total, y=net.ReduceMax(total))
    with pytest.raises(ringlet.RingletError, match="'p' may be a state, fed back from 'q'"):
        ringlet.compile(model, time={"x": 1})
    assert "p" in ringlet.compile(model, time={"x": 1}, states={}).stream().inputs


@pytest.mark.parametrize(
    "hop, pads, frames", [(4, [0, 0], (4, 2)), (4, [1, 1], (4, 19)), (3, [0, 0], (3, 16)), (40, [0, 0], (38, 16))]
)
def test_overlapping_windows_are_computed_once_as_far_as_that_is_exact(hop, pads, frames):
    """Padding inside the window, or a stride that does not divide the hop, ends the reuse."""
    net = Network()
    first = net.Relu(net.Conv(net.input("x", [1, 2, 40]), net.weights(8, 2, 3), net.weights(8)))
    second = net.Conv(first, net.weights(8, 8, 4), net.weights(8), strides=[2], dilations=[2 - pads[0]], pads=pads)
    model = net.model(y=net.ReduceMax(second, [2]))
    program, inputs = ringlet.compile(model, time={"x": 2}, hop=hop), {"x": noise(1, 2, 500)}
    expected = reference_per_call(model, inputs, {"x": 2}, hop, 40)
    assert_close(streamed(program.stream(), inputs, {"x": 2}, [0, 9, 500], {"y": 0}), expected)
    assert stream_report(program)["multiply_adds"] <= frames[0] * 8 * 2 * 3 + frames[1] * 8 * 8 * 4
