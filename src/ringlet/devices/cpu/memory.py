"""Lays tensors out in a context's memory: inputs, then kept tensors, then one arena planned by lifetime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ringlet.devices.code import Memory, Placement, aligned
from ringlet.devices.tasks import Order, Task
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.native.targets import Target

_CACHE_ALIAS_BYTES = 1024  # rows this far apart compete for the same few places in the first-level cache


def _strides(
    tensor: Tensor, storage: Storage | None, inner: int | None, vector_bytes: int
) -> tuple[tuple[int, ...], int]:
    """The strides in elements, and the size in bytes."""
    sizes, order, item = [fixed(size) for size in tensor.shape], list(range(tensor.rank)), tensor.dtype.itemsize
    if storage and storage.home is Home.KEPT and storage.axis is not None:
        sizes[storage.axis] = storage.history + storage.cycle * storage.frames
        order.sort(key=lambda axis: axis != storage.axis)
    if inner is not None:
        order.sort(key=lambda axis: axis == inner)
        for width in (vector_bytes // 2, vector_bytes):
            if sizes[inner] * item > width // 2:
                sizes[inner] += -sizes[inner] % (width // item)
        if sizes[inner] * item % _CACHE_ALIAS_BYTES == 0:
            sizes[inner] += 64 // item
    strides, stride = [0] * tensor.rank, 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * sizes[axis]
    return tuple(strides), stride * item


def plan_memory(
    procedure: Procedure,
    tasks: Sequence[Task],
    inner_axes: dict[Tensor, int],
    order: Order | None,
    borrowed: Mapping[Tensor, Placement],
    target: Target,
) -> Memory:
    """Without an order the tasks run one after another."""
    placements, vector_bytes = dict(borrowed), 4 * max(target.lanes, 8)

    def place_all(home: Home, end: int) -> int:
        for tensor, storage in procedure.storage.items():
            if storage.home is home and tensor not in borrowed:
                strides, size = _strides(tensor, storage, inner_axes.get(tensor), vector_bytes)
                # It is a step's new frames that start on a cache line, since they are written and read the most.
                lead = (
                    -storage.history * strides[storage.axis or 0] * tensor.dtype.itemsize % 64 if storage.history else 0
                )
                placements[tensor] = Placement(end + lead, strides, size)
                end += aligned(lead + size)
        return end

    inputs = place_all(Home.INPUT, 0)
    end = lasting = place_all(Home.KEPT, inputs)
    users: dict[Tensor, int] = {}  # a bit for each task
    for number, task in enumerate(tasks):
        for tensor in task.written + task.read:
            if tensor not in procedure.storage:
                users[tensor] = users.get(tensor, 0) | 1 << number
    blocks: list[tuple[int, int, int]] = []  # start, stop and users
    for tensor, own in users.items():
        first = (own & -own).bit_length() - 1
        done = order.ancestors[first] if order else (1 << first) - 1
        strides, size = _strides(tensor, None, inner_axes.get(tensor), vector_bytes)
        busy, offset = sorted(block for block in blocks if block[2] & ~done), lasting
        for start, stop, _ in busy:
            if start - offset >= size:
                break
            offset = max(offset, stop)
        stop = offset + aligned(size)
        # Whoever waits for this tensor's users has waited for those of the blocks that it covers.
        blocks = [block for block in (blocks if order else busy) if block[0] < offset or block[1] > stop] + [
            (offset, stop, own)
        ]
        placements[tensor], end = Placement(offset, strides, size), max(end, stop)
    return Memory(placements, inputs, lasting, end, place_all(Home.ARGUMENT, end))
