"""Code for other processors, under qemu-user with Debian's cross libraries."""

import platform
import shutil

import numpy as np
import onnx
import pytest
from api.stream_cases import CASES, STATEFUL, Case
from c.c_hosts import Script, check_streaming, executable, joined, program_file, run, thirds_file
from networks import Network, assert_close

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 libraries")]

MACHINES = {
    "arm64": ("arm64", "qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"),
    "arm64-dotprod": ("arm64-dotprod", "qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"),
    "arm32": ("arm32", "qemu-arm", "-cpu", "cortex-a8", "-L", "/usr/arm-linux-gnueabihf"),
    "x86-64": ("x86-64", "qemu-x86_64", "-cpu", "qemu64"),
    "portable without AVX": ("portable", "qemu-x86_64", "-cpu", "Nehalem"),
    "portable with AVX2": ("portable", "qemu-x86_64", "-cpu", "Haswell"),
}
every_machine = pytest.mark.parametrize("machine", MACHINES)


def emulated(machine, source):
    target, emulator, *options = MACHINES[machine]
    assert shutil.which(emulator), "install qemu-user, libc6-arm64-cross and libc6-armhf-cross"
    return target, [shutil.which(emulator), *options, executable(source, target)]


@every_machine
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_stream_equals_the_reference(machine, case):
    target, command = emulated(machine, "driver.c")
    check_streaming(case, *command, program_file(case, target))


@every_machine
def test_a_stream_saved_here_goes_on_there(machine):
    (target, command), inputs, stream = emulated(machine, "driver.c"), STATEFUL.inputs(40), STATEFUL.program.stream()
    first = stream.push(STATEFUL.controls | STATEFUL.part(inputs, 0, 11))
    script = Script(STATEFUL).offer(stream.save()).push(inputs, 11, 40)
    restored, rest = script.run(*command, program_file(STATEFUL, target))
    assert restored["status"] == 0
    assert_close(joined(STATEFUL, [first, rest]), STATEFUL.expected(inputs))


@every_machine
def test_the_floating_point_mode(machine):
    target, command = emulated(machine, "float_mode.c")
    run(*command, thirds_file(target))


@pytest.mark.parametrize(
    ("machine", "target"), [("x86-64", "x86-64-avx2"), ("portable with AVX2", "x86-64-avx512"), ("arm32", "arm64")]
)
def test_code_that_the_processor_cannot_run_is_refused(machine, target):
    result = run(*emulated(machine, "driver.c")[1], program_file(STATEFUL, target), "streaming", status=1)
    assert f"code for {target}, which this processor cannot run" in result.stderr.decode()


def quantised_case():
    """Small weights and large ones. Its results are integers, so they are the same everywhere."""
    net, random = Network(), np.random.default_rng(0)
    x = net.QuantizeLinear(net.input("x", [1, 7, "T"]), np.float32(1 / 64), np.uint8(120))
    outputs = {}
    for name, peak in (("small", 64), ("large", 127)):
        weights = random.integers(-peak, peak, (21, 7, 3), np.int8, endpoint=True)
        total = net.ConvInteger(x, weights, np.uint8(120), pads=[2, 0])
        outputs[name] = net.Cast(total, to=onnx.TensorProto.FLOAT)
    return Case(net.model(**outputs), {"hop": 4}, {"x": (1, 7, 1)}, dict.fromkeys(outputs, 2))


QUANTISED = quantised_case()


@every_machine
def test_byte_products(machine):
    target, command = emulated(machine, "driver.c")
    check_streaming(QUANTISED, *command, program_file(QUANTISED, target))


@pytest.mark.parametrize(
    ("machine", "target"),
    [
        ("arm64", "arm64-dotprod"),
        ("portable with AVX2", "x86-64-avx2-vnni"),
        ("portable with AVX2", "x86-64-avx512-vnni"),
    ],
)
def test_byte_instructions_are_asked_for_where_they_are_used(machine, target):
    result = run(*emulated(machine, "driver.c")[1], program_file(QUANTISED, target), "streaming", status=1)
    assert f"code for {target}, which this processor cannot run" in result.stderr.decode()


def test_a_program_without_byte_products_runs_without_their_instruction():
    check_streaming(STATEFUL, *emulated("arm64", "driver.c")[1], program_file(STATEFUL, "arm64-dotprod"))
