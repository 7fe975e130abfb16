import ctypes
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import Network, noise
from test_cli_support import ACCUMULATOR, accumulator_model, dense_model, filter_model, ringlet, saved  # noqa: F401

from ringlet import Stream, cache
from ringlet.tools.comparing import compare, compare_bits

# ruff: noqa: F811

FILTER = "filter.onnx --time x=2 --hop 8"


@pytest.mark.parametrize("engine", ["onnxruntime", "onnx"])
def test_check_covers_the_ends_of_a_sequence(ringlet, engine):
    filter_model()
    verdict = json.loads(ringlet(f"check {FILTER} --steps 10 --reference {engine} --json").out)
    assert verdict["passed"] and verdict["mode"] == "sequence"
    assert [case["outputs"][0]["compared"] for case in verdict["cases"]] == [80, 68, 1, 80]


def test_check_does_without_onnx_runtime(ringlet, monkeypatch):
    dense_model()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "(plain) matches onnx.reference" in ringlet("check dense.onnx").out


def test_check_feeds_states_back_and_takes_given_inputs(ringlet):
    accumulator_model()
    np.save("x", noise(1, 22))
    verdict = json.loads(ringlet(f"check {ACCUMULATOR} x.npy --json").out)
    assert verdict["mode"] == "per-call" and verdict["cases"][0]["outputs"][0]["shape"] == [6, 1, 4]


def test_check_reads_external_data(ringlet):
    onnx.save(dense_model(), "outer.onnx", save_as_external_data=True, size_threshold=0, location="weights")
    assert "matches" in ringlet("check outer.onnx").out


@pytest.mark.parametrize("shape", [[1, 500], [1, "time"]])
def test_check_names_the_first_node_that_differs(ringlet, shape):
    """With no tolerance, that is the one node whose result is rounded in more than one way."""
    net = Network()
    exact = net.Neg(net.Abs(net.input("x", shape)))
    saved(net.model(y=net.Neg(net.Tanh(exact, name="rounded"))), "chain.onnx")
    result = ringlet("check chain.onnx --tolerance 0 --json", status=1)
    assert json.loads(result.out)["node"] == "Tanh node 'rounded'" and "'rounded'" in result.err


def test_check_follows_a_difference_back_through_a_state(ringlet):
    net = Network()
    x, h = net.input("x", [1, 64]), net.input("h", [1, 64])
    saved(net.model(y=net.Neg(h), hn=net.Tanh(x, name="rounded")), "late.onnx")
    assert "'rounded'" in ringlet("check late.onnx --time x=1 --state h=hn --tolerance 0", status=1).err


def test_check_notices_a_wrong_tail(ringlet, monkeypatch):
    filter_model()
    flush = Stream.flush
    monkeypatch.setattr(Stream, "flush", lambda stream: {name: each + 1 for name, each in flush(stream).items()})
    assert "first at [0, 0, 78]" in ringlet(f"check {FILTER} --steps 10", status=1).out


def test_check_notices_that_chunks_change_a_bit(ringlet, monkeypatch):
    filter_model()
    push = Stream.push

    def uneven(stream, inputs):
        results = push(stream, inputs)
        return {"y": np.nextafter(results["y"], np.float32(9))} if inputs["x"].size < 8 else results

    monkeypatch.setattr(Stream, "push", uneven)
    assert "cut into chunks" in ringlet(f"check {FILTER}", status=1).err


def test_check_of_a_program_file(ringlet):
    dense_model()
    dense_model("other.onnx", seed=1)
    ringlet("compile dense.onnx -o dense.ringlet")
    assert "--against" in ringlet("check dense.ringlet", status=2).err
    ringlet("check dense.ringlet --against dense.onnx")
    assert "not compiled from this model" in ringlet("check dense.ringlet --against other.onnx", status=1).err


def test_a_program_file_remembers_its_constants(ringlet):
    accumulator_model()
    ringlet(f"compile {ACCUMULATOR} --constant gain=2.5 -o a.ringlet")
    assert "(per-call) matches" in ringlet("check a.ringlet --against accumulator.onnx").out
    assert "(plain) matches" in ringlet("check a.ringlet --against accumulator.onnx --no-stream").out
    ringlet("check a.ringlet --against accumulator.onnx --constant gain=2", status=1)


@pytest.mark.parametrize(
    ("got", "expected", "agrees"),
    [
        ([1.0, 100.01], [1.0, 100.0], True),
        ([1.0, 100.03], [1.0, 100.0], False),
        ([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.0], True),
        ([np.nan, 1.0], [0.0, 1.0], False),
        ([-np.inf, 1.0], [np.inf, 1.0], False),
        ([1e-9], [0.0], False),
        ([2**60 + 1], [2**60], False),
        ([1.0], [1.0, 1.0], False),
    ],
)
def test_what_counts_as_equal(got, expected, agrees):
    assert (compare("y", np.array(got), np.array(expected), None).problem is None) == agrees


def test_the_sign_of_zero_is_a_bit():
    assert compare_bits("y", np.float32([0.0]), np.float32([-0.0])).problem


def test_explain(ringlet):
    filter_model()
    facts = json.loads(ringlet(f"explain {FILTER} --json").out)
    assert (facts["latency"], facts["receptive_field"], facts["multiply_adds"]) == (2, 7, 8 * (10 + 6))
    assert facts["plan"]["operators"] == {"Conv": 2, "Relu": 1, "Identity": 1}
    text = ringlet(f"explain {FILTER} --rate 1000 --c code").out
    assert all(part in text for part in ("--hop x=8", "2 frames (2 ms)", "Rings", "sum("))
    assert "ringlet_call" in Path("code/entry0_single.c").read_text()
    foreign = json.loads(ringlet(f"explain {FILTER} --target arm32 --json").out)
    assert (foreign["targets"], foreign["arguments"]) == (["arm32"], facts["arguments"])


def test_bench_paces_at_the_hop_when_it_knows_the_rate(ringlet):
    filter_model()
    result = json.loads(ringlet(f"bench {FILTER} --rate 800 --seconds 0.1 --json").out)
    fast = result["back_to_back"]
    assert 0 < fast["median_microseconds"] <= fast["p99_microseconds"] <= fast["worst_microseconds"]
    assert result["hop_microseconds"] == 10_000 and 3 <= result["paced"]["steps"] <= 10
    assert sum(kernel["multiply_adds"] for kernel in result["kernels"]) == 128
    unpaced = ringlet(f"bench {FILTER} --seconds 0.01")
    assert "set --rate" in unpaced.err and "paced" not in unpaced.out and "Conv" in unpaced.out


def test_bench_shows_floors_and_groups(ringlet):
    filter_model()
    result = json.loads(ringlet(f"bench {FILTER} --group 4 --seconds 0.01 --json").out)
    rates = result["rates"]
    for kernel in result["kernels"]:
        work, weights = kernel["multiply_adds"], kernel["weight_bytes"]
        floors = work / rates["multiply_adds_per_microsecond"], weights / rates["bytes_per_microsecond"]
        assert kernel["floor_microseconds"] == max(floors)
    assert result["floor_microseconds"] > 0 and result["together"]["steps"] >= 3
    assert "each of 4" in ringlet(f"bench {FILTER} --group 4 --seconds 0.01").out


def test_check_reports_what_narrow_weights_cost(ringlet):
    net = Network()
    saved(net.model(y=net.MatMul(net.input("x", [1, 64]), net.weights(64, 64))), "wide.onnx")
    ringlet("compile wide.onnx --weights int8 -o wide.ringlet")
    for model in ("wide.onnx --weights int8", "wide.ringlet --against wide.onnx"):
        verdict = json.loads(ringlet(f"check {model} --json").out)
        assert verdict["weights"] == "int8" and 1e-3 < verdict["error"] < 2e-2
        assert "int8 weights cost an error" in ringlet(f"check {model} --tolerance 1e-3", status=1).err
    assert "float16 weights cost an error" in ringlet("check wide.onnx --weights float16").out


def test_bench_of_a_call_and_of_a_stream_with_a_control(ringlet):
    dense_model()
    accumulator_model()
    assert "per call" in ringlet("bench dense.onnx --seconds 0.01").out
    assert "paced" in ringlet(f"bench {ACCUMULATOR} --rate 8000 --seconds 0.01").out


@pytest.mark.slow
def test_sdk(ringlet):
    ringlet("sdk -o sdk")
    assert "ringlet_open" in Path("sdk/include/ringlet.h").read_text()
    assert ctypes.CDLL(str(Path("sdk/lib/libringlet.so").absolute())).ringlet_open
    assert "no target" in ringlet("sdk -o other --target z80", status=1).err
    assert not Path("other").exists()


def test_cache(ringlet, monkeypatch, tmp_path):
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path / "cache"))
    cache.store("entry", bytes(3000))
    assert "1 entries, 2.9 KiB" in ringlet("cache").out
    assert json.loads(ringlet("cache --clear --json").out)["entries"] == 0


def test_devices(ringlet):
    device, *others = json.loads(ringlet("devices --json").out)
    assert {each["name"] for each in others} >= {"ascend", "cuda", "opencl"}
    assert all(each["detail"] for each in others)
    assert device["name"] == "cpu" and device["target"] in device["runs"]
    assert device["target"] in ringlet("devices").out
