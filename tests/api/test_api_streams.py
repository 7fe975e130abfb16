"""What a stream computes, however it is fed."""

import itertools

import numpy as np
import pytest
from api.stream_cases import CASES, CAUSAL, REFLECTED, STATEFUL, TWO_RATES
from networks import Network, assert_close, assert_same_bits, noise, reference, session, streamed

import ringlet

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@every_case
@pytest.mark.parametrize("length", [10, 11, 257, 30001])
def test_a_stream_equals_its_reference(case, length):
    inputs = case.inputs(length if case is not STATEFUL else length % 1000)
    assert_close(case.whole(inputs), case.expected(inputs))


@every_case
def test_chunking_never_changes_a_bit(case):
    inputs, random = case.inputs(1500), np.random.default_rng(0)
    for count in (3, 40, 700):
        stream, cuts = case.program.stream(), [0, 0, *np.sort(random.integers(0, 1500, count)), 1500]
        pieces = [stream.push(case.controls | case.part(inputs, *each)) for each in itertools.pairwise(cuts)]
        assert_same_bits(case.joined(*pieces, stream.flush()), case.whole(inputs))


def test_blocks_of_512_against_a_hop_of_480():
    inputs, stream = CAUSAL.inputs(512 * 16), CAUSAL.program.stream()
    pieces = [stream.push(CAUSAL.part(inputs, start, start + 512)) for start in range(0, 512 * 16, 512)]
    assert [piece["y"].shape[2] for piece in pieces] == [480] * 14 + [960, 480]
    assert_close(CAUSAL.joined(*pieces, stream.flush()), CAUSAL.expected(inputs))


def test_every_output_is_present_and_empty_until_it_is_ready():
    assert {name: each.shape for name, each in STATEFUL.program.stream().push({}).items()} == {"y": (0, 1, 3, 2)}
    stream = REFLECTED.program.stream()
    assert {name: each.shape for name, each in stream.push(REFLECTED.inputs(0)).items()} == {
        "y": (1, 4, 0),
        "last": (0, 4),
    }
    assert stream.push(REFLECTED.inputs(20))["last"].size == 0
    assert stream.flush()["last"].shape == (1, 4)


def test_the_latencies_are_when_frames_come_out():
    program, inputs = REFLECTED.program, REFLECTED.inputs(20)
    assert (program.latency, program.startup_latency, program.min_length) == (3, 8, 10)
    stream = program.stream()
    counts = [stream.push(REFLECTED.part(inputs, start, start + 2))["y"].shape[2] for start in range(0, 20, 2)]
    assert counts == [0, 0, 0, 0, 7, 2, 2, 2, 2, 2]
    assert (CAUSAL.program.latency, CAUSAL.program.startup_latency) == (0, 0)


def test_results_belong_to_the_caller():
    stream = STATEFUL.program.stream()
    result = stream.push(STATEFUL.inputs(2))["y"]
    before = result.copy()
    stream.push(STATEFUL.inputs(64, seed=5))
    assert result.flags.writeable
    np.testing.assert_array_equal(result, before)


def test_a_control_acts_from_the_next_step_and_holds():
    inputs, stream, run = STATEFUL.inputs(300), STATEFUL.program.stream(), session(STATEFUL.model)
    pieces = [
        stream.push(STATEFUL.part(inputs, 0, 5) | {"gain": [2.0]}),
        stream.push({"gain": [0.5]}),
        stream.push(STATEFUL.part(inputs, 5, 300)),
    ]
    feeds = {name: np.zeros_like(value) for name, value in STATEFUL.states.items()}
    padded, expected = np.pad(inputs["x"], [(0, 0), (0, 0), (2, 0)]), []
    for start in range(0, 300, 2):
        result = run(feeds | {"x": padded[..., start : start + 4], "gain": np.float32([2 if start < 4 else 0.5])})
        feeds = {state: result[update] for state, update in STATEFUL.options["states"].items()}
        expected.append(result["y"])
    assert_close(STATEFUL.joined(*pieces), {"y": np.stack(expected)})


def test_a_control_that_changes_during_start_up_does_not_act_earlier():
    net = Network()
    padded = net.Pad(net.input("x", [1, 1, "time"]), [0, 0, 6, 0, 0, 0], mode="reflect")
    model = net.model(y=net.Conv(net.Mul(padded, net.input("gain", [1])), net.weights(1, 1, 7)))
    stream, x = ringlet.compile(model, time={"x": 2}, hop=2).stream(), noise(1, 1, 12)
    stream.push({"x": x[..., :2], "gain": [1.0]})
    got = stream.push({"x": x[..., 2:], "gain": [5.0]})["y"]
    assert_close({"y": got[..., :2]}, {"y": reference(model, {"x": x, "gain": np.float32([1])})["y"][..., :2]})


@pytest.mark.parametrize("seed", range(4))
def test_inputs_may_be_pushed_unevenly(seed):
    inputs, random, stream = TWO_RATES.inputs(301), np.random.default_rng(seed), TWO_RATES.program.stream()
    queues = {name: np.split(each, np.sort(random.integers(0, 301, 9)), 2) for name, each in inputs.items()}
    pieces = []
    for name in random.permutation(["slow", "fast"] * 10):
        chunk = queues[name].pop(0).copy()
        pieces.append(stream.push({name: chunk}))
        chunk[...] = np.nan  # the stream must not hold on to the caller's array
    assert_same_bits(TWO_RATES.joined(*pieces, stream.flush()), TWO_RATES.whole(inputs))


@pytest.mark.parametrize("names", [["cache"], ["packed"], ["cache", "packed", "h"]], ids="+".join)
def test_initial_states(names):
    inputs, states = STATEFUL.inputs(20), {name: np.asfortranarray(STATEFUL.states[name]) for name in names}
    stream = STATEFUL.program.stream(initial_states=states)
    first = STATEFUL.whole(inputs, stream)
    assert_close(first, STATEFUL.expected(inputs | states))
    stream.reset()
    assert_same_bits(STATEFUL.whole(inputs, stream), first)


@every_case
@pytest.mark.parametrize("junk", [1.0, np.nan, np.inf])
@pytest.mark.parametrize(("length", "is_flushed"), [(3, False), (1201, False), (1201, True)])
def test_reset_equals_a_new_stream(case, junk, length, is_flushed):
    stream, inputs = case.program.stream(), case.inputs(700)
    stream.push({name: each * np.float32(junk) for name, each in case.inputs(length, seed=9).items()})
    if is_flushed:
        stream.flush()
    stream.reset()
    assert_same_bits(case.whole(inputs, stream), case.whole(inputs))


def test_controls_outlast_a_reset():
    stream, inputs = STATEFUL.program.stream(), STATEFUL.inputs(8)
    first = stream.push(inputs)
    stream.reset()
    assert_same_bits(stream.push({"x": inputs["x"]}), first)


@pytest.mark.parametrize("case", [STATEFUL, REFLECTED, TWO_RATES], ids=["stateful", "reflected", "two_rates"])
def test_steps_in_place_equal_pushes(case):
    inputs, stepped, pushed = case.inputs(60), case.program.stream(), case.program.stream()
    assert all(each.size == 0 for each in stepped.outputs.values())
    for start in range(0, 60, 2):
        hop = case.controls | case.part(inputs, start, start + 2)
        for name, value in hop.items():
            stepped.inputs[name][...] = value
        stepped.step()
        expected = pushed.push(hop)
        assert_same_bits(dict(stepped.outputs), {"y": expected["y"][0]} if case is STATEFUL else expected)
    assert_same_bits(stepped.flush(), pushed.flush())


def test_views_are_the_streams_own_memory():
    stream = CAUSAL.program.stream()
    assert (list(stream.inputs), list(stream.outputs)) == (["x"], ["y"])
    assert stream.inputs["x"].shape == (1, 1, 480)
    stream.step()
    assert np.shares_memory(stream.outputs["y"], stream.outputs["y"])
    assert not stream.outputs["y"].flags.writeable


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: x.tolist(),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 2)[..., ::2],
        lambda x: x[..., ::-1].copy()[..., ::-1],
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape),
    ],
    ids=["float64", "big-endian", "list", "fortran", "strided", "reversed", "unaligned"],
)
def test_arrays_are_converted(convert):
    inputs = REFLECTED.inputs(33)
    expected, stream = REFLECTED.whole(inputs), REFLECTED.program.stream()
    assert_same_bits(REFLECTED.joined(stream.push({"x": convert(inputs["x"])}), stream.flush()), expected)


def test_options_are_inferred_once_a_stream_is_asked_for():
    net = Network()
    model = net.model(y=net.Conv(net.input("x", ["batch", 1, "time"]), net.weights(2, 1, 12), strides=[12]))
    stream, inputs = ringlet.compile(model).stream(), {"x": noise(1, 1, 50)}
    assert stream.inputs["x"].shape == (1, 1, 12)
    assert_close(streamed(stream, inputs, {"x": 2}, [0, 7, 50], {"y": 2}), reference(model, inputs))
    with pytest.raises(ringlet.RingletError, match="12 or 24"):
        ringlet.compile(model, hop=16)
