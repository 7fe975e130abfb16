"""Random networks with attention, streamed in ragged chunks, equal one offline call."""

import numpy as np
import pytest
from exactness import SIGNALS, seeds
from networks import assert_close, assert_same_bits, session, streamed
from stream.random_attention_networks import TABLE, RandomAttentionNetwork

import ringlet

SLOW_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(1000, 1010)]


@pytest.mark.parametrize("seed", [*seeds(2), *SLOW_SEEDS])
def test_stream_equals_offline(seed):
    network, random = RandomAttentionNetwork(seed), np.random.default_rng(seed)
    model, longest = network.model(), TABLE - 10
    program, offline = ringlet.compile(model, time={"x": 2}, max_length=longest), session(model)
    stream, shortest = program.stream(), program.min_length
    lengths = shortest, shortest + 1, int(random.integers(shortest, longest)), longest, program.max_length or 700
    for length, signal in zip(lengths, SIGNALS, strict=True):
        inputs = {"x": signal(random, (1, network.channels, length)).clip(-3, 3)}
        stream.reset()
        by_frames = streamed(stream, inputs, {"x": 2}, range(length + 1), {"y": 2})
        assert_close(by_frames, offline(inputs), 1e-4)
        cuts = [0, *sorted(random.integers(0, length + 1, 2).tolist()), length]
        assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, cuts, {"y": 2}), by_frames)
