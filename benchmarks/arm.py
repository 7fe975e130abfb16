"""Estimates the hottest loops of each stream on a Cortex-A76 with llvm-mca. Nothing runs on Arm.

Usage: python benchmarks/arm.py [--json] [MODEL...]     (needs `pip install '.[benchmark]'` and llvm-mca 17 or later)

A loop's limit is its multiply-adds or its loads, at two in a cycle. Every load is taken to hit the first cache.
LLVM models a Cortex-A76 as the much older A57, so the Neoverse N1, which has the same core, stands in for it.
"""

import json
import re
import subprocess
from collections import Counter

from workloads import WORKLOADS  # isort: skip (it makes `networks` importable, so it comes first)

from measuring import markdown, parser_for

from ringlet.api.job import Job
from ringlet.api.model import source_of
from ringlet.codegen.weights import Weights
from ringlet.compiler.source import MAIN
from ringlet.devices.cpu.generate import compiler_flags
from ringlet.emit import build
from ringlet.native import targets, toolchain
from ringlet.options import checked_options

_TARGET = targets.TARGETS["arm64"]
_KERNELS_SHOWN, _ITERATIONS = 4, 200
_LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?\s+(?:b\.\w+|cbnz)\s.*\1\b)", re.MULTILINE)


def step_code(model, options):
    """The assembly of one step, and the multiply-adds of each of its kernels by name."""
    entry = Job(source_of(model), checked_options(**options, target=_TARGET.name)).stream_entry(MAIN)
    generated = build.generate([entry], _TARGET, Weights())
    step, sources = generated[0][1]["single"], build.c_sources(generated)
    text, work = sources[f"{step.name}.c"], Counter()
    for number, body in re.findall(r"_task(\d+)\(ringlet_call.*?\{(.*?)\n\}", text, re.DOTALL):
        if kernel := re.search(r"\w+_kernel\d+", body):
            work[kernel[0]] += step.tasks[int(number)]["multiply_adds"]
    headers = {name: source for name, source in sources.items() if name.endswith(".h")}
    flags = ["-O2", "-g0", "-S", *(flag for flag in compiler_flags(_TARGET) if flag != "-lm")]
    return toolchain.build({"step.c": text, **headers}, _TARGET, flags).decode(), work


def count(pattern, loop):
    return len(re.findall(rf"^\s+{pattern}", loop, re.MULTILINE))


def estimate(loop):
    command = ["llvm-mca", "-mtriple=aarch64", "-mcpu=neoverse-n1", f"-iterations={_ITERATIONS}"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    cycles = int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / _ITERATIONS
    products, loads = count("(fmla|fmadd)", loop), count("ld", loop) + count(r"ldp\s+q", loop)
    return {
        "Multiply-adds": products,
        "Loads": loads,
        "Spills": count(r".*\[sp\b", loop),
        "Cycles": round(cycles, 1),
        "Cycles / limit": round(cycles / (max(products, loads) / 2), 2),
    }


def hottest_loops(model, options):
    """A kernel that is written out in full, or inlined into a recurrence, has no loop of its own and is left out."""
    assembly, work = step_code(model, options)
    for name, own in work.most_common(_KERNELS_SHOWN):
        function = re.search(rf"^{name}:.*?^\.Lfunc_end", assembly, re.DOTALL | re.MULTILINE)
        loops = [found[0] for found in _LOOP.finditer(function[0] if function else "") if "fmla" in found[0]]
        if loops:
            yield own / work.total(), max(loops, key=lambda loop: count("fmla", loop))


def main():
    arguments = parser_for(__doc__, WORKLOADS, seconds=0).parse_args()
    rows = [
        {"Model": name, "Share of the step": f"{share:.0%}", **estimate(loop)}
        for name in arguments.models or WORKLOADS
        for share, loop in hottest_loops(WORKLOADS[name].model, WORKLOADS[name].options)
    ]
    print(json.dumps(rows, indent=2) if arguments.json else markdown(rows[0], [row.values() for row in rows]))


if __name__ == "__main__":
    main()
