"""The processors that code can be built for."""

from __future__ import annotations

import functools
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from ringlet.errors import RingletError


@dataclass(frozen=True)
class Target:
    name: str
    number: int  # identifies the target in a program file
    triple: str
    processor: str
    lanes: int  # float32 values in a vector register
    registers: int
    has_fused_multiply_add: bool
    first_cache_bytes: int = 32 << 10  # for data

    @property
    def has_pair_products(self) -> bool:
        """Whether one instruction multiplies two pairs of 16-bit numbers and adds the products."""
        return self.triple.startswith("x86_64")


_X86 = "x86_64-linux-gnu.2.17"
TARGETS = {
    target.name: target
    for target in (
        Target("x86-64", 1, _X86, "x86_64", 4, 16, False),
        Target("x86-64-avx2", 2, _X86, "x86_64_v3", 8, 16, True),
        Target("x86-64-avx512", 3, _X86, "x86_64_v4-prefer_256_bit", 16, 32, True),  # or clang splits each vector
        Target("arm64", 4, "aarch64-linux-gnu.2.17", "generic", 4, 32, True),
        Target("arm32", 5, "arm-linux-gnueabihf.2.17", "generic+v7a+neon", 4, 16, False),
    )
}
_PORTABLE = ("x86-64-avx512", "x86-64-avx2", "x86-64")
_AVX2_FLAGS = {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe", "abm"}
_AVX512_FLAGS = _AVX2_FLAGS | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}


def require_supported_system() -> None:
    if platform.system() != "Linux" or platform.machine() not in ("x86_64", "aarch64"):
        found = f"{platform.system()} on {platform.machine()}"
    elif sys.maxsize < 1 << 32:  # as on Raspberry Pi OS, whose kernel may have 64 bits all the same
        found = "a 32-bit system"
    elif platform.libc_ver()[0] != "glibc":
        found = "Linux without glibc"
    else:
        return
    raise RingletError(
        f"Ringlet needs 64-bit Linux with glibc on x86-64 or Arm64, and this is {found}; "
        "use a Linux container or WSL, or for a board compile elsewhere with --target and run the program from C"
    )


@functools.cache
def native() -> Target:
    """The fastest target that this machine runs."""
    require_supported_system()
    if platform.machine() == "aarch64":
        return TARGETS["arm64"]
    with Path("/proc/cpuinfo").open() as lines:
        flags = set(next((line for line in lines if line.startswith("flags")), "").split())
    return TARGETS["x86-64-avx512" if flags >= _AVX512_FLAGS else "x86-64-avx2" if flags >= _AVX2_FLAGS else "x86-64"]


def runs_here(target: Target) -> bool:
    return target.triple == native().triple and target.number <= native().number


def baseline(target: Target) -> Target:
    """The target that runs on every processor of the same family."""
    return next(each for each in TARGETS.values() if each.triple == target.triple)


def named(name: str) -> tuple[Target, ...]:
    """The targets that a name stands for, the fastest first."""
    if name == "native":
        return (native(),)
    if name == "portable":
        return tuple(TARGETS[each] for each in _PORTABLE)
    if not isinstance(name, str) or name not in TARGETS:
        raise RingletError(f"there is no target {name!r}; choose from native, portable, {', '.join(TARGETS)}")
    return (TARGETS[name],)
