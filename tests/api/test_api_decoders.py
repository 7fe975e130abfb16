"""Per-call streams with states that grow, and controls whose sizes vary."""

import functools

import numpy as np
import pytest
from api.varying_cases import DECODER_OPTIONS, WIDTH, decoded, decoder
from networks import Network, assert_close, assert_same_bits, noise, reference, streamed

import ringlet
from ringlet import RingletError

SIGNAL = noise(1, 64, WIDTH)


@functools.cache
def program(window=1):
    return ringlet.compile(decoder(window), **DECODER_OPTIONS, window=window, group=2)


def memory(rows):
    return noise(1, rows, WIDTH, seed=rows)


def joined(pieces):
    return {"y": np.concatenate([piece["y"] for piece in pieces])}


def test_a_control_changes_its_size_between_pushes():
    assert program().max_length == 64
    stream, parts = program().stream(), [(0, 1, 29), (1, 4, 1), (4, 60, 12), (60, 64, 5)]
    stream.push({"memory": np.full((1, 29, WIDTH), np.nan, np.float32)})
    got = joined(stream.push({"x": SIGNAL[:, start:stop], "memory": memory(rows)}) for start, stop, rows in parts)
    memories = [memory(rows) for start, stop, rows in parts for _ in range(start, stop)]
    assert_close(got, decoded(SIGNAL, memories)[0])
    np.testing.assert_array_equal(stream.inputs["memory"], memory(5), strict=True)


def test_a_control_outside_its_range_changes_nothing():
    stream = program().stream()
    stream.push({"x": SIGNAL[:, :3], "memory": memory(4)})
    saved = stream.save()
    for rows in (0, 30):
        with pytest.raises(
            RingletError, match=rf"'memory' must have the shape \[1, 1\.\.29, 8\], not \[1, {rows}, 8\]"
        ):
            stream.push({"x": SIGNAL[:, :3], "memory": memory(rows)})
    assert stream.save() == saved


def test_a_saved_stream_and_a_reset_keep_the_size_of_a_control():
    stream, other = program().stream(), program().stream()
    first = stream.push({"x": SIGNAL[:, :9], "memory": memory(7)})
    other.push({"x": SIGNAL[:, :20], "memory": memory(29)})
    other.restore(stream.save())
    assert other.save() == stream.save()
    whole = joined([first, other.push(SIGNAL[:, 9:])])
    assert_close(whole, decoded(SIGNAL, [memory(7)] * 64)[0])
    other.reset()
    assert_same_bits(other.push(SIGNAL), whole)


def test_the_members_of_a_group_have_sizes_and_positions_of_their_own():
    streams, starts, rows = [program().stream() for _ in range(3)], [0, 3, 30], [29, 1, 8]
    pieces = [
        [each.push({"x": SIGNAL[:, :start], "memory": memory(own)})] for each, start, own in zip(streams, starts, rows)
    ]
    for step in range(30):
        for own, piece in zip(pieces, program().push(streams, [SIGNAL[:, start + step, None] for start in starts])):
            own.append(piece)
    for own, start, count in zip(pieces, starts, rows):
        assert_same_bits(joined(own), program().stream().push({"x": SIGNAL[:, : start + 30], "memory": memory(count)}))


def states_of(entries):
    return {
        "keys": noise(1, entries, WIDTH, seed=1),
        "values": noise(1, entries, WIDTH, seed=2),
        "total": noise(1, 1, WIDTH),
    }


@pytest.mark.parametrize("window", [1, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize("entries", [0, 1, 2, 11, 63])
def test_growing_states_start_from_any_length(entries, window):
    stream, steps = program(window).stream(states_of(entries)), 64 - entries
    expected, _ = decoded(SIGNAL, [memory(6)] * steps, states_of(entries), window)
    for _ in range(2):
        assert_close(stream.push({"x": SIGNAL[:, :steps], "memory": memory(6)}), expected)
        with pytest.raises(RingletError, match="would have 65 frames"):
            stream.push(SIGNAL[:, :1])
        assert not len(stream.flush()["y"])
        stream.reset()


@pytest.mark.slow
def test_a_window_starts_full_beside_growing_states():
    before = noise(1, 2, WIDTH, seed=9)
    stream = program(4).stream(states_of(20) | {"x": before})
    expected, _ = decoded(SIGNAL, [memory(6)] * 9, states_of(20), 4, before)
    assert_close(stream.push({"x": SIGNAL[:, :9], "memory": memory(6)}), expected)


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (states_of(65), r"'keys' must have the shape \[1, 0\.\.64, 8\], not \[1, 65, 8\]"),
        ({"keys": noise(1, 3, WIDTH)}, "to go with 'keys', give 'values' 3 entries, not 0"),
        ({"x": noise(1, 3, WIDTH)}, "no more hops than its growing states have seen"),
    ],
)
def test_initial_states_that_do_not_fit(states, message):
    with pytest.raises(RingletError, match=message):
        program().stream(states)


def lookup_model():
    """Two controls of unrelated names, which the model needs to be equally long."""
    net = Network()
    x, keys, gains = net.input("x", ["time", 4]), net.input("keys", ["rows", 4]), net.input("gains", ["count", 1])
    return net.model(y=net.ReduceMean(net.Tanh(net.MatMul(x, net.Transpose(net.Mul(keys, gains)))), [1]))


@pytest.mark.parametrize("options", [{}, pytest.param({"window": 1}, marks=pytest.mark.slow)])
def test_controls_whose_sizes_the_model_cannot_combine(options):
    shapes = {"keys": [range(2, 9), 4], "gains": [range(2, 9), 1]}
    stream = ringlet.compile(lookup_model(), time={"x": 0}, shapes=shapes, **options).stream()
    inputs = {"x": noise(200, 4), "keys": noise(5, 4), "gains": noise(5, 1)}
    for frames in (1, 192):
        with pytest.raises(RingletError, match="must be equal"):
            stream.push(inputs | {"x": inputs["x"][:frames], "gains": noise(4, 1)})
        stream.reset()
    got = streamed(stream, inputs, {"x": 0}, [0, 3, 200], {"y": 0})
    assert_close({"y": got["y"].reshape(200, 1)}, reference(lookup_model(), inputs))


def test_only_the_time_axis_of_a_streamed_input_can_vary():
    with pytest.raises(RingletError, match="axis 1 of 'x' a range, which in a stream only a control can have"):
        ringlet.compile(lookup_model(), time={"x": 0}, shapes={"x": [None, range(1, 5)]})
