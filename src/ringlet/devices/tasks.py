"""For plugins: the units of work that a device is offered."""

from ringlet.schedule.loops import Loop
from ringlet.schedule.tasks import Task

__all__ = ["Loop", "Task"]
