"""What a device plugin is, and how plugins are found."""

from __future__ import annotations

import functools
import importlib.metadata
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ringlet import cache
from ringlet.codegen.weights import Weights
from ringlet.errors import RingletError
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.procedure import Procedure
from ringlet.native import toolchain
from ringlet.optimise.context import PassContext
from ringlet.schedule.memory import Placement
from ringlet.schedule.tasks import Task

ENTRY_POINTS = "ringlet.devices"


@dataclass(frozen=True)
class Outbox:
    """Where in its `memory` a device that runs whole steps leaves each stream's results for the host."""

    offset: int  # of the first stream's
    size: int  # of each stream's
    results: Sequence[tuple[int, int, int]]  # each one's offset in the stream's slot, size, and offset in the outbox


@dataclass(frozen=True)
class Unit:
    """The tasks of one procedure that a device has accepted, by the numbers that the runtime will launch them with."""

    name: str  # a C identifier, unique in the program
    procedure: Procedure
    tasks: Mapping[int, Task]
    placements: Mapping[Tensor, Placement]  # in the device's `memory`
    weights: Weights  # `add` gives an array's offset in the device's `weights`
    fault_offset: int  # of an int32 in `memory`, which a kernel sets to a RINGLET_FAULT number to fail the run
    outbox: Outbox | None = None  # if the device runs whole steps of a stream


@dataclass(frozen=True)
class DeviceCode:
    source: str  # C that defines an object named as the unit is. Its address is passed to the table's `start`.
    listings: Mapping[str, str] = field(default_factory=dict)  # other text for `ringlet explain --c`, by file name


class Device:
    """An accelerator. The files in its package's folder `c` define a `const ringlet_device` named by `table`."""

    name = ""
    summary = ""
    table = ""
    table_version = 1  # 2 if the table is a `ringlet_device_2`
    link_flags: Sequence[str] = ("-ldl",)
    wants_dense = False  # whether tensors must keep their axes in order, with no padding
    passes: Sequence[Callable[[Graph, PassContext], Graph]] = ()  # its own rewrites of the work that it takes

    def accepts(self, task: Task) -> bool:
        raise NotImplementedError

    def fuse(self, tasks: Sequence[Task]) -> list[Task]:
        """A device that runs whole steps may join tasks that follow each other, before their memory is planned."""
        return list(tasks)

    def generate(self, unit: Unit) -> DeviceCode:
        raise NotImplementedError

    @property
    def folder(self) -> Path:
        return Path(inspect.getfile(type(self))).parent

    def sources(self) -> dict[str, str]:
        """The C files of its context, by name. They are compiled into each program that uses the device."""
        return toolchain.sources_in(self.folder / "c")

    def digest(self) -> str:
        """Changes whenever the generated code could, so that cached programs are made again."""
        return cache.key(*self.sources().values(), *(path.read_bytes() for path in sorted(self.folder.glob("*.py"))))


@functools.cache
def _entry_points() -> dict[str, importlib.metadata.EntryPoint]:
    return {entry.name: entry for entry in importlib.metadata.entry_points(group=ENTRY_POINTS)}


def installed() -> list[str]:
    return sorted(_entry_points())


def find(name: str) -> Device:
    if name not in _entry_points():
        raise RingletError(f"there is no device {name!r}; choose from {', '.join(['cpu', *installed()])}")
    try:
        device = _entry_points()[name].load()()
    except RingletError:
        raise
    except Exception as failure:
        raise RingletError(
            f"the plugin for the device {name!r} does not load: {failure!r}; install it again"
        ) from failure
    device.name = name
    return device
