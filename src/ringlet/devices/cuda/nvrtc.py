"""Compiles CUDA source with NVRTC, which needs no GPU."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ringlet.devices.cuda import machine
from ringlet.errors import RingletError

_SYSTEM_NAMES = ("libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so")


class Nvrtc:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        self.version = 1000 * major.value + 10 * minor.value  # counted like the driver's

    def binary(self, source: str, architecture: int) -> bytes:
        return self._compile(source, f"sm_{architecture}", "CUBIN")

    def portable_code(self, source: str, architecture: int) -> bytes:
        """PTX, which a driver compiles for this GPU or any later one."""
        return self._compile(source, f"compute_{architecture}", "PTX")

    def _compile(self, source: str, target: str, product: str) -> bytes:
        library = self._library
        program = ctypes.c_void_p()

        def result(name: str) -> bytes:
            size = ctypes.c_size_t()
            getattr(library, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
            data = ctypes.create_string_buffer(size.value)
            getattr(library, f"nvrtcGet{name}")(program, data)
            return data.raw

        if library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None):
            raise RingletError("NVRTC cannot start; check that there is enough memory")
        try:
            options = [f"--gpu-architecture={target}".encode(), b"--fmad=false", b"--ftz=true", b"-w"]
            if library.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
                log = result("ProgramLog").rstrip(bytes(1)).decode(errors="replace")
                raise RingletError(f"NVRTC failed: {log[:2000]}")
            return result(product)
        finally:
            library.nvrtcDestroyProgram(ctypes.byref(program))


def _installed() -> Iterator[Nvrtc]:
    """Those of NVIDIA's wheels, and the system's."""
    package = importlib.util.find_spec("nvidia")
    for folder in package.submodule_search_locations or [] if package else []:
        for path in sorted(Path(folder).glob("*/lib/libnvrtc.so.*")):
            with suppress(OSError):
                for builtins in path.parent.glob("libnvrtc-builtins.so.*"):  # NVRTC looks for it by name
                    ctypes.CDLL(str(builtins))
                yield Nvrtc(str(path))
    for name in _SYSTEM_NAMES:
        with suppress(OSError):
            yield Nvrtc(name)


def best_version(versions: Sequence[int], driver: int | None) -> int:
    """The newest that is no newer than the driver. Failing that the oldest, whose code the most drivers take."""
    return max((version for version in versions if driver and version <= driver), default=min(versions))


@functools.cache
def chosen() -> Nvrtc:
    """The one that $RINGLET_NVRTC names, or else the one that suits the driver."""
    if path := os.environ.get("RINGLET_NVRTC"):
        try:
            return Nvrtc(path)
        except OSError as failure:
            raise RingletError(f"RINGLET_NVRTC does not load: {failure}; set it to the path of libnvrtc.so") from None
    installed = {compiler.version: compiler for compiler in _installed()}
    driver = machine.driver_version()
    if not installed:
        extra = "cuda12" if driver and driver < 13000 else "cuda"
        raise RingletError(f"NVRTC is missing; install it with `pip install 'ringlet[{extra}]'`")
    return installed[best_version(list(installed), driver)]
