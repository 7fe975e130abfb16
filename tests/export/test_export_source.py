"""Exported C source, built by several compilers."""

import functools
import itertools
import re
import subprocess

import numpy as np
import onnx
import pytest
from api.stream_cases import REFLECTED, STATEFUL, dense_model
from api.varying_cases import DECODER_OPTIONS, decoded, decoder
from export.export_models import STREAMS, UNEVEN, every_kind_of_vector_code, sizes_that_vary
from export.export_testing import (
    HERE,
    STRICT,
    check_stream,
    compile_with,
    export,
    export_case,
    run_session,
    session_command,
)
from networks import Network, assert_close, assert_same_bits, noise, reference

import ringlet
from ringlet import RingletError
from ringlet.cli.main import main

slow = functools.partial(pytest.param, marks=pytest.mark.slow)
SANITIZED = ("-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
COMPILERS = {
    "gcc": ("gcc", None),
    "clang": ("clang", None),
    "gcc-without-flags": ("gcc", ("-O2", "-std=gnu11")),
    "gcc-scalar": ("gcc", ("-O2", "-DRINGLET_SCALAR")),
    "clang-with-gnu-vectors": ("clang", ("-O2", "-DRINGLET_GNU_VECTORS")),
    "tcc": ("tcc", ()),
}


@functools.cache
def vector_code():
    model, inputs = every_kind_of_vector_code()
    return export(model), inputs, reference(model, inputs)


def results_of(compiler):
    exported, inputs, _ = vector_code()
    (answer,), _ = run_session(exported, session_command(exported, *COMPILERS[compiler]), [("c", inputs)])
    assert answer.status == 0
    return answer.outputs


@pytest.mark.slow
def test_a_stream_with_uneven_delays_equals_the_reference():
    exported = export(UNEVEN.model, large_pushes=False, time=UNEVEN.time, **UNEVEN.options)
    check_stream(UNEVEN, exported, session_command(exported, "gcc", ("-O0",)))


@pytest.mark.parametrize(
    ("before", "after", "mode", "eager"),
    [
        slow(0, 5, "constant", False),
        slow(11, 0, "reflect", False),
        slow(2, 3, "constant", True),
        (11, 1, "reflect", True),
    ],
)
def test_the_header_gives_the_longest_lag_that_pushes_of_one_sample_meet(before, after, mode, eager):
    net = Network()
    padded = net.Pad(net.input("x", [1, 1, "time"]), [0, 0, before, 0, 0, after], mode=mode)
    model = net.model(y=net.Conv(padded, net.weights(1, 1, before + after + 1)))
    options = {"time": {"x": 2}, "hop": 8, "eager": eager}
    header = (export(model, large_pushes=False, **options).folder / "model.h").read_text()
    stream = ringlet.compile(model, **options).stream()
    lags = np.cumsum([1 - stream.push(noise(1, 1, 1))["y"].shape[2] for _ in range(64)])
    assert int(re.search(r"MODEL_LONGEST_LAG (\d+)", header)[1]) == lags.max()


@pytest.mark.slow
def test_an_eager_stream_answers_parts_of_hops_and_takes_a_step_only_between_hops():
    exported, inputs = export(REFLECTED.model, time=REFLECTED.time, hop=16, eager=True), REFLECTED.inputs(70)
    cuts = itertools.pairwise([0, 12, 15, 16, 32, 63, 70])
    pushes = [("s" if stop == 32 else "p", REFLECTED.part(inputs, start, stop)) for start, stop in cuts]
    script = [("r", {}), *pushes, ("s", REFLECTED.part(inputs, 0, 16)), ("h", {}), ("f", {})]
    (_, *pushed, refused, _, flushed), _ = run_session(exported, session_command(exported, "gcc", SANITIZED), script)
    pieces = [answer.outputs["y"] for answer in (*pushed, flushed)]
    assert [piece.shape[2] for piece in pieces] == [9, 3, 1, 16, 31, 7, 3]
    assert refused.status == -3
    assert_close({"y": np.concatenate(pieces, 2)}, {"y": REFLECTED.expected(inputs)["y"]})


@pytest.mark.slow
@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_kind_of_vector_code_builds_without_warnings_and_equals_the_reference(compiler):
    assert_close(results_of(compiler), vector_code()[2])


@pytest.mark.slow
def test_compilers_and_kinds_of_vectors_give_the_same_bits():
    """With the same choice of fused multiply-adds. The arc tangent is the C library's."""
    for first, *others in (("gcc", "clang"), ("gcc-without-flags", "gcc-scalar", "clang-with-gnu-vectors", "tcc")):
        for other in others:
            assert_same_bits(*({**results_of(each), "function10": np.zeros(0)} for each in (other, first)))


@pytest.mark.slow
@pytest.mark.parametrize("case", STREAMS.values(), ids=STREAMS)
def test_a_stream_equals_the_reference_under_sanitizers_and_in_plain_c(case):
    exported = export_case(case)
    sanitized = check_stream(case, exported, session_command(exported, "gcc", SANITIZED))
    assert_same_bits(check_stream(case, exported, session_command(exported, "tcc", ())), sanitized)


@pytest.mark.slow
def test_a_decoder_with_a_cache_that_grows_and_a_control_whose_size_varies():
    exported, signal = export(decoder(), **DECODER_OPTIONS), noise(1, 64, 8)
    memories = [noise(1, 29, 8)] * 2 + [noise(1, 3, 8)] * 62
    pushes = [{"x": signal[:, start:stop], "memory": memories[start]} for start, stop in [(0, 2), (2, 64), (63, 64)]]
    script = [("r", {}), *(("p", each) for each in pushes)]
    (_, *answers, refused), _ = run_session(exported, session_command(exported, "gcc", SANITIZED), script)
    assert_close({"y": np.concatenate([each.outputs["y"] for each in answers])}, decoded(signal, memories)[0])
    assert refused.status == -3


@pytest.mark.slow
def test_sizes_that_vary():
    model, shapes, calls = sizes_that_vary()
    exported, script = export(model, shapes=shapes), [("c", inputs) for inputs in [*calls, {"x": noise(1, 20, 6)}]]
    (*answers, refused), _ = run_session(exported, session_command(exported, "gcc", SANITIZED), script)
    for answer, inputs in zip(answers, calls, strict=True):
        assert_close(answer.outputs, reference(model, inputs))
    assert refused.status == -2


@pytest.mark.slow
def test_refused_calls_give_a_status():
    exported, hop = export_case(REFLECTED), REFLECTED.inputs(2)
    script = [("s", hop), ("r", {}), ("s", {}), ("f", {}), *[("s", hop)] * 7, ("f", {}), ("s", hop)]
    answers, _ = run_session(exported, session_command(exported, "tcc", ()), script)
    statuses = [answer.status for answer in answers]
    assert statuses[:4] == [-3, 0, -2, -3]
    assert statuses[4] == 0 and max(statuses) > 1 and statuses[-2:] == [0, -3]


@pytest.mark.slow
def test_several_exports_link_into_a_cpp_program_with_cmake(tmp_path):
    folder = tmp_path / "models"
    export(STATEFUL.model, name="first", folder=folder, time=STATEFUL.time, **STATEFUL.options)
    export(dense_model(), name="second", folder=folder)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(host C CXX)\nadd_subdirectory(models)\n"
        f'add_executable(host "{HERE / "two_models.cpp"}")\ntarget_link_libraries(host PRIVATE first second)\n'
        "target_compile_options(host PRIVATE -Wall -Wextra -pedantic -Werror)\n"
    )
    for command in (["cmake", "-B", "build", "-DCMAKE_C_FLAGS=-ffast-math"], ["cmake", "--build", "build"]):
        subprocess.run(command, cwd=tmp_path, check=True)
    stream = STATEFUL.program.stream()
    stream.push({"x": np.float32([[[0.5, -1]]]), "gain": [2.0]})
    printed = subprocess.run(["build/host"], cwd=tmp_path, check=True, capture_output=True).stdout
    dense, saved = np.frombuffer(printed[:16], np.float32), printed[16:]
    assert_close({"y": dense[None]}, reference(dense_model(), {"x": np.float32([[1, 2, 3, 4]])}))
    other = STATEFUL.program.stream()
    other.restore(saved)  # an export's saved stream fits the program of the same model
    assert_close(other.push(noise(1, 1, 8)), stream.push(noise(1, 1, 8)))
    symbols = subprocess.run(["nm", "build/models/libfirst.a"], cwd=tmp_path, capture_output=True, text=True).stdout
    kinds = [line.split()[-2:] for line in symbols.splitlines() if " " in line]
    assert all(name.startswith("first_") for kind, name in kinds if kind in "TDRB")
    assert {name for kind, name in kinds if kind == "U"} <= {"memcpy", "memmove", "memset", "memcmp"}
    assert not [name for kind, name in kinds if kind in "bB"], "an export has no memory of its own"


@pytest.mark.slow
def test_names_from_a_model_stay_text():
    names = ["*/ #error\n??/", "int", "Int", "größe \\", "stream", "a" * 300, "1"]
    net = Network()
    model = net.model(**{f"{name}!": net.Neg(net.input(name, [2])) for name in names})
    exported, inputs = export(model), {name: noise(2, seed=len(name)) for name in names}
    (answer,), _ = run_session(exported, session_command(exported, "gcc", ("-O0",)), [("c", inputs)])
    assert_same_bits(answer.outputs, {f"{name}!": -value for name, value in inputs.items()})


@pytest.mark.slow
def test_fast_math_is_refused_and_float16_weights_work():
    net = Network()
    model, inputs = net.model(y=net.MatMul(net.input("x", [1, 64]), net.weights(64, 64))), {"x": noise(1, 64)}
    exported = export(model, weights="float16")
    (answer,), _ = run_session(exported, session_command(exported), [("c", inputs)])
    assert_close(answer.outputs, reference(model, inputs), 2e-3)
    for compiler, flag, message in (("gcc", "-ffast-math", "-fno-fast-math"), ("tcc", "-w", "float32 weights")):
        with pytest.raises(AssertionError, match=message):
            compile_with(compiler, [*STRICT, flag, "-c", "model.c"], exported.folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"name": name}, "not a C identifier") for name in ("", "9lives", "a-b", "../up", "é", "a\n", "a" * 49)),
        ({"name": "math"}, "its own use"),
        ({"threads": 2}, "leave out --threads"),
        ({"devices": ["opencl"]}, "leave out --threads, --device"),
        ({"target": "z80"}, "choose from .*cortex-m55, wasm"),
        ({"target": "wasm", "weights": "float16"}, "float16, which wasm lacks"),
        slow({"name": "ringlet"}, "its own use for `RINGLET_"),
    ],
)
def test_bad_input_leaves_earlier_files_whole(tmp_path, options, message):
    (tmp_path / "model.c").write_text("/* Written by `ringlet export`. */")
    with pytest.raises(RingletError, match=message):
        export(dense_model(size=64), folder=tmp_path, **options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "model.c": "/* Written by `ringlet export`. */"
    }


@pytest.mark.slow
def test_the_command_names_its_files_prints_sizes_and_replaces_only_its_own(tmp_path, capsys):
    onnx.save(dense_model(), tmp_path / "My dense-net.onnx")

    def status_of_export():
        with pytest.raises(SystemExit) as ending:
            main(["export", str(tmp_path / "My dense-net.onnx"), "-o", str(tmp_path / "out")])
        return ending.value.code

    assert not status_of_export() and not status_of_export()
    printed = capsys.readouterr().out
    assert "flash: " in printed and "RAM: " in printed
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "my_dense_net.c",
        "my_dense_net.h",
        "CMakeLists.txt",
    }
    (tmp_path / "out" / "CMakeLists.txt").write_text("project(mine)")
    assert status_of_export() == 1
    assert "not from an earlier export" in capsys.readouterr().err
    assert (tmp_path / "out" / "CMakeLists.txt").read_text() == "project(mine)"
