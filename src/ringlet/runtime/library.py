"""Builds the runtime library on first use, and loads it."""

from __future__ import annotations

import ctypes
import functools
import io
import re
import runpy
import threading
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from ringlet import cache
from ringlet.errors import BadDataError, BadFileError, BadSizeError, NoMemoryError, RingletError
from ringlet.native import systems, targets, toolchain
from ringlet.native.libraries import Library
from ringlet.native.targets import Target

_interruptions: list[BaseException] = []  # that signal handlers raised during a run; only the main thread has any


@functools.cache
def sources() -> dict[str, str]:
    """By path, such as `ringlet.h` and `core/steps.c`."""
    return toolchain.sources_under(Path(__file__).with_name("c"))


def shared_library() -> Library:
    exports = re.findall(r"^[\w *]+\b(ringlet_\w+)\(", _declarations(), re.MULTILINE)
    return Library("ringlet", sources(), exports, ["-Wall", "-Wextra"])


def static_library() -> Library:
    """Without what only Python calls."""
    own = {path: text for path, text in sources().items() if not path.startswith(("python/", "hosted/tools"))}
    return replace(shared_library(), sources=own)


def library_path(target: Target, system: str | None = None) -> Path:
    """The library runs on every processor of the target's family."""
    return shared_library().path(targets.baseline(target), systems.named(system, target.family))


def _declarations() -> str:
    """The headers less what only a C compiler understands."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", sources()["ringlet.h"] + sources()["tools.h"], flags=re.DOTALL)
    return re.sub(r"^#(?!define \w+ -?\d).*", "", text, flags=re.MULTILINE)


def _parsed_declarations() -> bytes:
    """Parsing C takes cffi longer than opening a program takes, so its result is cached as a module."""
    import cffi

    builder, module = cffi.FFI(), io.StringIO()
    builder.cdef(_declarations())
    builder.set_source("ringlet_declarations", None)
    with redirect_stdout(io.StringIO()):
        builder.emit_python_code(module)
    return module.getvalue().encode()


@functools.cache
def load() -> tuple[Any, Any]:
    """cffi's `ffi` and `lib`."""
    import _cffi_backend

    module = cache.checked(f"{cache.key(_declarations(), _cffi_backend.__version__)}.py", _parsed_declarations)
    ffi = runpy.run_path(str(module))["ffi"]
    try:
        path = str(library_path(targets.native()))
        ctypes.CDLL(path)  # which is never closed: contexts may be destroyed after `lib` is, when the interpreter exits
        return ffi, ffi.dlopen(path)
    except OSError as failure:
        raise RingletError(
            f"cannot load the runtime: {failure}; set RINGLET_CACHE to a folder that allows code"
        ) from None


@functools.cache
def signal_check() -> Any:
    """A `should_stop` for Ctrl-C. It needs no body, since Python runs signal handlers on the way into any function."""

    def note(_: object, raised: BaseException, __: object) -> None:
        _interruptions.append(raised)

    return load()[0].callback("int(void *)", lambda _: 0, error=1, onerror=note)


def error_of(status: int, message: bytes) -> BaseException:
    if _interruptions and threading.current_thread() is threading.main_thread():  # even if junk then failed the run
        return _interruptions.pop()
    _, lib = load()
    kinds = {
        lib.RINGLET_BAD_DATA: BadDataError,
        lib.RINGLET_BAD_FILE: BadFileError,
        lib.RINGLET_BAD_SIZE: BadSizeError,
        lib.RINGLET_NO_MEMORY: NoMemoryError,
    }
    return kinds.get(status, RingletError)(message.decode(errors="replace"))


def error_from(error: Any) -> BaseException:
    return error_of(error.status, load()[0].string(error.message))
