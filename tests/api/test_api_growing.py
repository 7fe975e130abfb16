"""Streams with a `max_length`."""

import functools
import struct
from pathlib import Path

import numpy as np
import pytest
from api.stream_cases import resealed
from api.varying_cases import WIDTH, causal_attention
from networks import assert_close, assert_same_bits, noise, reference, streamed

import ringlet
from ringlet import RingletError

LONGEST = 301
SIGNAL = noise(LONGEST, WIDTH)


@functools.cache
def program():
    return ringlet.compile(causal_attention(), time={"x": 0}, hop=2, max_length=LONGEST, group=3)


def finished(stream, cuts, signal=SIGNAL):
    return streamed(stream, {"x": signal}, {"x": 0}, cuts, {"y": 0})


@functools.cache
def whole():
    return finished(program().stream(), [0, LONGEST])


def test_single_steps_and_batches_fill_the_memory_alike():
    assert program().max_length == LONGEST
    assert_close(whole(), reference(causal_attention(), {"x": SIGNAL}))
    for cuts in (range(LONGEST + 1), [0, 1, 120, 123, 124, 290, LONGEST]):
        assert_same_bits(finished(program().stream(), cuts), whole())


def test_a_push_or_a_step_past_the_end_changes_nothing():
    stream = program().stream()
    first = stream.push(SIGNAL[:300])["y"]
    saved = stream.save()
    for move in (lambda: stream.push(SIGNAL[:2]), stream.step, lambda: program().push([stream], [SIGNAL[:2]])):
        with pytest.raises(RingletError, match=r"'x' would have 302 frames, and the stream's max_length is 301"):
            move()
        assert stream.save() == saved
    assert_same_bits({"y": np.concatenate([first, finished(stream, [300, LONGEST])["y"]])}, whole())


def test_a_reset_leaves_nothing_of_the_last_signal():
    stream = program().stream()
    finished(stream, [0, 3, 200, LONGEST], np.full_like(SIGNAL, np.nan))
    stream.reset()
    assert_same_bits(finished(stream, [0, 5, 150, LONGEST]), whole())


@pytest.mark.parametrize("position", [0, 1, 7, 200, LONGEST])
def test_a_saved_stream_holds_only_what_it_has_reached(position):
    stream, other = program().stream(), program().stream()
    empty = stream.save()
    first = stream.push(SIGNAL[:position])["y"]
    saved = stream.save()
    assert len(saved) - len(empty) == position // 2 * 2 * (2 * WIDTH * 4)  # keys and values
    other.push(np.full((250, WIDTH), np.nan, np.float32))
    other.restore(saved)
    assert other.save() == saved
    assert_same_bits({"y": np.concatenate([first, finished(other, [position, LONGEST])["y"]])}, whole())


@pytest.mark.parametrize("steps", [-1, 149, 151, 1 << 40, (1 << 63) - 1])
def test_a_saved_stream_with_a_forged_position(steps):
    stream = program().stream()
    stream.push(SIGNAL[:300])
    saved = bytearray(stream.save())
    struct.pack_into("<q", saved, 56, steps)
    with pytest.raises(RingletError, match="damaged"):
        stream.restore(resealed(saved))


def test_a_group_whose_members_are_at_different_positions():
    streams, positions = [program().stream() for _ in range(4)], [0, 6, 131, 200]
    results = [[stream.push(SIGNAL[:position])] for stream, position in zip(streams, positions)]
    for offset in range(0, 100, 4):
        chunks = [SIGNAL[position + offset : position + offset + 4] for position in positions]
        for own, piece in zip(results, program().push(streams, chunks)):
            own.append(piece)
    for pieces in results:
        joined = np.concatenate([piece["y"] for piece in pieces])
        assert len(joined) >= 99
        assert_same_bits({"y": joined}, {"y": whole()["y"][: len(joined)]})


@pytest.mark.slow
def test_run_takes_a_signal_that_the_stream_cannot():
    signal = {"x": noise(LONGEST + 1, WIDTH)}
    assert_close(program().run(signal), reference(causal_attention(), signal))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads Linux's count of resident pages")
def test_memory_that_is_not_reached_is_not_touched():
    large = ringlet.compile(causal_attention(64), time={"x": 0}, max_length=1 << 19, group=2)  # 256 MiB for each stream
    before = resident_bytes()
    streams = [large.stream(), large.stream()]
    large.push(streams, [noise(200, 64), noise(3, 64)])
    streams[1].restore(streams[0].save())
    large.push(streams, [noise(5, 64)] * 2)
    streams[0].reset()
    assert resident_bytes() - before < 64 << 20
