"""Saving a stream and going on from there."""

import numpy as np
import pytest
from api.stream_cases import CASES, CAUSAL, REFLECTED, STATEFUL, TWO_RATES, edited, mutations
from networks import Network, assert_close, assert_same_bits

import ringlet
from ringlet import RingletError

VERSION, STEP, IS_WARM, IS_FLUSHED, FILLED = 8, 56, 64, 72, 80  # offsets, from docs/formats.md


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_stream_goes_on_from_any_frame(case):
    """The first frames cover start-up, half hops and every phase of the rings."""
    inputs, other = case.inputs(1100), case.program.stream()
    expected = case.whole(inputs)
    for length in [*range(30), 479, 480, 1001]:
        stream = case.program.stream()
        first = stream.push(case.controls | case.part(inputs, 0, length))
        other.restore(stream.save())
        for each in (other, stream):
            assert_same_bits(case.joined(first, case.whole(case.part(inputs, length, 1100), each)), expected)


def test_frames_that_ran_ahead_are_saved():
    inputs, stream, other = TWO_RATES.inputs(40), TWO_RATES.program.stream(), TWO_RATES.program.stream()
    first = stream.push(inputs | {"fast": inputs["fast"][..., :20]})
    saved = stream.save()
    for size in range(len(saved)):
        with pytest.raises(RingletError, match="saved stream"):
            other.restore(saved[:size])
    other.restore(memoryview(saved))
    rest = other.push({"fast": inputs["fast"][..., 20:]})
    assert_same_bits(TWO_RATES.joined(first, rest, other.flush()), TWO_RATES.whole(inputs))


def test_initial_states_are_saved_before_the_first_step():
    stream, inputs = STATEFUL.program.stream(), STATEFUL.inputs(12)
    stream.restore(STATEFUL.program.stream(STATEFUL.states).save())
    assert_close(STATEFUL.whole(inputs, stream), STATEFUL.expected(inputs | STATEFUL.states))


@pytest.mark.parametrize("length", [0, 2])
@pytest.mark.parametrize(("saved_state", "own_state"), [(5, None), (None, 7)])
def test_initial_states_are_saved_while_the_start_waits_for_frames(length, saved_state, own_state):
    padding, summing, model = Network(), Network(), ringlet.Model()
    padded = padding.Pad(padding.input("x", ["time"]), [3, 0], mode="reflect")
    total = summing.Add(summing.input("frame", [1]), summing.input("h", [1]))
    model.add(padding.model(frame=padding.Slice(padded, [0], [-3])), inputs={"x": "x"}, outputs={"frame": "frame"})
    ports = {"inputs": {"frame": "frame"}, "outputs": {"y": "y"}}
    model.add(summing.model(y=total, hn=total), **ports, time={"frame": 0}, states={"h": "hn"})
    program, x = ringlet.compile(model, ["x"], ["y"], time={"x": 0}), np.arange(6, dtype=np.float32)
    stream, other = (program.stream(each and {"h": [each]}) for each in (saved_state, own_state))
    stream.push({"x": x[:length]})
    other.restore(stream.save())
    sums = np.cumsum([3, 2, 1, 0, 1, 2])
    assert other.push({"x": x[length:]})["y"].ravel().tolist() == list(sums + (saved_state or 0))
    other.reset()
    assert other.push({"x": x})["y"].ravel().tolist() == list(sums + (own_state or 0))


def test_only_what_is_needed_is_saved():
    """The last frames, and once those that were reflected; nothing of the hops that the start waited for."""
    stream, x = REFLECTED.program.stream(), np.arange(1, 83, dtype=np.float32).reshape(1, 2, 41) + 0.5
    stream.push({"x": x})
    copies = np.sum(x[..., None] == np.frombuffer(stream.save(), np.float32), axis=-1)
    assert copies[..., -12:].all() and not copies[..., 10:-16].any() and copies[..., :10].max() == 1
    header, counts, hop, gain, states = 80, 8 * 6, 4 * 2, 4, 4 * (21 + 24 + 3)
    assert len(STATEFUL.program.stream().save()) == header + counts + hop + gain + states + 4 * (4 - 2)


def test_a_flushed_stream_is_restored_as_flushed():
    stream, other = REFLECTED.program.stream(), REFLECTED.program.stream()
    last = REFLECTED.whole(REFLECTED.inputs(21), stream)["last"]
    other.restore(stream.save())
    np.testing.assert_array_equal(other.outputs["last"], last)
    with pytest.raises(RingletError, match="flushed"):
        other.step()


@pytest.mark.slow
def test_a_saved_stream_fits_code_for_another_processor():
    inputs, stream = CAUSAL.inputs(2000), CAUSAL.program.stream()
    first, other = stream.push(CAUSAL.part(inputs, 0, 1001)), CAUSAL.compile(target="x86-64").stream()
    other.restore(stream.save())
    rest = CAUSAL.whole(CAUSAL.part(inputs, 1001, 2000), other)
    assert_close(CAUSAL.joined(first, rest), CAUSAL.expected(inputs))


@pytest.mark.parametrize("case", [STATEFUL, REFLECTED], ids=["stateful", "reflected"])
@pytest.mark.parametrize("step", [2**31 - 30, 2**32 - 30, 2**43])
def test_a_stream_outlasts_32_bits(case, step):
    stream, old, inputs = case.program.stream(), case.program.stream(), case.inputs(401, seed=3)
    stream.push(case.inputs(100))
    old.restore(edited(stream.save(), STEP, "<q", step))
    assert_same_bits(case.whole(inputs, old), case.whole(inputs, stream))


def test_the_longest_signal_is_enforced():
    stream = REFLECTED.program.stream()
    stream.push(REFLECTED.inputs(100))
    stream.restore(edited(stream.save(), STEP, "<q", 2**44 - 1))
    stream.step()
    for call in (stream.step, lambda: stream.push(REFLECTED.inputs(2))):
        with pytest.raises(RingletError, match=f"at most {2**45} frames"):
            call()
    assert stream.flush()["y"].shape == (1, 4, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: "text", "not str"),
        (lambda saved: b"", "not a saved stream"),
        (lambda saved: REFLECTED.program.stream().save(), "another program"),
        (lambda saved: edited(saved, VERSION, "<I", 99), "newer"),
        *(
            (lambda saved, edit=edit: edited(saved, edit[0], "<q", edit[1]), "damaged")
            for edit in [
                (STEP, -1),
                (STEP, 2**62),
                (IS_WARM, 2),
                (IS_WARM, 0),
                (IS_FLUSHED, -1),
                (FILLED, -1),
                (FILLED, 2),
            ]
        ),
    ],
)
def test_what_cannot_be_restored(change, message):
    stream = STATEFUL.program.stream()
    stream.push(STATEFUL.inputs(7))
    saved = stream.save()
    with pytest.raises(RingletError, match=message):
        stream.restore(change(saved))
    assert stream.save() == saved


@pytest.mark.parametrize("case", [STATEFUL, REFLECTED, TWO_RATES], ids=["stateful", "reflected", "ahead"])
def test_any_damage_is_refused(case):
    stream = case.program.stream()
    stream.push({"slow": case.inputs(9)["slow"]} if case is TWO_RATES else case.inputs(7))
    saved = stream.save()
    for damaged in mutations(saved, 1000):
        with pytest.raises(RingletError, match="saved"):
            stream.restore(damaged)
    assert stream.save() == saved
