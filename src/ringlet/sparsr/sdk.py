"""Builds the host library, the `vmproc` backend and `sparsr-vm`, and lays them out with the files for kernels."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ringlet import cache, files
from ringlet.errors import RingletError
from ringlet.native import systems, targets, toolchain

SOURCES = Path(__file__).parent
HOST_LIBRARY = "lib/libsparsr_host.so"

_MACHINE = ("decode.c", "lil.c", "machine.c", "vm.c", "wide.c")
_HOST = ("api.c", "codec.c", "device.c", "image.c", "location.c", "report.c", "selection.c", *_MACHINE)
_COMMON_FLAGS = ("-std=c11", "-O2", "-g0", "-s", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread")
# A library stays mapped once it is loaded, because its worker thread and its buffers may outlive a dlclose.
_LIBRARY_FLAGS = ("-shared", "-fPIC", "-fvisibility=hidden", "-ldl", "-Wl,-z,nodelete", "-Wl,-z,noexecstack")
_BINARIES = {
    HOST_LIBRARY: _HOST,
    "lib/libsparsr_backend_vmproc.so": ("connection.c", "lil.c", "location.c", "vmproc.c"),
    "bin/sparsr-vm": ("server.c", *_MACHINE),
}
_TEXTS = {
    "include/sparsr.h": "include",
    "include/sparsr_backend.h": "include",
    "include/sparsr_intrinsics.h": "include",
    "ldscripts/sparsr.ld": "kernel",
    "startup/sparsr_crt0.S": "kernel",
    "startup/sparsr_support.c": "kernel",
}


def write_sdk(folder: str | os.PathLike[str]) -> Path:
    """Writes the SDK under `folder`, leaving other files there alone, and returns the host library's path."""
    systems.require_linux("the Sparsr SDK")
    root = Path(folder)
    contents = {name: _binary(Path(name).name, units) for name, units in _BINARIES.items()}
    contents |= {name: (SOURCES / origin / Path(name).name).read_bytes() for name, origin in _TEXTS.items()}
    for parent in sorted({(root / name).parent for name in contents}):
        try:
            parent.mkdir(parents=True, exist_ok=True)
        except OSError as failure:
            raise RingletError(f"cannot make the folder {parent}: {failure.strerror}; choose another place") from None
    for name, data in contents.items():
        with files.replacing(root / name) as temporary:
            temporary.write_bytes(data)
            if name in _BINARIES:
                mode = temporary.stat().st_mode
                temporary.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
    return root / HOST_LIBRARY


def cached_host_library() -> Path:
    """The host library of an SDK in the cache, where it outlasts this process. Its path changes with its sources."""
    sources = sorted(path for path in SOURCES.rglob("*") if path.suffix in (".c", ".h", ".S", ".ld", ".py"))
    key = cache.key(targets.baseline(targets.native()).name, *(path.read_bytes() for path in sources))
    root = cache.folder().absolute() / "sparsr" / key
    return root / HOST_LIBRARY if all((root / name).is_file() for name in _BINARIES) else write_sdk(root)


def _binary(name: str, units: Sequence[str]) -> bytes:
    """For any processor of this machine's family: the VM chooses its vector instructions when it runs."""
    target = targets.baseline(targets.native())
    sources = {
        file_name: text
        for part in ("include", "host", "process", "vm")
        for file_name, text in toolchain.sources_in(SOURCES / part).items()
        if file_name in units or file_name.endswith(".h")
    }
    flags = [*_COMMON_FLAGS, *((*_LIBRARY_FLAGS, f"-Wl,-soname,{name}") if name.endswith(".so") else ())]
    key = cache.key(target.name, *flags, *sources, *sources.values())
    return files.read_bytes(cache.checked(f"{key}-{name}", lambda: toolchain.build(sources, target, flags)))
