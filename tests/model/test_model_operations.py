"""Computational models with each kind of code, planned, run and streamed."""

import numpy as np
import pytest
import scipy.signal
import scipy.special
from networks import Network, assert_close, assert_same_bits, noise, reference, reference_per_call, streamed

import ringlet
from ringlet.native import targets, toolchain

CORRELATE = """
    fragment correlate(signal: f32[N], taps: f32[K]) -> (out: f32[N - K + 1]) {
        out[i] = sum(k < K, signal[i + k] * taps[k])
    }"""
DOUBLE = "fragment double(x: f32[N]) -> (y: f32[N]) { y[i] = 2 * x[i] }"
STATISTICS = "statistics(x: f32[N], floor: f32) -> (clipped: f32[N], above: i32)"
STATISTICS_SOURCE = """
#include <stdint.h>
int statistics(const float *x, const float *floor, float *clipped, int32_t *above, int64_t count) {
    *above = 0;
    for (int64_t i = 0; i < count; i++) {
        if (x[i] != x[i]) return 1;
        clipped[i] = x[i] > *floor ? x[i] : *floor;
        *above += x[i] > *floor;
    }
    return 0;
}
"""


def model_of(*operations):
    model = ringlet.Model()
    for operation in operations:
        model.add(*operation)
    return model


def filter_network():
    net = Network()
    return net.model(
        y=net.Tanh(net.Conv(net.input("x", [1, 2, "T"]), net.weights(3, 2, 3), net.weights(3), pads=[1, 1]))
    )


def stateful_network():
    net = Network()
    joined = net.Concat(net.input("cache", [1, 3, 5]), net.input("frame", [1, 3, 2]), axis=2)
    result = net.Conv(joined, net.weights(4, 3, 6), net.weights(4))
    return net.model(result=result, cache_out=net.Slice(joined, [2], [7], [2]))


def two_input_network():
    net = Network()
    return net.model(y=net.Add(net.input("a", [4]), net.input("b", [1])))


def test_alternatives_and_cycles_are_planned_by_cost():
    model = model_of(
        (lambda a, b: a + b, ["a", "b"], ["c"], 1, "add"),
        (lambda c, b: c - b, ["c", "b"], ["a"], 1, "subtract"),
        (lambda a, b: (a + b, a * b), ["a", "b"], ["c", "d"], 5, "both"),
    )
    assert [each.name for each in model.plan(["a", "b"], ["c"]).operations] == ["add"]
    assert model.plan(["a", "b"], ["c", "d"]).cost == 5
    assert ringlet.compile(model, ["c", "b"], ["d"]).run({"c": 7, "b": 3}) == {"d": 12}
    with pytest.raises(ringlet.NoPlanError, match="'b'"):
        ringlet.compile(model, ["a"], ["c"])


def test_costs_are_estimated_from_a_fragments_work():
    slow = "fragment slow(x: f32[N]) -> (y: f32[N]) { y[i] = sum(k < N, select(k == i, 2 * x[k], 0)) }"
    model = model_of((ringlet.fragment(slow), ["x"], ["y"]), (ringlet.fragment(DOUBLE), ["x"], ["y"]))
    assert [each.name for each in model.plan(["x"], ["y"]).operations] == ["double"]


def test_python_and_native_operations_mix_but_cannot_be_saved(tmp_path):
    model = model_of(
        (lambda x: x[::-1], ["x"], ["reversed"], 1, "reverse"),
        (ringlet.fragment(CORRELATE), ["reversed", "taps"], ["response"]),
        (ringlet.fragment(DOUBLE), ["response"], ["doubled"]),
        (np.argmax, ["doubled"], ["peak"]),
    )
    x, taps = noise(50), noise(7, seed=1)
    program = ringlet.compile(model, ["x"], ["peak", "response"], constants={"taps": taps})
    expected = np.correlate(x[::-1], taps)
    assert_close(program.run({"x": x}), {"peak": np.asarray(expected.argmax()), "response": expected})
    for refused in (lambda: program.save(tmp_path / "program"), program.stream):
        with pytest.raises(ringlet.RingletError, match="'reverse' calls Python"):
            refused()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "returned, message",
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: None, "must be a number"), (lambda: (1, 2), "2 values")],
)
def test_a_failing_python_function_is_named_and_leaves_the_program_usable(returned, message):
    program = ringlet.compile(model_of((lambda x: x + 1 if x else returned(), ["x"], ["y"], 1, "next")))
    with pytest.raises(ringlet.RingletError, match=f"'next'.*{message}"):
        program.run({"x": 0})
    assert program.run({"x": 1}) == {"y": 2}


def test_a_fragment_streams_with_a_control():
    model = model_of((ringlet.fragment(CORRELATE), ["trace", "sweep"], ["response"]))
    program = ringlet.compile(model, shapes={"sweep": [9]}, time={"trace": 0}, hop=16)
    inputs = {"trace": noise(3000), "sweep": noise(9, seed=1)}
    got = streamed(program.stream(), inputs, {"trace": 0}, [0, 5, 2900, 3000], {"response": 0})
    assert_close(got, {"response": np.correlate(*inputs.values())})
    assert (program.latency, program.min_length) == (8, 9)


def test_a_recurrence_in_the_notation_runs_and_streams():
    text = """fragment smooth(x: f32[T]) -> (y: f32[T]) {
        y[t] = x[t] + 0.9 * select(t > 0, y[t - 1], 0) - 0.2 * select(t > 1, y[t - 2], 0)
    }"""
    model, inputs = model_of((ringlet.fragment(text), ["x"], ["y"])), {"x": noise(700)}
    expected = {"y": scipy.signal.lfilter([1], [1, -0.9, 0.2], inputs["x"]).astype(np.float32)}
    assert_close(ringlet.compile(model).run(inputs), expected)
    for hop in (1, 8):
        assert_close(
            streamed(ringlet.compile(model, hop=hop).stream(), inputs, {"x": 0}, [0, 3, 700], {"y": 0}), expected
        )


@pytest.mark.parametrize("form", ["source", "library"])
def test_a_c_function_is_called_for_each_frame(form, tmp_path):
    library = tmp_path / "libstatistics.so"
    library.write_bytes(
        toolchain.shared_library({"code.c": STATISTICS_SOURCE}, targets.native(), ["-fvisibility=default"])
    )
    code = ringlet.c_function(STATISTICS, **{form: STATISTICS_SOURCE if form == "source" else library})
    model = model_of((code, ["x", "floor"], ["clipped", "above"]))
    options, x = {"constants": {"floor": 0.25}}, noise(200, 6)
    expected = {"clipped": np.maximum(x, 0.25), "above": (x > 0.25).sum(1, np.int32)}
    assert_same_bits(ringlet.compile(model, **options).run({"x": x}), expected)
    ringlet.compile(model, shapes={"x": [None, 6]}, time={"x": 0}, hop=3, **options).save(tmp_path / "saved")
    stream = ringlet.load(tmp_path / "saved").stream()
    assert_same_bits(streamed(stream, {"x": x}, {"x": 0}, [0, 4, 200], dict.fromkeys(expected, 0)), expected)
    stream.reset()
    with pytest.raises(ringlet.RingletError, match="C function"):
        stream.push({"x": x * np.nan})


def test_per_call_and_whole_sequence_networks_and_a_fragment_stream_as_one_program():
    model = ringlet.Model()
    model.add(filter_network(), ["x"], ["filtered"])
    model.add(stateful_network(), {"frame": "filtered"}, {"result": "mixed"}, join={"result": 2})
    model.add(
        ringlet.fragment("fragment total(x: f32[1, C, T]) -> (y: f32[T]) { y[t] = sum(c < C, x[0, c, t]) }"),
        ["mixed"],
        ["y"],
    )
    program = ringlet.compile(model, ["x"], ["y"])
    for length in (1, 12, 301):
        inputs = {"x": noise(1, 2, length)}
        calls = {"frame": reference(filter_network(), inputs)["y"], "cache": np.zeros((1, 3, 5), np.float32)}
        steps = reference_per_call(stateful_network(), calls, {"frame": 2}, 2, states={"cache": "cache_out"})["result"]
        expected = {"y": steps.sum((1, 2)).ravel()}
        assert_close(streamed(program.stream(), inputs, {"x": 2}, [0, length // 3, length], {"y": 0}), expected)
    assert_close(ringlet.compile(model, ["x"], ["y"]).run(inputs), expected)


def test_joined_calls_of_a_network_without_states_run_on_a_whole_signal():
    net, model, inputs = Network(), ringlet.Model(), {"x": noise(1, 12)}
    model.add(net.model(y=net.Softmax(net.input("frame", [1, 4]))), ["x"], ["y"], join={"y": 1})
    expected = scipy.special.softmax(inputs["x"].reshape(3, 4), axis=1).reshape(1, 12)
    assert_close(ringlet.compile(model).run(inputs), {"y": expected})


def test_a_network_in_a_model_starts_from_given_states():
    model = model_of((stateful_network(), {"frame": "x"}, {"result": "y"}))
    inputs, cache = {"x": noise(1, 3, 20)}, noise(1, 3, 5, seed=2)
    calls = {"frame": inputs["x"], "cache": cache}
    expected = reference_per_call(stateful_network(), calls, {"frame": 2}, 2, states={"cache": "cache_out"})
    stream = ringlet.compile(model, time={"x": 2}).stream({"cache": cache})
    assert_close(streamed(stream, inputs, {"x": 2}, [0, 20], {"y": 0}), {"y": expected["result"]})


def test_the_code_for_the_cpu_is_picked_from_one_per_device():
    model = model_of(
        ({"ascend": ringlet.fragment(DOUBLE), "cpu": lambda x: x + x}, ["x"], ["y"]),
        ({"ascend": ringlet.fragment(DOUBLE)}, ["y"], ["z"]),
    )
    assert ringlet.compile(model, ["x"], ["y"]).run({"x": 4}) == {"y": 8}
    with pytest.raises(ringlet.NoPlanError, match="no code for the CPU"):
        ringlet.compile(model, ["x"], ["z"])


def test_families():
    model = ringlet.Model()
    model.add(lambda a, b: a + b, ["F[n - 1]", "F[n - 2]"], ["F[n]"], name="next", each={"n": range(2, 11)})
    assert model.family("F")[:3] == ["F[1]", "F[0]", "F[2]"]
    assert [each.name for each in model.plan(["F[7]", "F[8]"], ["F[10]"]).operations] == ["next[9]", "next[10]"]
    assert ringlet.compile(model).run({"F[0]": 0, "F[1]": 1}) == {"F[10]": 55}


def test_one_model_gives_several_named_functions(tmp_path):
    model = model_of((ringlet.fragment(DOUBLE), ["a"], ["b"]), (ringlet.fragment(DOUBLE), ["b"], ["c"]))
    functions = {name: ringlet.compile(model, [name], ["c"], shapes={name: [3]}) for name in "ab"}
    ringlet.bundle(functions).save(tmp_path / "both")
    loaded = ringlet.load(tmp_path / "both")
    assert [loaded[name].run({name: [1.0, 2, 3]})["c"].tolist() for name in "ab"] == [[4, 8, 12], [2, 4, 6]]


@pytest.mark.parametrize(
    "operations, message",
    [
        ([(abs, ["x"], ["y"], 1, "same"), (abs, ["y"], ["z"], 1, "same")], "already has an operation 'same'"),
        ([(abs, ["x"], ["y", "y"])], "twice"),
        ([(abs, ["x"], ["y"], -1)], "`cost`"),
        ([(two_input_network(), {"a": "x"}, ["y"])], "nothing is connected to 'b'"),
        ([(3, ["x"], ["y"])], "not int"),
        ([(abs, [1], ["y"])], "`inputs`"),
        ([(ringlet.fragment(DOUBLE), ["x", "w"], ["y"])], "1 inputs"),
        (
            [(ringlet.fragment(DOUBLE), ["x"], ["w"]), (filter_network(), ["w"], ["y"], 1, "net")],
            "'net'.*'x' must be float32",
        ),
        (
            [
                (ringlet.fragment(DOUBLE), ["x"], ["w"]),
                (ringlet.fragment(DOUBLE.replace("f32", "i32")), ["w"], ["y"], 1, "whole"),
            ],
            "'whole'.*i32",
        ),
        ([(ringlet.fragment(DOUBLE.replace("x[i]", "x[i + 1]")), ["x"], ["y"], 1, "late")], "'late'.*line 1"),
        (
            [(ringlet.c_function("f(x: f32[N]) -> (y: f32[N])", "int f( {"), ["x"], ["y"], 1, "broken")],
            "(?s)'broken'.*error",
        ),
        (
            [(ringlet.c_function("f(x: f32[N]) -> (y: f32[N])", "int g;"), ["x"], ["y"], 1, "absent")],
            "'absent'.*define",
        ),
    ],
)
def test_refusals_name_the_operation(operations, message):
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(model_of(*operations)).run({"x": noise(4)})


def test_logarithms_are_exact_at_powers_and_argmax_takes_the_first_or_nan():
    text = """fragment f(x: f32[T, 4], w: f64[N]) -> (two: f32[T, 4], ten: f64[N], best: i32[T]) {
        two[t, k] = log2(x[t, k])
        ten[n] = log10(w[n])
        best[t] = argmax(k < 4, x[t, k])
    }"""
    x = np.float32([[2**29, 2**-31, 2**31, 2**31], [0, 1, np.nan, np.inf], [0, 0, 0, 0]])
    model = model_of((ringlet.fragment(text), ["x", "w"], ["two", "ten", "best"]))
    results = ringlet.compile(model).run({"x": x, "w": [1e3, 1e15, 1e-3]})
    np.testing.assert_array_equal(results["two"][:2], [[29, -31, 31, 31], [-np.inf, 0, np.nan, np.inf]])
    assert (results["ten"].tolist(), results["best"].tolist()) == ([3, 15, -3], [2, 2, 0])
    streaming = ringlet.compile(model, ["x"], ["best"], time={"x": 0}, constants={"w": [1.0]})
    assert streaming.stream().push({"x": x})["best"].tolist() == [2, 2, 0]


def test_indices_are_whole_numbers_within_the_limit():
    model = ringlet.Model()
    model.add(np.negative, ["a[i]"], ["b[i]"], each={"i": np.int64(2)})
    assert model.family("b") == ["b[0]", "b[1]"]
    for indices, words in (10**30, "limit"), ("ab", "counts or ranges"), ([0.5], "counts or ranges"):
        with pytest.raises(ringlet.RingletError, match=words):
            model.add(np.negative, ["a[i]"], ["c[i]"], each={"i": indices})
