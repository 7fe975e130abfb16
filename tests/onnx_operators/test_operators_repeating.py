"""Loops that stop when their condition does, against ONNX Runtime."""

import _thread
import threading

import numpy as np
import onnx.parser
import pytest
from networks import assert_close, assert_same_bits, noise, reference, reference_per_call, streamed
from onnx_operators.operator_testing import reloaded

import ringlet
from ringlet.api.model import source_of
from ringlet.compiler.interface import Interface
from ringlet.kernels import repeat
from ringlet.kernels.evaluate import evaluate
from ringlet.options import checked_options


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> test {text}')


def roots(bound='""', size=9, stacks=True):
    """Heron's method, with a counter and each iteration's error."""
    return parsed(f"""(float[{size}] a) => (float[{size}] x, int64 steps {", float[N] errors" * stacks})
        <int64 many = {{1000000000}}, bool yes = {{1}}, int64 zero = {{0}}, int64 one = {{1}}, float two = {{2}},
         float small = {{0.001}}> {{
        x, steps {", errors" * stacks} = Loop({bound}, yes, a, zero) <body = each
            (int64 i, bool c, float[{size}] u, int64 n) => (bool d, float[{size}] v, int64 m {", float e" * stacks}) {{
            q = Div(a, u) s = Add(u, q) v = Div(s, two) m = Add(n, one)
            change = Sub(v, u) e = ReduceL1<keepdims = 0>(change) d = Greater(e, small) }}> }}""")


def positive(size, scale):
    return {"a": np.abs(noise(size)) * np.float32(scale) + 1}


@pytest.mark.parametrize("bound", ['""', "many"])
def test_a_loop_stops_when_its_condition_does(bound, tmp_path):
    model = roots(bound, "T")
    program = reloaded(ringlet.compile(model, shapes={"a": [range(1, 70)]}), tmp_path)
    for inputs in (positive(1, 0), positive(9, 3), positive(69, 500), positive(20, 10)):
        assert_close(program.run(inputs), reference(model, inputs))


def test_the_evaluator_runs_loops():
    interface, inputs = Interface(source_of(roots()), checked_options()), positive(9, 30)
    graph, _ = interface.graph({"a": interface.tensor("a", [9])}, interface.outputs)
    assert_close(evaluate(graph, inputs), reference(roots(), inputs))


def test_results_past_the_capacity_fail_the_run():
    program, inputs = ringlet.compile(roots(), capacity=4), {"a": np.full(9, 2, np.float32)}
    with pytest.raises(ringlet.RingletError, match="larger `capacity`"):
        program.run(positive(9, 500))
    assert program.run(inputs)["errors"].shape == (4,)


def test_each_call_of_a_stream_has_its_own_number_of_iterations():
    model = roots(stacks=False)
    inputs = {"a": positive(9 * 40, 1)["a"] * np.repeat(np.float32([1, 300, 5, 40] * 10), 9)}
    program, axes = ringlet.compile(model, time={"a": 0}, states={}, group=2), {"x": 0, "steps": 0}
    whole = streamed(program.stream(), inputs, {"a": 0}, [0, 360], axes)
    assert_close(whole, reference_per_call(model, inputs, {"a": 0}, 9))
    assert_same_bits(streamed(program.stream(), inputs, {"a": 0}, range(0, 361, 6), axes), whole)
    first, second = program.push([program.stream(), program.stream()], [inputs["a"][:90], inputs["a"][9:99]])
    assert_same_bits(first, {name: values[:10] for name, values in whole.items()})
    assert_same_bits(second, {name: values[1:11] for name, values in whole.items()})


def test_a_carried_value_may_grow(tmp_path):
    """Greedy decoding: each token follows from all those before it."""
    model = parsed("""(int64[2] prompt, int64[7] table, int64 last) => (int64[N] tokens)
        <bool yes = {1}, int64 seven = {7}> {
        tokens = Loop("", yes, prompt) <body = each (int64 i, bool c, int64[M] old) => (bool d, int64[K] new) {
            sum = ReduceSum(old) shifted = Add(sum, i) place = Mod(shifted, seven) next = Gather(table, place)
            new = Concat<axis = 0>(old, next) ends = Equal(next, last) d = Not(ends) }> }""")
    program = reloaded(ringlet.compile(model, capacity=50), tmp_path)
    inputs = {"prompt": np.array([1, 2]), "table": np.array([0, 1, 3, 5, 2, 6, 4])}
    lengths = set()
    for last in (5, 2, 1):
        got = program.run(inputs | {"last": np.array(last)})
        assert_same_bits(got, reference(model, inputs | {"last": np.array(last)}))
        lengths.add(len(got["tokens"]))
    assert len(lengths) == 3
    with pytest.raises(ringlet.RingletError, match="larger `capacity`"):
        program.run(inputs | {"last": np.array(9)})


def test_nested_loops_with_trip_counts_from_data(tmp_path):
    model = parsed("""(float[3] x, int64 n) => (float[3] y) <bool yes = {1}> {
        y = Loop(n, yes, x) <body = outer (int64 i, bool c, float[3] u) => (bool d, float[3] v) {
            d = Identity(c)
            v = Loop(i, yes, u) <body = inner (int64 j, bool e, float[3] p) => (bool f, float[3] q) {
                f = Identity(e) picked = Gather(x, j) turned = Cos(p) q = Add(turned, picked) }> }> }""")
    program = reloaded(ringlet.compile(model), tmp_path)
    for count in (-1, 0, 1, 2, 3, 4):
        inputs = {"x": noise(3), "n": np.array(count)}
        assert_close(program.run(inputs), reference(model, inputs))
    with pytest.raises(ringlet.RingletError, match="out of range"):
        program.run({"x": noise(3), "n": np.array(2**62)})


def test_a_loop_stops_in_each_iteration_of_a_scan():
    model = parsed("""(float[12, 3] x) => (float[3] total, float[12, 3] rows) <bool yes = {1}, float one = {1},
        float half = {0.5}, float[3] zeros = {0, 0, 0}> {
        total, rows = Scan(zeros, x) <num_scan_inputs = 1, body = outer
            (float[3] old, float[3] row) => (float[3] new, float[3] shown) {
            sum = Add(old, row)
            new = Loop("", yes, sum) <body = inner (int64 j, bool e, float[3] p) => (bool f, float[3] q) {
                q = Mul(p, half) size = ReduceL1<keepdims = 0>(q) f = Less(one, size) }>
            shown = Neg(new) }> }""")
    inputs = {"x": noise(12, 3) * 20}
    assert_close(ringlet.compile(model).run(inputs), reference(model, inputs))


def test_each_iteration_draws_afresh():
    model = parsed("""(double limit) => (double[N] draws) <bool yes = {1}> {
        draws = Loop("", yes) <body = each (int64 i, bool c) => (bool d, double drawn) {
            drawn = RandomUniformLike(limit) d = Less(drawn, limit) }> }""")
    draws = ringlet.compile(model).run({"limit": 0.995})["draws"]
    assert draws[-1] >= 0.995 > draws[:-1].max()
    assert len(set(draws)) == len(draws)


def endless():
    """Ends only for a limit below 1. The product gives a second thread something to do."""
    return parsed("""(float[64] x, float limit, bool flag, float[256, 256] w) => (float[64] y, float[256, 256] z) {
        z = MatMul(w, w)
        y = If(flag) <else_branch = no () => (float[64] same) { same = Identity(x) },
            then_branch = yes () => (float[64] r) {
            r = Loop("", flag, x) <body = each (int64 i, bool c, float[64] u) => (bool d, float[64] v) {
                v = Cos(u) top = ReduceMax<keepdims = 0>(v) d = Less(top, limit) }> }> }""")


ENDLESS = {"x": noise(64), "limit": np.array(2, np.float32), "flag": np.array(True), "w": noise(256, 256)}


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_loop(threads):
    program, ending = ringlet.compile(endless(), threads=threads), ENDLESS | {"limit": np.array(0, np.float32)}
    program.run(ending)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        program.run(ENDLESS)
    for inputs in (ending, ENDLESS | {"flag": np.array(False)}):
        assert_close(program.run(inputs), reference(endless(), inputs))


@pytest.mark.slow
def test_ctrl_c_ends_a_push():
    with ringlet.compile(endless(), time={"x": 0}, states={}).stream() as stream:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, _thread.interrupt_main).start()
            stream.push(ENDLESS | {"x": noise(640)})
        stream.reset()
        assert_close({"y": stream.push(ENDLESS | {"limit": 0})["y"][0]}, {"y": np.cos(ENDLESS["x"])})


def test_a_loop_fails_at_the_limit(monkeypatch):
    monkeypatch.setattr(repeat, "MAXIMUM_REPEATS", 1000)
    model = endless()
    model.doc_string = "compiled with a lower limit"
    with pytest.raises(ringlet.RingletError, match=r"has not ended after .* the limit"):
        ringlet.compile(model).run(ENDLESS)
