"""Random whole-sequence networks, streamed in ragged chunks, equal one offline call."""

import numpy as np
import pytest
from exactness import SIGNALS, assert_frames_close, in_float64, seeds, steady
from networks import assert_close, assert_same_bits, cut, session, streamed
from random_signal_networks import RandomNetwork

import ringlet

SEEDS = [*seeds(8, slow=16), 90]  # the last is a recurrence that reads its input through a division along time


def hop_of(program):
    with program.stream() as stream:
        return stream.inputs["x"].shape[2]


def compile_with_some_hop(model, random):
    try:
        return ringlet.compile(model, time={"x": 2}, hop=int(random.choice([1, 1, 2, 5, 12])))
    except ringlet.RingletError as refusal:
        assert "multiple of" in str(refusal)
        return ringlet.compile(model, time={"x": 2})


def assert_causal(model, run, x, random):
    """Changing the later input changes no bit before the first frame that it changes in float64."""
    is_later = np.arange(x.shape[2]) >= random.integers(x.shape[2])
    variants = [np.where(is_later, level * steady(random, x.shape), x) for level in (1, 1000, -1000)]
    exact, *others = (in_float64(model, {"x": signal})() for signal in (x, *variants))
    before, after = run(x), run(variants[1])
    for name in exact.keys() - {"last"}:
        is_changed = np.any([other[name] != exact[name] for other in others], axis=(0, 1, 2))
        if is_changed.any():
            first = is_changed.argmax()
            assert_same_bits({name: cut(after[name], 2, 0, first)}, {name: cut(before[name], 2, 0, first)})


@pytest.mark.parametrize("seed", SEEDS)
def test_stream_equals_offline(seed):
    network, random = RandomNetwork(seed), np.random.default_rng(seed)
    model = network.model()
    program, offline = compile_with_some_hop(model, random), session(model)
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}
    shortest, hop, stream = program.min_length, hop_of(program), program.stream()

    def run(x):
        """By hops, which must give the bits of any other chunks."""
        length = x.shape[2]
        stream.reset()
        by_hops = streamed(stream, {"x": x}, {"x": 2}, [*range(0, length, hop), length], axes)
        cuts = [0, *sorted(random.integers(0, length + 1, 2).tolist()), length]
        assert_same_bits(streamed(program.stream(), {"x": x}, {"x": 2}, cuts, axes), by_hops)
        return by_hops

    for more in 0, 1, 2, int(random.integers(3, 40)):
        x = steady(random, (1, network.channels, shortest + more))
        assert_close(run(x), offline({"x": x}), 1e-4)
    x = steady(random, (1, network.channels, shortest + 130 * hop + 1))  # long enough to be run in batches
    assert_frames_close(run(x), in_float64(model, {"x": x}), axes)
    shape = 1, network.channels, shortest + 4 * hop + 50
    for signal in SIGNALS:
        x = signal(random, shape)
        assert_frames_close(run(x), in_float64(model, {"x": x}), axes)
    assert_causal(model, run, steady(random, shape), random)
