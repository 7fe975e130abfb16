"""Loops that count, in the forms that Keras, TensorFlow and TorchScript export."""

import numpy as np
import onnx
import pytest
from networks import Network, assert_close, noise, reference, streamed
from onnx import TensorProto, helper
from onnx_operators.operator_testing import check, finished, given, model_of, subgraph

import ringlet

FLOAT, INT32 = TensorProto.FLOAT, TensorProto.INT32


def length_of(net):
    return net.Gather(net.Shape("x"), 0)


def cell(net, body, frame):
    return body.Tanh(body.Add(frame, body.MatMul("state", net.weights(3, 3))))


def zeros_like_a_frame(net):
    return net.ReduceSum(net.ConstantOfShape(net.Shape("x")), [0], keepdims=0)


def keras(net, has_trip_count=True):
    """An int32 counter is compared, as a float, with a bound that is carried through."""
    body = subgraph(net, number=np.int64, going=bool, count=np.int32, state=np.float32, bound=np.int32)
    state, count = cell(net, body, body.Gather("x", "count")), body.Add("count", np.int32(1))
    going = body.Less(body.Cast(count, to=FLOAT), body.Cast("bound", to=FLOAT))
    graph, length = finished(body, going, count, state, "bound", state), length_of(net)
    carried = np.int32(0), zeros_like_a_frame(net), net.Cast(length, to=INT32)
    return net.Loop(length if has_trip_count else "", net.Less(0, length), *carried, body=graph, outputs=4)[-1]


def appending(net):
    """A sequence of frames goes in, and another is appended to."""
    frames = net.SplitToSequence("x", 1, keepdims=0)
    body = subgraph(net, number=np.int64, going=bool, state=np.float32)
    body.inputs.append(helper.make_tensor_sequence_value_info("states", FLOAT, None))
    state = cell(net, body, body.SequenceAt(frames, "number"))
    graph = finished(body, "going", state, body.SequenceInsert("states", state))
    _, states = net.Loop(net.SequenceLength(frames), True, noise(1, 3), net.SequenceEmpty(), body=graph, outputs=2)
    return net.ConcatFromSequence(states, axis=0)


def assigning(net):
    body = subgraph(net, number=np.int64, going=bool, state=np.float32, states=np.float32)
    state = cell(net, body, body.Gather("x", "number"))
    written = body.ScatterND("states", body.Reshape("number", [1]), state)
    graph, zeros = finished(body, "going", state, written), net.ConstantOfShape(net.Shape("x"))
    return net.Loop(length_of(net), True, noise(1, 3), zeros, body=graph, outputs=2)[1]


def growing(net):
    """It takes three frames in each step, two apart, while there are that many."""
    body = subgraph(net, number=np.int64, going=bool, start=np.int64, state=np.float32, states=np.float32)
    bounds = [body.Reshape(body.Add("start", offset), [1]) for offset in (0, 3)]
    state = cell(net, body, body.ReduceMax(body.Slice("x", *bounds), [0], keepdims=0))
    start = body.Add("start", 2)
    going = body.Not(body.Greater(body.Add(start, 3), length_of(net)))
    graph = finished(body, going, start, state, body.Concat("states", state, axis=0))
    return net.Loop("", True, 0, noise(1, 3), noise(2, 3), body=graph, outputs=3)[2]


LAYERS = {
    "keras": keras,
    "no trip count": lambda net: keras(net, has_trip_count=False),
    "appending": appending,
    "assigning": assigning,
    "growing": growing,
}


def model_with(layers):
    net = Network()
    net.input("x", ["time", 1, 3])
    return net.model(**{name: layer(net) for name, layer in layers.items()})


def test_counted_loops_run_without_being_unrolled():
    model, inputs = model_with(LAYERS), {"x": noise(3000, 1, 3)}
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs), 1e-4)


def test_counted_loops_stream():
    model = model_with(LAYERS)
    program = ringlet.compile(model, time={"x": 0})
    for length in (program.min_length, 40, 41):
        inputs = {"x": noise(length, 1, 3)}
        got = streamed(program.stream(), inputs, {"x": 0}, [0, 2, length], dict.fromkeys(LAYERS, 0))
        assert_close(got, reference(model, inputs))


def test_counters_end_at_their_value_however_the_loop_ends():
    """One counter falls, one depends on the iteration's number and so is none, and data may end the loop."""
    net = Network()
    inputs = given(net, x=np.abs(noise(100)), limit=np.float32(1000))
    body = subgraph(net, number=np.int64, going=bool, falling=np.int64, summed=np.int64, total=np.float32)
    falling, total = body.Sub("falling", 3), body.Add("total", body.Gather("x", "falling"))
    going = body.And(body.Less(4, falling), body.Less(total, "limit"))
    graph = finished(body, going, falling, body.Add("summed", "number"), total, total)
    results = net.Loop("", True, 99, 0, np.float32(0), body=graph, outputs=4)
    check(net, results, inputs, inputs | {"limit": np.array(5, np.float32)})


def test_a_loop_may_read_what_it_has_filled():
    net = Network()
    inputs = given(net, x=noise(9))
    body = subgraph(net, number=np.int64, going=bool, filled=np.float32)
    total = body.Add(body.Gather("filled", body.Sub("number", 1)), body.Gather("x", "number"))
    graph = finished(body, "going", body.ScatterND("filled", body.Reshape("number", [1]), total))
    check(net, [net.Loop(9, True, "x", body=graph)], inputs)


def test_a_condition_on_the_length_that_is_no_count_is_refused():
    net = Network()
    net.input("x", ["time"])
    body = subgraph(net, number=np.int64, going=bool)
    graph = finished(body, body.Less(body.Mul("number", "number"), length_of(net)), body.Gather("x", "number"))
    with pytest.raises(ringlet.RingletError, match="not a plain comparison with a counter"):
        ringlet.compile(model_of(net, [net.Loop("", True, body=graph)]), time={"x": 0})


def test_a_fault_while_lowering_is_not_blamed_on_the_model(monkeypatch):
    monkeypatch.setattr("ringlet.operators.arithmetic.unary", None)
    model = onnx.parser.parse_model('<opset_import: ["": 18]> faulty (float[7] x) => (float[7] y) { y = Atanh(x) }')
    with pytest.raises(TypeError) as fault:
        ringlet.compile(model)
    assert "a fault in Ringlet, not in the model, at Atanh node 'y'" in fault.value.__notes__[0]


def random_loop(net, random):
    """A counter with any start and step, under any comparison, with or without a trip count."""
    dtype = [np.int32, np.int64][random.integers(2)]
    start, step = int(random.integers(0, 30)), int(random.choice([-3, -1, 1, 2, 5]))
    bound = dtype(start + step * random.integers(-1, 14) + random.integers(-1, 2))
    body = subgraph(net, number=np.int64, going=bool, count=dtype, state=np.float32)
    count = body.Add("count", dtype(step))
    state = cell(net, body, body.Gather("x", "count"))
    sides = [str(random.choice(["count", count])), bound][:: 1 if step > 0 else -1]
    sides = [body.Cast(side, to=FLOAT) for side in sides] if random.integers(2) else sides
    tests = (body.Less, body.LessOrEqual, lambda *pair: body.Not(body.Greater(*pair)), lambda a, b: body.Greater(b, a))
    going = tests[random.integers(4)](*sides)
    if random.random() < 0.3:
        going = body.And(going, body.Less(body.ReduceSum(state, keepdims=0), 2.0))
    trips = int(random.integers(1, 20)) if random.integers(2) else ""
    graph = finished(body, going, count, state, body.Neg(state))
    return net.Loop(trips, True, dtype(start), noise(1, 3), body=graph, outputs=3)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_random_counted_loops(seed):
    net, random = Network(seed), np.random.default_rng(seed)
    inputs = given(net, x=noise(120, 1, 3))
    check(net, [name for _ in range(5) for name in random_loop(net, random)], inputs, tolerance=1e-4)
