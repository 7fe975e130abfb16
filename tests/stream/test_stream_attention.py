"""Attention streams from an offline export. Most masks are checked on the banded graph, which needs no C."""

from dataclasses import replace

import numpy as np
import pytest
from api.test_api_groups import assert_groups_equal_solos
from cli.test_cli_support import ringlet as command  # noqa: F401
from cli.test_cli_support import saved
from cluster.cluster_testing import small_pieces  # noqa: F401
from networks import Network, assert_close, assert_same_bits, noise, reference, session, stream_report, streamed
from onnx import TensorProto
from stream.random_attention_networks import FILLS, LEVELS, POSITIONS, TABLE, Attention, Mask, one_layer

import ringlet
from ringlet.api.job import Job
from ringlet.api.model import source_of
from ringlet.compiler import streams
from ringlet.kernels.evaluate import evaluate
from ringlet.options import checked_options

# ruff: noqa: F811

TIME = {"x": 1}
WINDOW = Mask(behind=5, ahead=2)


def planned(model, **options):
    return Job(source_of(model), checked_options(**{"time": TIME} | options)).stream_entry("main")


@pytest.fixture
def reach_of(monkeypatch):
    """Plans a stream, holds its banded graph against the reference, and gives the frames behind and ahead."""
    graphs, with_bands = [], streams.with_bands
    monkeypatch.setattr(streams, "with_bands", lambda *given: graphs.append(with_bands(*given)) or graphs[-1])

    def check(model, inputs_of=lambda length: {"x": noise(1, length, 8)}, **options):
        (reach,), offline = planned(model, max_length=TABLE, **options).reaches, session(model)
        for length in 1, 2, 13, TABLE:
            inputs = inputs_of(length)
            assert_close(evaluate(graphs[-1][0], inputs, length), offline(inputs))
        return reach.behind, reach.ahead

    return check


def masked_by(visible, level=-np.inf):
    """One layer under `visible(net, layer)`."""
    net = Network()
    layer = Attention(net, net.input("x", [1, "T", 8]))
    layer.visible = lambda _: visible(net, layer)
    return net.model(y=layer.output(Mask(level=level)))


def with_padding(name):
    net = Network()
    layer = Attention(net, net.input("x", [1, "T", 8]))
    if name == "attention_mask":
        real = net.Cast(net.input(name, [1, "T"], np.int64), to=TensorProto.BOOL)
    else:
        real = net.Less(layer.columns, net.input(name, [1], np.int64))
    return net.model(y=layer.output(replace(WINDOW, level=-1e4, fill="add"), padding=real))


@pytest.mark.parametrize(
    ("mask", "reach"),
    [
        (Mask(writing="trilu"), (None, 0)),
        (Mask(4, 1, writing="trilu"), (4, 1)),
        (Mask(writing="table"), (None, 0)),
        (Mask(4, 1, writing="table"), (4, 1)),
        (Mask(2, 0, chunk=4, writing="table"), (11, 3)),
        (Mask(2, 1, chunk=4), (11, 7)),
        (Mask(None, 0, chunk=4), (None, 3)),
        *((replace(WINDOW, fill=fill, level=level), (5, 2)) for fill, level in zip(FILLS, LEVELS[1:] + LEVELS)),
    ],
)
def test_masks(reach_of, mask, reach):
    assert reach_of(one_layer(mask)) == reach


@pytest.mark.slow
@pytest.mark.parametrize(
    ("positions", "behind"),
    [*((each, 5) for each in POSITIONS[1:]), ("shift", None), ("causal shift", None), ("causal shift", 0)],
)
def test_positions(reach_of, positions, behind):
    assert reach_of(one_layer(Mask(behind), positions, groups=1)) == (behind, 0)


def test_a_union_of_regions(reach_of):
    def causal_or_same_chunk(net, layer):
        same_chunk = net.Equal(net.Div(layer.rows, 4), net.Div(layer.columns, 4))
        return net.Or(net.LessOrEqual(layer.columns, layer.rows), same_chunk)

    assert reach_of(masked_by(causal_or_same_chunk)) == (None, 3)


def test_chunks_from_a_division_in_floats(reach_of):
    def same_chunk(net, layer):
        ratio = net.Div(layer.floats(layer.frames), 4.0)
        chunk = net.Cast(net.Mul(net.Floor(net.Abs(ratio)), net.Sign(ratio)), to=TensorProto.INT64)
        return net.Equal(net.Unsqueeze(chunk, [1]), chunk)

    assert reach_of(masked_by(same_chunk)) == (3, 3)


def test_chunks_whose_ends_are_clamped_to_the_signal(reach_of):
    def chunks(net, layer):
        start = net.Mul(net.Div(layer.rows, 4), 4)
        is_late = net.GreaterOrEqual(layer.columns, net.Min(net.Add(start, 4), layer.count))
        return net.And(net.GreaterOrEqual(layer.columns, net.Max(net.Sub(start, 4), 0)), net.Not(is_late))

    assert reach_of(masked_by(chunks)) == (7, 3)


def test_a_table_of_biases_with_another_window_in_each_head(reach_of):
    net = Network()
    layer = Attention(net, net.input("x", [1, "T", 8]))
    ahead = np.arange(TABLE) - np.arange(TABLE)[:, None]
    table = [-0.1 * abs(ahead) - 1e4 * ((ahead > 1) | (ahead < -behind)) for behind in (3, 6)]
    bias = net.Slice(np.float32(table), [0, 0], net.Concat(layer.size, layer.size, axis=0), [1, 2])
    queries, keys, values = (layer.split(layer.x, 2) for _ in range(3))
    attended = net.MatMul(net.Softmax(net.Add(layer.products(queries, keys), bias)), values)
    assert reach_of(net.model(y=layer.joined(attended))) == (6, 1)


def test_values_that_have_no_meaning_before_the_first_frame(reach_of):
    net = Network()
    layer = Attention(net, net.input("x", [1, "T", 8]))
    weights = layer.weights(
        layer.products(layer.split(layer.x, 2), layer.split(layer.x, 2)), layer.visible(WINDOW), WINDOW
    )
    assert reach_of(net.model(y=net.MatMul(weights, net.Sqrt(layer.floats(layer.rows))))) == (5, 2)


def test_the_attention_operator(reach_of):
    net = Network(opset=23)
    x = net.input("x", [1, "T", 8])
    shared = net.MatMul(x, net.weights(8, 4))
    assert reach_of(net.model(y=net.Attention(x, shared, shared, is_causal=1, q_num_heads=2, kv_num_heads=1))) == (
        None,
        0,
    )


def test_a_streamed_padding_mask(reach_of):
    def inputs_of(length):
        return {"x": noise(1, length, 8), "attention_mask": np.int64([np.arange(length) % 3 != 1])}

    assert reach_of(with_padding("attention_mask"), inputs_of, time={"x": 1, "attention_mask": 1}) == (5, 2)


def test_padding_that_hides_a_whole_row_fails_the_step():
    stream = ringlet.compile(with_padding("attention_mask"), time={"x": 1, "attention_mask": 1}).stream()
    stream.push({"x": noise(1, 20, 8), "attention_mask": np.ones((1, 20), np.int64)})
    with pytest.raises(ringlet.RingletError, match="padding mask hides all"):
        stream.push({"x": noise(1, 20, 8), "attention_mask": np.zeros((1, 20), np.int64)})


def cross_attention():
    """Each frame sees the last six of an input that runs twice as fast, and then all of a control."""
    net = Network()
    slow, fast = Attention(net, net.input("x", [1, "T", 8])), Attention(net, net.input("fast", [1, "S", 8]))
    behind = net.Sub(net.Add(net.Mul(slow.rows, 2), 1), fast.columns)
    scores = slow.products(slow.split(slow.x, 2), fast.split(fast.x, 2))
    weights = slow.weights(scores, net.And(net.GreaterOrEqual(behind, 0), net.Less(behind, 6)), Mask())
    queries, prompt = net.MatMul(weights, fast.split(fast.x, 2)), slow.split(net.input("prompt", [1, 3, 8]), 2)
    return net.model(y=slow.joined(net.MatMul(net.Softmax(slow.products(queries, prompt)), prompt)))


def test_cross_attention_to_a_faster_input_and_to_a_control(reach_of):
    def inputs_of(length):
        return {"x": noise(1, length, 8), "fast": noise(1, 2 * length, 8, seed=1), "prompt": noise(1, 3, 8, seed=2)}

    time = {"x": 1, "fast": 1}
    assert reach_of(cross_attention(), inputs_of, time=time, hop={"x": 1, "fast": 2}) == (4, 1)
    with pytest.raises(ringlet.RingletError, match="give `hop` a number for each input"):
        planned(cross_attention(), time=time)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: one_layer(Mask(ahead=None, writing="trilu")), "all later ones.*A causal mask would stream"),
        (lambda: one_layer(Mask(behind=4, ahead=None)), "all later ones.*A causal mask would stream"),
        (lambda: one_layer(Mask(level=-20.0)), "all later ones"),
        (lambda: one_layer(WINDOW, "causal shift"), "move with the signal's total length"),
        (lambda: one_layer(Mask(behind=4, ahead=-1, level=-1e4)), "hides all frames from some"),
        (lambda: one_layer(Mask(behind=-1, ahead=3, level=-1e4)), "hides all frames from some"),
        (
            lambda: masked_by(
                lambda net, layer: net.And(
                    net.LessOrEqual(layer.columns, layer.rows), net.Equal(net.Mod(layer.columns, 2), 1)
                ),
                -1e4,
            ),
            "hides all frames from some",
        ),
    ],
    ids=["no mask", "open future", "weak mask", "wrapping shift", "empty first row", "empty last row", "odd keys"],
)
def test_refusals(model, message):
    with pytest.raises(ringlet.RingletError, match=message):
        planned(model(), max_length=50)


def test_max_length_is_asked_for_or_inferred():
    with pytest.raises(ringlet.RingletError, match=r"at 64 bytes for each frame.*`max_length`"):
        planned(one_layer(Mask()))
    assert planned(one_layer(Mask(), "learned")).max_length == TABLE
    assert planned(one_layer(Mask(), "learned"), max_length=1000).max_length == TABLE
    assert planned(one_layer(WINDOW), max_length=1000).max_length is None


@pytest.mark.slow
def test_a_causal_stream_ends_at_max_length_and_can_be_saved():
    model, x = one_layer(Mask(), "rotary"), noise(1, 40, 8)
    program = ringlet.compile(model, time=TIME, max_length=40)
    first, second = program.stream(), program.stream()
    start = first.push(x[:, :25])["y"]
    with pytest.raises(ringlet.RingletError, match="40"):
        first.push(x[:, :16])
    second.restore(first.save())
    assert_close({"y": np.hstack([start, second.push(x[:, 25:])["y"]])}, reference(model, {"x": x}))
    with pytest.raises(ringlet.RingletError, match="cannot be cut"):
        ringlet.cluster.stream(program, {"x": x})


def test_a_step_attends_for_its_own_frame_only():
    width, window = 32, 64
    program = ringlet.compile(one_layer(Mask(window - 3, 2), heads=4, depth=8), time=TIME)
    report, cache_bytes = stream_report(program), 2 * window * width * 4
    assert report["multiply_adds"] <= 1.25 * (3 * width * width + 2 * window * width)
    assert cache_bytes <= report["state_bytes"] <= 5 * cache_bytes
    assert [each["cache_bytes"] for each in report["attention"]] == [cache_bytes]
    assert (program.latency, program.max_length, report["receptive_field"]) == (2, None, window)


@pytest.mark.slow
def test_the_stream_and_its_check_supply_a_length(command):
    model = saved(with_padding("x_lens"), "padded.onnx")
    explained = command("explain padded.onnx --time x=1").out
    assert "x_lens: the length of the signal" in explained
    assert ["5", "2", "512", "bytes"] in [line.split()[-4:] for line in explained.splitlines()]
    assert "matches" in command("check padded.onnx --time x=1").out
    program = ringlet.compile("padded.onnx", time=TIME)
    for length in 9, 3:
        inputs = {"x": noise(1, 9, 8), "x_lens": np.int64([length])}
        assert_close(program.run(inputs), reference(model, inputs), 1e-3)


@pytest.mark.slow
def test_check_makes_a_padding_mask_that_hides_nothing(command):
    saved(with_padding("attention_mask"), "padded.onnx")
    assert "matches" in command("check padded.onnx --time x=1 --time attention_mask=1 --steps 600").out


def test_a_long_call_makes_no_square(monkeypatch):
    model = one_layer(WINDOW, "alibi")
    monkeypatch.setattr(Job, "plain_binary", None)
    program, x = ringlet.compile(model), noise(1, 100_000, 8)
    y = program.run({"x": x})["y"]
    assert_close({"y": y[:, -90:]}, {"y": reference(model, {"x": x[:, -100:]})["y"][:, -90:]})


@pytest.mark.slow
@pytest.mark.parametrize("model", [one_layer(Mask(ahead=None)), one_layer(Mask()), with_padding("attention_mask")])
def test_a_long_call_that_no_stream_equals_runs_as_written(model):
    inputs = {"x": noise(1, 600, 8), "attention_mask": np.int64([np.arange(600) < 500])}
    inputs = {value.name: inputs[value.name] for value in model.graph.input}
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("mask", "positions"), [(WINDOW, "alibi"), (Mask(2, 1, chunk=3), "shift")])
def test_a_long_recording_is_cut(small_pieces, mask, positions):
    program, inputs = ringlet.compile(one_layer(mask, positions), time=TIME), {"x": noise(1, 200, 8)}
    whole = streamed(program.stream(), inputs, TIME, [0, 200], {"y": 1})
    assert_same_bits(ringlet.cluster.stream(program, inputs), whole)
    assert len(small_pieces) > 3


@pytest.mark.slow
@pytest.mark.parametrize("positions", ["rotary", "sinusoidal", "learned"])
def test_positions_from_the_start_forbid_cutting(positions):
    program = ringlet.compile(one_layer(WINDOW, positions), time=TIME)
    with pytest.raises(ringlet.RingletError, match="counts frames from the start"):
        ringlet.cluster.stream(program, {"x": noise(1, 50, 8)})


@pytest.mark.slow
@pytest.mark.parametrize("mask", [WINDOW, Mask(None, 0, chunk=2)])
def test_groups_and_threads(mask):
    model, inputs = one_layer(mask, "rotary", heads=4, depth=32), {"x": noise(1, 150, 128)}
    assert_groups_equal_solos(ringlet.compile(model, time=TIME, group=4, max_length=200), 5)
    shared = ringlet.compile(model, time=TIME, hop=16, threads=2, max_length=200)
    assert_close(streamed(shared.stream(), inputs, TIME, [0, 7, 150], {"y": 1}), reference(model, inputs), 1e-4)
