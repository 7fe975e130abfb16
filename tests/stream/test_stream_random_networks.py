"""Random whole-sequence networks, streamed in ragged chunks, equal ONNX Runtime's one offline call."""

import os

import numpy as np
import pytest
from networks import assert_close, assert_same_bits, noise, session, streamed
from random_signal_networks import RandomNetwork

import ringlet

SEEDS = list(range(*map(int, os.environ.get("RINGLET_TEST_SEEDS", "0:30").split(":"))))
SEEDS += [90]  # a recurrence that reads its input through a division along time


def hop_of(program):
    with program.stream() as stream:
        return stream.inputs["x"].shape[2]


def compile_with_some_hop(model, random):
    try:
        return ringlet.compile(model, time={"x": 2}, hop=int(random.choice([1, 1, 2, 5, 12])))
    except ringlet.RingletError as refusal:
        assert "multiple of" in str(refusal)
        return ringlet.compile(model, time={"x": 2})


@pytest.mark.parametrize("seed", SEEDS)
def test_stream_equals_offline(seed):
    network, random = RandomNetwork(seed), np.random.default_rng(seed)
    model = network.model()
    program, offline = compile_with_some_hop(model, random), session(model)
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}
    shortest, hop, stream = program.min_length, hop_of(program), program.stream()
    for length in (
        shortest,
        shortest + 1,
        shortest + 2,
        shortest + int(random.integers(3, 40)),
        shortest + 130 * hop + 1,
    ):
        inputs = {"x": noise(1, network.channels, length, seed=length)}
        stream.reset()
        by_hops = streamed(stream, inputs, {"x": 2}, [*range(0, length, hop), length], axes)
        assert_close(by_hops, offline(inputs), 1e-4)
        cuts = [0, *sorted(random.integers(0, length + 1, 2).tolist()), length]
        assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, cuts, axes), by_hops)
