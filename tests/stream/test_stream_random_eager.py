"""Random networks give the same bits with `eager`, and give each frame as soon as the input settles it."""

import itertools

import numpy as np
import pytest
from exactness import in_float64, seeds, steady
from networks import assert_same_bits, streamed
from random_signal_networks import RandomNetwork

import ringlet

pytestmark = pytest.mark.slow


def settled_frames(model, x, random):
    """For each output, how many first frames are the same however the signal goes on, or if it ends here."""
    ended = in_float64(model, {"x": x})()
    counts = {name: value.shape[2] for name, value in ended.items() if name != "last"}
    for more, level in itertools.product((1, 2, 3, 5, 40), (1, 30, -30)):
        sequel = (
            level * np.abs(steady(random, (*x.shape[:2], more))) if level != 1 else steady(random, (*x.shape[:2], more))
        )
        continued = in_float64(model, {"x": np.concatenate([x, sequel], 2)})()
        for name, count in counts.items():
            count = min(count, continued[name].shape[2])
            is_changed = np.any(np.abs(continued[name][..., :count] - ended[name][..., :count]) > 1e-13, axis=(0, 1))
            counts[name] = int(is_changed.argmax()) if is_changed.any() else count
    return counts


@pytest.mark.parametrize("seed", seeds(2))
def test_eager_streams(seed):
    network, random = RandomNetwork(seed + 300), np.random.default_rng(seed)
    model = network.model()
    ordinary = ringlet.compile(model, time={"x": 2})
    hop = ordinary.stream().inputs["x"].shape[2] * int(random.choice([2, 5, 8]))
    ordinary, eager = (ringlet.compile(model, time={"x": 2}, hop=hop, eager=each) for each in (False, True))
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}

    for more in 0, 1, int(random.integers(2, 2 * hop)), 3 * hop + 20, 60 * hop + 1:
        x = steady(random, (1, network.channels, eager.min_length + more))
        length = x.shape[2]
        expected = streamed(ordinary.stream(), {"x": x}, {"x": 2}, [0, length], axes)
        for cuts in (
            [*range(min(length, 300)), length],
            [0, *sorted(random.integers(0, length + 1, 6).tolist()), length],
        ):
            assert_same_bits(streamed(eager.stream(), {"x": x}, {"x": 2}, cuts, axes), expected)

    # A stream waits for all that is read, even at a weight of 0 in a linear Resize, or by the Softmax of one channel.
    reads_in_vain = any(node.op_type in ("Resize", "Softmax") for node in model.graph.node)
    for length in eager.min_length + eager.startup_latency + random.integers(hop, 3 * hop, 3):
        if length % hop and not reads_in_vain:
            given = eager.stream().push(x[..., :length])
            for name, count in settled_frames(model, x[..., :length], random).items():
                assert given[name].shape[2] == count, name
