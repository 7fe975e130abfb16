"""Fuzzes the C code under gcc's sanitizers, which the bundled compiler does not carry."""

import os
import subprocess
from pathlib import Path

import pytest

from ringlet.sparsr.sdk import SOURCES

pytestmark = pytest.mark.slow


def compile_with(sanitizers, output, *sources):
    options = ["-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"]
    options += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    options += [f"-I{SOURCES / part}" for part in ("include", "host", "vm")]
    subprocess.run(["gcc", *options, *sources, "-ldl", "-o", output], check=True)
    return output


def fuzz(program, mode, rounds, **settings):
    environment = os.environ | {"SPARSR_BACKEND": "vm", "SPARSR_VM_INSTRUCTION_LIMIT": "50000"} | settings
    # Without address randomisation, because older sanitizers crash on kernels that randomise more bits.
    command = ["setarch", "--addr-no-randomize", program, mode, str(rounds)]
    result = subprocess.run(command, cwd=program.parent, env=environment, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, "")
    counts = [int(line) for line in result.stdout.split()]
    assert counts and min(counts) > 0, f"an outcome was never reached: {counts}"


def library_sources():
    return [Path(__file__).with_name("sparsr_fuzz.c"), *SOURCES.glob("host/*.c"), *SOURCES.glob("vm/*.c")]


def test_memory_errors_and_undefined_behaviour(tmp_path):
    sanitizers, process = "address,undefined", SOURCES / "process"
    program = compile_with(sanitizers, tmp_path / "fuzz", *library_sources())
    fuzz(program, "machine", 300_000)
    fuzz(program, "images", 30_000)
    fuzz(program, "threads", 1500)
    server = compile_with(sanitizers, tmp_path / "sparsr-vm", process / "server.c", *SOURCES.glob("vm/*.c"))
    client = [process / "connection.c", process / "vmproc.c", SOURCES / "vm/lil.c", SOURCES / "host/location.c"]
    compile_with(sanitizers, tmp_path / "libsparsr_backend_vmproc.so", "-shared", "-fPIC", *client)
    fuzz(program, "threads", 1500, SPARSR_BACKEND="vmproc", SPARSR_VM_BINARY=str(server))


def test_data_races(tmp_path):
    fuzz(compile_with("thread", tmp_path / "fuzz", *library_sources()), "threads", 400)
