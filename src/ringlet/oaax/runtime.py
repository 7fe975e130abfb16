"""Builds libRuntimeLibrary.so: the shims of OAAX around Ringlet's runtime."""

from __future__ import annotations

import re
from pathlib import Path

from ringlet import files
from ringlet.native import targets, toolchain
from ringlet.oaax import generations
from ringlet.runtime import library
from ringlet.tools.destinations import make_folder
from ringlet.version import VERSION

LIBRARY_NAME = "libRuntimeLibrary.so"
FLAGS = (
    *("-Wall", "-Wextra", f'-DOAAX_VERSION="{VERSION}"', "-pthread", "-ldl", f"-Wl,-soname,{LIBRARY_NAME}"),
    *("-Wl,--version-script=exports.map", "-ffunction-sections", "-Wl,--gc-sections"),
)


def headers(generation: str | None = None) -> dict[str, str]:
    """Those of the generation, and those that they include."""
    every = toolchain.sources_in(Path(__file__).with_name("include"))
    names = [f"oaax_{each}.h" for each in generations.chosen(generation)]
    for name in names:
        names.extend(re.findall(r'#include "(.+)"', every[name]))
    return {name: every[name] for name in sorted(names)}


def sources(generation: str | None = None) -> dict[str, str]:
    """Every library has the same sources. The linker drops what the symbols of its generation do not need."""
    own = toolchain.sources_in(Path(__file__).with_name("c"))
    shims = {f"shim_{name}" if name.endswith(".c") else name: text for name, text in own.items()}
    symbols = sorted({symbol for each in generations.chosen(generation) for symbol in generations.SYMBOLS[each]})
    exports = f"{{ global: {'; '.join(symbols)}; local: *; }};\n"
    return library.sources() | shims | headers() | {"exports.map": exports}


def library_path(generation: str | None = None, target: str = "native") -> Path:
    """The library runs on every processor of the target's family."""
    flags = (*FLAGS, "-Wl,-z,nodelete") if generation == "sync" else FLAGS  # its hosts call it after dlclose
    return toolchain.cached_library(sources(generation), targets.baseline(targets.named(target)[0]), flags)


def write_runtime(folder: Path, generation: str | None = None, target: str = "native") -> list[Path]:
    contents = {folder / LIBRARY_NAME: files.read_bytes(library_path(generation, target))}
    contents |= {folder / "include" / name: text.encode() for name, text in headers(generation).items()}
    for path, data in contents.items():
        make_folder(path.parent)
        files.write_bytes(path, data)
    return list(contents)
