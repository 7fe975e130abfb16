"""Sizes that vary from call to call: ranges that are given, and those that `run` picks."""

import pickle
import warnings

import numpy as np
import pytest
from api.varying_cases import encoder, encoder_file, encoder_inputs, ranged_encoder
from networks import Network, assert_close, assert_same_bits, noise, reference

import ringlet
from ringlet import RingletError
from ringlet.api.job import Job
from ringlet.errors import MisfitError


@pytest.fixture
def compiled_shapes(monkeypatch):
    """Those that `run` asks for, in order."""
    found, original = [], Job.plain_binary
    monkeypatch.setattr(Job, "plain_binary", lambda job, *given: found.append(given[0]) or original(job, *given))
    return found


def check(program, model, inputs):
    assert_close(program.run(inputs), reference(model, inputs))


def test_one_saved_program_serves_every_size_in_its_ranges(compiled_shapes):
    loaded = ringlet.load(encoder_file())
    random = np.random.default_rng(0)
    for sizes in [(3, 40, 19), (1, 1, 1), (3, 40, 1), *random.integers(1, (4, 41, 20), (12, 3))]:
        check(loaded, encoder(), encoder_inputs(*sizes))
        assert_same_bits(ranged_encoder().run(encoder_inputs(*sizes)), loaded.run(encoder_inputs(*sizes)))
    assert not compiled_shapes


def test_only_a_refusal_of_a_range_goes_unmentioned(monkeypatch):
    net, original = Network(), Job.plain_binary
    model = net.model(y=net.Neg(net.input("x", ["n"])))

    def run_two_sizes(failure):
        def without_ranges(job, shapes, values):
            if isinstance(shapes["x"][0], range):
                raise failure
            return original(job, shapes, values)

        monkeypatch.setattr(Job, "plain_binary", without_ranges)
        program = ringlet.compile(model)
        for size in (2, 3):
            check(program, model, {"x": noise(size)})

    with warnings.catch_warnings(action="error"):
        run_two_sizes(MisfitError("the sizes must be fixed"))
    with pytest.warns(ringlet.RingletWarning, match="the C compiler crashed"):
        run_two_sizes(RingletError("the C compiler crashed"))


def test_a_size_of_zero():
    results = ranged_encoder().run(encoder_inputs(2, 0, 5))
    assert_same_bits(results, {"weights": np.zeros((2, 0, 5), np.float32), "total": np.zeros((2, 8), np.float32)})


def test_results_are_the_callers_own():
    first = ranged_encoder().run(encoder_inputs(3, 40, 19))
    kept = {name: array.copy() for name, array in first.items()}
    second = ranged_encoder().run(encoder_inputs(2, 7, 3))
    assert_same_bits(first, kept)
    assert second["weights"].flags.c_contiguous and second["weights"].base is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (encoder_inputs(1, 41, 2), r"'ids' must have the shape \[1\.\.3, 0\.\.40\], not \[1, 41\]"),
        ({"memory": noise(0, 8)}, r"'memory' must have the shape \[1\.\.19, 8\], not \[0, 8\]"),
        ({"memory": noise(8)}, r"'memory' must have the shape \[1\.\.19, 8\], not \[8\]"),
        ({"mask": noise(2, 6)}, r"axis 1 of 'ids' and axis 1 of 'mask' are both 'tokens'.* not 5 and 6"),
    ],
)
def test_sizes_that_do_not_fit(changes, message):
    for program in ranged_encoder(), ringlet.load(encoder_file()):
        with pytest.raises(RingletError, match=message):
            program.run(encoder_inputs(2, 5, 3) | changes)
        check(program, encoder(), encoder_inputs(2, 5, 3))


def test_what_a_failed_call_left_behind_does_not_fail_a_shorter_one():
    bad = encoder_inputs(3, 40, 4)
    bad["ids"][:, 3:], bad["mask"][...], bad["memory"][...] = 1000, np.nan, np.nan
    with pytest.raises(RingletError, match="index is out of range"):
        ranged_encoder().run(bad)
    check(ranged_encoder(), encoder(), encoder_inputs(2, 3, 1))


@pytest.mark.slow
def test_a_program_with_ranges_can_be_pickled():
    check(pickle.loads(pickle.dumps(ranged_encoder())), encoder(), encoder_inputs(2, 9, 4))


@pytest.mark.parametrize("sizes", [range(1, 9, 2), range(5, 5), range(-1, 4), range(1, 1 << 40)])
def test_ranges_that_are_none(sizes):
    with pytest.raises(RingletError, match="`shapes` must be"):
        ringlet.compile(encoder(), shapes={"ids": [1, sizes]})


def test_run_picks_ranges_for_the_axes_that_have_differed(compiled_shapes):
    program = ringlet.compile(encoder())
    for tokens in (5, 9, 5, 1, 512, 77):
        check(program, encoder(), encoder_inputs(1, tokens, 3))
    assert [shapes["mask"] for shapes in compiled_shapes] == [(1, 5), (1, range(1, 513))]
    assert compiled_shapes[1]["memory"] == (3, 8)
    for tokens in (513, 2000, 6):
        check(program, encoder(), encoder_inputs(1, tokens, 3))
    assert [shapes["mask"] for shapes in compiled_shapes[2:]] == [(1, range(1, 4097))]


def sum_of_two(first, second):
    net = Network()
    return net.model(y=net.Add(net.input("a", [first]), net.input("b", [second])))


@pytest.mark.parametrize("names", [("n", "m"), pytest.param(("n", "n"), marks=pytest.mark.slow)])
def test_run_compiles_exact_shapes_where_a_range_assumes_too_much(names):
    model = sum_of_two(*names)
    program = ringlet.compile(model)
    for a, b in [(2, 2), (3, 3), (4, 1), (4, 1), (0, 0), (7, 7)]:
        inputs = {"a": noise(a), "b": noise(b, seed=1)}
        assert_same_bits(program.run(inputs), {"y": inputs["a"] + inputs["b"]})
    with pytest.raises(RingletError, match="do not match"):
        program.run({"a": noise(4), "b": noise(3)})


def test_sizes_that_the_model_cannot_combine_fail_a_call_with_given_ranges():
    program = ringlet.compile(sum_of_two("n", "m"), shapes={"a": [range(1, 9)], "b": [range(1, 9)]})
    with pytest.raises(RingletError, match="m and n must be equal"):
        program.run({"a": noise(4), "b": noise(3)})
    assert program.run({"a": [1.0, 2.0], "b": [3.0, 5.0]})["y"].tolist() == [4, 7]


@pytest.mark.slow
def test_run_tries_ranges_only_once_for_a_model_that_needs_fixed_sizes(compiled_shapes):
    net = Network()
    model = net.model(y=net.DFT(net.input("x", [1, "n", 2]), axis=1))
    program = ringlet.compile(model)
    for rows in (2, 3, 4):
        check(program, model, {"x": noise(1, rows, 2)})
    assert [shapes["x"][1] for shapes in compiled_shapes] == [2, range(1, 513), range(1, 5), 3, 4]


@pytest.mark.slow
def test_run_takes_tight_ranges_where_generous_ones_are_too_large(compiled_shapes):
    net = Network()
    model = net.model(y=net.Relu(net.input("x", [1, "a", "b", "c", "d"])))
    program = ringlet.compile(model)
    for size in (2, 3, 4):
        check(program, model, {"x": noise(1, size, size, size, size)})
    assert compiled_shapes[-1] == {"x": (1, *[range(1, 5)] * 4)}


def counting_model():
    net = Network()
    return net.model(y=net.Range(0, net.ReduceSum(net.input("x", [100], np.int64), keepdims=0), 1))


def test_a_size_from_data_past_the_capacity_that_was_set():
    program = ringlet.compile(counting_model(), capacity=100)
    with pytest.raises(RingletError, match=r"more than the capacity of 100.*--capacity"):
        program.run({"x": np.full(100, 2)})
    assert program.run({"x": np.full(100, 1)})["y"].tolist() == [*range(100)]


@pytest.mark.slow
def test_run_raises_a_capacity_that_nobody_set():
    program = ringlet.compile(counting_model())
    for each in (3, 900, 0, 2000):
        assert program.run({"x": np.full(100, each)})["y"].tolist() == [*range(100 * each)]
    with pytest.raises(RingletError, match="--capacity"):
        program.run({"x": np.full(100, 1 << 40)})
