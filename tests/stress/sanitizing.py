"""Builds programs whose generated code is under AddressSanitizer and UBSan, and runs them.

The bundled clang instruments the code, and gcc's libraries report. A context's memory and the weights are single
mappings, in which the sanitizer could tell nothing apart. So every tensor gets a place of its own between gaps, and
the gaps are poisoned while a procedure runs.
"""

import functools
import itertools
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from c.c_hosts import new_path

from ringlet.api.job import Job
from ringlet.api.model import source_of
from ringlet.api.saving import save_jobs
from ringlet.codegen.weights import Weights
from ringlet.compiler.source import MAIN
from ringlet.emit import build, procedures
from ringlet.native import targets, toolchain
from ringlet.options import checked_options
from ringlet.runtime import library
from ringlet.schedule.memory import Memory, aligned, plan_memory

GAP = 1024
CHECKS = """address alignment array-bounds bool builtin integer-divide-by-zero nonnull-attribute null pointer-overflow
    shift-base shift-exponent unreachable vla-bound"""
FLAGS = ["-Xclang", f"-fsanitize={','.join(CHECKS.split())}", "-O1", "-fno-sanitize=undefined"]
# Generated code is compiled with -fwrapv, so its integers may overflow.
RUNTIME_FLAGS = [*FLAGS, "-Xclang", "-fsanitize=signed-integer-overflow", "-ldl", "-pthread"]
GUARDED = """
void __asan_poison_memory_region(const void *, size_t), __asan_unpoison_memory_region(const void *, size_t);
void {name}(ringlet_call *call) {{
    {poison}
    unguarded(call);
    __asan_unpoison_memory_region(call->memory, {memory_bytes});
    __asan_unpoison_memory_region(call->weights, {weight_bytes});
}}
"""


def spread_memory(*arguments):
    memory, placements, ends = plan_memory(*arguments), {}, [0]
    for start, stop in itertools.pairwise([0, memory.input_bytes, memory.persistent_bytes, memory.memory_bytes]):
        end = ends[-1] + GAP
        for tensor, old in memory.placements.items():
            if start <= old.offset < stop:
                placements[tensor] = new = replace(old, offset=end + old.offset % 64)
                end = aligned(new.offset + new.size) + GAP
        ends.append(end)
    rest = {tensor: replace(old, offset=ends[-1]) for tensor, old in memory.placements.items()}
    return Memory(rest | placements, *ends[1:], ends[-1])


class SpreadWeights(Weights):
    def __init__(self):
        super().__init__()
        self.spans = set()

    def add(self, array):
        super().add(np.full(GAP // 8, self.size + 0.123))  # unlike anything stored so far
        self.spans.add((offset := super().add(array), array.nbytes))
        super().add(np.full(GAP // 8, self.size + 0.123))
        return offset


def _poisoning(base, size, spans):
    yield f"__asan_poison_memory_region({base}, {size});"
    yield from (f"__asan_unpoison_memory_region({base} + {start}, {count});" for start, count in spans if start < size)


def guarded_code(edit, procedure, name, execution, target, weights, *others):
    code = procedures.generate_procedure(procedure, name, execution, target, weights, *others)
    spans = [(each.offset, each.size) for each in code.memory.placements.values()]
    poison = [
        *_poisoning("call->memory", code.memory.memory_bytes, spans),
        *_poisoning("call->weights", weights.size, weights.spans),
    ]
    text = edit(code.sources[f"{name}.c"]).replace(f"void {name}(", "static void unguarded(")
    sizes = {"memory_bytes": code.memory.memory_bytes, "weight_bytes": weights.size}
    text += GUARDED.format(name=name, poison="\n    ".join(poison), **sizes)
    return replace(code, sources=code.sources | {f"{name}.c": text})


def sanitized_program(model, edit=str, **options):
    """The path of a program file. `edit` changes the C of each procedure."""
    job, flags = Job(source_of(model), checked_options(**options)), build.cpu.compiler_flags
    with (
        mock.patch.object(procedures, "plan_memory", spread_memory),
        mock.patch.multiple(build, Weights=SpreadWeights, generate_procedure=functools.partial(guarded_code, edit)),
        mock.patch.object(build.cpu, "compiler_flags", lambda target: [*flags(target), *FLAGS]),
    ):
        save_jobs(path := new_path(), {MAIN: (job, job.options.asks_for_stream)}, {})
    return path


@functools.cache
def _preloaded():
    found = (
        subprocess.check_output(["gcc", f"-print-file-name=lib{name}.so"], text=True) for name in ("asan", "ubsan")
    )
    return ":".join(path.strip() for path in found)


class FindingError(Exception):
    pass


def run_sanitized(path, calls):
    """Gives what sanitized_host.py makes of each call, or raises what a sanitizer found."""
    library.load()  # so that the child has nothing to compile
    runtime = toolchain.cached_library(library.sources(), targets.baseline(targets.native()), RUNTIME_FLAGS)
    # Without address randomisation, because older sanitizers crash on kernels that randomise more bits.
    command = ["setarch", "--addr-no-randomize", sys.executable, Path(__file__).with_name("sanitized_host.py")]
    environment = os.environ | {"LD_PRELOAD": _preloaded(), "ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(
        [*command, runtime, path], input=pickle.dumps(calls), capture_output=True, env=environment, timeout=300
    )
    if result.returncode:
        raise FindingError(result.stderr.decode(errors="replace"))
    return pickle.loads(result.stdout)
