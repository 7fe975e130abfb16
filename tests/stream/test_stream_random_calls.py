"""Random networks called once per hop on overlapping windows, with states and controls, equal those calls."""

import itertools

import numpy as np
import pytest
from exactness import SIGNALS, assert_frames_close, in_float64, seeds
from networks import assert_close, assert_same_bits, noise, reference_per_call, streamed
from random_call_networks import RandomCallNetwork
from random_signal_networks import RandomNetwork, Signal

import ringlet
from ringlet.tools.reference.calls import Convention, State

SEEDS = seeds(4)
SEEDS += [24, 103]  # these have reads that only their guards keep inside the window, which must not delay them
WINDOW = 120
STEPS = 60


@pytest.mark.parametrize("seed", SEEDS)
def test_stream_equals_the_calls(seed):
    network = RandomNetwork(seed + 5000)
    net, x, hop, history = network.net, network.source, network.pick(1, 6, 12, 60, WINDOW), network.between(1, 9)
    for _ in range(network.between(1, 3)):
        x = network.pick(*network.LAYERS)(network, x)
    state = {"state": noise(1, x.channels, history)}
    newest = net.Mul(net.Slice(x.name, [-network.between(1, 3)], [2**62], [2]), net.input("gain", [1]))
    joined = net.Concat(net.input("state", state["state"].shape), newest, axis=2)
    later = network.activation(Signal(net.Concat(joined, x.name, axis=2), x.channels))
    model = net.model(
        y=network.pick(*network.LAYERS[:8])(network, later).name, update=net.Slice(joined, [-history], [2**62], [2])
    )
    inputs = {"x": noise(1, network.channels, 70 * hop + hop // 2), "gain": np.float32([0.7])}
    program = ringlet.compile(model, time={"x": 2}, hop=hop, window=WINDOW, states={"state": "update"})
    assert program.latency == 0
    results = [
        streamed(program.stream(state), inputs, {"x": 2}, cuts, {"y": 0})
        for cuts in ([0, 5, 10**6], range(0, 72 * hop, hop))
    ]
    assert_close(
        results[0], reference_per_call(model, inputs | state, {"x": 2}, hop, WINDOW, {"state": "update"}), 1e-4
    )
    assert_same_bits(*results)


def pushed(program, network, x, controls, cuts):
    """Each push must answer all the hops that it completes. A saved copy of the stream takes over after each."""
    stream, hop, entries = program.stream(network.initial), network.hop, []
    for start, stop in itertools.pairwise(sorted({*cuts, *(step * hop for step in controls), x.shape[2]})):
        changed = controls.get(start / hop, {})
        entries.append(stream.push({"x": x[:, :, start:stop]} | changed)["y"])
        assert len(entries[-1]) == stop // hop - start // hop
        saved, stream = stream.save(), program.stream()
        stream.restore(saved)
    return {"y": np.concatenate([*entries, stream.flush()["y"]])}


@pytest.mark.parametrize("seed", seeds(4, slow=6))
def test_odd_states_and_changing_controls(seed):
    network, random = RandomCallNetwork(seed), np.random.default_rng(seed)
    model, hop, window = network.model(), network.hop, network.window
    states = {name: State(f"{name}_out", first.dtype, first.shape) for name, first in network.initial.items()}
    pairs = {name: state.update for name, state in states.items()}
    program = ringlet.compile(model, time={"x": 2}, hop=hop, window=window, states=pairs)
    assert program.latency == program.startup_latency == 0
    x = SIGNALS[seed % len(SIGNALS)](random, (1, network.channels, STEPS * hop + hop // 2))
    changes = [0, *random.integers(1, 8, 3).tolist()]  # and then a stretch that is long enough to be batched
    controls = {step: {name: draw() for name, draw in network.controls.items()} for step in changes}
    by_hops = pushed(program, network, x, controls, range(0, x.shape[2], hop))
    assert_same_bits(pushed(program, network, x, controls, random.integers(0, 9 * hop, 3).tolist()), by_hops)
    convention = Convention(["y"], {"x": 2}, {"x": hop}, {"x": window}, states)
    assert_frames_close(by_hops, in_float64(model, {"x": x} | network.initial, convention, controls), {"y": 0})
