"""An If on data runs one branch."""

import numpy as np
import pytest
from networks import Network, assert_close, noise, reference, reference_per_call
from operator_testing import check, finished, given, model_of, reloaded, subgraph

import ringlet
from ringlet.emit import procedures
from ringlet.kernels.graph import multiply_adds


def either(net, condition, then, otherwise):
    """Each branch is a function of its network."""
    first, second = subgraph(net), subgraph(net)
    first.random = second.random = net.random
    branches = finished(first, then(first)), finished(second, otherwise(second))
    return net.If(condition, then_branch=branches[0], else_branch=branches[1])


def layers(net, x="x"):
    return net.MatMul(net.Tanh(net.MatMul(x, net.weights(48, 48))), net.weights(48, 48))


def recurrent(net):
    frames = net.Unsqueeze("x", [1])
    return net.Squeeze(net.RNN(frames, net.weights(1, 48, 48), net.weights(1, 48, 48), hidden_size=48), [1, 2])


def nested_branches():
    net = Network()
    inputs = given(net, x=noise(6, 48), rate=1, place=0)
    is_loud = net.Greater(net.ReduceSum("x", keepdims=0), 0.0)

    def quiet_or_loud(outer):
        shared = layers(outer)
        return either(outer, is_loud, lambda inner: layers(inner, shared), lambda inner: inner.Neg(shared))

    def picking(inner):
        return inner.Add(recurrent(inner), inner.Gather(layers(inner), inner.Abs("place")))

    return net, either(net, net.Equal("rate", 1), quiet_or_loud, picking), inputs


@pytest.mark.parametrize("threads", [1, 2])
def test_every_product_waits_for_its_conditions(threads, monkeypatch, tmp_path):
    seen, tasks_of = [], procedures.tasks_of
    monkeypatch.setattr(procedures, "tasks_of", lambda procedure: seen.append(procedure) or tasks_of(procedure))
    net, result, inputs = nested_branches()
    model = model_of(net, [result])
    model.doc_string = str(tmp_path)  # which keeps it out of the cache
    program = ringlet.compile(model, threads=threads)
    for rate, sign, place in [(1, 1, 99), (0, 1, 2), (1, -1, 99), (0, -1, -5), (1, 1, 0)]:
        inputs = {"x": inputs["x"] * sign, "rate": np.array(rate), "place": np.array(place)}
        assert_close(program.run(inputs), reference(model, inputs))
    products = [nest for nest in seen[0].nests if multiply_adds(nest.variables, nest.body)]
    assert {len(nest.tests) for nest in products} == {1, 2}


def test_a_stream_changes_branches_from_step_to_step():
    net = Network()
    net.input("x", [1, 48]), net.input("h", [1, 48])
    is_loud = net.Greater(net.ReduceSum("x", keepdims=0), 0.0)
    update = either(net, is_loud, lambda inner: layers(inner, inner.Add("x", "h")), lambda inner: layers(inner, "h"))
    model, states = net.model(y=net.Neg(update), hn=update), {"h": "hn"}
    x = noise(30, 48)
    wanted = reference_per_call(model, {"x": x, "h": 0 * x[:1]}, {"x": 0}, 1, states=states)
    program = ringlet.compile(model, time={"x": 0}, states=states)
    stream = program.stream()
    assert_close({"y": np.concatenate([stream.push(frame[None])["y"] for frame in x])}, wanted)
    assert_close(program.stream().push(x), wanted)


def test_branches_of_different_sizes_give_a_count(tmp_path):
    net = Network()
    inputs = given(net, x=np.abs(noise(6, 48)))
    is_loud = net.Greater(net.ReduceSum("x", keepdims=0), 0.0)
    result = either(net, is_loud, lambda inner: inner.Tile("x", [2, 1]), lambda inner: inner.Slice("x", [3], [8], [1]))
    results = [result, net.Softmax(result)]
    program = reloaded(check(net, results, inputs), tmp_path)
    for x in (-inputs["x"], inputs["x"]):
        assert_close(program.run({"x": x}), reference(model_of(net, results), {"x": x}))


def test_a_stream_learns_from_a_branch_which_lengths_it_can_take():
    net = Network()
    x, flag = net.input("x", [1, 1, "time"]), net.input("flag", [], bool)

    def with_skip(inner):
        halved = inner.Conv(x, inner.weights(1, 1, 2), strides=[2])
        return inner.Mul(inner.Add(inner.ConvTranspose(halved, inner.weights(1, 1, 2), strides=[2]), x), 2.0)

    model = net.model(y=either(net, flag, with_skip, lambda inner: inner.Neg(x)))
    inputs = {"x": noise(1, 1, 8), "flag": np.array(True)}
    assert_close(ringlet.compile(model, time={"x": 2}).stream().push(inputs), reference(model, inputs))


def test_a_damaged_weight_in_a_branch_is_not_blamed_on_its_condition():
    net = Network()
    inputs = given(net, x=noise(6, 48), flag=False)
    model = model_of(net, [either(net, "flag", layers, lambda inner: inner.Neg("x"))])
    then = next(attribute.g for attribute in model.graph.node[0].attribute if attribute.name == "then_branch")
    then.initializer[0].raw_data = b"short"
    with pytest.raises(ringlet.RingletError, match="does not fill its shape") as failure:
        ringlet.compile(model).run(inputs)
    assert "condition" not in str(failure.value)
