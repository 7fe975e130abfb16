"""What follows from a control alone is computed when the control changes, however it is changed."""

import functools

import numpy as np
import pytest
from networks import Network, assert_close, noise, session, stream_report

import ringlet
from ringlet.tools.stages import stage_text

WIDTH, MOST = 32, 40
FIRST, SECOND = noise(MOST, WIDTH, seed=1), noise(MOST, WIDTH, seed=2)


@functools.cache
def cross_attention():
    net = Network()
    x, memory = net.input("x", ["time", WIDTH]), net.input("memory", ["entries", WIDTH])
    keys, values = (net.Tanh(net.MatMul(memory, net.weights(WIDTH, WIDTH))) for _ in range(2))
    return net.model(y=net.MatMul(net.Softmax(net.MatMul(x, net.Transpose(keys))), values))


@functools.cache
def program(entries=MOST):
    return ringlet.compile(cross_attention(), time={"x": 0}, shapes={"memory": [entries, WIDTH]}, group=2)


def check(results, frames, memory):
    assert_close(results, session(cross_attention())({"x": frames, "memory": memory}))


def check_pushes(stream, memory):
    """By single steps and by batches, which have memories of their own."""
    for count in (1, 1, 700, 2, 700):
        check(stream.push(frames := noise(count, WIDTH)), frames, memory)


def test_a_step_leaves_out_the_projections_of_the_control():
    assert stream_report(program())["multiply_adds"] == 2 * MOST * WIDTH


def test_the_schedule_shows_which_tasks_wait_for_the_control():
    tasks = stage_text(program().implementation.job.stream_entry("main"), "schedule").split("task ")[1:]
    waiting = [task for task in tasks if "when a control has changed" in task]
    assert waiting == [task for task in tasks if "memory[" in task] and len(waiting) == 2


@pytest.mark.parametrize("entries", [MOST, range(1, MOST + 1)])
def test_a_push_a_reset_and_a_restore_each_bring_the_right_results(entries):
    short = SECOND[:7] if isinstance(entries, range) else SECOND
    stream = program(entries).stream()
    stream.push({"memory": short})
    check_pushes(stream, short)
    saved = stream.save()
    stream.push({"memory": FIRST})
    check_pushes(stream, FIRST)
    stream.reset()
    check_pushes(stream, FIRST)
    stream.restore(saved)
    check_pushes(stream, short)


def test_a_view_of_the_control_can_be_written_at_any_time():
    stream = program().stream()
    view = stream.inputs["memory"]
    for memory in (FIRST, SECOND, FIRST):
        view[...] = memory
        check_pushes(stream, memory)


def test_a_control_that_changes_in_a_group_holds_for_the_stream_alone():
    streams, frame = [program().stream() for _ in range(2)], noise(1, WIDTH)
    for stream in streams:
        stream.push({"x": frame, "memory": FIRST})
    for results in program().push(streams, [{"x": frame, "memory": SECOND}] * 2):
        check(results, frame, SECOND)
    check_pushes(streams[0], SECOND)


def test_a_fault_in_that_work_is_found_again_after_a_reset():
    net = Network()
    rows = net.Gather(net.weights(5, 128), net.input("row", [1], np.int64))
    model = net.model(y=net.Add(net.input("x", ["time", 128]), net.MatMul(rows, net.weights(128, 128))))
    stream = ringlet.compile(model, time={"x": 0}).stream()
    stream.push({"row": np.array([5])})
    for _ in range(2):
        with pytest.raises(ringlet.RingletError, match="out of range"):
            stream.push(noise(1, 128))
        stream.reset()
