"""Lays tensors out in a context's memory: inputs, then kept tensors, then one arena planned by lifetime."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ringlet.devices.code import Placement, aligned
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.optimise.schedule import Loop, nests_in

_VECTOR_BYTES = 32
_CACHE_ALIAS_BYTES = 1024  # rows this far apart compete for the same few places in the first-level cache


@dataclass(frozen=True)
class Memory:
    placements: dict[Tensor, Placement]
    input_bytes: int
    lasting_bytes: int
    total_bytes: int


def _strides(tensor: Tensor, storage: Storage | None, inner: int | None) -> tuple[tuple[int, ...], int]:
    """The strides in elements, and the size in bytes."""
    sizes, order, item = [fixed(size) for size in tensor.shape], list(range(tensor.rank)), tensor.dtype.itemsize
    if storage and storage.home is Home.KEPT and storage.axis is not None:
        sizes[storage.axis] = storage.history + storage.cycle * storage.frames
        order.sort(key=lambda axis: axis != storage.axis)
    if inner is not None:
        order.sort(key=lambda axis: axis == inner)
        if sizes[inner] * item > _VECTOR_BYTES // 2:
            sizes[inner] += -sizes[inner] % (_VECTOR_BYTES // item)
        if sizes[inner] * item % _CACHE_ALIAS_BYTES == 0:
            sizes[inner] += 64 // item
    strides, stride = [0] * tensor.rank, 1
    for axis in reversed(order):
        strides[axis], stride = stride, stride * sizes[axis]
    return tuple(strides), stride * item


def plan_memory(procedure: Procedure, items: Sequence[Nest | Loop], inner_axes: dict[Tensor, int]) -> Memory:
    placements, ends, end = {}, [], 0
    for home in (Home.ARGUMENT, Home.INPUT, Home.KEPT):
        for tensor, storage in procedure.storage.items():
            if storage.home is home:
                strides, size = _strides(tensor, storage, inner_axes.get(tensor))
                # It is a step's new frames that start on a cache line, since they are written and read the most.
                lead = (
                    -storage.history * strides[storage.axis or 0] * tensor.dtype.itemsize % 64 if storage.history else 0
                )
                placements[tensor] = Placement(end + lead, strides, size)
                end += aligned(lead + size) * (home is not Home.ARGUMENT)
        ends.append(end)

    lives: dict[Tensor, tuple[int, int]] = {}
    for moment, item in enumerate(items):
        for nest in nests_in([item]):
            for tensor in (nest.output, *(load.tensor for load in nest.body.loads)):
                if tensor not in placements and tensor.value is None:
                    lives[tensor] = (lives.get(tensor, (moment,))[0], moment)
    live: list[tuple[int, int, int]] = []  # start, stop and last moment
    for tensor, (first, last) in lives.items():
        strides, size = _strides(tensor, None, inner_axes.get(tensor))
        live, offset = sorted(block for block in live if block[2] >= first), ends[-1]
        for start, stop, _ in live:
            if start - offset >= size:
                break
            offset = stop
        live.append((offset, offset + aligned(size), last))
        placements[tensor], end = Placement(offset, strides, size), max(end, offset + aligned(size))
    return Memory(placements, ends[1], ends[2], end)
