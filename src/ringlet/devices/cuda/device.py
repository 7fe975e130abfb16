"""Programs carry a binary for one kind of NVIDIA GPU, made by NVRTC, and PTX for any later kind."""

from __future__ import annotations

from ringlet import cache
from ringlet.devices.cuda import nvrtc
from ringlet.devices.grid.device import GridDevice


class Cuda(GridDevice):
    summary = "NVIDIA GPUs, from Turing on"
    table = "ringlet_cuda"
    suffix = ".cu"

    def digest(self) -> str:
        return cache.key(super().digest(), str(nvrtc.architecture()))

    def image(self, source: str) -> bytes:
        """The size of the binary in eight bytes, the binary, and the PTX with a zero after it."""
        binary, portable = nvrtc.compile_kernels(source, nvrtc.architecture())
        return len(binary).to_bytes(8, "little") + binary + portable
