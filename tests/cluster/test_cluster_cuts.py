"""A signal that is cut into pieces gives the bits of one stream. Threads stand in for the cluster."""

import numpy as np
import pytest
from cluster_testing import command, filter_model, recordings, small_pieces  # noqa: F401
from exactness import seeds
from networks import Network, assert_close, assert_same_bits, noise, reference, stream_report, streamed
from stream.random_signal_networks import RandomNetwork

import ringlet

# ruff: noqa: F811

SEEDS = seeds(16)


def test_pieces_overlap_by_the_receptive_field(command, small_pieces):
    model, x = filter_model(), {"x": noise(1, 1, 100)}
    program = ringlet.compile(model, time={"x": 2})
    assert_close(joined := ringlet.cluster.stream(program, x), reference(model, x))
    assert_same_bits(joined, streamed(program.stream(), x, {"x": 2}, [0, 100], {"y": 2}))
    signals = [inputs["x"] for inputs in small_pieces]
    assert len(signals) > 10  # a field of 7 frames reaches 6 frames back from the first new one
    np.testing.assert_array_equal(np.dstack([signals[0], *(each[..., 6:] for each in signals[1:])]), x["x"])


def test_jobs_cuts_one_recording(command, small_pieces):
    filter_model()
    recordings(1, 300)
    command("run filter.onnx 0.wav -o whole.npz")
    assert not small_pieces
    command("compile filter.onnx --stream -o filter.ringlet")
    command("run filter.ringlet 0.wav -o cut.npz --jobs 2")
    assert len(small_pieces) > 10
    assert_same_bits(dict(np.load("cut.npz")), dict(np.load("whole.npz")))


def recurrent(net, x):
    return net.CumSum(x, 2, name="total")


def relative_to_the_first_frame(net, x):
    return net.Sub(x, net.Slice(x, [0], [1], [2]))


def counting(net, x):
    return net.Add(x, net.Cast(net.Range(0, net.Gather(net.Shape(x), 2), 1), to=1))


@pytest.mark.parametrize(
    ("layer", "reason"),
    [(recurrent, "'total'.* is recurrent"), (relative_to_the_first_frame, "first frames"), (counting, "counts frames")],
)
def test_a_model_that_never_forgets_is_not_cut(layer, reason):
    net = Network()
    program = ringlet.compile(net.model(y=layer(net, net.input("x", [1, 1, "time"]))), time={"x": 2})
    with pytest.raises(ringlet.RingletError, match=f"cannot be cut into pieces: .*{reason}"):
        ringlet.cluster.stream(program, {"x": noise(1, 1, 100)})


def test_the_command_runs_a_recurrent_model_whole_and_says_why(command):
    from cli.test_cli_support import ACCUMULATOR, accumulator_model

    accumulator_model()
    np.save("x", noise(1, 40))
    line = f"run {ACCUMULATOR} x.npy --constant gain=2"
    result = command(line, "--jobs", "2")
    assert "is recurrent" in result.err and result.out == command(line).out


def test_calls_with_a_window_a_control_a_queue_and_two_rates(small_pieces):
    net = Network()
    queue = net.Concat(net.input("queue", [1, 6]), net.input("slow", [1, 2]), axis=1)
    y = net.Mul(net.Add(queue, net.input("fast", [1, 8])), net.input("gain", [1]))
    model = net.model(y=y, kept=net.Slice(queue, [2], [8], [1]))
    time, sizes = {"fast": 1, "slow": 1}, {"hop": {"fast": 4, "slow": 2}, "window": {"fast": 8, "slow": 2}}
    program = ringlet.compile(model, time=time, states={"queue": "kept"}, **sizes)
    inputs, states = {"fast": noise(1, 202), "slow": noise(1, 101, seed=1), "gain": [3.0]}, {"queue": noise(1, 6)}
    joined = ringlet.cluster.stream(program, inputs, initial_states=states)
    assert_same_bits(joined, streamed(program.stream(states), inputs, time, [0, 202], {"y": 0}))
    assert len(small_pieces) > 10
    with pytest.raises(ringlet.RingletError, match=r"'slow' must have the shape \[1, time\]"):
        ringlet.cluster.stream(program, inputs | {"slow": noise(101)})
    with pytest.raises(ringlet.RingletError, match="do not fit their rates"):
        ringlet.cluster.stream(program, inputs | {"slow": noise(1, 50)})


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_join_to_the_same_bits(seed, small_pieces):
    network = RandomNetwork(seed)
    model = network.model()
    program = ringlet.compile(model, time={"x": 2})
    cuts, hop = stream_report(program)["cuts"], stream_report(program)["settings"]["hop"]["x"]
    if "refusal" in cuts:
        assert stream_report(program)["receptive_field"] is None, cuts["refusal"]
        return
    axes = {value.name: 0 if value.name == "last" else 2 for value in model.graph.output}
    steps = cuts["overlap"] + 6 * (cuts["shortest"] + cuts["multiple"])
    for length in (program.min_length, *range(steps * hop, steps * hop + 4), (steps + 1) * hop + hop // 2):
        x = {"x": noise(1, network.channels, length, seed=length)}
        assert_same_bits(ringlet.cluster.stream(program, x), streamed(program.stream(), x, {"x": 2}, [0, length], axes))
    assert len(small_pieces) > 20
