"""The context: finding the libraries, the lifecycle, the precision, and failures."""

import itertools

import ascend_testing
import numpy as np
import pytest
import scipy.signal
from ascend_testing import (
    CARD_310B,
    CARD_310P,
    CARD_910,
    CARD_A2,
    CARD_A2_BY_THE_MANUAL,
    NEW_NAMES,
    OLD_NAMES,
    STRICT,
    compiled,
    install,
    random,
)

import ringlet
from ringlet.devices import plugin
from ringlet.errors import RingletError
from ringlet.native import targets, toolchain
from ringlet.runtime import library

pytestmark = pytest.mark.slow

standin = ascend_testing.clean_standin

# The product needs a larger workspace than the correlation that is still in flight before it.
TEXT = """fragment f(x: f32[46], w: f32[7], m: f32[40, 90]) -> (y: f32[90]) {
    c[i] = sum(k < 7, x[i + k] * w[k]) for i < 40
    y[j] = sum(i < 40, c[i] * m[i, j]) * 2
}"""
INPUTS = {"x": random(46), "w": random(7), "m": random(40, 90)}
EXPECTED = np.correlate(INPUTS["x"], INPUTS["w"]) @ INPUTS["m"] * 2


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("ascend") / "program.ringlet"
    compiled(TEXT, INPUTS).save(path)
    return path


def error_of(program):
    return np.abs(program.run(INPUTS)["y"] - EXPECTED).max()


def failure_of(path):
    with pytest.raises(RingletError) as caught:
        ringlet.load(path).run(INPUTS)
    message = str(caught.value)
    del caught  # its traceback holds the program
    return message


@pytest.mark.parametrize("names", [OLD_NAMES, NEW_NAMES])
def test_libraries_are_found_by_old_and_new_names(standin, saved, names, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", install(tmp_path / "other", names))
    assert error_of(ringlet.load(saved)) < 1e-4


@pytest.mark.parametrize(("present", "missing"), [((), "ascendcl"), (NEW_NAMES[:3], "opapi_nn")])
def test_a_missing_library_is_named(standin, saved, present, missing, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", install(tmp_path / "other", present))
    message = failure_of(saved)
    assert f"lib{missing}.so" in message and "set_env.sh" in message


def test_other_users_outlive_a_program(standin, saved):
    assert standin.library.aclInit(None) == 0
    first, second = ringlet.load(saved), ringlet.load(saved)
    assert max(error_of(first), error_of(second)) < 1e-4
    del first
    assert error_of(second) < 1e-4
    del second
    standin.assert_clean()
    assert standin.library.aclFinalize() == 0


def test_memory_is_pooled(standin, saved):
    program = ringlet.load(saved)
    for _ in range(30):
        error_of(program)
    assert standin.calls("aclrtMalloc") <= 2 + 2 * 4  # for each of two queues, a pool and three sizes of workspace


@pytest.mark.parametrize(
    ("card", "precision", "convolves"),
    [
        (CARD_A2, "float32", True),
        (CARD_A2_BY_THE_MANUAL, "float32", False),
        (CARD_A2_BY_THE_MANUAL, "hf32", True),
        (CARD_310B, "float32", False),
        (CARD_310B, "reduced", True),
        (CARD_310P, "float16", True),
        (CARD_910, "float16", False),
    ],
)
def test_precision_and_cards_without_convolution(standin, saved, card, precision, convolves, monkeypatch):
    standin.reset(card)
    monkeypatch.setenv("RINGLET_ASCEND_PRECISION", precision)
    error = error_of(ringlet.load(saved))
    assert error < 1e-4 if precision == "float32" else 1e-3 < error < 0.2
    assert bool(standin.calls("aclnnConvolution")) == convolves


@pytest.mark.parametrize("card", [CARD_310B, CARD_310P])
def test_each_convolution_is_tried_with_its_own_shapes_and_refused_once(standin, card, monkeypatch):
    standin.reset(card)
    monkeypatch.setenv("RINGLET_ASCEND_PRECISION", "reduced")
    text = """fragment f(x: f32[4, 5, 6], w: f32[2, 2, 2], v: f32[3]) -> (y: f32[3, 4, 3]) {
        c[i, j, k] = sum(a < 2, b < 2, d < 2, x[i + a, j + b, k + d] * w[a, b, d]) for i < 3, j < 4, k < 5
        y[i, j, k] = sum(a < 3, c[i, j, k + a] * v[a])
    }"""
    inputs = {"x": random(4, 5, 6), "w": random(2, 2, 2), "v": random(3)}
    volume = scipy.signal.correlate(inputs["x"], inputs["w"], "valid")
    expected = scipy.signal.correlate(volume, inputs["v"].reshape(1, 1, 3), "valid")
    program = compiled(text, inputs)
    for _ in range(10):
        np.testing.assert_allclose(program.run(inputs)["y"], expected, atol=0.03)
    assert standin.calls("aclnnConvolution") == standin.calls("aclnnMatmul") == 10
    assert standin.calls("aclnnConvolutionGetWorkspaceSize") <= 10 + 2  # each of two queues may ask


def test_a_refused_precision_names_the_setting(standin, saved):
    standin.reset(CARD_910)
    message = failure_of(saved)
    assert "aclnnMatmul" in message and "no such cubeMathType" in message and "PRECISION=reduced" in message


def test_an_unknown_precision_is_refused(standin, saved, monkeypatch):
    monkeypatch.setenv("RINGLET_ASCEND_PRECISION", "double")
    assert "RINGLET_ASCEND_PRECISION is 'double'" in failure_of(saved)


@pytest.mark.parametrize(
    ("function", "status", "remedy"),
    [
        ("aclInit", 100000, "npu-smi"),
        ("aclrtSetDevice", 207004, "no card"),
        ("aclrtCreateContext", 100000, "npu-smi"),
        ("aclrtCreateStream", 100000, "npu-smi"),
        ("aclrtMallocHost", 207001, "memory ran out"),
        ("aclrtMalloc", 207001, "memory ran out"),
        ("aclrtMemcpyAsync", 100000, "npu-smi"),
        ("aclrtSynchronizeStream", 507015, "npu-smi"),
        ("aclCreateTensor", 161001, "npu-smi"),
        ("aclCreateScalar", 161001, "npu-smi"),
        ("aclCreateIntArray", 161001, "npu-smi"),
        ("aclnnMatmulGetWorkspaceSize", 561112, "kernel package"),
        ("aclnnConvolution", 361001, "npu-smi"),
    ],
)
def test_every_failure_ends_the_run_and_leaks_nothing(standin, saved, function, status, remedy):
    program = ringlet.load(saved)
    for delay in itertools.count():
        standin.fail(function, status, delay)
        try:
            error_of(program)
        except RingletError as failure:
            assert f"error {status} ({function}: injected failure)" in str(failure) and remedy in str(failure)
        else:
            assert 0 < standin.calls(function) <= delay  # each call has had its turn to fail
            standin.fail("", 0)
            return
        program = ringlet.load(saved)
        standin.assert_clean()
        standin.reset()


def test_a_program_runs_again_after_a_kernel_fault(standin, saved):
    program = ringlet.load(saved)
    error_of(program)
    standin.fail("aclrtSynchronizeStream", 507015, delay=3)
    with pytest.raises(RingletError, match="507015"):
        error_of(program)
    assert error_of(program) < 1e-4


def test_the_context_compiles_without_warnings():
    headers = {name: library.sources()[name] for name in ("ringlet.h", "device.h")}
    assert toolchain.cached_library(plugin.find("ascend").sources() | headers, targets.native(), STRICT).exists()
