"""Key-value caches of per-call decoders: those that grow, and those of a fixed size that are written at a position."""

import numpy as np
import onnx.reference
import pytest
from networks import Network, assert_close, assert_same_bits, noise, reference, session, stream_report, streamed

import ringlet
from ringlet import RingletError
from ringlet.api.program import unbuilt
from ringlet.schedule.tasks import tasks_of

WIDTH, SIZE = 8, 256
STATES = {"past_key": "present_key", "past_value": "present_value"}
slow = pytest.mark.slow


def entry_of(model, **options):
    return unbuilt(model, **options).implementation.job.stream_entry("main")


def attended(net, queries, keys, values, hidden):
    scores = net.Where(hidden, -np.inf, net.MatMul(queries, net.Transpose(keys, perm=[0, 2, 1])))
    return net.MatMul(net.Softmax(scores), values)


def growing_decoder(positions, rows=40):
    """`positions` is how it finds its rows in a table of embeddings."""
    net = Network()
    x = net.input("x", [1, "time", WIDTH])
    pasts = [net.input(name, [1, "past", WIDTH]) for name in STATES]
    past = net.Squeeze(net.Shape(pasts[0], start=1, end=2))
    total = net.Add(past, net.Squeeze(net.Shape(x, start=1, end=2)))
    own, table = net.Range(past, total, 1), net.weights(rows, WIDTH)
    if positions == "slice":
        x = net.Add(x, net.Slice(table, net.Unsqueeze(past, [0]), net.Unsqueeze(total, [0])))
    elif positions:
        x = net.Add(x, net.Gather(table, own if positions == "range" else net.input(positions, [1, "time"], np.int64)))
    keys, values = (net.Concat(each, net.MatMul(x, net.weights(WIDTH, WIDTH)), axis=1) for each in pasts)
    hidden = net.Greater(net.Range(0, total, 1), net.Unsqueeze(own, [1]))
    if positions == "position_ids":
        hidden = net.Or(hidden, net.Equal(net.input("attention_mask", [1, "total"], np.int64), 0))
    return net.model(y=attended(net, x, keys, values, hidden), present_key=keys, present_value=values)


def offline(model, signal):
    """A causal decoder gives in one call what it gives frame by frame."""
    length, names = signal.shape[1], {value.name for value in model.graph.input}
    inputs = dict.fromkeys(STATES, noise(1, 0, WIDTH)) | {"x": signal}
    inputs |= {"position_ids": np.arange(length)[None], "attention_mask": np.ones((1, length), np.int64)}
    return reference(model, {name: value for name, value in inputs.items() if name in names})["y"]


@pytest.mark.parametrize("positions", ["slice", "range", "position_ids"])
def test_a_table_of_positions_bounds_the_stream(positions):
    model = growing_decoder(positions)
    assert entry_of(model, time={"x": 1}).max_length == 40
    assert entry_of(model, time={"x": 1}, max_length=1000).max_length == 40
    assert entry_of(model, time={"x": 1}, max_length=7).max_length == 7
    assert entry_of(model, time={"x": 1}, hop=3).max_length == 39


@pytest.mark.parametrize(
    ("positions", "hop"),
    [("position_ids", 1), pytest.param("slice", 4, marks=slow), pytest.param("range", 5, marks=slow)],
)
def test_a_growing_cache_gives_what_one_call_does(positions, hop):
    model, signal = growing_decoder(positions), noise(1, 40, WIDTH)
    program = ringlet.compile(model, hop=hop)
    got = streamed(program.stream(), {"x": signal}, {"x": 1}, [0, 1, 2, 39, 40], {"y": 0})
    assert_close({"y": got["y"].reshape(signal.shape)}, {"y": offline(model, signal)})
    assert_same_bits(got, streamed(program.stream(), {"x": signal}, {"x": 1}, range(41), {"y": 0}))
    supplied = stream_report(program)["supplied"].keys()
    assert supplied == ({"attention_mask", "position_ids"} if positions == "position_ids" else set())


@slow
def test_a_decoder_as_a_whole_sequence_starts_with_empty_caches():
    model, signal = growing_decoder("position_ids"), noise(1, 33, WIDTH)
    program = ringlet.compile(model, mode="sequence", time={"x": 1})
    got = streamed(program.stream(), {"x": signal}, {"x": 1}, [0, 1, 30, 33], {"y": 1})
    assert_close(got, {"y": offline(model, signal)})


@pytest.mark.parametrize("hop", [1, pytest.param(3, marks=slow)])
def test_caches_may_grow_at_different_rates(hop):
    net = Network()
    x = net.input("x", [1, "time", WIDTH])
    single = net.Concat(net.input("past_key", [1, "past", WIDTH]), x, axis=1)
    double = net.Concat(net.input("past_value", [1, "twice", WIDTH]), x, net.Sin(x), axis=1)
    y = net.Add(*(attended(net, x, cache, cache, np.False_) for cache in (single, double)))
    model, signal = net.model(y=y, present_key=single, present_value=double), noise(1, 12, WIDTH)

    run, states, expected = session(model), dict.fromkeys(STATES, noise(1, 0, WIDTH)), []
    for start in range(0, 12, hop):
        results = run(states | {"x": signal[:, start : start + hop]})
        states = {name: results[update] for name, update in STATES.items()}
        expected.append(results["y"])
    stream = ringlet.compile(model, hop=hop, max_length=12).stream()
    assert_close(streamed(stream, {"x": signal}, {"x": 1}, [0, 1, 4, 12], {"y": 0}), {"y": np.stack(expected)})


def test_without_a_bound_the_refusal_gives_the_cost_of_a_frame():
    with pytest.raises(RingletError, match=r"'past_key'.*grows.* 64 bytes for each frame.*`max_length`"):
        entry_of(growing_decoder(None), time={"x": 1})


def test_a_step_does_not_copy_the_cache():
    def stored(max_length):
        nests = entry_of(growing_decoder(None), time={"x": 1}, max_length=max_length).procedures["single"].nests
        return max(nest.usual_points(nest.variables) for nest in nests)

    assert stored(4096) == 4096  # the scores, and not the 8 times as many keys


@pytest.mark.parametrize("change", ["prepends", "decays"])
def test_a_state_that_grows_in_another_way_is_refused(change):
    net = Network()
    x, past = net.input("x", [1, "time", WIDTH]), net.input("past", [1, "past", WIDTH])
    parts = (x, past) if change == "prepends" else (net.Mul(past, 0.5), x)
    present = net.Concat(*parts, axis=1)
    with pytest.raises(RingletError, match="changes or moves the earlier entries"):
        entry_of(net.model(y=net.ReduceSum(present, [1]), present=present), states={"past": "present"}, max_length=9)


def static_decoder(operator, frames=1):
    net = Network(opset=24 if operator == "TensorScatter" else 18)
    x, start = net.input("x", [1, frames, WIDTH]), net.input("position", [1], np.int64)
    places = net.Add(start, np.arange(frames))

    def written(name):
        cache, new = net.input(name, [1, SIZE, WIDTH]), net.MatMul(x, net.weights(WIDTH, WIDTH))
        if operator == "TensorScatter":
            return net.TensorScatter(cache, new, start, axis=1)
        if operator == "ScatterND":
            return net.ScatterND(cache, net.Mul(net.Reshape(places, [1, -1, 1]), [0, 1]), new)
        return net.ScatterElements(cache, net.Expand(net.Unsqueeze(places, [1]), [1, frames, WIDTH]), new, axis=1)

    keys, values = map(written, STATES)
    y = attended(net, x, keys, values, net.Greater(np.arange(SIZE), net.Unsqueeze(places, [1])))
    return net.model(y=y, present_key=keys, present_value=values, next_position=net.Add(start, frames))


STATIC_STATES = STATES | {"position": "next_position"}


def called(model, signal, states, frames):
    run = session(model) if model.opset_import[0].version < 24 else _evaluated(model)
    results = []
    for start in range(0, signal.shape[1], frames):
        results.append(run(states | {"x": signal[:, start : start + frames]}))
        states = {name: results[-1][update] for name, update in STATIC_STATES.items()}
    return {"y": np.stack([result["y"] for result in results])}, states


def _evaluated(model):
    evaluator = onnx.reference.ReferenceEvaluator(model)
    return lambda inputs: dict(zip(evaluator.output_names, evaluator.run(None, inputs)))


@pytest.mark.parametrize("operator", ["ScatterElements", "ScatterND", "TensorScatter"])
def test_a_static_cache_is_written_in_place_and_read_up_to_the_position(operator):
    procedure = entry_of(static_decoder(operator, 2), time={"x": 1}, states=STATIC_STATES).procedures["single"]
    caches = [tensor for tensor in procedure.storage if tensor.name in STATES]
    nests = [nest for task in tasks_of(procedure) for nest in task.nests]
    assert all(nest.is_scatter for nest in nests if nest.output in caches)
    assert all(nest.limits for nest in nests if any(map(nest.reads_from, caches)))


@pytest.mark.parametrize(
    ("operator", "frames"),
    [("ScatterElements", 1), pytest.param("ScatterND", 3, marks=slow), pytest.param("TensorScatter", 2, marks=slow)],
)
def test_a_static_cache_from_any_position_to_its_end(operator, frames):
    model, signal = static_decoder(operator, frames), noise(1, 12, WIDTH)
    initial = {name: noise(1, SIZE, WIDTH, seed=seed) for seed, name in enumerate(STATES)}
    initial["position"] = np.array([SIZE - 12])
    expected, _ = called(model, signal, initial, frames)
    program = ringlet.compile(model, time={"x": 1}, states=STATIC_STATES, group=2)
    stream, other = program.stream(initial), program.stream()
    first = stream.push(signal[:, :6])
    other.restore(stream.save())
    together = program.push([stream, other], [signal[:, 6:]] * 2)
    for rest in together:
        assert_close({"y": np.concatenate([first["y"], rest["y"]])}, expected)
    with pytest.raises(RingletError, match="a cache is full"):
        stream.push(signal[:, :frames])


def test_a_static_cache_that_takes_an_input_as_it_is():
    net = Network()
    x, position = net.input("x", [1, 2]), net.input("position", [1, 1], np.int64)
    cache = net.ScatterND(net.input("cache", [3, 2]), position, net.Gather(x, [0]))
    model = net.model(y=net.ReduceSum(cache, [1], keepdims=0), written=cache, next=net.Add(position, 1))
    stream = ringlet.compile(model, time={"x": 0}, states={"cache": "written", "position": "next"}).stream()
    assert stream.push([[1.0, 2], [3, 4], [5, 6]])["y"].tolist() == [[3, 0, 0], [3, 7, 0], [3, 7, 11]]


def test_a_rolling_cache_follows_a_control_whose_result_is_also_an_output():
    net = Network()
    entry = net.Neg(net.input("control", [1]))
    rolled = net.Slice(net.Concat(net.input("cache", [2]), entry, axis=0), [1], [3])
    model = net.model(y=net.Add(rolled, net.input("x", [1])), entry=entry, rolled=rolled)
    stream = ringlet.compile(model, time={"x": 0}, states={"cache": "rolled"}).stream()
    results = [stream.push({"x": [0.0], "control": [value]})["y"].tolist() for value in (1.0, 2.0, 3.0)]
    assert results == [[[0, -1]], [[-1, -2]], [[-2, -3]]]


@slow
def test_a_mask_that_hides_everything_is_not_shortened():
    model, initial = static_decoder("ScatterElements"), dict.fromkeys(STATES, noise(1, SIZE, WIDTH))
    initial["position"] = np.array([-2])
    expected, _ = called(model, noise(1, 4, WIDTH), initial, 1)
    assert np.isnan(expected["y"][0]).all()
    assert_close(
        ringlet.compile(model, time={"x": 1}, states=STATIC_STATES).stream(initial).push(noise(1, 4, WIDTH)), expected
    )
