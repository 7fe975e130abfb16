"""Running, saving, loading and bundling programs."""

import os
import struct

import numpy as np
import pytest
from api.stream_cases import REFLECTED, STATEFUL, dense_model, edited, mutations
from networks import Network, assert_close, assert_same_bits, noise, reference

import ringlet
from ringlet import RingletError
from ringlet.native import targets, toolchain
from ringlet.runtime.binary import Binary

VERSION, SECTION_COUNT, CODE, REPORT, WEIGHTS = 8, 24, 32, 56, 80  # offsets in a file for one target
ONE_CALL = {"x": noise(1, 1, 4)} | STATEFUL.controls | STATEFUL.states


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("programs") / "stateful é.ringlet"
    STATEFUL.program.save(path)
    return path


def described(side):
    return {name: (each.dtype, each.shape, each.time_axis) for name, each in side.items()}


def test_a_stream_describes_itself_when_compiled_loaded_or_for_another_processor(saved):
    other = "arm32" if targets.native().name == "arm64" else "arm64"
    for program in (STATEFUL.program, ringlet.load(saved), STATEFUL.compile(target=other)):
        assert described(program.inputs) == {"x": (np.float32, (1, 1, 2), 2), "gain": (np.float32, (1,), None)}
        assert described(program.outputs) == {"y": (np.float32, (1, 1, 3, 2), 0)}
        assert described(program.states) == {
            name: (np.float32, value.shape, None) for name, value in STATEFUL.states.items()
        }
        assert program.hop == 2
        assert "hop: 2\n  input 'x': float32[1, 1, 2], time on axis 2\n" in repr(program)


def test_a_call_describes_what_is_known_of_it():
    net = Network()
    model = net.model(y=net.ArgMax(net.input("x", ["rows", 3]), axis=1))
    for rows in (None, range(1, 9)):
        program = ringlet.compile(model, shapes=rows and {"x": [rows, 3]})
        assert described(program.inputs) == {"x": (np.float32, (rows, 3), None)}
        assert described(program.outputs) == {"y": (np.int64, (rows and range(9), 1), None)}
        assert (program.states, program.hop) == ({}, None)
    in_python = ringlet.Model()
    in_python.add(lambda x: x > 0, ["x"], ["y"])
    assert described(ringlet.compile(in_python).outputs) == {"y": (None, None, None)}
    assert repr(ringlet.bundle({"a": program, "b": program})) == "<ringlet.Program with the functions 'a', 'b'>"


def test_run_is_one_call_with_explicit_states(saved):
    for program in (STATEFUL.program, ringlet.load(saved)):
        assert_close(program.run(ONE_CALL), reference(STATEFUL.model, ONE_CALL))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (ONE_CALL | {"z": noise(1)}, "no input 'z'"),
        (ONE_CALL | {1: noise(1)}, "no input 1"),
        ({"x": ONE_CALL["x"]}, "missing: 'gain', 'cache'"),
        (ONE_CALL | {"x": noise(1, 1, 5)}, r"'x' must have the shape \[1, 1, 4\]"),
        (ONE_CALL | {"x": np.ones((1, 1, 4), np.int32)}, "float32, not int32"),
        ([1.0], "dict of arrays"),
    ],
)
def test_run_refuses_wrong_inputs(saved, inputs, message):
    for program in (STATEFUL.program, ringlet.load(saved)):
        with pytest.raises(RingletError, match=message):
            program.run(inputs)


def test_run_specialises_on_shapes_and_takes_any_layout():
    net = Network()
    model = net.model(y=net.Softmax(net.input("x", ["rows", 3])))
    program = ringlet.compile(model)
    for x in (noise(2, 3), noise(3, 5).T, noise(2, 3, seed=1)):
        assert_close(program.run({"x": x}), reference(model, {"x": x}))
        assert_same_bits(program.run({"x": x.tolist()}), program.run({"x": x.astype(">f8")}))


def test_inner_variables_shapes_and_constants():
    net = Network()
    inner = net.Exp(net.input("x", ["size"]))
    product = net.Mul(inner, net.input("gain", []))
    model, value = net.model(y=net.Unsupported(product)), noise(3)
    program = ringlet.compile(model, [inner], [product], shapes={inner: [3]}, constants={"gain": 2})
    assert_same_bits(program.run({inner: value}), {product: value * 2})


def test_any_byte_but_0_is_true_as_in_numpy():
    net = Network()
    mask = net.input("mask", [2, "time"], bool)
    model = net.model(opposite=net.Not(mask), number=net.Cast(mask, to=1))
    odd = np.uint8([[0, 1, 0], [1, 2, 255]]).view(bool)
    expected = {"opposite": np.array([[1, 0, 1], [0, 0, 0]], bool), "number": np.float32([[0, 1, 0], [1, 1, 1]])}
    program = ringlet.compile(model, shapes={"mask": [2, 3]})
    assert_same_bits(program.run({"mask": odd}), expected)
    assert_same_bits(ringlet.compile(model, time={"mask": 1}, hop=1).stream().push(np.asfortranarray(odd)), expected)


@pytest.mark.parametrize("value", [np.uint8([1]).view(bool), np.uint8([255]).view(bool), np.int64([1])])
def test_a_broadcast_array_is_not_spelled_out_to_be_refused(value, tmp_path):
    net = Network()
    model = net.model(y=net.Not(net.input("mask", [2, "time"], bool)))
    ringlet.compile(model, shapes={"mask": [2, 3]}).save(tmp_path / "saved")
    run, push = ringlet.load(tmp_path / "saved").run, ringlet.compile(model, time={"mask": 1}, hop=1).stream().push
    for call in run, push:
        with pytest.raises(RingletError, match=r"'mask' .* the shape"):
            call({"mask": np.broadcast_to(value, (1 << 25, 1 << 25))})
        assert_same_bits(call({"mask": np.broadcast_to(value, (2, 3))}), {"y": np.zeros((2, 3), bool)})


def test_a_loaded_program_streams_the_same_bits_and_shares_saved_states(saved):
    loaded, inputs = ringlet.load(saved), STATEFUL.inputs(31)
    stream = loaded.stream()
    stream.restore(STATEFUL.program.stream().save())
    assert_same_bits(STATEFUL.whole(inputs, stream), STATEFUL.whole(inputs))


def test_saving_a_per_call_stream_compiles_only_its_call_and_shares_the_weights(tmp_path, monkeypatch):
    net = Network()
    model = net.model(y=net.MatMul(net.input("x", [1, 256]), net.weights(256, 256)))
    program, built, build = ringlet.compile(model, time={"x": 1}), [], toolchain.shared_library
    monkeypatch.setattr(toolchain, "shared_library", lambda *given: built.extend(given[0].values()) or build(*given))
    program.save(tmp_path / "reused")
    assert any("RINGLET_PLAIN," in text for text in built)
    assert not any("RINGLET_STREAMING," in text for text in built)
    ringlet.bundle({"afresh": program}).save(tmp_path / "afresh")
    assert (tmp_path / "reused").stat().st_size < (tmp_path / "afresh").stat().st_size + 100_000
    loaded, inputs = ringlet.load(tmp_path / "reused"), {"x": noise(1, 256)}
    assert_close(loaded.run(inputs), reference(model, inputs))
    assert_close({"y": loaded.stream().push(inputs)["y"][0]}, reference(model, inputs))


def test_a_loaded_whole_sequence_program_runs_any_length(tmp_path):
    REFLECTED.program.save(tmp_path / "first")
    ringlet.load(tmp_path / "first").save(tmp_path / "second")
    loaded = ringlet.load(tmp_path / "second")
    (tmp_path / "second").write_bytes(b"")  # an open program does not depend on its file
    assert (loaded.latency, loaded.startup_latency, loaded.min_length) == (3, 8, 10)
    for inputs in map(REFLECTED.inputs, (10, 333)):
        assert_close(loaded.run(inputs), REFLECTED.expected(inputs))


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    model, path = dense_model(size=256), tmp_path_factory.mktemp("bundle") / "bundle.ringlet"
    plain = ringlet.compile(model)
    ringlet.bundle({"once": plain, "again": plain, "live": ringlet.compile(model, time={"x": 0})}).save(path)
    return model, path


def test_functions_of_a_bundle_share_weights(bundled, tmp_path):
    model, path = bundled
    program, x = ringlet.load(path), noise(1, 256)
    assert program.functions == ("once", "again", "live")
    ringlet.compile(model, time={"x": 0}).save(tmp_path / "alone")
    assert path.stat().st_size - (tmp_path / "alone").stat().st_size < 256 * 256 * 4 / 2
    for name in program.functions:
        assert_close(program[name].run({"x": x}), reference(model, {"x": x}))
    assert_close({"y": program["live"].stream().push({"x": x})["y"][0]}, reference(model, {"x": x}))


def test_a_function_of_a_bundle_must_be_named(bundled):
    program = ringlet.load(bundled[1])
    for call, message in [
        (program.stream, "several functions"),
        (lambda: program["never"], "no function 'never'"),
        (program["once"].stream, "not compiled for streaming"),
    ]:
        with pytest.raises(RingletError, match=message):
            call()


def test_one_function_of_a_loaded_bundle_is_saved_alone_or_refused(bundled, tmp_path):
    try:
        ringlet.load(bundled[1])["once"].save(tmp_path / "once")
    except RingletError:
        assert not (tmp_path / "once").exists()
    else:
        assert ringlet.load(tmp_path / "once").functions == ("once",)


def test_open_programs_hold_no_descriptors_and_keep_their_own_code(saved, bundled):
    before = len(os.listdir("/proc/self/fd"))
    programs = [ringlet.load(path) for _ in range(20) for path in (saved, bundled[1])]
    assert len(os.listdir("/proc/self/fd")) <= before
    assert [len(each.functions) for each in programs] == [1, 3] * 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "not a Ringlet program"),
        (lambda data: dense_model().SerializeToString(), "ringlet compile"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: edited(data, VERSION, "<I", 99), "version 99.*newer Ringlet"),
        (lambda data: edited(data, SECTION_COUNT, "<Q", 2**61), "damaged"),
        (lambda data: edited(data, CODE + 4, "<I", 5), "code for arm32.*--target"),
        (lambda data: edited(data, CODE + 4, "<I", 99), "unknown processor"),
        (lambda data: edited(data, CODE + 8, "<Q", 2**64 - 64), "outside"),
        (lambda data: edited(data, WEIGHTS + 16, "<Q", 2**64 - 1), "outside"),
        (lambda data: edited(data, WEIGHTS, "<I", 9), "section is missing"),
        (lambda data: edited(data, REPORT + 16, "<Q", 5), "report"),
        (lambda data: edited(data, struct.unpack_from("<Q", data, CODE + 8)[0], "<I", 0), "cannot load the code"),
    ],
)
def test_bad_program_files(saved, tmp_path, change, message):
    (tmp_path / "bad").write_bytes(change(saved.read_bytes()))
    with pytest.raises(RingletError, match=message):
        ringlet.load(tmp_path / "bad").stream()


def test_paths_that_are_no_program(saved, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "missing", tmp_path, tmp_path / "pipe", f"{saved}\0"):
        with pytest.raises(RingletError, match=str(tmp_path.parent)):
            ringlet.load(path)


def test_any_damage_to_a_program_is_refused(saved):
    for damaged in mutations(saved.read_bytes(), 1500):
        with pytest.raises(RingletError, match="the program in memory"):
            Binary(damaged)
