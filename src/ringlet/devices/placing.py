"""Decides which devices may run each task."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.devices.plugin import Device
from ringlet.errors import RingletError
from ringlet.options import CPU, Execution
from ringlet.schedule.tasks import Task


def has_cpu_code(task: Task) -> bool:
    return all(nest.call.routine.device == CPU for nest in task.nests if nest.call)


def takes_whole(accelerators: Sequence[Device], places: Sequence[Sequence[str]]) -> bool:
    """Whether one device has every task to itself, and can run them as one step."""
    if len(accelerators) != 1 or accelerators[0].table_version < 2:
        return False
    return all(list(able) == [accelerators[0].name] for able in places)


def places_for(task: Task, accelerators: Sequence[Device], execution: Execution) -> list[str]:
    """The CPU runs what no accelerator can, and if it was named it shares the rest."""
    able = [device.name for device in accelerators if device.accepts(task)]
    if not has_cpu_code(task):
        if not able:
            raise RingletError(f"{task.origin} has code only for a device that does not take it; check `devices`")
        return able
    return [CPU, *able] if CPU in execution.devices or not able else able
