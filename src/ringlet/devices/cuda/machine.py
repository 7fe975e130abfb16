"""What this machine's GPU and driver are. Nothing here calls `cuInit`, after which a forked child cannot use CUDA."""

from __future__ import annotations

import ctypes
import functools
import os

from ringlet.errors import RingletError

OLDEST_ARCHITECTURE = 75


def driver_version() -> int | None:
    """The newest CUDA that the driver supports, as 12040 for 12.4, or None without a driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    return None if driver.cuDriverGetVersion(ctypes.byref(version)) else version.value


def architecture() -> int:
    """$RINGLET_CUDA_ARCHITECTURE, else that of this machine's first GPU, else the oldest."""
    if chosen := os.environ.get("RINGLET_CUDA_ARCHITECTURE"):
        if not chosen.isdecimal():
            raise RingletError(f"RINGLET_CUDA_ARCHITECTURE is {chosen!r}; set it to a number such as 86 or 90")
        return int(chosen)
    return max(_first_capability(), OLDEST_ARCHITECTURE)


@functools.cache
def _first_capability() -> int:
    """From the driver's management library. It is 0 if that lists no GPU."""
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return 0
    if library.nvmlInit_v2():
        return 0
    card, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    if not library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(card)):
        library.nvmlDeviceGetCudaComputeCapability(card, ctypes.byref(major), ctypes.byref(minor))
    library.nvmlShutdown()
    return 10 * major.value + minor.value
