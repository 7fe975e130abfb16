"""What a code generator gives back for a procedure."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import Tensor
from ringlet.kernels.printer import Printer

ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Weights:
    """The constants of a program, in the order of first use. Equal ones are stored once."""

    def __init__(self) -> None:
        self.parts: list[bytes | memoryview] = []
        self.size = 0
        self._offsets: dict[bytes, int] = {}

    def add(self, array: np.ndarray) -> int:
        """The offset in bytes."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(data).digest()
        if digest not in self._offsets:
            self._offsets[digest] = self.size
            self.parts += [data, bytes(aligned(len(data)) - len(data))]
            self.size += aligned(len(data))
        return self._offsets[digest]


@dataclass(frozen=True)
class Placement:
    """Where a tensor lies in a context's memory. A ring's offset is that of its history at the start of its cycle."""

    offset: int  # in bytes
    strides: tuple[int, ...]  # in elements
    size: int  # in bytes

    def repeated(self, dtype: np.dtype) -> Placement:
        """With a first axis over the members of a group, each of which has this placement in its own memory."""
        return Placement(self.offset, (self.size // dtype.itemsize, *self.strides), self.size)


@dataclass(frozen=True)
class Memory:
    """The ends of the parts of a context's memory. Only an accelerator's copy of it has room for the arguments."""

    placements: dict[Tensor, Placement]
    input_bytes: int
    lasting_bytes: int
    memory_bytes: int
    argument_bytes: int


@dataclass(frozen=True)
class TaskReport:
    origin: str
    statements: tuple[str, ...]  # in index notation
    multiply_adds: int
    weight_bytes: int
    places: tuple[str, ...]  # the devices that may run it
    parts: int  # that CPU threads share it in


@dataclass(frozen=True)
class Code:
    """The sources define `void NAME(ringlet_call *)`, `NAME_tasks` and perhaps `NAME_graph`, as module.h has them."""

    name: str
    sources: dict[str, str]
    tasks: tuple[TaskReport, ...]
    memory: Memory
    runs_on_cpu: bool
    has_graph: bool
    widest_members: int  # that one tile of a group takes
    printer: Printer  # has the names that the tasks' statements use
