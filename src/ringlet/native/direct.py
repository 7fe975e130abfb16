"""Builds with the bundled clang and lld themselves, where `zig cc` will not do.

`zig cc` has no C library for Android, and for Windows it first spends minutes on building MinGW's. On Windows it also
needs file locks that Wine lacks, so code that it built there could never be tested.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ringlet.native import systems
from ringlet.native.targets import Target

_OWN = Path(__file__).with_name("c")
_PROCESSORS = {
    "x86_64": ["-march=x86-64"],
    "x86_64_v3": ["-march=x86-64-v3"],
    "x86_64_v4-prefer_256_bit": ["-march=x86-64-v4", "-mprefer-vector-width=512"],
    "generic+reserve_x18": ["-ffixed-x18"],
    "x86_64_v3+avxvnni": ["-march=x86-64-v3", "-mavxvnni"],
    "x86_64_v4-prefer_256_bit+avx512vnni": ["-march=x86-64-v4", "-mprefer-vector-width=512", "-mavx512vnni"],
    "generic+reserve_x18+dotprod": ["-ffixed-x18", "-march=armv8-a+dotprod"],
}
_HEADER_FAMILIES = {"x86_64": "x86", "aarch64": "aarch64"}
_FOR_THE_LINKER = re.compile(r"-l.*|-Wl,.*|-s|-shared|-pthread|.*\.(a|o|so|dll|dylib|lib)(\.[\d.]+)?")
_BIONIC_HEADERS = (
    "dlfcn errno fcntl math pthread sched signal stdio stdlib string sys/auxv sys/mman sys/stat time unistd"
)
_LARGEST_PAGE = {"x86_64": 1 << 14, "aarch64": 1 << 16}

Command = list[str]


@dataclass(frozen=True)
class Recipe:
    sources: Mapping[str, str]  # besides the caller's
    stages: Sequence[Sequence[Command]]  # the commands of one stage do not depend on each other


def is_needed(target: Target, flags: Sequence[str]) -> bool:
    if "-shared" not in flags and "-c" not in flags:
        return False
    if target.triple in (*systems.WINDOWS.triples.values(), *systems.ANDROID.triples.values()):
        return True
    is_program = target.triple in systems.LINUX.triples.values() and target.processor in _PROCESSORS
    return is_program and systems.native() is systems.WINDOWS


def _own(name: str) -> str:
    return (_OWN / name).read_text(encoding="utf-8")


def _compiler(target: Target, bundled: Path) -> Command:
    headers, family = bundled / "libc" / "include", _HEADER_FAMILIES[target.family]
    kernel = [headers / f"{family}-linux-any", headers / "any-linux-any"]
    if "windows" in target.triple:
        folders, definitions = [headers / "any-windows-any"], ["-D_UCRT", "-D_WIN32_WINNT=0x0A00"]
    elif "android" in target.triple:
        folders, definitions = [Path("bionic"), *kernel], ["-mno-outline-atomics"] * (family == "aarch64")
    else:
        folders = [headers / f"{family}-linux-gnu", headers / "generic-glibc", *kernel]
        definitions = ["-D__GLIBC_MINOR__=17", *["-mno-outline-atomics"] * (family == "aarch64")]
    includes = [part for folder in (bundled / "include", *folders) for part in ("-isystem", str(folder))]
    triple = target.triple.partition(".")[0]
    return ["clang", "-target", triple, *_PROCESSORS[target.processor], "-nostdinc", *includes, *definitions, "-c"]


def recipe(units: Sequence[str], target: Target, flags: Sequence[str], bundled: Path, output: str) -> Recipe:
    """Takes the flags of `zig cc`. Those after -Wl go to lld as they are."""
    compiler = [*_compiler(target, bundled), *(flag for flag in flags if not _FOR_THE_LINKER.fullmatch(flag))]
    sources = {}
    if "android" in target.triple:
        sources = {f"bionic/{name}.h": '#include "bionic.h"\n' for name in _BIONIC_HEADERS.split()}
        sources |= {"bionic/sys/bionic.h": '#include "../bionic.h"\n', "bionic/bionic.h": _own("bionic.h")}
    if "-c" in flags:
        return Recipe(sources, [[[*compiler, *units, "-o", output]]])
    start = "windows_start.c" if "windows" in target.triple else "elf_builtins.c"
    sources[f"own_{start}"] = _own(start)
    objects = {unit: f"{unit}.o" for unit in (*units, f"own_{start}")}
    compiling = [[*compiler, unit, "-o", built] for unit, built in objects.items()]
    linked = list(objects.values())
    for flag in filter(_FOR_THE_LINKER.fullmatch, flags):
        if flag == "-Wl,-z,defs":  # the empty libraries define nothing, so what is missing shows when it is loaded
            continue
        linked += flag.split(",")[1:] if flag.startswith("-Wl,") else [] if flag.startswith("-") else [flag]
    libraries = _windows_libraries(target) if "windows" in target.triple else _elf_libraries(target, compiler)
    linking = _windows_linker(target, output) if "windows" in target.triple else _elf_linker(target, output)
    names = [command[-1] for command in libraries.stages[-1]]
    stages = [[*compiling, *libraries.stages[0]], *libraries.stages[1:], [[*linking, *linked, *names]]]
    return Recipe({**sources, **libraries.sources}, stages)


def _elf_libraries(target: Target, compiler: Command) -> Recipe:
    """Empty ones, which only make the result name the system's."""
    names = (
        ["libc.so", "libm.so", "libdl.so"] if "android" in target.triple else ["libc.so.6", "libm.so.6", "libdl.so.2"]
    )
    linking = [["ld.lld", "-shared", "-soname", name, "empty.o", "-o", name] for name in names]
    return Recipe({"empty.c": "typedef int nothing;\n"}, [[[*compiler, "empty.c", "-o", "empty.o"]], linking])


def _elf_linker(target: Target, output: str) -> Command:
    page = f"max-page-size={_LARGEST_PAGE[target.family]}"
    return ["ld.lld", "-shared", "-s", "-z", "now", "-z", page, "--hash-style=both", "-o", output]


def import_library(target: Target, definition: str, output: str) -> Command:
    return [
        "dlltool",
        "-m",
        {"x86_64": "i386:x86-64", "aarch64": "arm64"}[target.family],
        "-d",
        definition,
        "-l",
        output,
    ]


def _windows_libraries(target: Target) -> Recipe:
    definitions = {path.name: _own(path.name) for path in sorted(_OWN.glob("*.def"))}
    return Recipe(definitions, [[import_library(target, name, f"{name}.lib") for name in definitions]])


def _windows_linker(target: Target, output: str) -> Command:
    """MinGW's name for the function that probes a large stack frame is not that of Windows."""
    probe = "-alternatename:___chkstk_ms=__chkstk"
    return ["lld-link", "-lldmingw", "-dll", "-noentry", "-nodefaultlib", "-Brepro", probe, f"-out:{output}"]
