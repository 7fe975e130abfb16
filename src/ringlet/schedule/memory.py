"""Lays tensors out in a context's memory: inputs, then persistent tensors, then one arena planned by lifetime.

The rings that grow come last among the persistent tensors, so that a reset can leave them alone.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.schedule.tasks import Dependencies, Task

ALIGNMENT = 64
_CACHE_ALIAS_BYTES = 1024  # rows this far apart compete for the same few places in the first-level cache


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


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
    persistent_bytes: int
    memory_bytes: int
    argument_bytes: int


@dataclass(frozen=True)
class Layout:
    """What a device wants of the tensors whose layout is free. Any other tensor is dense, with its axes in order."""

    inner_axes: Mapping[Tensor, int] = field(default_factory=dict)  # the axis whose elements lie side by side
    vector_bytes: int = 32  # rows along that axis are padded to whole vectors

    def arrange(self, tensor: Tensor, storage: Storage | None) -> tuple[tuple[int, ...], int]:
        """A tensor's strides in elements, and its size in bytes."""
        sizes = [fixed(size) for size in tensor.shape]
        order = list(range(tensor.rank))  # of the axes, the outermost first
        if storage and storage.home is Home.PERSISTENT and storage.axis is not None:
            sizes[storage.axis] = storage.history + storage.cycle * storage.frames
            order.sort(key=lambda axis: axis != storage.axis)
        if (inner := self.inner_axes.get(tensor)) is not None:
            order.sort(key=lambda axis: axis == inner)
            sizes[inner] = self._padded_row(sizes[inner], tensor.dtype.itemsize)
        strides = [0] * tensor.rank
        elements = 1
        for axis in reversed(order):
            strides[axis] = elements
            elements *= sizes[axis]
        return tuple(strides), elements * tensor.dtype.itemsize

    def _padded_row(self, elements: int, element_bytes: int) -> int:
        for width in (self.vector_bytes // 2, self.vector_bytes):
            fills_most_of_it = elements * element_bytes > width // 2
            if fills_most_of_it:
                elements += -elements % (width // element_bytes)
        if elements * element_bytes % _CACHE_ALIAS_BYTES == 0:
            elements += ALIGNMENT // element_bytes
        return elements


def plan_memory(
    procedure: Procedure,
    tasks: Sequence[Task],
    layout: Layout,
    dependencies: Dependencies | None,
    borrowed: Mapping[Tensor, Placement],
) -> Memory:
    """Without dependencies the tasks run one after another. `borrowed` tensors lie in another procedure's memory."""
    placements = dict(borrowed)

    def place_all(home: Home, end: int) -> int:
        for tensor, storage in sorted(procedure.storage.items(), key=lambda item: item[1].grows):
            if storage.home is not home or tensor in borrowed:
                continue
            strides, size = layout.arrange(tensor, storage)
            # It is a step's new frames that start on a cache line, since they are written and read the most.
            history_bytes = storage.history and storage.history * strides[storage.ring_axis] * tensor.dtype.itemsize
            lead = -history_bytes % ALIGNMENT
            placements[tensor] = Placement(end + lead, strides, size)
            end += aligned(lead + size)
        return end

    input_end = place_all(Home.INPUT, 0)
    persistent_end = place_all(Home.PERSISTENT, input_end)
    scratch = _plan_arena(procedure, tasks, layout, dependencies, persistent_end)
    placements |= scratch
    arena_end = max((place.offset + aligned(place.size) for place in scratch.values()), default=persistent_end)
    return Memory(placements, input_end, persistent_end, arena_end, place_all(Home.ARGUMENT, arena_end))


@dataclass(frozen=True, order=True)
class _Block:
    start: int
    stop: int
    users: int  # a bit for each task


def _plan_arena(
    procedure: Procedure, tasks: Sequence[Task], layout: Layout, dependencies: Dependencies | None, start: int
) -> dict[Tensor, Placement]:
    """Gives each scratch tensor the first gap among the tensors that may still be in use when it is first written."""
    users: dict[Tensor, int] = {}
    for number, task in enumerate(tasks):
        for tensor in task.written + task.read:
            if tensor not in procedure.storage:
                users[tensor] = users.get(tensor, 0) | 1 << number

    placements = {}
    blocks: list[_Block] = []
    for tensor, own_users in users.items():
        first_user = (own_users & -own_users).bit_length() - 1
        finished = dependencies.ancestors[first_user] if dependencies else (1 << first_user) - 1
        busy = sorted(block for block in blocks if block.users & ~finished)
        strides, size = layout.arrange(tensor, None)
        offset = _first_gap(busy, start, size)
        placements[tensor] = Placement(offset, strides, size)
        new = _Block(offset, offset + aligned(size), own_users)
        # Whoever waits for this tensor's users has waited for those of the blocks that it covers.
        candidates = blocks if dependencies else busy
        blocks = [block for block in candidates if block.start < new.start or block.stop > new.stop] + [new]
    return placements


def _first_gap(blocks: Sequence[_Block], offset: int, size: int) -> int:
    for block in blocks:
        if block.start - offset >= size:
            break
        offset = max(offset, block.stop)
    return offset
