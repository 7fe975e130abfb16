"""What `check` compares with: the file as others read it, float64, a twin, or recorded results."""

import json

import numpy as np
import onnx
import pytest
from coreml.coreml_text import compiled, filtered
from networks import Network, noise, reference, reference_per_call
from test_cli_support import ACCUMULATOR, accumulator_model, dense_model, filter_model, ringlet, saved  # noqa: F401

from ringlet import Stream
from ringlet.compiler import lowering

pytestmark = pytest.mark.slow

# ruff: noqa: F811

FILTER = "filter.onnx --time x=2 --hop 8"
END = 2**63 - 1


def test_a_cache_that_the_compiler_cuts_short_is_a_mismatch(ringlet, monkeypatch):
    net = Network()
    cache = net.Concat(net.input("past", [1, "length"]), net.input("x", [1, 1]), axis=1)
    saved(net.model(y=net.ReduceSum(cache, [1]), present=cache), "decoder.onnx")
    line = "check decoder.onnx --time x=1 --state past=present --steps 8"
    assert "matches" in ringlet(f"{line} --shape past=1,3").out
    assert "matches" in ringlet(f"{line} --max-length 8").out
    monkeypatch.setattr(lowering, "growing_states", lambda *_: {})
    monkeypatch.setattr(lowering, "refuse_free_sizes", lambda *_: None)
    assert "first at [2, 0, 0]" in ringlet(line, status=1).out


def test_float64_decides_against_the_reference(ringlet):
    """ONNX Runtime's Sigmoid has an absolute error, which is large beside a small result."""
    net = Network()
    saved(net.model(y=net.Sigmoid(net.Sub(net.input("x", [1, 64]), 14.0))), "quiet.onnx")
    (result,) = json.loads(ringlet("check quiet.onnx --json").out)["cases"][0]["outputs"]
    assert result["error"] < 1e-5 < 2e-4 < result["reference_error"]


def test_a_long_interpolation_is_not_blamed_for_the_references_positions(ringlet):
    net = Network()
    saved(net.model(y=net.Resize(net.input("x", [1, 1, "T"]), "", [1.0, 1.0, 3.0], mode="linear")), "up.onnx")
    assert "ok by float64" in ringlet("check up.onnx --time x=2 --steps 20000").out


def test_an_error_in_quiet_frames_is_not_hidden_by_loud_ones(ringlet, monkeypatch):
    net = Network()
    saved(net.model(y=net.Conv(net.input("x", [1, 1, "T"]), net.weights(2, 1, 3), pads=[2, 0])), "linear.onnx")
    assert "matches" in ringlet("check linear.onnx --time x=2").out
    push = Stream.push
    monkeypatch.setattr(Stream, "push", lambda *given: {name: y + np.float32(1e-6) for name, y in push(*given).items()})
    assert "values differ" in ringlet("check linear.onnx --time x=2", status=1).out


def test_a_control_that_acts_late_is_a_mismatch(ringlet, monkeypatch):
    accumulator_model()
    push, first = Stream.push, {}
    monkeypatch.setattr(
        Stream, "push", lambda stream, inputs: push(stream, inputs | {"gain": first.setdefault(stream, inputs["gain"])})
    )
    cases = json.loads(ringlet(f"check {ACCUMULATOR} --json", status=1).out)["cases"]
    assert [case["name"] for case in cases if case["outputs"][0]["problem"]] == ["other states and controls"]


def test_what_both_sides_assume_is_listed(ringlet):
    accumulator_model()
    assert "both sides assume --state h=hn" in ringlet("check accumulator.onnx --time x=1").out
    assert "assume" not in ringlet(f"check {ACCUMULATOR}").out


def test_warnings_are_repeated_for_a_program_file(ringlet):
    net = Network()
    weights = net.weights(1, 3, 2), net.weights(1, 3, 3)
    saved(net.model(y=net.RNN(net.input("x", [5, 1, 2]), *weights, hidden_size=3)), "rnn.onnx")
    assert "warning: " in ringlet("compile rnn.onnx --time x=0 -o rnn.ringlet").err
    for model in "rnn.onnx --time x=0", "rnn.ringlet --against rnn.onnx":
        result = ringlet(f"check {model} --steps 4 --json")
        assert result.err.count("starts afresh") == 1 and "starts afresh" in json.loads(result.out)["warnings"][0]


def twin_of_accumulator(decay):
    net = Network()
    x, gain = net.input("samples", [1, 4]), net.input("gain", [1])
    total = net.Sum(x, net.Div(net.input("memory", [1, 4]), 1 / decay))
    saved(net.model(result=net.Mul(gain, total), kept=total), "twin.onnx")


def test_a_twin_has_names_and_states_of_its_own(ringlet):
    accumulator_model()
    twin_of_accumulator(0.5)
    result = ringlet(f"check {ACCUMULATOR} --against twin.onnx")
    assert "matches twin.onnx in ONNX Runtime" in result.out and "x=samples, y=result, memory fed back" in result.err
    twin_of_accumulator(0.4)
    assert "'y' differs" in ringlet(f"check {ACCUMULATOR} --against twin.onnx", status=1).err


def test_a_twin_without_states_is_called_on_the_whole_signal(ringlet):
    stepwise, whole, taps = Network(), Network(), noise(1, 1, 3)
    joined = stepwise.Concat(stepwise.input("cache", [1, 1, 2]), stepwise.input("x", [1, 1, 4]), axis=2)
    saved(stepwise.model(y=stepwise.Conv(joined, taps), cache_out=stepwise.Slice(joined, [-2], [END], [2])), "a.onnx")
    saved(whole.model(y=whole.Conv(whole.input("x", [1, 1, "T"]), taps, pads=[2, 0])), "whole.onnx")
    assert "matches whole.onnx" in ringlet("check a.onnx --time x=2 --against whole.onnx").out


def test_a_model_with_too_few_inputs_is_no_twin(ringlet):
    accumulator_model()
    dense_model()
    assert "none is left for 'gain'" in ringlet(f"check {ACCUMULATOR} --against dense.onnx", status=1).err


def test_recorded_results_of_a_sequence(ringlet):
    x = noise(1, 1, 50)
    y = reference(filter_model(), {"x": x})["y"]
    np.savez("right", x=x.ravel(), y=y.ravel().astype(np.float64), rate=16000)
    result = ringlet(f"check {FILTER} --against right.npz")
    assert "matches right.npz" in result.out and "not used from right.npz: 'rate'" in result.err
    y[0, 0, 31] += 0.01
    np.savez("wrong", x=x, y=y)
    assert "first at [0, 0, 31]" in ringlet(f"check {FILTER} --against wrong.npz", status=1).out


@pytest.mark.parametrize("is_stacked", [False, True])
def test_recorded_results_of_calls(ringlet, is_stacked):
    inputs = {"x": noise(1, 24), "h": noise(1, 4, seed=1), "gain": np.float32([3])}
    y = reference_per_call(accumulator_model(), inputs, {"x": 1}, 4, states={"h": "hn"})["y"]
    arrays = {"x": inputs["x"].reshape(6, 1, 4), "y": y} if is_stacked else {"y": y.reshape(1, 24)}
    np.savez("steps", **inputs | arrays)
    assert "matches steps.npz" in ringlet(f"check {ACCUMULATOR} --against steps.npz").out


def test_a_core_ml_model_needs_a_reference_from_elsewhere(ringlet, tmp_path):
    x = noise(1, 2, 40).round(1)
    compiled(tmp_path)
    np.savez("expected", x=x, y=filtered(x))
    assert "(per-call) matches expected.npz" in ringlet("check filter.mlmodelc --against expected.npz").out
    assert "no independent reference" in ringlet("check filter.mlmodelc --steps 5").out


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": np.zeros(3)}, "not the input 'x'"),
        ({"x": np.zeros(6)}, "but no output"),
        ({"x": np.zeros(6), "y": np.zeros(4)}, "'y' differs"),
        ({"x": np.array([{}], object)}, "not a whole .npz file"),
        (None, "not a whole .npz file"),
    ],
)
def test_unfit_recordings_are_errors(ringlet, arrays, message):
    model = dense_model()
    if arrays is None:
        onnx.save(model, "results.npz", format="protobuf")
    else:
        np.savez("results", **arrays)
    assert message in ringlet("check dense.onnx --against results.npz", status=1).err
