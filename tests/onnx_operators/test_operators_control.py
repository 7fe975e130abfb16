"""If and Loop on data."""

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference, streamed
from onnx import TensorProto
from operator_testing import check, finished, given, model_of, reloaded, subgraph

import ringlet


def test_an_untaken_branch_cannot_fail_the_run(tmp_path):
    net = Network()
    inputs = given(net, x=noise(4), index=2, divisor=3, flag=True)
    then, otherwise = subgraph(net), subgraph(net)
    risky = (
        then.Gather("x", "index"),
        then.Div(12, "divisor"),
        then.ScatterND("x", then.Reshape("index", [1, 1]), [1.0]),
    )
    plain = otherwise.ReduceSum("x", keepdims=0), otherwise.Neg("divisor"), otherwise.Abs("x")
    results = net.If("flag", then_branch=finished(then, *risky), else_branch=finished(otherwise, *plain), outputs=3)
    skipped = inputs | {"flag": np.array(False), "index": np.array(99), "divisor": np.array(0)}
    program = reloaded(check(net, results, inputs, skipped), tmp_path)
    assert_close(program.run(skipped), reference(model_of(net, results), skipped))
    for name, problem in (("index", "out of range"), ("divisor", "zero")):
        with pytest.raises(ringlet.RingletError, match=problem):
            program.run(inputs | {name: skipped[name]})


def test_branches_of_different_shapes_are_specialised():
    net = Network()
    inputs = given(net, x=noise(4), flag=True)
    then, otherwise = subgraph(net), subgraph(net)
    branches = finished(then, then.Tile("x", [2])), finished(otherwise, otherwise.Neg("x"))
    result = net.If("flag", then_branch=branches[0], else_branch=branches[1])
    check(net, [result], inputs, inputs | {"flag": np.array(False)})


def summing_loop(net, count, outputs=2):
    """Adds rows of x until the sum passes a limit. Going on past the last row would be an error."""
    body = subgraph(net, number=np.int64, going=bool, total=np.float32)
    total = body.Add("total", body.Gather("x", "number"))
    going = body.Less(body.ReduceSum(total, keepdims=0), "limit")
    graph = finished(body, going, total, body.Neg(total))
    return net.Loop(count, "start", np.zeros(2, np.float32), body=graph, outputs=outputs)


@pytest.mark.parametrize("count", [3, 5000, ""])
def test_data_ends_a_loop(count, tmp_path):
    net = Network()
    inputs = given(net, x=np.abs(noise(8, 2)) + 1, limit=np.float32(12), start=True)
    results = summing_loop(net, count)
    program = reloaded(check(net, results, inputs), tmp_path)
    early = inputs | {"limit": np.array(1, np.float32)}
    assert_close(program.run(early), reference(model_of(net, results), early))
    total, rows = program.run(inputs | {"start": np.array(False)}).values()
    assert (total.tolist(), rows.shape) == ([0, 0], (0, 2))


def test_loops_that_grow_sort_or_fill_a_sequence():
    net = Network()
    inputs = given(net, x=noise(6))
    body = subgraph(net, number=np.int64, going=bool, grown=np.float32)
    grown = net.Loop(7, "", "x", body=finished(body, "going", body.Concat("grown", body.Sin("x"), axis=0)))
    body = subgraph(net, number=np.int64, going=bool, state=np.float32)
    ordered, _ = body.TopK(body.Cos(body.Mul("state", body.Cast("number", to=TensorProto.FLOAT))), [6], outputs=2)
    looped = net.Loop(6, True, "x", body=finished(body, "going", body.Add(ordered, "x"), ordered), outputs=2)
    parts = net.SequenceInsert(net.SplitToSequence("x", 2), net.Neg("x"), 1)
    check(net, [grown, *looped, net.ConcatFromSequence(net.SequenceErase(parts), axis=0)], inputs, tolerance=1e-4)


def test_a_loop_over_a_signal_and_a_branch_on_a_control_stream():
    net = Network()
    net.input("x", [1, 2, "time"])
    inputs = given(net, flag=True) | {"x": noise(1, 2, 40)}
    body = subgraph(net, number=np.int64, going=bool, signal=np.float32)
    smoothed = body.Tanh(body.Conv("signal", net.weights(2, 2, 3), pads=[1, 1]))
    looped = net.Loop(6, True, "x", body=finished(body, "going", smoothed))
    then, otherwise = subgraph(net), subgraph(net)
    branches = finished(then, then.Add(looped, "x")), finished(otherwise, otherwise.Neg("x"))
    model = net.model(y=net.If("flag", then_branch=branches[0], else_branch=branches[1]))
    program = ringlet.compile(model, time={"x": 2}, hop=4)
    for flag in (True, False):
        inputs["flag"] = np.array(flag)
        assert_close(streamed(program.stream(), inputs, {"x": 2}, [0, 7, 40], {"y": 2}), reference(model, inputs))
