"""Signals that go on and on, and results that no memory holds."""

import functools
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference
from stress.capped import Capped

import ringlet


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def push_more_than_2_to_the_32_frames():
    """The chunk repeats, so each one after the first must give the same frames."""
    net = Network()
    x = net.input("x", [1, 1, "time"])
    early = net.Conv(x, net.weights(1, 1, 2), net.weights(1), dilations=[37], pads=[37, 0], strides=[64])
    model = net.model(y=net.Conv(early, net.weights(1, 1, 3), pads=[1, 1]))
    stream, chunk = ringlet.compile(model, hop=16384).stream(), {"x": noise(1, 1, 1 << 17)}
    expected = reference(model, {"x": np.tile(chunk["x"], 3)})["y"]
    first, usual = stream.push(chunk)["y"], stream.push(chunk)["y"]
    before = resident_bytes()
    for _ in range(1 << 15):
        assert stream.push(chunk)["y"].tobytes() == usual.tobytes()
    assert resident_bytes() - before < 1 << 20
    assert_close({"y": np.concatenate([first, usual, usual, stream.flush()["y"]], 2)}, {"y": expected})


@pytest.mark.slow
def test_more_than_2_to_the_32_frames_really_go_through_in_flat_memory():
    """In a new interpreter, since the heap and threads that other tests leave behind move the resident size."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as interpreter:
        interpreter.submit(push_more_than_2_to_the_32_frames).result()


def widen(frames, **options):
    net = Network()
    program = ringlet.compile(net.model(y=net.Expand(net.input("x", ["time", 1]), [1, 1 << 20])), **options)
    return (program.stream().push if options else program.run)({"x": noise(frames, 1)})


@pytest.mark.parametrize("options", [{}, {"time": {"x": 0}}], ids=["run", "push"])
def test_a_result_too_large_for_memory(options):
    with Capped() as child, pytest.raises(ringlet.RingletError, match=r"not enough memory for .*'y'"):
        child(functools.partial(widen, 2000, **options))
