"""Where a model can mean two things, the compiler refuses or warns, and does not guess."""

import warnings

import numpy as np
import onnx
import pytest
from networks import Network, assert_close, noise, reference_per_call, stream_report, streamed

import ringlet
from ringlet.api.program import unbuilt
from ringlet.cli.main import main

END = 2**63 - 1


def planned(model, **options):
    """The stream's entry, without generating its code."""
    return unbuilt(model, **options).implementation.job.stream_entry("main")


def decoder(frames=1):
    net = Network()
    cache = net.Concat(net.input("past_key_values.0.key", [1, "past", 4]), net.input("x", [1, frames, 4]), axis=1)
    return net.model(y=net.Slice(cache, [1], [END], [1]), **{"present.0.key": cache})


def summing_decoder(frames=1):
    net = Network()
    cache = net.Concat(net.input("past_key_values.0.key", [1, "past", 4]), net.input("x", [1, frames, 4]), axis=1)
    return net.model(y=net.ReduceSum(cache, [1]), **{"present.0.key": cache})


@pytest.mark.parametrize("frames", [1, 3, "T"])
def test_a_state_that_grows_needs_a_bound(frames):
    with pytest.raises(ringlet.RingletError, match=r"'past_key_values.0.key' \[1, past, 4\] grows.*`max_length`"):
        planned(summing_decoder(frames), time={"x": 1})


def test_an_output_that_grows_with_a_state_is_refused():
    with pytest.raises(ringlet.RingletError, match="the size of 'y' changes"):
        planned(decoder(), time={"x": 1}, max_length=8)


def test_a_state_that_grows_in_an_operation():
    model, x = ringlet.Model(), noise(1, 5, 4)
    model.add(summing_decoder(), {"x": "x"}, {"y": "y"})
    with pytest.raises(ringlet.RingletError, match=r"grows.*`max_length`"):
        planned(model, time={"x": 1})
    model = ringlet.Model()
    model.add(summing_decoder(), {"x": "x"}, {"y": "y"}, max_length=5)
    program = ringlet.compile(model, time={"x": 1})
    assert program.max_length == 5
    assert_close({"y": program.stream().push(x)["y"].reshape(x.shape)}, {"y": x.cumsum(1)})


def test_a_growing_state_whose_size_is_given_keeps_its_tail():
    program = ringlet.compile(decoder(), time={"x": 1}, shapes={"past_key_values.0.key": [1, 3, 4]})
    x = noise(1, 5, 4)
    np.testing.assert_array_equal(program.stream().push({"x": x})["y"][-1], x[:, -3:])


def test_the_length_of_a_rolling_cache_is_not_guessed():
    net = Network()
    joined = net.Concat(net.input("cache", ["batch", "past"]), net.input("x", ["batch", 1]), axis=1)
    model = net.model(y=net.ReduceSum(joined, [1]), cache_out=net.Slice(joined, [1], [END], [1]))
    with pytest.raises(ringlet.RingletError, match="any length along axis 1"):
        planned(model, time={"x": 1})
    assert planned(model, time={"x": 1}, shapes={"cache": [None, 5]}).states["cache"].shape == (1, 5)


def rolling(net, x):
    """The signal behind a memory of any length, and the memory's update."""
    memory = net.input("memory", [1, "remembered"])
    joined = net.Concat(memory, x, axis=1)
    return joined, net.Slice(joined, net.Neg(net.Shape(memory, start=1)), [END], [1])


@pytest.mark.parametrize("keeps_length", [True, False])
def test_the_length_of_a_delay_is_not_guessed_in_a_sequence(keeps_length):
    net = Network()
    joined, update = rolling(net, x := net.input("x", [1, "time"]))
    y = net.Slice(joined, [0], net.Shape(x, start=1), [1]) if keeps_length else net.Neg(joined)
    model = net.model(y=y, update=update)
    options = {"time": {"x": 1}, "states": {"memory": "update"}, "mode": "sequence"}
    with pytest.raises(ringlet.RingletError, match="any length along axis 1"):
        planned(model, **options)
    assert planned(model, **options, shapes={"memory": [1, 3]})


def test_the_length_of_a_rolling_cache_is_not_guessed_beside_one_that_grows():
    net = Network()
    joined, update = rolling(net, x := net.input("x", [1, 1]))
    present = net.Concat(net.input("past", [1, "length"]), x, axis=1)
    y = net.Add(net.ReduceSum(joined, [1]), net.ReduceSum(present, [1]))
    model = net.model(y=y, update=update, present=present)
    options = {"time": {"x": 1}, "states": {"memory": "update", "past": "present"}, "max_length": 8}
    with pytest.raises(ringlet.RingletError, match=r"'memory' .* any length along axis 1"):
        planned(model, **options)
    assert planned(model, **options, shapes={"memory": [1, 3]}).states["memory"].shape == (1, 3)


def test_an_open_batch_of_a_state_is_1_in_a_sequence():
    net = Network()
    y = net.Add(net.input("state", ["batch", 1]), net.input("x", ["batch", "time"]))
    model = net.model(y=y, update=net.Slice(y, [-1], [END], [1]))
    assert planned(model, time={"x": 1}, states={"state": "update"}, mode="sequence")


def test_positions_are_not_supplied_where_no_state_grows():
    net = Network()
    joined = net.Concat(net.input("cache", [1, "past"]), net.input("x", [1, 1]), axis=1)
    positions = net.Cast(net.input("position_ids", [1, 1], np.int64), to=1)
    model = net.model(y=net.Add(net.ReduceSum(joined, [1]), positions), cache_out=net.Slice(joined, [1], [END], [1]))
    with pytest.raises(ringlet.RingletError, match="does not grow, so the stream cannot supply 'position_ids'"):
        planned(model, time={"x": 1})
    assert "position_ids" in planned(model, time={"x": 1}, shapes={"cache": [1, 5]}).graph.inputs


def test_an_open_batch_is_not_growth():
    net = Network()
    total = net.Add(net.input("state", ["batch", 4]), net.input("x", ["batch", 4]))
    assert list(planned(net.model(y=net.Neg(total), new_state=total), time={"x": 1}).states) == ["state"]


def dense(net, x):
    return net.MatMul(x, net.weights(6, 2))


def normalised_dense(net, x):
    return dense(net, net.LayerNormalization(x, net.weights(6)))


def recurrent_policy(net, x):
    return net.RNN(net.Unsqueeze(x, [0]), net.weights(1, 3, 6), net.weights(1, 3, 3), hidden_size=3)


def filtered(net, x):
    return dense(net, net.Flatten(net.Conv(net.Unsqueeze(x, [1]), net.weights(2, 1, 4))))


def averaged(net, x):
    return net.ReduceMean(x)


def embedded_samples(net, x):
    embedded = net.MatMul(net.Unsqueeze(x, [2]), net.weights(1, 3))
    return net.ReduceMax(net.MatMul(embedded, net.weights(3, 3)), [1])


@pytest.mark.parametrize("layers", [dense, normalised_dense, recurrent_policy])
@pytest.mark.parametrize("rows", [1, "batch"])
def test_features_are_not_taken_for_time(layers, rows):
    net = Network()
    model = net.model(y=layers(net, net.input("obs", [rows, 6])))
    with pytest.raises(ringlet.RingletError, match="--time obs=0 gives each call new features"):
        planned(model, hop=1)
    assert planned(model, hop=1, window=1, time={"obs": 0}).settings["hop"] == {"obs": 1}


@pytest.mark.parametrize(
    "layers, options",
    [
        *((layers, {"hop": 1}) for layers in (filtered, averaged, embedded_samples)),
        *((dense, options) for options in ({"hop": 3}, {"hop": 6}, {"hop": 1, "window": 6})),
    ],
)
def test_samples_are_still_taken_for_time(layers, options):
    net = Network()
    assert planned(net.model(y=layers(net, net.input("x", [1, 6]))), **options).settings["time"] == {"x": 1}


@pytest.mark.parametrize("name", ["allowed", "state"])
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_state_has_the_type_of_its_update(name, is_declared):
    net = Network()
    scores = net.MatMul(net.input("obs", [1, 6]), net.weights(6, 3))
    kept = net.Mul(scores, net.Slice(net.input(name, [1, 3]), [0], [3], [1]))
    model = net.model(y=scores, new_state=net.Concat(net.Cast(kept, to=onnx.TensorProto.INT64), axis=1))
    model = onnx.shape_inference.infer_shapes(model) if is_declared else model
    assert planned(model, time={"obs": 0}).settings["states"] == {}


def test_a_mask_is_not_taken_for_a_packed_state():
    net = Network()
    x, mask = net.input("x", [1, 2]), net.input("action_masks", [1, 4])
    halves = [net.Mul(x, half) for half in net.Split(mask, axis=1, num_outputs=2, outputs=2)]
    with pytest.raises(ringlet.RingletError, match="may be a state"):
        planned(net.model(y=net.Neg(x), logits=net.Concat(*halves, axis=1)), time={"x": 0})


def test_a_counter_is_not_taken_for_a_control():
    net = Network()
    x, offset = net.input("x", [1, 2]), net.input("offset", [1], np.int64)
    with pytest.raises(ringlet.RingletError, match="'offset' may be a state"):
        planned(net.model(y=net.Neg(x), offset_out=net.Add(offset, [1])), time={"x": 0})


@pytest.mark.parametrize("wanted", ["x", "twice"])
def test_an_operation_cannot_update_its_input(wanted):
    model = ringlet.Model()
    model.add(lambda x, a: (x + a / x) / 2, ["x", "a"], ["x"], name="newton")
    model.add(lambda x: 2 * x, ["x"], ["twice"])
    with pytest.raises(ringlet.RingletError, match="'newton' both reads and writes 'x'"):
        ringlet.compile(model, ["x", "a"], [wanted])


def voice_detector(has_cache=False):
    net = Network()
    x, state, outputs = net.input("x", [1, 1, "samples"]), net.input("state", [1, 2, 1]), {}
    if has_cache:
        x = net.Concat(net.input("cache", [1, 1, 4]), x, axis=2)
        outputs["cache_out"] = net.Slice(x, [-4], [END], [2])
    level = net.Add(state, net.ReduceMax(net.Conv(x, net.weights(2, 1, 8), strides=[4], name="frames"), [2]))
    return net.model(y=net.Sigmoid(level), new_state=level, **outputs)


def exported_gru(frames, has_state=False):
    """Its length is frozen into a Reshape too."""
    net = Network()
    x = net.Transpose(net.input("x", [1, frames, 2]), perm=[1, 0, 2])
    first = net.input("h", [1, 1, 3]) if has_state else np.zeros((1, 1, 3), np.float32)
    weights = net.weights(1, 9, 2), net.weights(1, 9, 3)
    y, last = net.GRU(x, *weights, "", "", first, hidden_size=3, outputs=2, name="memory")
    return net.model(y=net.Reshape(y, [1, frames, 3]), hn=last)


def across_features():
    net = Network()
    x = net.Transpose(net.input("x", [1, 4, 5]), perm=[2, 1, 0])
    return net.model(y=net.RNN(x, net.weights(1, 3, 1), net.weights(1, 3, 3), hidden_size=3))


@pytest.mark.parametrize(
    "model, options, message",
    [
        (voice_detector(), {"hop": 16, "time": {"x": 2}}, "'frames' reads neighbouring frames.* --window 16"),
        (exported_gru(10), {"time": {"x": 1}}, "'memory' starts afresh in each call.* last 10 frames"),
        (exported_gru(10), {"time": {"x": 1}, "hop": 1}, "'memory' starts afresh"),
        (exported_gru(1), {"time": {"x": 1}}, "'memory' starts afresh.* last 1 frame of"),
    ],
)
def test_calls_that_lack_their_past_raise_a_warning(model, options, message):
    with pytest.warns(ringlet.RingletWarning, match=message):
        planned(model, **options)


@pytest.mark.parametrize(
    "model, options",
    [
        (voice_detector(), {"hop": 16, "window": 20, "time": {"x": 2}}),
        (voice_detector(has_cache=True), {"hop": 16, "time": {"x": 2}}),
        (exported_gru(10), {"time": {"x": 1}, "window": 10}),
        (exported_gru(10, has_state=True), {"time": {"x": 1}}),
        (across_features(), {"time": {"x": 1}}),
    ],
)
def test_calls_that_have_their_past_raise_none(model, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not planned(model, **options).warnings


def test_a_warning_comes_once_for_each_program_even_from_the_cache(tmp_path, capsys):
    for _ in range(2):
        with pytest.warns(ringlet.RingletWarning) as raised:
            ringlet.compile(exported_gru(10), time={"x": 1}).stream()
        assert [warning.filename for warning in raised] == [__file__]
    onnx.save(exported_gru(10), tmp_path / "gru.onnx")
    with pytest.raises(SystemExit):
        main(["explain", str(tmp_path / "gru.onnx"), "--time", "x=1"])
    assert capsys.readouterr().err.count("ringlet: warning: ") == 1


def test_an_operation_passes_its_warning_on():
    model = ringlet.Model()
    model.add(exported_gru(10), {"x": "x"}, {"y": "y"})
    with pytest.warns(ringlet.RingletWarning, match="starts afresh"):
        planned(model, time={"x": 1})


@pytest.mark.parametrize("hop, window, history", [(1, 4, 2), (8, 32, 5), (3, 7, 9)])
def test_a_state_cut_from_overlapping_windows_adds_no_latency(hop, window, history):
    net = Network()
    joined = net.Concat(net.input("s", [1, history]), net.input("x", [1, window]), axis=1)
    model = net.model(y=net.Mul(joined, net.input("gain", [1])), s_out=net.Slice(joined, [-history], [END], [1]))
    program = ringlet.compile(model, time={"x": 1}, hop=hop, window=window, states={"s": "s_out"})
    inputs, state = {"x": noise(1, 9 * hop), "gain": np.float32([2])}, {"s": noise(1, history, seed=1)}
    assert program.latency == 0
    assert_close(
        streamed(program.stream(state), inputs, {"x": 1}, [0, 9 * hop], {"y": 0}),
        reference_per_call(model, inputs | state, {"x": 1}, hop, window, {"s": "s_out"}),
    )
    assert [tensor["history"] for tensor in stream_report(program)["tensors"] if tensor["state"]] == [history]


def test_calls_that_cannot_share_frames_still_stream():
    net = Network()
    x = net.input("x", [1, 8])
    picked = net.GatherElements(x, net.ArgMax(x, axis=1), axis=1)
    model = net.model(y=net.Add(picked, net.input("state", [1, 1])), new_state=picked)
    program, inputs = ringlet.compile(model, time={"x": 1}, hop=2), {"x": noise(1, 30)}
    state = {"state": np.float32([[3]])}
    assert_close(
        streamed(program.stream(state), inputs, {"x": 1}, [0, 30], {"y": 0}),
        reference_per_call(model, inputs | state, {"x": 1}, 2, 8, {"state": "new_state"}),
    )
