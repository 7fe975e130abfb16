"""Sizes that depend on data."""

import numpy as np
import pytest
from c.c_hosts import executable, run, saved
from networks import Network, assert_close, noise, reference
from onnx import TensorProto
from operator_testing import check, given, model_of, reloaded

import ringlet


def test_selections_in_a_saved_program(tmp_path):
    net = Network()
    inputs = given(net, x=np.round(noise(9, 3)), count=[2])
    results = [
        net.NonZero("x"),
        net.Compress("x", net.Greater(net.Gather("x", 0, axis=1), 0.0), axis=0),
        *net.TopK("x", "count", axis=0, outputs=2),
        *net.TopK(net.Cast("x", to=TensorProto.INT64), [2], largest=0, outputs=2),
        *net.Unique(net.Abs("x"), sorted=0, outputs=4),
        *net.Unique(net.Abs("x"), axis=0, outputs=4),
    ]
    program = reloaded(check(net, results, inputs), tmp_path)
    for x, count in ((np.round(noise(9, 3, seed=1)), 9), (np.zeros((9, 3), np.float32), 1)):
        inputs = {"x": x, "count": np.array([count])}
        assert_close(program.run(inputs), reference(model_of(net, results), inputs))
    with pytest.raises(ringlet.RingletError, match="out of range"):
        program.run(inputs | {"count": np.array([10])})


def test_a_detector_filters_suppresses_and_gathers():
    net = Network()
    boxes = np.abs(noise(40, 4)) + np.float32([0, 0, 1, 1])
    inputs = given(net, boxes=boxes, scores=noise(40, seed=1))
    chosen = net.Squeeze(net.Transpose(net.NonZero(net.Greater("scores", 0.0))), [1])
    boxes, scores = net.Gather("boxes", chosen), net.GatherND("scores", net.Reshape(chosen, [-1, 1]))
    kept = net.NonMaxSuppression(net.Unsqueeze(boxes, [0]), net.Unsqueeze(scores, [0, 1]), [30], [0.3])
    kept = net.Slice(net.Gather(kept, 2, axis=1), [1], [6])
    table = net.Concat(net.Gather(boxes, kept), net.Unsqueeze(net.Sigmoid(net.Gather(scores, kept)), [1]), axis=1)
    results = [
        table,
        net.Shape(table),
        net.Add(table, net.CastLike(3, table)),
        net.ReduceSum(table, [0]),
        net.ReduceMax(table, [1], keepdims=0),
        net.Softmax(net.MatMul(table, net.weights(5, 2))),
        net.Div(100, net.Add(chosen, net.Cast(net.Greater(scores, 0.0), to=TensorProto.INT64))),
    ]
    check(net, results, inputs, inputs | {"scores": noise(40, seed=2) - 1})


def test_an_index_past_the_count_fails_the_run():
    net = Network()
    inputs = given(net, x=np.float32([1, -2, 3, -4]), index=-1)
    program = check(net, [net.Gather(net.Compress("x", net.Greater("x", 0.0)), "index")], inputs)
    with pytest.raises(ringlet.RingletError, match="out of range"):
        program.run(inputs | {"index": np.array(2)})


def test_a_count_passes_through_operators_that_work_along_it(tmp_path):
    net = Network()
    inputs = given(net, x=noise(12))
    kept = net.Compress("x", net.Greater("x", 0.0))
    results = [
        net.Tile(kept, [2]),
        net.ReduceMean(kept),
        net.Slice(kept, [-2], [9]),
        net.CumSum(kept, 0, reverse=1),
        net.Pad(kept, [1, 2], mode="edge"),
        *net.TopK(kept, net.Min(net.Shape(kept), [3]), largest=0, outputs=2),
        net.Resize(net.Unsqueeze(kept, [0]), "", np.float32([1, 1.5]), mode="linear"),
    ]
    program = reloaded(ringlet.compile(model_of(net, results)), tmp_path)
    for x in (np.abs(inputs["x"]), inputs["x"], np.float32([-1] * 10 + [2, 1])):
        assert_close(program.run({"x": x}), reference(model_of(net, results), {"x": x}))


def test_what_needs_a_fixed_size_is_refused():
    net = Network()
    result = net.DFT(net.Unsqueeze(net.Cast(net.NonZero(net.input("x", [4])), to=1), [2]))
    with pytest.raises(ringlet.RingletError, match=r"DFT node.*depends on data.*`outputs`"):
        ringlet.compile(model_of(net, [result]))


def test_a_count_that_is_an_input_is_specialised_where_it_cannot_be_carried():
    net = Network()
    inputs = given(net, x=noise(7), count=[2])
    result = net.Tile(net.TopK("x", "count", outputs=2)[0], [2])
    check(net, [result], inputs, inputs | {"count": np.array([5])})


def test_a_c_host_is_told_the_size():
    net = Network()
    x = net.input("x", [4])
    program = saved(ringlet.compile(net.model(y=net.Compress(x, net.Greater(x, 0.0)))))
    host = executable("../onnx_operators/varying_host.c")
    assert run(host, program, "3", "-1", "0", "7").stdout.split() == [b"3", b"7"]
    assert run(host, program, "0", "-1", "0", "-7").stdout.split() == []
