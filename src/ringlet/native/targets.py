"""The processors that code can be built for."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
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
    second_cache_bytes: int = 256 << 10  # the least that is usual
    byte_products: tuple[str, ...] = ()  # those of `kernels.functions.BYTE_PRODUCTS` that are fast, the fastest first
    extends: str | None = None  # the target that lacks only the first of them
    has_float16: bool = True
    is_microcontroller: bool = False  # it runs about one instruction a cycle, from memory that needs no cache

    @property
    def widens_halves(self) -> bool:
        """Whether one instruction turns a vector of float16 into float32."""
        return (self.extends or self.name) in ("x86-64-avx2", "x86-64-avx512", "arm64")

    @property
    def multiplies_by_lane(self) -> bool:
        """Whether a multiply-add can take one factor from any lane of a register."""
        return self.family == "aarch64"

    @property
    def family(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def wants_small_code(self) -> bool:
        """Whether its code must fit in flash, or be downloaded."""
        return self.name in EXPORT_TARGETS


_X86, _ARM64, _ARM32 = (systems.LINUX.triples[family] for family in ("x86_64", "aarch64", "arm"))
_AVX_PRODUCTS = ("small_quad_product", "pair_product")
_AVX512 = "x86_64_v4-prefer_256_bit"  # or clang splits each vector
_ARMV8 = "generic+reserve_x18"  # most systems keep that register
_PLAIN = (
    Target("x86-64", 1, _X86, "x86_64", 4, 16, False, byte_products=("pair_product",)),
    Target("x86-64-avx2", 2, _X86, "x86_64_v3", 8, 16, True, second_cache_bytes=512 << 10, byte_products=_AVX_PRODUCTS),
    Target("x86-64-avx512", 3, _X86, _AVX512, 16, 32, True, second_cache_bytes=1 << 20, byte_products=_AVX_PRODUCTS),
    Target("arm64", 4, _ARM64, _ARMV8, 4, 32, True, second_cache_bytes=512 << 10),
    Target("arm32", 5, _ARM32, "generic+v7a+neon", 4, 16, False),
)
TARGETS = {target.name: target for target in _PLAIN}


def _extended(plain: str, suffix: str, number: int, feature: str, byte_product: str) -> Target:
    base = TARGETS[plain]
    processor = f"{base.processor}+{feature}"
    return replace(
        base, name=f"{plain}-{suffix}", number=number, processor=processor, byte_products=(byte_product,), extends=plain
    )


TARGETS |= {
    target.name: target
    for target in (
        _extended("x86-64-avx2", "vnni", 6, "avxvnni", "quad_product"),
        _extended("x86-64-avx512", "vnni", 7, "avx512vnni", "quad_product"),
        _extended("arm64", "dotprod", 8, "dotprod", "signed_quad_product"),
    )
}
WASM = Target("wasm", 0, "wasm32-wasi", "generic+simd128+bulk_memory", 4, 16, False, has_float16=False)
_CORTEX_M = "thumb-freestanding-eabihf"
EXPORT_TARGETS = {  # that no program file can hold
    target.name: target
    for target in (
        Target("cortex-m4", 0, _CORTEX_M, "cortex_m4+vfp4d16sp", 1, 32, True, is_microcontroller=True),
        Target("cortex-m7", 0, _CORTEX_M, "cortex_m7+fp_armv8d16", 1, 32, True, is_microcontroller=True),
        Target("cortex-m55", 0, _CORTEX_M, "cortex_m55+mve_fp", 4, 8, True, is_microcontroller=True),
        WASM,
    )
}
_PORTABLE = ("x86-64-avx512", "x86-64-avx2", "x86-64")
_AVX2_FLAGS = {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe", "abm"}
_AVX512_FLAGS = _AVX2_FLAGS | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# What Linux calls the features that each target needs. The fastest of a family comes first.
_NEEDED_FLAGS = {
    "x86-64-avx512-vnni": _AVX512_FLAGS | {"avx512_vnni"},
    "x86-64-avx512": _AVX512_FLAGS,
    "x86-64-avx2-vnni": _AVX2_FLAGS | {"avx_vnni"},
    "x86-64-avx2": _AVX2_FLAGS,
    "x86-64": set(),
    "arm64-dotprod": {"asimddp"},
    "arm64": set(),
}


@functools.cache
def native() -> Target:
    """The fastest target that this machine runs."""
    return next(TARGETS[name] for name in _NEEDED_FLAGS if runs_here(TARGETS[name]))


def runs_here(target: Target) -> bool:
    return target.family == systems.native_family() and _NEEDED_FLAGS[target.name] <= _processor_flags()


@functools.cache
def _processor_flags() -> set[str]:
    if systems.native() in (systems.LINUX, systems.MUSL):
        with Path("/proc/cpuinfo").open() as lines:
            return set(next((line for line in lines if line.startswith(("flags", "Features"))), "").split())
    from numpy._core._multiarray_umath import __cpu_features__ as has

    if systems.native_family() == "aarch64":
        return {"asimddp"} if has["ASIMDDP"] else set()
    # macOS turns AVX-512 on only once a thread has used it, which the runtime does not count on.
    if has["AVX512_SKX"] and systems.native() is not systems.MACOS:
        return _AVX512_FLAGS | ({"avx512_vnni"} if has["AVX512VNNI"] else set())
    return _AVX2_FLAGS if has["AVX2"] and has["FMA3"] and has["F16C"] else set()


def baseline(target: Target) -> Target:
    """The target that runs on every processor of the same family."""
    return next(each for each in TARGETS.values() if each.triple == target.triple)


def named(name: str) -> tuple[Target, ...]:
    """The targets that a name stands for, the fastest first."""
    if name == "native":
        return (native(),)
    if name == "portable":
        return tuple(TARGETS[each] for each in _PORTABLE)
    if isinstance(name, str) and name in EXPORT_TARGETS:
        raise RingletError(f"{name} runs no program files; use `ringlet export --target {name}`")
    if not isinstance(name, str) or name not in TARGETS:
        raise RingletError(f"there is no target {name!r}; choose from native, portable, {', '.join(TARGETS)}")
    return (TARGETS[name],)


def for_export(name: str) -> Target:
    """The target that an export is tuned for. Of those that `portable` stands for, it is the plainest."""
    if name not in ("native", "portable", *TARGETS, *EXPORT_TARGETS):
        choices = ", ".join([*TARGETS, *EXPORT_TARGETS])
        raise RingletError(f"there is no target {name!r}; choose from native, portable, {choices}")
    return EXPORT_TARGETS.get(name) or named(name)[-1]
