"""Work that a model states twice is done once, and work that only looks alike is kept apart."""

import numpy as np
import pytest
from networks import (
    Network,
    assert_close,
    noise,
    plain_report,
    reference,
    reference_per_call,
    stream_report,
    streamed,
)

import ringlet
from ringlet.api.program import unbuilt
from ringlet.codegen.weights import Weights
from ringlet.emit import build
from ringlet.native.targets import TARGETS


def checked_report(model, inputs):
    program = ringlet.compile(model)
    assert_close(program.run(inputs), reference(model, inputs))
    return plain_report(program, inputs)


def test_equal_products_are_computed_once_and_mirrored_ones_twice():
    net = Network()
    left, right = net.input("a", [8, 8]), net.input("b", [8, 8])
    products = net.MatMul(left, right), net.MatMul(left, right), net.MatMul(right, left)
    model = net.model(**{f"y{number}": net.Add(each, number + 1.0) for number, each in enumerate(products)})
    assert checked_report(model, {"a": noise(8, 8), "b": noise(8, 8, seed=1)})["multiply_adds"] == 2 * 8**3


def test_a_sum_under_an_activation_stays_one_where_padding_splits_it():
    net = Network()
    spread = net.ConvTranspose(net.input("x", [1, 8, 20]), net.weights(8, 4, 5), strides=[2], pads=[2, 2])
    plain, rectified = net.model(y=spread), net.model(y=net.PRelu(spread, net.weights(4, 1)))
    counts = [checked_report(model, {"x": noise(1, 8, 20)})["multiply_adds"] for model in (plain, rectified)]
    assert counts[0] == counts[1]


def test_layers_of_one_form_keep_their_own_weights_and_numbers():
    net = Network()
    value, shared = net.input("x", [5, 24]), net.weights(24, 24)
    for weights, factor in (shared, 2.0), (net.weights(24, 24), 2.0), (shared, 0.5), (shared, -0.5), (shared, 2.0):
        value = net.Tanh(net.Mul(net.MatMul(value, weights), factor))
    assert checked_report(net.model(y=value), {"x": noise(5, 24)})["multiply_adds"] == 5 * 5 * 24 * 24


@pytest.mark.parametrize("hop", [1, 3])
@pytest.mark.parametrize("is_kept_alike", [True, False])
def test_a_cache_with_its_new_entries_is_read_from_the_ring(hop, is_kept_alike):
    net = Network()
    new, past = net.Tanh(net.input("x", [hop, 16])), net.input("past", [7, 16])
    joined = net.Concat(past, new, axis=0)
    kept = joined if is_kept_alike else net.Concat(past, net.Neg(new), axis=0)
    scores = net.MatMul(new, net.Transpose(joined))
    model = net.model(y=net.MatMul(scores, joined), present=net.Slice(kept, [hop], [7 + hop], [0]))
    options = {"time": {"x": 0}, "hop": hop, "states": {"past": "present"}}
    program, signal, first = ringlet.compile(model, **options), noise(12 * hop, 16), noise(7, 16, seed=1)
    got = streamed(program.stream({"past": first}), {"x": signal}, {"x": 0}, [0, 2, 12 * hop], {"y": 0})
    assert_close(got, reference_per_call(model, {"x": signal, "past": first}, **options))
    statements = [statement for task in stream_report(program)["tasks"] for statement in task["statements"]]
    assert any(statement.startswith(joined) for statement in statements) != is_kept_alike


def test_the_last_rows_of_a_large_product_that_varies_take_a_shorter_tile():
    net = Network()
    model = net.model(y=net.MatMul(net.input("x", ["n", 384]), net.weights(384, 192)))
    program = ringlet.compile(model, shapes={"x": [range(1, 49), 384]})
    longest = program.run({"x": noise(48, 384)})
    assert_close(longest, reference(model, {"x": noise(48, 384)}))
    for rows in range(1, 48):
        signal = noise(48, 384)[:rows]
        program.run({"x": -noise(48, 384)})  # so that a row which is left out shows
        np.testing.assert_array_equal(program.run({"x": signal})["y"], longest["y"][:rows])


@pytest.mark.parametrize(("target", "rows"), [("x86-64-avx2", 6), ("x86-64-avx512", 8)])
def test_a_product_that_varies_uses_each_weight_for_many_rows(target, rows):
    net = Network()
    model = net.model(y=net.MatMul(net.input("x", ["n", 384]), net.weights(384, 384)))
    job = unbuilt(model, shapes={"x": [range(1, 513), 384]}, target=target).implementation.job
    entry = job.plain_entry("main", job.interface.required_shapes(), {})
    ((_, procedures),) = build.generate([entry], TARGETS[target], Weights())
    assert f"{rows} rows of 512" in str(procedures["single"].tasks)
