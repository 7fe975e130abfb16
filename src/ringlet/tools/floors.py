"""Measures the two rates that bound any float32 program on one core of this machine."""

from __future__ import annotations

import ctypes
import functools
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ringlet.native import systems, targets, toolchain
from ringlet.native.libraries import Library

_SMALLEST_READ, _LARGEST_READ = 4096, 256 << 20  # bytes; the larger is past any cache
_BYTES_PER_TRIAL, _ROUNDS_PER_TRIAL, _TRIALS = 32 << 20, 100_000, 20


@dataclass(frozen=True)
class Rates:
    multiply_adds_per_microsecond: float
    bytes_per_microsecond: float

    def floor(self, multiply_adds: int, weight_bytes: int) -> float:
        """In microseconds."""
        return max(multiply_adds / self.multiply_adds_per_microsecond, weight_bytes / self.bytes_per_microsecond)


def measure_rates(weight_bytes: int) -> Rates:
    """Reads come from whichever cache holds that many bytes."""
    size = min(max(weight_bytes, _SMALLEST_READ), _LARGEST_READ)
    return Rates(
        _best_rate(_probes().multiply_add, _SMALLEST_READ, _ROUNDS_PER_TRIAL),
        _best_rate(_probes().read_all, size, size, max(1, _BYTES_PER_TRIAL // size)),
    )


@functools.cache
def _probes() -> ctypes.CDLL:
    sources = toolchain.sources_in(Path(__file__).with_name("c"))
    probes = Library("probes", sources, ["multiply_add", "read_all"], ["-ffp-contract=fast"])
    library = ctypes.CDLL(str(probes.path(targets.native(), systems.native())))
    library.multiply_add.restype = library.read_all.restype = ctypes.c_int64
    return library


def _best_rate(probe: Any, size: int, *counts: int) -> float:
    memory = np.full(size // 4 + 16, 0.5, np.float32)
    call = functools.partial(probe, ctypes.c_void_p(-(-memory.ctypes.data // 64) * 64), *map(ctypes.c_int64, counts))
    return float(call() / (1e6 * min(timeit.repeat(call, repeat=_TRIALS, number=1))))
