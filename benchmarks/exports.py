"""Times one step of exported C source, as clang and GCC build it, beside the program file.

Usage: python benchmarks/exports.py [--seconds S] [MODEL...]     (needs gcc, and `pip install '.[benchmark]'`)

The source is built with the flags that `ringlet export` prints. `gcc -O2` leaves out those for the processor.
"""

import ctypes
import functools
import shutil
import statistics
from pathlib import Path

from workloads import WORKLOADS  # isort: skip (it makes the tests' modules importable, so it comes first)

from c.c_hosts import new_path, saved
from export.export_testing import compile_with, export
from measuring import markdown, microseconds, parser_for

from ringlet.native import targets
from ringlet.runtime import library
from ringlet.runtime.types import Role

_HOST = Path(__file__).with_name("hosts") / "steps.c"
_STEPS = 50


def _built(compiler, arguments, folder):
    compile_with(compiler, ["-shared", "-fPIC", "-I.", _HOST, *arguments, "-lm", "-o", path := new_path()], folder)
    return ctypes.CDLL(str(path))


def hosts_of(workload):
    exported = export(workload.model, large_pushes=False, **workload.options)
    outputs = ",".join(f"(void *)results[{number}]" for number in range(len(exported.with_role(Role.OUTPUT))))
    own = [f"-DOUTPUTS={outputs}", "model.c"]
    native = targets.native()
    shutil.copy(library.library_path(native), exported.folder / "libringlet.so")
    (exported.folder / "ringlet.h").write_text(library.sources()["ringlet.h"])
    builds = {
        "Program file": ("gcc", ["-O2", "-DPROGRAM", "-L.", "-lringlet", f"-Wl,-rpath,{exported.folder}"]),
        "clang": ("clang", ["-O2", "-target", native.triple, f"-mcpu={native.processor}", *own]),
        "gcc": ("gcc", [*exported.sizes.flags.split(), *own]),
        "`gcc -O2`": ("gcc", ["-O2", *own]),
    }
    return {name: _built(*build, exported.folder) for name, build in builds.items()}


def measure(workload, seconds):
    hop, path, calls = workload.feeds(workload.hop)[workload.signal].ctypes, saved(workload.program), {}
    for name, host in hosts_of(workload).items():
        assert not host.start(bytes(path)) and not host.warm_up(hop, 256) and not host.steps(hop, 1)
        calls[name] = functools.partial(host.steps, hop, _STEPS)
    return {name: time / _STEPS for name, time in microseconds(calls, seconds).items()}


def main():
    arguments = parser_for(__doc__, WORKLOADS, seconds=0.5).parse_args()
    results = {name: measure(WORKLOADS[name], arguments.seconds) for name in arguments.models or WORKLOADS}
    first, *builds = next(iter(results.values()))
    ratios = {name: [times[build] / times[first] for build in builds] for name, times in results.items()}
    rows = [[name, f"{results[name][first]:.1f}", *(f"{each:.2f}" for each in own)] for name, own in ratios.items()]
    rows.append(["Geometric mean", "", *(f"{statistics.geometric_mean(each):.2f}" for each in zip(*ratios.values()))])
    print(markdown(["Model", f"{first}, µs", *builds], rows))


if __name__ == "__main__":
    main()
