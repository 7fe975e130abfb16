"""Finds one strided view of a state, however many rings it was split into."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.schedule.memory import Placement
from ringlet.stream.calls import StateRing
from ringlet.stream.step import Step


@dataclass(frozen=True)
class View:
    """It lies at `offset + phase % cycle * advance`. The strides are in elements, and the rest in bytes."""

    strides: Sequence[int]
    offset: int
    cycle: int
    advance: int


def state_view(
    state: Tensor, rings: Sequence[StateRing], step: Step, placements: Mapping[Tensor, Placement]
) -> View | None:
    """None if the rings do not move on together, or their elements are not evenly spaced along each axis."""
    if (axis := rings[0].growing_axis) is not None:
        return _growing_view(rings[0], axis, step, placements)
    item = state.dtype.itemsize
    places = np.empty(state.elements, np.int64)  # of each element in the memory, at the start of the cycle
    motions = set()
    for ring in rings:
        own = step.tensors[ring.tensor]
        storage = step.procedure.storage[own]
        placement = placements[own]
        frame_stride = placement.strides[0]
        first = placement.offset // item + (storage.history - ring.history) * frame_stride
        shape = (ring.history, *map(fixed, own.shape[1:]))
        places[_grid(shape, ring.strides, ring.offset)] = _grid(shape, placement.strides, first)
        motions.add((storage.cycle, storage.frames * frame_stride * item if storage.cycle > 1 else 0))
    places = places.reshape(tuple(map(fixed, state.shape)))
    start = int(places.flat[0])
    strides = [int(places.take(min(1, size - 1), axis).flat[0]) - start for axis, size in enumerate(places.shape)]
    if len(motions) > 1 or not np.array_equal(places, _grid(places.shape, strides, start)):
        return None
    return View(strides, start * item, *motions.pop())


def _growing_view(ring: StateRing, axis: int, step: Step, placements: Mapping[Tensor, Placement]) -> View:
    """Of the state's capacity, whose real entries are the last."""
    own = step.tensors[ring.tensor]
    storage = step.procedure.storage[own]
    frame_stride, *others = placements[own].strides
    frame_bytes = frame_stride * own.dtype.itemsize
    offset = placements[own].offset + (storage.history - ring.history) * frame_bytes
    return View([*others[:axis], frame_stride, *others[axis:]], offset, storage.cycle, storage.frames * frame_bytes)


def _grid(shape: Sequence[int], strides: Sequence[int], offset: int) -> np.ndarray:
    """The position of each element of a strided tensor."""
    positions = np.full(shape, offset, np.int64)
    for index, stride in zip(np.indices(shape, sparse=True), strides):
        positions += index * stride
    return positions
