"""Programs carry OpenCL C, which the driver compiles when a context is made."""

from __future__ import annotations

from ringlet.devices.grid.device import GridDevice


class OpenCL(GridDevice):
    summary = "any OpenCL 1.2 device"
    table = "ringlet_opencl"
    suffix = ".cl"

    def image(self, source: str) -> bytes:
        return source.encode()
