"""Exports C source: NAME.c, NAME.h and a CMakeLists.txt."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from ringlet.emit.export.code import ModelCode, own_sources, weights_text
from ringlet.emit.export.interface import CInterface
from ringlet.emit.export.result import MARK, Export
from ringlet.emit.export.sizes import memory_of, object_bytes
from ringlet.errors import RingletError
from ringlet.version import VERSION

_FLAGS = {
    "x86-64-avx2": "-mavx2 -mfma -mf16c",
    "x86-64-avx512": "-mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mprefer-vector-width=512",
    "x86-64-avx2-vnni": "-mavxvnni",
    "x86-64-avx512-vnni": "-mavx512vnni",
    "arm64-dotprod": "-march=armv8.2-a+dotprod",
    "arm32": "-mfpu=neon",
    "cortex-m4": "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16",
    "cortex-m7": "-mcpu=cortex-m7 -mfpu=fpv5-d16",
    "cortex-m55": "-mcpu=cortex-m55",
}


def c_export(name: str, code: ModelCode, rate: int | None) -> Export:
    memory = memory_of(code)
    interface = CInterface(name, code.entry, memory, rate)
    declarations = interface.declarations()
    _check_names_are_free(name, declarations, code.private_text)
    flags = " ".join(["-O2", *(_FLAGS[each] for each in (code.target.extends, code.target.name) if each in _FLAGS)])
    header = (
        f"/* {MARK}, version {VERSION}, and tuned for {code.target.name}.\n"
        f" * Build {name}.c as C99 or later, and link with the C library's mathematics (-lm).\n"
        f" * Fastest with the flags: {flags}\n */\n{declarations}"
    )
    start = f"/* {MARK}. See {name}.h. */\n{code.private_text}\n"
    end = interface.definitions()
    if code.target.wants_small_code:  # or each function would get its own fast copy of the core
        end = own_sources()["compact_start.h"] + end + own_sources()["compact_end.h"]
    weightless = "".join([start, *weights_text(b""), declarations, end])
    source = itertools.chain([start], weights_text(b"".join(code.weights.parts)), [f'\n#include "{name}.h"\n\n', end])
    files: dict[str, Iterable[bytes]] = {
        f"{name}.c": map(str.encode, source),
        f"{name}.h": [header.encode()],
        "CMakeLists.txt": [Path(__file__).with_name("CMakeLists.txt").read_bytes()],
    }
    return Export(files, object_bytes(weightless, code.target), code.weights.size, memory.room_bytes, flags)


def _check_names_are_free(name: str, declarations: str, private_text: str) -> None:
    """A function may share its name with a parameter or a field. A macro or a type may not."""
    functions = set(re.findall(rf"\b({name}_\w+)\(", declarations)) & set(re.findall(r"(\w+)\(", private_text))
    others = set(re.findall(r"(?:#define|union) (\w+)", declarations)) & set(re.findall(r"\w+", private_text))
    if taken := sorted(functions | others):
        raise RingletError(f"the exported source has its own use for `{taken[0]}`; choose another --name")
