"""Compiles CUDA source with NVRTC, which needs no GPU."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
from contextlib import suppress
from pathlib import Path

from ringlet.errors import RingletError

_OLDEST = 75
_MAJOR, _MINOR = 75, 76  # the driver's numbers for the attributes of the compute capability


@functools.cache
def _library() -> ctypes.CDLL:
    if chosen := os.environ.get("RINGLET_NVRTC"):
        try:
            return ctypes.CDLL(chosen)
        except OSError as failure:
            raise RingletError(f"RINGLET_NVRTC does not load: {failure}; set it to the path of libnvrtc.so") from None
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations or [] if package else []
    for path in (path for folder in folders for path in sorted(Path(folder).glob("*/lib/libnvrtc.so.*"), reverse=True)):
        with suppress(OSError):
            for builtins in path.parent.glob("libnvrtc-builtins.so.*"):  # NVRTC looks for it by name
                ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
            return ctypes.CDLL(str(path))
    for name in ("libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"):
        with suppress(OSError):
            return ctypes.CDLL(name)
    raise RingletError("NVRTC is missing; install it with `pip install nvidia-cuda-nvrtc`")


def architecture() -> int:
    """$RINGLET_CUDA_ARCHITECTURE, else that of this machine's first GPU, else the oldest."""
    if chosen := os.environ.get("RINGLET_CUDA_ARCHITECTURE"):
        if not chosen.isdecimal():
            raise RingletError(f"RINGLET_CUDA_ARCHITECTURE is {chosen!r}; set it to a number such as 86 or 90")
        return int(chosen)
    major, minor = ctypes.c_int(), ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if not driver.cuInit(0):
            driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, 0)
            driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, 0)
    return max(10 * major.value + minor.value, _OLDEST)


def compile_kernels(source: str, capability: int) -> tuple[bytes, bytes]:
    """The cubin and the PTX."""
    library, program = _library(), ctypes.c_void_p()

    def result(name: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{name}")(program, data)
        return data.raw

    if library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None):
        raise RingletError("NVRTC cannot start; check that there is enough memory")
    try:
        options = [f"--gpu-architecture=sm_{capability}".encode(), b"--fmad=false", b"--ftz=true", b"-w"]
        if library.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
            raise RingletError(f"NVRTC failed: {result('ProgramLog').rstrip(bytes(1)).decode(errors='replace')[:2000]}")
        return result("CUBIN"), result("PTX")
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
