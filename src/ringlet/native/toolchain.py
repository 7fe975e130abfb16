"""Runs the clang that the `ziglang` package bundles, so that no system compiler is needed."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ringlet import cache
from ringlet.errors import RingletError
from ringlet.native import direct, systems
from ringlet.native.targets import Target

_LIBRARY_FLAGS = ("-std=c11", "-O2", "-g0", "-s", "-shared", "-fPIC", "-fvisibility=hidden")
_SOURCE_FAULT = re.compile(r":\d+:\d+: (fatal )?error|(undefined|duplicate) (\w+ )?symbol|will not fit|unable to find")


def _run(command: Sequence[str], folder: Path | None, shared: Path | None) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory(prefix="ringlet-") as scratch:
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(shared or scratch), "ZIG_LOCAL_CACHE_DIR": scratch}
        return subprocess.run(
            command, cwd=folder, env=os.environ | caches, capture_output=True, text=True, errors="replace"
        )


def _bundled() -> Path:
    systems.require_supported()
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise RingletError("the C compiler is missing; install it with `pip install ziglang`")
    return Path(package.origin).parent


def zig(arguments: Sequence[str], folder: Path | None = None) -> None:
    """Runs one command of the bundled toolchain, such as `cc ...`, and raises its complaint if it fails."""
    command, shared = [str(_bundled() / "zig"), *arguments], cache.folder() / cache.TOOLCHAIN
    result = _run(command, folder, shared)
    if result.returncode and not _SOURCE_FAULT.search(result.stderr):
        result = _run(command, folder, None)  # it never checks the files that it keeps, and their disk may be full
        if not result.returncode:
            shutil.rmtree(shared, ignore_errors=True)
    if result.returncode and not result.stderr.strip():
        raise RingletError(
            f"the C compiler failed with status {result.returncode}; check that there is memory and room on the disk"
        )
    if result.returncode:
        raise RingletError(f"the C compiler failed:\n{result.stderr.strip()[:4000]}")


def _run_together(commands: Sequence[Sequence[str]], folder: Path) -> None:
    if len(commands) == 1:  # on this thread, an interruption ends the compiler at once
        zig(commands[0], folder)
        return
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda command: zig(command, folder), commands))


def build(sources: Mapping[str, str], target: Target, flags: Sequence[str]) -> bytes:
    """Compiles and links sources given by relative path. They can include each other as files there would."""
    units = [file_name for file_name in sources if file_name.endswith(".c")]
    if direct.is_needed(target, flags):
        recipe = direct.recipe(units, target, flags, _bundled() / "lib", "built")
    else:
        command = ["cc", "-target", target.triple, f"-mcpu={target.processor}", *units, *flags, "-o", "built"]
        recipe = direct.Recipe({}, [[command]])
    try:
        with tempfile.TemporaryDirectory(prefix="ringlet-") as name:
            folder = Path(name)
            for file_name, text in {**sources, **recipe.sources}.items():
                (folder / file_name).parent.mkdir(parents=True, exist_ok=True)
                (folder / file_name).write_text(text, encoding="utf-8")
            for commands in recipe.stages:
                _run_together(commands, folder)
            return (folder / "built").read_bytes()
    except OSError as failure:
        raise RingletError(f"cannot run the C compiler: {failure}; check that the temporary folder has room") from None


def shared_library(sources: Mapping[str, str], target: Target, flags: Sequence[str] = ()) -> bytes:
    """Only symbols with default visibility are exported."""
    return build(sources, target, [*_LIBRARY_FLAGS, *["-Wl,-z,noexecstack"] * ("linux" in target.triple), *flags])


def cached_library(sources: Mapping[str, str], target: Target, flags: Sequence[str] = (), suffix: str = ".so") -> Path:
    key = cache.key(repr(target), *_LIBRARY_FLAGS, *flags, *sources, *sources.values())
    return cache.checked(f"{key}{suffix}", lambda: shared_library(sources, target, flags))


def portable_flags(target: Target) -> list[str]:
    """For code in a program file. Windows allows nothing below the stack pointer, and grows a stack page by page."""
    return {"x86_64": ["-mno-red-zone", "-fstack-clash-protection"], "aarch64": ["-fstack-clash-protection"]}.get(
        target.family, []
    )


def sources_in(folder: Path) -> dict[str, str]:
    """The C sources and headers in a folder, by name."""
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.[ch]"))}


def sources_under(folder: Path) -> dict[str, str]:
    """The C sources and headers in a folder and all folders below it, by their path from there."""
    paths = sorted(folder.rglob("*.[ch]"))
    return {path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8") for path in paths}
