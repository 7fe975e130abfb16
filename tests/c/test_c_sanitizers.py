"""The runtime under gcc's AddressSanitizer and UBSan, which end the host at their first finding."""

import functools
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from api.stream_cases import CASES, STATEFUL, TWO_RATES, mutations, resealed
from api.varying_cases import DECODER_OPTIONS, decoder, encoder_file
from c.c_hosts import HERE, WARNINGS, Script, bundle_file, check_streaming, new_path, program_file, run, saved

import ringlet
from ringlet import RingletError
from ringlet.runtime import library

pytestmark = pytest.mark.slow
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
BAD_FILE, BAD_ARGUMENT = 1, 2


@functools.cache
def sanitized(source):
    runtime, path = Path(library.__file__).with_name("c"), new_path()
    flags = ["-std=c11", "-O1", "-g", *WARNINGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    units = [HERE / source, *runtime.rglob("*.c")]
    subprocess.run(["gcc", *flags, f"-I{runtime}", *units, "-ldl", "-o", path], check=True)
    return path


def statuses(script, path=None):
    answers = script.run(sanitized("driver.c"), path or program_file(script.case))
    return {int(each["status"]) for each in answers if "status" in each}


@every_case
def test_streaming(case):
    check_streaming(case, sanitized("driver.c"), program_file(case))


def test_wrong_calls():
    run(sanitized("misuse.c"), program_file(STATEFUL), bundle_file())


def test_groups():
    run(sanitized("group.c"), program_file(STATEFUL, group=4))


def test_states():
    script = Script(STATEFUL).set_states(initially=True)
    for _ in range(13):
        script.push(STATEFUL.inputs(2), 0, 2).set_states().get_states()
    script.run(sanitized("driver.c"), program_file(STATEFUL))


def test_damaged_programs():
    script = Script(STATEFUL)
    for damaged in mutations(program_file(STATEFUL).read_bytes(), 300):
        script.offer(damaged, is_program=True)
    assert statuses(script) == {BAD_FILE}


def test_section_tables_with_a_right_checksum():
    """The place and size of the code are left alone: the dynamic loader trusts what it is given."""
    script, data, random = Script(STATEFUL), program_file(STATEFUL).read_bytes(), np.random.default_rng(0)
    for place in [*range(16, 40), *range(56, 104)] * 4:
        copy = bytearray(data)
        copy[place] = random.integers(256)
        script.offer(resealed(copy), is_program=True)
    assert statuses(script) == {0, BAD_FILE}


@every_case
def test_saved_states_with_a_right_checksum(case):
    """Whatever is accepted must be safe to go on from."""
    stream, inputs = case.program.stream(), case.inputs(200)
    stream.push(case.inputs(3))
    script, usable = Script(case), 0
    for damaged in (resealed(each.ljust(16)) for each in mutations(stream.save(), 400)):
        script.offer(damaged)
        try:
            stream.restore(damaged)
            stream.push(inputs), stream.flush()
        except RingletError:
            continue
        script.push(inputs, 0, 200).flush()
        usable += 1
    assert usable
    assert statuses(script) == {0, BAD_ARGUMENT}


@pytest.mark.parametrize("eager", [False, True])
def test_saved_states_with_an_input_far_ahead(eager):
    """An eager one has also given frames ahead of its steps."""
    case, path = TWO_RATES, program_file(TWO_RATES, eager=eager)
    stream, inputs = ringlet.load(path).stream(), case.inputs(200)
    stream.push({"slow": inputs["slow"][..., :3], "fast": inputs["fast"][..., :40]})
    script = Script(case).allow_running_ahead()
    for damaged in (resealed(each.ljust(16)) for each in mutations(stream.save(), 400)):
        script.offer(damaged)
        with suppress(RingletError):
            stream.restore(damaged)
            stream.push(inputs)
            script.push(inputs, 0, 200)
    assert statuses(script, path) == {0, BAD_ARGUMENT}


def test_random_sizes():
    run(sanitized("sizes.c"), encoder_file())


def test_growing_states_at_random_positions():
    run(sanitized("growing.c"), saved(ringlet.compile(decoder(), **DECODER_OPTIONS)))
