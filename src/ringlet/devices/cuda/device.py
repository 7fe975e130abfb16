"""Programs carry a binary for one kind of NVIDIA GPU, made by NVRTC, and PTX for all other kinds."""

from __future__ import annotations

import struct
from concurrent.futures import ThreadPoolExecutor

from ringlet import cache
from ringlet.devices.cuda import machine, nvrtc
from ringlet.devices.grid.device import GridDevice


class Cuda(GridDevice):
    summary = "NVIDIA GPUs, from Turing on"
    table = "ringlet_cuda"
    suffix = ".cu"
    most_items = 1024

    def digest(self) -> str:
        return cache.key(super().digest(), str(machine.architecture()), str(nvrtc.chosen().version))

    def image(self, source: str) -> bytes:
        """The `image_header` of cuda.c, the binary, and the PTX with a zero after it."""
        compiler = nvrtc.chosen()
        with ThreadPoolExecutor(1) as pool:
            portable = pool.submit(compiler.portable_code, source, machine.OLDEST_ARCHITECTURE)
            binary = compiler.binary(source, machine.architecture())
            return struct.pack("<II", len(binary), compiler.version) + binary + portable.result()
