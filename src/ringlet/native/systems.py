"""The operating systems that the runtime can be built for. Program files are the same on all of them."""

from __future__ import annotations

import os
import platform
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass

from ringlet.errors import RingletError


@dataclass(frozen=True)
class System:
    name: str
    triples: Mapping[str, str]  # by family of processors
    library_pattern: str = "lib{}.so"

    def library_name(self, stem: str) -> str:
        return self.library_pattern.format(stem)


def _triples(ending: str) -> dict[str, str]:
    return {family: f"{family}-{ending}" for family in ("x86_64", "aarch64")}


LINUX = System("linux", _triples("linux-gnu.2.17") | {"arm": "arm-linux-gnueabihf.2.17"})
MUSL = System("musl", _triples("linux-musl") | {"arm": "arm-linux-musleabihf"})
WINDOWS = System("windows", _triples("windows-gnu"), "{}.dll")
MACOS = System("macos", _triples("macos.13.0"), "lib{}.dylib")
ANDROID = System("android", _triples("linux-android29"))
SYSTEMS = {system.name: system for system in (LINUX, MUSL, WINDOWS, MACOS, ANDROID)}

_FAMILIES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_BY_PLATFORM = {"linux": LINUX, "win32": WINDOWS, "darwin": MACOS}


def _machine() -> str:
    """That of this process. On Windows, `platform` names the hardware even where that emulates another."""
    return sysconfig.get_platform().removeprefix("win-") if sys.platform == "win32" else platform.machine()


def require_supported() -> None:
    if sys.platform not in _BY_PLATFORM or _machine() not in _FAMILIES:
        found = f"{sys.platform} on {_machine()}"
    elif sys.maxsize < 1 << 32:  # as on Raspberry Pi OS, whose kernel may have 64 bits all the same
        found = "a 32-bit system"
    else:
        return
    raise RingletError(
        f"Ringlet needs 64-bit Linux, Windows or macOS on x86-64 or Arm64, and this is {found}; "
        "compile elsewhere with --target, and run the program from C"
    )


def native() -> System:
    require_supported()
    system = _BY_PLATFORM[sys.platform]
    return MUSL if system is LINUX and platform.libc_ver()[0] != "glibc" else system


def native_family() -> str:
    require_supported()
    return _FAMILIES[_machine()]


def named(name: str | None, family: str) -> System:
    """None stands for this system, or for Linux if this one does not run on such a processor."""
    if name is None:
        return native() if family in native().triples else LINUX
    if name not in SYSTEMS:
        raise RingletError(f"there is no system {name!r}; choose from {', '.join(SYSTEMS)}, or use `ringlet export`")
    if family not in SYSTEMS[name].triples:
        raise RingletError(f"the runtime for {name} needs a 64-bit processor; choose another --target")
    return SYSTEMS[name]


def require_linux(feature: str) -> None:
    if (system := native()) is not LINUX:
        raise RingletError(f"{feature} needs Linux with glibc, and this is {system.name}; use a container or WSL")


def core_count() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
