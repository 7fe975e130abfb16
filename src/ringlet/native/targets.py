"""The processors that code can be built for."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

from ringlet.errors import RingletError
from ringlet.native import systems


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

    @property
    def family(self) -> str:
        return self.triple.partition("-")[0]


_X86, _ARM64, _ARM32 = (systems.LINUX.triples[family] for family in ("x86_64", "aarch64", "arm"))
TARGETS = {
    target.name: target
    for target in (
        Target("x86-64", 1, _X86, "x86_64", 4, 16, False),
        Target("x86-64-avx2", 2, _X86, "x86_64_v3", 8, 16, True),
        Target("x86-64-avx512", 3, _X86, "x86_64_v4-prefer_256_bit", 16, 32, True),  # or clang splits each vector
        Target("arm64", 4, _ARM64, "generic+reserve_x18", 4, 32, True),  # most systems keep that register
        Target("arm32", 5, _ARM32, "generic+v7a+neon", 4, 16, False),
    )
}
_PORTABLE = ("x86-64-avx512", "x86-64-avx2", "x86-64")
_AVX2_FLAGS = {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe", "abm"}
_AVX512_FLAGS = _AVX2_FLAGS | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}


@functools.cache
def native() -> Target:
    """The fastest target that this machine runs."""
    if systems.native_family() == "aarch64":
        return TARGETS["arm64"]
    flags = _processor_flags()
    return TARGETS["x86-64-avx512" if flags >= _AVX512_FLAGS else "x86-64-avx2" if flags >= _AVX2_FLAGS else "x86-64"]


def _processor_flags() -> set[str]:
    if systems.native() in (systems.LINUX, systems.MUSL):
        with Path("/proc/cpuinfo").open() as lines:
            return set(next((line for line in lines if line.startswith("flags")), "").split())
    from numpy._core._multiarray_umath import __cpu_features__ as has

    # macOS turns AVX-512 on only once a thread has used it, which the runtime does not count on.
    if has["AVX512_SKX"] and systems.native() is not systems.MACOS:
        return _AVX512_FLAGS
    return _AVX2_FLAGS if has["AVX2"] and has["FMA3"] and has["F16C"] else set()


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
