"""Calls that a stream refuses, after which it must go on as if they had not been made."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
from api.stream_cases import REFLECTED, STATEFUL, TWO_RATES
from networks import Network, assert_same_bits, noise

import ringlet
from ringlet import RingletError


@contextmanager
def refused(stream, message):
    before = stream.save()
    with pytest.raises(RingletError, match=message):
        yield
    assert stream.save() == before


def test_a_step_while_part_of_a_hop_is_pending():
    stream, inputs = STATEFUL.program.stream(), STATEFUL.inputs(20)
    first = stream.push(STATEFUL.controls | STATEFUL.part(inputs, 0, 5))
    with refused(stream, "1 frames of 'x' are waiting"):
        stream.inputs["x"][...] = np.nan
        stream.step()
    assert_same_bits(STATEFUL.joined(first, stream.push(STATEFUL.part(inputs, 5, 20))), STATEFUL.whole(inputs))


@pytest.mark.parametrize("call", [lambda s: s.push({}), lambda s: s.step(), lambda s: s.flush()])
def test_anything_after_a_flush(call):
    stream = REFLECTED.program.stream()
    REFLECTED.whole(REFLECTED.inputs(20), stream)
    with refused(stream, "flushed; reset"):
        call(stream)


@pytest.mark.parametrize("length", [0, 1, 9])
def test_a_flush_below_the_shortest_length(length):
    stream, inputs = REFLECTED.program.stream(), REFLECTED.inputs(10)
    first = stream.push(REFLECTED.part(inputs, 0, length))
    with refused(stream, f"has {length} frames and the model needs 10"):
        stream.flush()
    rest = REFLECTED.whole(REFLECTED.part(inputs, length, 10), stream)
    assert_same_bits(REFLECTED.joined(first, rest), REFLECTED.whole(inputs))


@pytest.mark.parametrize("length", [0, 31, 57, 59])
def test_a_flush_with_inconsistent_lengths(length):
    stream, inputs = TWO_RATES.program.stream(), TWO_RATES.inputs(20)
    first = stream.push(inputs | {"fast": inputs["fast"][..., :length]})
    with refused(stream, "'slow'.*rest first"):
        stream.flush()
    rest = stream.push({"fast": inputs["fast"][..., length:]})
    assert_same_bits(TWO_RATES.joined(first, rest, stream.flush()), TWO_RATES.whole(inputs))


def test_a_control_that_was_never_set():
    stream = STATEFUL.program.stream()
    with refused(stream, "control 'gain' was never set"):
        stream.step()
    stream.push({"x": noise(1, 1, 1)})
    for call in (lambda: stream.push({"x": noise(1, 1, 1)}), stream.flush):
        with refused(stream, "control 'gain' was never set"):
            call()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"z": noise(1)}, "no input 'z'; the inputs are 'x', 'gain'"),
        ({"h": noise(1, 3, 1)}, "no input 'h'"),
        ({"x": noise(1, 2, 4)}, r"\[1, 1, frames\], not \[1, 2, 4\]"),
        ({"x": noise(4)}, r"not \[4\]"),
        ({"x": noise(*[1] * 13)}, "13 axes"),
        ({"gain": noise(2)}, r"'gain' must have the shape \[1\]"),
        ({"x": np.ones((1, 1, 4), np.int16)}, "float32, not int16; scale"),
        ({"x": memoryview(np.ones((1, 1, 4), np.int16))}, "float32, not int16; scale"),
        ({"x": np.ones((1, 1, 4), np.complex64)}, "not complex64"),
        ({"x": np.full((1, 1, 4), 1e300)}, "do not fit"),
        ({"x": [[[1.0], [1.0, 2.0]]]}, "not an array"),
        ({"x": None}, "must hold float32"),
    ],
)
def test_a_wrong_name_shape_or_type(wrong, message):
    stream = STATEFUL.program.stream()
    stream.push(STATEFUL.inputs(5))
    with refused(stream, message):
        stream.push({"x": noise(1, 1, 4), "gain": [3.0]} | wrong)


def test_a_wrong_shape_while_an_input_is_ahead():
    stream = TWO_RATES.program.stream()
    stream.push({"slow": noise(1, 2, 9)})
    with refused(stream, "'fast' must have the shape"):
        stream.push({"slow": noise(1, 2, 9), "fast": noise(1, 2, 9)})
    with refused(stream, "dict of arrays"):
        stream.push(noise(1, 2, 9))


def test_an_unknown_view():
    with pytest.raises(RingletError, match="the names are 'y'"):
        STATEFUL.program.stream().outputs["hn"]


@pytest.mark.parametrize(
    ("states", "message"),
    [({"c": noise(1)}, "no state 'c'"), ({"h": noise(3)}, r"shape \[1, 3, 1\]"), (noise(3), "dict of arrays")],
)
def test_wrong_initial_states(states, message):
    with pytest.raises(RingletError, match=message):
        STATEFUL.program.stream(states)


def test_an_index_out_of_range_fails_the_stream_until_it_is_reset():
    net, table = Network(), noise(5, 3)
    stream = ringlet.compile(net.model(y=net.Gather(table, net.input("x", ["time"], np.int64))), hop=1).stream()
    with refused(stream, "do not fit"):
        stream.push({"x": [0.5]})
    for index in ([0, 5], [0] * 60 + [-6] + [0] * 60):
        with pytest.raises(RingletError, match="out of range"):
            stream.push({"x": index})
        for call in (stream.step, stream.flush, stream.save):
            with pytest.raises(RingletError, match="failed; reset"):
                call()
        stream.reset()
        assert_same_bits(stream.push({"x": np.uint8([4, 1])}), {"y": table[[4, 1]]})


def test_a_closed_stream_refuses_everything_and_its_views_stay_valid():
    with REFLECTED.compile().stream() as stream:
        stream.push(REFLECTED.inputs(20))
        saved, hop = stream.save(), stream.inputs["x"]
        stream.step()
        result = stream.outputs["y"][0]
        before = result.copy()
    for call in (
        *(stream.step, stream.flush, stream.reset, stream.save),
        *(lambda: stream.push({}), lambda: stream.restore(saved)),
        *(lambda: stream.inputs["x"], lambda: stream.outputs["y"]),
    ):
        with pytest.raises(RingletError, match="closed"):
            call()
    stream.close()
    gc.collect()
    hop[...] = 1
    np.testing.assert_array_equal(result, before)
