"""The runtime's files depend on each other one way, and its core needs no system."""

import graphlib
import posixpath
import re

import pytest
from c.c_hosts import WARNINGS

from ringlet.errors import RingletError
from ringlet.native import targets, toolchain
from ringlet.runtime import library

LAYERS = ["", "core", "system", "pool", "hosted", "python"]  # each may use those before it; first, the public headers
STANDARD_HEADERS = {"stdarg.h", "stdatomic.h", "stdbool.h", "stddef.h", "stdint.h", "stdlib.h", "string.h"}
COMPILER_HEADERS = {"cpuid.h"}
FREESTANDING = ["-std=c99", "-pedantic", "-ffreestanding", "-nostdlib", "-fno-stack-protector", "-O1", "-g0"]
MEMORY_FUNCTIONS = "".join(f"char {name};\n" for name in ("memcpy", "memmove", "memset", "memcmp"))
CODE = {path: re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL) for path, text in library.sources().items()}


def unit(path):
    """A source and its header are one unit."""
    return posixpath.splitext(path)[0]


def dependencies():
    """By what a unit includes, and by whose functions it calls, which a public header would otherwise hide."""
    definers = {}
    for path, code in CODE.items():
        for name in re.findall(r"^(?!static|typedef)\w[\w *]*?(\w+)\([^;{]*\) \{", code, re.MULTILINE):
            definers[name] = unit(path)
    used = {unit(path): set() for path in CODE}
    for path, code in CODE.items():
        for header in re.findall(r'#include "(.+)"', code):
            used[unit(path)].add(unit(posixpath.normpath(posixpath.join(posixpath.dirname(path), header))))
        if path.endswith(".c"):
            used[unit(path)].update(definers[name] for name in re.findall(r"(\w+)\(", code) if name in definers)
    return {user: others - {user} for user, others in used.items()}


def test_files_depend_on_each_other_one_way():
    graph = dependencies()
    assert "hosted/signatures" in graph["hosted/contexts"]  # a call through ringlet.h is seen
    graphlib.TopologicalSorter(graph).prepare()
    for user, others in graph.items():
        allowed = LAYERS[: LAYERS.index(posixpath.dirname(user)) + 1]
        assert {posixpath.dirname(other) for other in others} <= set(allowed), user


def test_only_the_system_layer_includes_headers_of_an_operating_system():
    for path, code in CODE.items():
        if not path.startswith("system/"):
            assert set(re.findall(r"#include <(.+)>", code)) <= STANDARD_HEADERS | COMPILER_HEADERS, path


def link_core(extra=""):
    core = {path: text for path, text in library.sources().items() if posixpath.dirname(path) in ("", "core")}
    flags = [*FREESTANDING, *WARNINGS, "-fno-sanitize=undefined", "-shared", "-fPIC", "-Wl,-z,defs"]
    return toolchain.build(core | {"memory.c": MEMORY_FUNCTIONS + extra}, targets.baseline(targets.native()), flags)


@pytest.mark.slow
def test_the_core_is_freestanding_c99_and_needs_only_four_memory_functions():
    assert b"ringlet_push" in link_core()
    with pytest.raises(RingletError, match=r"undefined symbol: malloc"):
        link_core("void *malloc(unsigned long);\nvoid *take(void) { return malloc(1); }\n")
