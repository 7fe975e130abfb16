"""Programs carry host code that calls the operators of AscendCL. They need no Huawei compiler."""

from __future__ import annotations

from ringlet.devices.ascend.source import SourceWriter
from ringlet.devices.ascend.steps import steps_of
from ringlet.devices.ascend.views import InexpressibleError
from ringlet.devices.plugin import Device, DeviceCode, Unit
from ringlet.schedule.tasks import Task


class Ascend(Device):
    summary = "Huawei Ascend NPUs, through AscendCL (never run on the hardware)"
    table = "ringlet_ascend"
    wants_dense = True

    def accepts(self, task: Task) -> bool:
        try:
            steps_of(task, {})
        except InexpressibleError:
            return False
        return True

    def generate(self, unit: Unit) -> DeviceCode:
        return DeviceCode(SourceWriter(unit).source())
