"""ringlet.h and libringlet.so, used from C."""

import itertools
import re
import struct

import numpy as np
import pytest
from api.stream_cases import CASES, STATEFUL
from c.c_hosts import (
    WARNINGS,
    Script,
    bundle_file,
    check_streaming,
    executable,
    joined,
    program_file,
    run,
    saved,
    thirds_file,
)
from networks import Network, assert_close, assert_same_bits, noise, reference, reference_per_call, session

import ringlet
from ringlet.native import targets, toolchain
from ringlet.runtime import library


def drive(script, **options):
    return script.run(executable("driver.c"), program_file(script.case), **options)


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_stands_alone_and_its_names_are_not_mangled(tmp_path, language, standard):
    (tmp_path / "ringlet.h").write_text(library.sources()["ringlet.h"])
    (tmp_path / "user").write_text('#include "ringlet.h"\n#include "ringlet.h"\nvoid use(void) { ringlet_close(0); }\n')
    flags = ["-target", targets.native().triple, f"-std={standard}", "-pedantic", *WARNINGS, "-g0", "-O1"]
    toolchain.zig(["cc", *flags, "-c", "-x", language, "user", "-o", "user.o"], tmp_path)
    assert b"\0ringlet_close\0" in (tmp_path / "user.o").read_bytes()


@pytest.mark.slow
def test_the_runtime_builds_without_warnings():
    toolchain.shared_library(library.sources(), targets.native(), [*WARNINGS, "-ldl"])


def test_the_library_and_generated_code_ask_little_of_the_system():
    runtime, program = library.library_path(targets.native()).read_bytes(), program_file(STATEFUL).read_bytes()
    assert len(runtime) < 200_000
    assert b"GLIBC_2." in runtime
    start, size = struct.unpack_from("<QQ", program, 40)
    for code in (runtime, program[start : start + size]):
        assert all(int(minor) <= 17 for minor in re.findall(rb"GLIBC_2\.(\d+)", code))
        assert set(re.findall(rb"lib(\w+)\.so", code)) <= {b"c", b"m", b"dl", b"pthread", b"ringlet"}
        (table,), (count,) = struct.unpack_from("<Q", code, 32), struct.unpack_from("<H", code, 56)
        flags = dict(struct.unpack_from("<II", code, table + 56 * number) for number in range(count))
        assert flags[0x6474E551] == 6, "the stack must be readable and writable, and not executable"


def test_a_plain_context_takes_states_as_arguments():
    inputs = {"x": noise(1, 1, 4)} | STATEFUL.controls | STATEFUL.states
    expected = reference(STATEFUL.model, inputs)
    assert_close(*drive(Script(STATEFUL).call(inputs, expected), kind="plain"), expected)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_streaming_context_equals_the_reference(case):
    check_streaming(case, executable("driver.c"), program_file(case))


def test_a_state_has_a_view_unless_its_rings_differ_and_can_always_be_copied():
    inputs, script = STATEFUL.inputs(52), Script(STATEFUL).set_states(initially=True)
    inputs["x"][..., :2] = 0  # the frames before the start
    for start in range(2, 52, 2):
        script.step(inputs, start, start + 2).get_states()
    answers, states, call = drive(script), STATEFUL.states, session(STATEFUL.model)
    for start, views, copies in zip(range(0, 50, 2), answers[::2], answers[1::2], strict=True):
        result = call(STATEFUL.controls | states | STATEFUL.part(inputs, start, start + 4))
        states = {name: result[update] for name, update in STATEFUL.options["states"].items()}
        assert_close(copies, states)
        assert views.pop("packed") is None
        assert_close({"y": views.pop("y")[0]}, {"y": result["y"]})
        assert_same_bits(views, {name: copies[name] for name in ("cache", "h")})


def test_a_state_in_several_rings_is_one_view_under_either_name_and_a_hop_lands_in_its_ring():
    net = Network()
    x, cache, packed = net.input("x", [1, 3, 2]), net.input("cache", [1, 3, 8]), net.input("packed", [2, 3, 2])
    joined = net.Concat(cache, x, axis=2)
    value, layers = net.Conv(joined, net.weights(3, 3, 10)), []
    for layer in range(2):
        pair = []
        for half in range(2):
            value = net.Tanh(net.Add(value, net.Slice(packed, [layer, half], [layer + 1, half + 1], [0, 2])))
            pair.insert(0, value := net.Conv(value, net.weights(3, 3, 1)))
        layers.append(net.Concat(*pair, axis=2))
    model = net.model(y=value, cache_out=net.Slice(joined, [2], [10], [2]), packed_out=net.Concat(*layers, axis=0))
    states = {"cache": "cache_out", "packed": "packed_out"}
    program = ringlet.compile(model, time={"x": 2}, hop=2, states=states)
    assert run(executable("rings.c"), saved(program), *itertools.chain(*states.items())).stdout == b"4"

    # In Python, a view that is kept from step to step stays right.
    stream, signal = program.stream(), noise(1, 3, 40)
    zeros = {"cache": np.zeros((1, 3, 8), np.float32), "packed": np.zeros((2, 3, 2), np.float32)}
    hop, expected = stream.inputs["x"], reference_per_call(model, zeros | {"x": signal}, {"x": 2}, 2, states=states)
    for number, y in enumerate(expected["y"]):
        hop[...] = signal[..., 2 * number : 2 * number + 2]
        program.step([stream]) if number % 3 else stream.step()
        assert_close(dict(stream.outputs), {"y": y})


def test_states_can_be_set_at_every_phase_of_the_rings():
    inputs, past, script = STATEFUL.inputs(40), STATEFUL.inputs(300, seed=5), Script(STATEFUL)
    steps = [*range(1, 14), 101]  # the cycles are 2, 3 and 4 steps long
    for count in steps:
        script.reset().push(past, 0, 2 * count - 2).push({"x": 0 * past["x"]}, 0, 2)  # empties the window
        script.set_states().get_states().push(inputs, 0, 40)
    answers, expected = drive(script), STATEFUL.expected(inputs | STATEFUL.states)
    for states, outputs in zip(answers[2::4], answers[3::4], strict=True):
        assert_same_bits(states, STATEFUL.states)
        assert_close(joined(STATEFUL, [outputs]), expected)


@pytest.mark.parametrize(
    ("name", "kind"), [("stateful", "plain"), ("two_rates", "ahead"), *((name, "streaming") for name in CASES)]
)
def test_running_never_allocates_or_calls_the_system(name, kind):
    run(executable("counters.c"), program_file(CASES[name]), kind)


def test_groups_equal_single_streams_and_neither_allocate_nor_call_the_system():
    run(executable("group.c"), program_file(STATEFUL, group=4))
    run(executable("counters.c"), program_file(STATEFUL, group=4), "group")


def test_an_eager_stream_equals_the_reference_and_neither_allocates_nor_calls_the_system():
    case = CASES["reflected"]
    check_streaming(case, executable("driver.c"), program_file(case, eager=True))
    run(executable("counters.c"), program_file(case, eager=True), "streaming")


def test_denormals_are_flushed_and_the_callers_mode_comes_back():
    run(executable("float_mode.c"), thirds_file())


def test_wrong_calls_are_refused():
    run(executable("misuse.c"), program_file(STATEFUL), bundle_file())


def test_calls_that_overlap_on_one_context_are_refused_whole():
    run(executable("threads.c"), program_file(CASES["causal"]))


def test_a_program_opens_after_the_main_thread_has_exited():
    assert run(executable("orphan.c"), program_file(STATEFUL)).stdout == b"ran\n"
