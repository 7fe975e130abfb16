"""Threads and forks."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from api.stream_cases import CAUSAL, STATEFUL, dense_model
from networks import assert_same_bits, noise, streamed

import ringlet
from ringlet import RingletError


def test_threads_with_a_stream_each_equal_solo_runs():
    program = CAUSAL.program

    def work(seed):
        return streamed(program.stream(), CAUSAL.inputs(40000, seed), CAUSAL.time, range(0, 40001, 1000), CAUSAL.axes)

    with ThreadPoolExecutor(8) as pool:
        for seed, result in enumerate(pool.map(work, range(16))):
            assert_same_bits(result, work(seed))


def test_threads_may_run_one_program():
    program, inputs = ringlet.compile(dense_model()), [{"x": noise(1, 4, seed=seed)} for seed in range(400)]
    with ThreadPoolExecutor(8) as pool:
        for each, result in zip(inputs, pool.map(program.run, inputs)):
            assert_same_bits(result, program.run(each))


def interrupted(stream, inputs, call):
    """Calls a function on another thread in the middle of a push, while that converts its input."""
    outcomes = []

    class Interrupting:
        def __array__(self, *_, **__):
            with ThreadPoolExecutor(1) as pool:
                outcomes.append(pool.submit(call).exception())
            return inputs["x"]

    return stream.push(Interrupting()), *outcomes


@pytest.mark.parametrize("method", ["step", "flush", "reset", "save"])
def test_a_second_thread_is_refused_and_changes_nothing(method):
    stream, inputs = CAUSAL.program.stream(), CAUSAL.inputs(960)
    result, failure = interrupted(stream, inputs, getattr(stream, method))
    assert isinstance(failure, RingletError)
    assert "another thread" in str(failure)
    assert_same_bits(result, CAUSAL.whole(inputs))


def test_closing_during_a_push_lets_it_finish():
    stream, inputs = CAUSAL.program.stream(), CAUSAL.inputs(960)
    result, failure = interrupted(stream, inputs, stream.close)
    assert failure is None
    assert_same_bits(result, CAUSAL.whole(inputs))


def test_racing_steps_either_happen_or_are_refused():
    stream, solo, start = CAUSAL.program.stream(), CAUSAL.program.stream(), threading.Barrier(4)

    def work(_):
        start.wait()
        done = 0
        for _ in range(300):
            try:
                stream.step()
                done += 1
            except RingletError as refusal:
                assert "another thread" in str(refusal)
        return done

    with ThreadPoolExecutor(4) as pool:
        for _ in range(sum(pool.map(work, range(4)))):
            solo.step()
    assert stream.save() == solo.save()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_goes_on_with_a_copy():
    stream, inputs = STATEFUL.program.stream(), STATEFUL.inputs(20)
    stream.push(STATEFUL.inputs(7, seed=1))
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, stream.push(inputs)["y"].tobytes())
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(child, 0)
    with open(reader, "rb") as pipe:
        assert pipe.read() == stream.push(inputs)["y"].tobytes()
