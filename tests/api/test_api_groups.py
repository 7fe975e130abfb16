"""Streams that step together give the very bits that they give alone."""

import functools
import os
import threading

import numpy as np
import pytest
from api.stream_cases import CASES, CAUSAL, STATEFUL
from networks import Network, assert_close, assert_same_bits, noise, reference

import ringlet


@functools.cache
def grouped(case):
    return case.compile(group=7)


def feed(stream, seed):
    for number, name in enumerate(stream.inputs):
        view = stream.inputs[name]
        view[...] = noise(*view.shape, seed=[*seed, number])


def assert_groups_equal_solos(program, count, rounds=40):
    """Streams start at different times, pause at random and are reset, so all their rings and counters differ."""
    random = np.random.default_rng(0)
    pairs = [(program.stream(), program.stream()) for _ in range(count)]
    for turn in range(rounds):
        chosen = [each for each in random.permutation(count) if each <= turn and random.random() < 0.8]
        for each in chosen:
            for stream in pairs[each]:
                if each == turn - 2 * count:
                    stream.reset()
                feed(stream, (turn, each))
            pairs[each][1].step()
        program.step(pairs[each][0] for each in chosen)
        for each in chosen:
            assert_same_bits(*(dict(stream.outputs) for stream in pairs[each]))
    for together, alone in pairs:
        assert together.save() == alone.save()
        assert_same_bits(together.flush(), alone.flush())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_streams_join_and_leave(case):
    assert_groups_equal_solos(grouped(case), 11)


def test_tiles_of_several_streams_equal_the_reference():
    net = Network()
    x = net.input("x", ["time", 1, 37])
    hidden = net.GRU(x, net.weights(1, 3 * 21, 37), net.weights(1, 3 * 21, 21), net.weights(1, 6 * 21), hidden_size=21)
    model = net.model(y=net.Softmax(net.MatMul(hidden, net.weights(21, 3))))
    program, signals = ringlet.compile(model, time={"x": 0}, group=29), noise(33, 9, 1, 37)
    streams, results = [program.stream() for _ in signals], []
    for turn in range(9):
        for stream, signal in zip(streams, signals):
            stream.inputs["x"][...] = signal[turn]
        program.step(streams)
        results.append([stream.outputs["y"].copy() for stream in streams])
    for signal, got in zip(signals, np.concatenate(results, 1)):
        assert_close({"y": got}, reference(model, {"x": signal}))


def test_each_stream_has_its_own_position_in_time():
    net = Network()
    x = net.input("x", ["time"])
    positions = net.Cast(net.Range(0, net.Gather(net.Shape(x), 0), 1), to=1)
    assert_groups_equal_solos(ringlet.compile(net.model(y=net.Add(x, net.Sin(positions))), hop=3, group=8), 9)


def test_bad_data_fails_only_its_own_stream():
    net, table = Network(), noise(5, 16)
    model = net.model(y=net.Gather(net.constant(table), net.input("x", ["time"], np.int64)))
    program = ringlet.compile(model, hop=1, group=8)
    streams = [program.stream() for _ in range(6)]
    for number, stream in enumerate(streams):
        stream.inputs["x"][...] = 99 if number in (2, 5) else number
    with pytest.raises(ringlet.RingletError, match=r"stream 2: .*out of range"):
        program.step(streams)
    for number in (0, 1, 3, 4):
        np.testing.assert_array_equal(streams[number].outputs["y"][0], table[number])
    with pytest.raises(ringlet.RingletError, match=r"stream 1: .*has failed"):
        program.step(streams[4:])


def test_if_one_stream_may_not_step_none_does():
    program = grouped(STATEFUL)
    good, closed, pending, unset = (program.stream() for _ in range(4))
    good.push(STATEFUL.inputs(20))
    pending.push(STATEFUL.inputs(1))
    closed.close()
    before = good.save()
    others = {
        "closed": closed,
        "waiting for the rest": pending,
        "never set": unset,
        "listed twice": good,
        "another program": STATEFUL.program.stream(),
    }
    for message, other in others.items():
        with pytest.raises(ringlet.RingletError, match=f"stream 1: .*{message}"):
            program.step([good, other])
    for wrong in (good, [good, None]):
        with pytest.raises(ringlet.RingletError, match="pass"):
            program.step(wrong)
    program.step([])
    assert good.save() == before


def test_threads_step_groups_of_their_own():
    program = grouped(STATEFUL)
    sets = [[program.stream() for _ in range(7)] for _ in range(3)]
    for streams in sets:
        for number, stream in enumerate(streams):
            feed(stream, (number,))
    threads = [threading.Thread(target=lambda own: [program.step(own) for _ in range(500)], args=[s]) for s in sets[1:]]
    for thread in threads:
        thread.start()
    for stream in sets[0] * 500:
        stream.step()
    for thread in threads:
        thread.join()
    assert len({tuple(stream.save() for stream in streams) for streams in sets}) == 1


def test_a_saved_program_keeps_its_group(tmp_path):
    grouped(STATEFUL).save(tmp_path / "program")
    assert_groups_equal_solos(ringlet.load(tmp_path / "program"), 5, rounds=20)


def test_streams_of_a_program_without_a_group_step_one_by_one():
    assert_groups_equal_solos(STATEFUL.program, 3, rounds=8)


def assert_pushes_equal_solos(case, program, count, most_frames, rounds=12):
    """Each input of each stream gets a chunk of its own length, so some run far ahead and some get nothing."""
    random = np.random.default_rng(1)
    together, alone = ([program.stream() for _ in range(count)] for _ in range(2))
    for turn in range(rounds):
        chosen = random.permutation(count)[: random.integers(count + 1)]
        chunks = [
            case.controls
            | {name: case.inputs(random.integers(most_frames), seed=turn + each)[name] for name in case.shapes}
            for each in chosen
        ]
        results = program.push((together[each] for each in chosen), iter(chunks))
        for each, chunk, result in zip(chosen, chunks, results, strict=True):
            assert_same_bits(result, alone[each].push(chunk))
    assert [stream.save() for stream in together] == [stream.save() for stream in alone]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("hops", [2, 70])
def test_ragged_pushes(case, hops):
    hop = case.program.stream().inputs[next(iter(case.time))].shape[-1]
    assert_pushes_equal_solos(case, grouped(case), 17, hops * hop)


@pytest.mark.parametrize("group", [1, 7])
def test_a_program_with_threads_shares_the_streams_between_them(group):
    program = STATEFUL.compile(group=group, threads=3)
    stream, before = program.stream(), len(os.listdir("/proc/self/task"))
    program.step([])
    assert len(os.listdir("/proc/self/task")) >= before + 2
    stream.close()
    assert_pushes_equal_solos(STATEFUL, program, 40, 9, rounds=30)


def test_if_one_chunk_is_wrong_no_stream_moves():
    program, good = grouped(STATEFUL), STATEFUL.inputs(5)
    streams = [program.stream() for _ in range(3)]
    before = [stream.save() for stream in streams]
    wrong = {
        "no input 'z'": {"z": noise(1)},
        "must have the shape": noise(1, 2, 4),
        "not int16": np.ones((1, 1, 4), np.int16),
        "never set": noise(1, 1, 4),
        "not enough memory": good | {"x": np.broadcast_to(np.float32(0), (1, 1, 1 << 44))},
    }
    for message, chunk in wrong.items():
        with pytest.raises(ringlet.RingletError, match=f"^stream 2: .*{message}"):
            program.push(streams, [good, good, chunk])
    for chunks, message in (([good], "3 streams and 1 chunks"), (good, "a list"), (None, "a list")):
        with pytest.raises(ringlet.RingletError, match=message):
            program.push(streams, chunks)
    assert [stream.save() for stream in streams] == before
    assert program.push([], []) == []


def test_the_rows_of_one_array_are_chunks():
    program, signals = grouped(CAUSAL), noise(5, 1, 1, 1000)
    for signal, result in zip(signals, program.push([program.stream() for _ in signals], signals), strict=True):
        assert_same_bits(result, program.stream().push({"x": signal}))


def test_only_a_device_takes_the_largest_groups():
    with pytest.raises(ringlet.RingletError, match="from 1 to 1024 on the CPU"):
        STATEFUL.compile(group=2048)
