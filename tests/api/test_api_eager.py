"""Streams that give results without waiting for a hop."""

import functools
import itertools

import numpy as np
import pytest
from api.stream_cases import CAUSAL, REFLECTED, STATEFUL, TWO_RATES
from api.varying_cases import WIDTH, causal_attention
from networks import Network, assert_close, assert_same_bits, noise, reference, streamed

import ringlet


@functools.cache
def eager(case, **options):
    return case.compile(eager=True, **options)


def handed_over(program, stream):
    successor = program.stream()
    successor.restore(stream.save())
    return successor


def test_a_causal_model_answers_each_block_at_once_alone_and_in_a_group():
    program, random = eager(CAUSAL, group=4), np.random.default_rng(0)
    signals = [CAUSAL.inputs(3000, seed)["x"] for seed in range(5)]
    cuts = [[0, *sorted(random.integers(0, 3000, 11)), 3000] for _ in signals]
    streams, results = [program.stream() for _ in signals], []
    for turn in range(12):
        chunks = [signal[..., own[turn] : own[turn + 1]] for signal, own in zip(signals, cuts)]
        results.append([*program.push(streams[:4], chunks[:4]), streams[4].push(chunks[4])])
        assert [result["y"].shape[2] for result in results[-1]] == [chunk.shape[2] for chunk in chunks]
    for signal, stream, pieces in zip(signals, streams, zip(*results)):
        assert_same_bits(CAUSAL.joined(*pieces, stream.flush()), CAUSAL.whole({"x": signal}))


def test_a_step_follows_a_push_that_completes_the_hop_and_reset_forgets_what_was_handed_out():
    stream, x = eager(CAUSAL, group=4).stream(), CAUSAL.inputs(960)["x"]
    stream.push(x[..., 500:600])
    stream.reset()
    pieces = [stream.push(x[..., :100]), stream.push(x[..., 100:480])]
    stream.inputs["x"][...] = x[..., 480:]
    stream.step()
    assert_same_bits(CAUSAL.joined(*pieces, stream.outputs), CAUSAL.whole({"x": x}))


@pytest.mark.parametrize("hop", [2, 32])
def test_a_start_from_reflected_frames_waits_only_for_those_and_can_be_saved_anywhere(hop):
    program, inputs = eager(REFLECTED, hop=hop), REFLECTED.inputs(45)
    stream, pieces = program.stream(), []
    for length in range(1, 46):
        pieces.append(stream.push(REFLECTED.part(inputs, length - 1, length)))
        stream = handed_over(program, stream)
        # The first result is made of frames 0 to 9, and each looks 3 frames ahead.
        assert sum(piece["y"].shape[2] for piece in pieces) == (length - 3 if length >= 10 else 0)
    ordinary = REFLECTED.whole(inputs)
    assert_close(REFLECTED.joined(*pieces, stream.flush()), ordinary, 1e-6)


def test_each_input_counts_by_itself():
    program = ringlet.compile(TWO_RATES.model, time=TWO_RATES.time, hop={"slow": 8, "fast": 24}, eager=True)
    inputs, stream, pieces = TWO_RATES.inputs(20), program.stream(), []
    positions = [(0, 0), (3, 0), (3, 5), (3, 6), (3, 20), (5, 20), (9, 26), (9, 27), (20, 31), (20, 60)]
    for (slow, fast), (next_slow, next_fast) in itertools.pairwise(positions):
        chunk = {"slow": inputs["slow"][..., slow:next_slow], "fast": inputs["fast"][..., fast:next_fast]}
        pieces.append(stream.push(chunk))
        assert sum(piece["y"].shape[2] for piece in pieces) == max(min(next_slow, next_fast // 3) - 1, 0)
    assert_close(TWO_RATES.joined(*pieces, stream.flush()), TWO_RATES.expected(inputs))


def test_a_control_is_waited_for_and_acts_on_all_frames_that_are_not_handed_out_yet():
    net = Network()
    padded = net.Pad(net.input("x", [1, 1, "time"]), [0, 0, 5, 0, 0, 0], net.input("level", []))
    model = net.model(y=net.Conv(net.Add(padded, "level"), net.weights(1, 1, 6)))
    stream, x = ringlet.compile(model, time={"x": 2}, hop=8, eager=True).stream(), noise(1, 1, 11)
    first, second = (reference(model, {"x": x, "level": np.array(level, np.float32)})["y"] for level in (1, 2))
    assert stream.push({"x": x[..., :2]})["y"].size == 0
    assert_close(stream.push({"level": 1.0}), {"y": first[..., :2]})
    assert_close(stream.push({"x": x[..., 2:3], "level": 2.0}), {"y": second[..., 2:3]})
    assert_close(stream.push({"x": x[..., 3:]}), {"y": second[..., 3:]})


def test_frames_that_have_not_arrived_cannot_fail_and_those_that_have_do_so_at_once():
    net = Network()
    x = net.input("x", ["time"], np.int64)
    ahead = net.Slice(net.Sub(net.Mul(x, x), 10), [1], [2**62])  # an empty place gives the index -10
    model = net.model(y=net.Gather(net.weights(7), ahead), z=net.Div(100, x))
    program, x = ringlet.compile(model, time={"x": 0}, hop=16, eager=True), np.array([3, 4, 2, -3, 4] * 5)
    stream = program.stream()
    assert_close(streamed(stream, {"x": x}, {"x": 0}, range(26), {"y": 0, "z": 0}), reference(model, {"x": x}))
    stream.reset()
    assert len(stream.push(x[:3])["y"]) == 2
    with pytest.raises(ringlet.RingletError, match="index is out of range"):
        stream.push(np.array([5]))


@pytest.mark.slow
def test_attention_over_all_of_the_past_answers_each_frame_up_to_its_max_length():
    program, x = ringlet.compile(causal_attention(), time={"x": 0}, hop=8, max_length=43, eager=True), noise(43, WIDTH)
    stream, pieces = program.stream(), []
    for frame in x:
        pieces.append(stream.push(frame[None])["y"])
        stream = handed_over(program, stream)
    assert [len(piece) for piece in pieces] == [0] + [1] * 42  # it looks one frame ahead
    assert_close({"y": np.concatenate([*pieces, stream.flush()["y"]])}, reference(causal_attention(), {"x": x}))


@pytest.mark.slow
def test_a_provisional_step_leaves_a_state_alone_that_it_scatters_into():
    net = Network()
    table = net.ScatterElements(net.input("table", [4]), net.input("place", [1], np.int64), net.input("x", [1]))
    model = ringlet.Model()
    model.add(ringlet.fragment("fragment first(x: f32[T]) -> (y: f32[(T + 3) // 4]) { y[t] = x[4 * t] }"), ["x"], ["a"])
    network = net.model(y=net.Mul(table, 2.0), table_out=table)
    model.add(network, {"x": "a", "place": "place"}, {"y": "y"}, time={"x": 0}, states={"table": "table_out"})
    stream = ringlet.compile(model, time={"x": 0}, eager=True).stream()
    assert stream.push({"x": [1.0], "place": [0]})["y"].tolist() == [[2, 0, 0, 0]]
    assert stream.push({"x": [0.0, 0.0, 0.0], "place": [1]})["y"].size == 0
    assert stream.push({"x": [3.0], "place": [2]})["y"].tolist() == [[0, 2, 6, 0]]


def test_a_per_call_model_that_needs_its_whole_hop_streams_as_ever():
    inputs = STATEFUL.inputs(9)
    got = streamed(eager(STATEFUL).stream(), inputs, STATEFUL.time, range(10), STATEFUL.axes)
    assert_same_bits(got, STATEFUL.whole(inputs))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"eager": "yes"}, "`eager` must be True or False"), ({"eager": True, "devices": ["cuda"]}, "on the CPU alone")],
)
def test_refusals(options, message):
    with pytest.raises(ringlet.RingletError, match=message):
        CAUSAL.compile(**options)
