"""A push whose positions or sizes do not fit is refused before it changes the stream."""

import numpy as np
import pytest
from api.test_api_stream_errors import refused
from networks import Network, assert_close, assert_same_bits, noise
from stream.test_stream_caches import SIZE, STATIC_STATES, WIDTH, called, entry_of, growing_decoder, static_decoder

import ringlet
from ringlet import RingletError

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("operator", "frames", "options"),
    [
        ("ScatterElements", 1, {}),
        pytest.param("ScatterND", 3, {"threads": 2}, marks=slow),
        pytest.param("TensorScatter", 2, {}, marks=slow),
    ],
)
def test_a_full_cache_of_fixed_size(operator, frames, options):
    model, signal = static_decoder(operator, frames), noise(1, 18, WIDTH)
    initial = dict.fromkeys(STATIC_STATES, noise(1, SIZE, WIDTH)) | {"position": np.array([SIZE - 12])}
    expected, _ = called(model, signal[:, :12], initial, frames)
    program = ringlet.compile(model, time={"x": 1}, states=STATIC_STATES, group=2, **options)
    stream, other = program.stream(initial), program.stream()
    first = stream.push(signal[:, :7])
    with refused(stream, "a cache is full"):  # only its later steps are past the end
        stream.push(signal[:, 7:])
    with refused(other, "stream 1: .*a cache is full"):
        program.push([other, stream], [signal[:, 7:]] * 2)
    rest = stream.push(signal[:, 7:12])
    assert_close({"y": np.concatenate([first["y"], rest["y"]])}, expected)
    for call in (stream.step, lambda: program.step([other, stream])):
        with refused(stream, "a cache is full"):
            call()


def counting_model():
    """Reads a table at a counter, which moves on by an input and is read with a control's offset."""
    net, table = Network(), noise(10, 4)
    counter, stride = net.input("counter", [1], np.int64), net.input("stride", [1], np.int64)
    row = net.Gather(table, net.Add(counter, net.input("offset", [1], np.int64)))
    return net.model(y=row, next=net.Add(counter, stride)), table


def test_a_position_from_a_state_an_input_and_a_control():
    model, table = counting_model()
    stream = ringlet.compile(model, time={"stride": 0}, states={"counter": "next"}).stream()
    stream.push({"offset": [1], "stride": [2]})
    for bad in ({"stride": [3, 4, 1]}, {"stride": [1] * 500}, {"offset": [8], "stride": [0]}):
        with refused(stream, "past a table"):
            stream.push(bad)
    assert_same_bits(stream.push({"stride": [3, 3, -20]}), {"y": table[[3, 6, 9]][:, None]})
    with refused(stream, "past a table"):
        stream.step()
    assert_same_bits(stream.push({"offset": [11], "stride": [0]}), {"y": table[[-1]][:, None]})


@slow
def test_positions_that_the_caller_streams_into_a_growing_cache():
    program = ringlet.compile(growing_decoder("position_ids"), time={"x": 1, "position_ids": 1}, max_length=64)
    inputs = {"x": noise(1, 6, WIDTH), "position_ids": np.array([[0, 1, 2, 39, 4, 5]])}
    stream = program.stream()
    with refused(stream, "past a table"):
        stream.push(inputs | {"position_ids": inputs["position_ids"] + 1})
    assert_same_bits(stream.push(inputs), program.stream().push(inputs))


@slow
def test_a_table_in_a_branch_that_is_not_taken_refuses_nothing():
    net, table = Network(), noise(3, 4)
    counter, x = net.input("counter", [1], np.int64), net.input("x", [1, 4])
    inside, outside = Network(), Network()
    branches = {
        "then_branch": inside.graph(row=inside.Gather(table, counter)),
        "else_branch": outside.graph(same=outside.Identity(x)),
    }
    model = net.model(y=net.If(net.Less(counter, 3), **branches), next=net.Add(counter, 1))
    signal = noise(6, 4)
    pushed = ringlet.compile(model, time={"x": 0}, states={"counter": "next"}).stream().push(signal)
    assert_same_bits(pushed, {"y": np.concatenate([table, signal[3:]])[:, None]})


def test_controls_whose_sizes_do_not_fit_together():
    net = Network()
    total = net.ReduceSum(net.Add(net.input("a", ["m"]), net.input("b", ["n"])))
    model = net.model(y=net.Mul(net.input("x", ["time"]), total))
    stream = ringlet.compile(model, time={"x": 0}, hop=1, shapes={"a": [range(2, 9)], "b": [range(2, 9)]}).stream()
    stream.push({"a": np.ones(3), "b": np.ones(3), "x": [1]})
    with refused(stream, "m and n must be equal"):
        stream.push({"a": np.ones(4), "x": [1]})
    assert_same_bits(stream.push({"x": [2]}), {"y": np.float32([12])})


def test_an_index_that_the_network_computes_is_left_to_the_step():
    net = Network()
    state, x = net.input("state", [1, 256]), net.input("x", [1, 256])
    hidden = net.MatMul(net.Add(state, x), np.eye(256, dtype=np.float32) + noise(256, 256) / 1000)
    row = net.Gather(noise(3, 4), net.Cast(net.ReduceMax(hidden, [1], keepdims=0), to=7))
    model, options = net.model(y=row, next=hidden), {"time": {"x": 0}, "states": {"state": "next"}}
    assert entry_of(model, **options).dry_run is None
    stream = ringlet.compile(model, **options).stream()
    with pytest.raises(RingletError, match="out of range"):
        stream.push(np.full((1, 256), 9.0))
    with pytest.raises(RingletError, match="has failed"):
        stream.step()
