"""Builds the library RuntimeLibrary: the shims of OAAX around Ringlet's runtime."""

from __future__ import annotations

import re
from pathlib import Path

from ringlet.native import systems, targets, toolchain
from ringlet.native.libraries import Library
from ringlet.native.systems import System
from ringlet.native.targets import Target
from ringlet.oaax import generations
from ringlet.runtime import library
from ringlet.tools.destinations import write_files
from ringlet.version import VERSION

FLAGS = ("-Wall", "-Wextra", f'-DOAAX_VERSION="{VERSION}"')


def headers(generation: str | None = None) -> dict[str, str]:
    """Those of the generation, and those that they include."""
    every = toolchain.sources_in(Path(__file__).with_name("include"))
    names = [f"oaax_{each}.h" for each in generations.chosen(generation)]
    for name in names:
        names.extend(re.findall(r'#include "(.+)"', every[name]))
    return {name: every[name] for name in sorted(names)}


def sources() -> dict[str, str]:
    own = toolchain.sources_in(Path(__file__).with_name("c"))
    shims = {f"shim_{name}" if name.endswith(".c") else name: text for name, text in own.items()}
    return library.sources() | shims | headers()


def _library(generation: str | None) -> Library:
    """Every library has the same sources. The linker drops what the symbols of its generation do not need."""
    symbols = sorted({symbol for each in generations.chosen(generation) for symbol in generations.SYMBOLS[each]})
    is_called_after_closing = generation == "sync"
    return Library("RuntimeLibrary", sources(), symbols, FLAGS, stays_loaded=is_called_after_closing)


def _place(target: str, system: str | None) -> tuple[Target, System]:
    """The library runs on every processor of the target's family."""
    chosen = targets.baseline(targets.named(target)[0])
    return chosen, systems.named(system, chosen.family)


def library_path(generation: str | None = None, target: str = "native", system: str | None = None) -> Path:
    return _library(generation).path(*_place(target, system))


def write_runtime(
    folder: Path, generation: str | None = None, target: str = "native", system: str | None = None
) -> list[Path]:
    included = {f"include/{name}": text.encode() for name, text in headers(generation).items()}
    return write_files(folder, _library(generation).files(*_place(target, system)) | included)
