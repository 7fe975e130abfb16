"""Rearranges a constant into the order in which a tiled nest reads it."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ringlet import cache
from ringlet.devices.cpu.tiling import LINE_BYTES, Tile
from ringlet.kernels.expression import Load, Tensor
from ringlet.kernels.index import Variable
from ringlet.kernels.length import fixed

_FEWEST_FETCHED_BYTES = 128 << 10
_MOST_GROWTH = 4  # a constant that is read through a sliding window would blow up, and is left as it is


# A cache line to ask for: bytes for every loop counter, and an offset.
Fetch = tuple[dict[Variable, int], int]


@dataclass(frozen=True)
class Arrangement:
    """Which element of a constant each place of a table holds."""

    shape: tuple[int, ...]
    indices: tuple[np.ndarray, ...] = field(compare=False)  # for each axis of the constant; they broadcast to the shape
    digest: str

    @classmethod
    def of(cls, shape: Sequence[int], indices: Sequence[np.ndarray]) -> Arrangement:
        parts = (part for array in indices for part in (repr(array.shape), array.tobytes()))
        return cls(tuple(shape), tuple(indices), cache.key(*parts))

    def table(self, value: np.ndarray) -> np.ndarray:
        return np.broadcast_to(value[self.indices], self.shape)


@dataclass(frozen=True)
class Constant:
    """A tensor's value as code reads it: as it is, or packed."""

    tensor: Tensor
    arrangement: Arrangement | None = None

    @property
    def bytes(self) -> int:
        elements = math.prod(self.arrangement.shape) if self.arrangement else self.tensor.elements
        return elements * self.tensor.dtype.itemsize

    def table(self) -> np.ndarray:
        assert self.tensor.value is not None
        return self.arrangement.table(self.tensor.value) if self.arrangement else self.tensor.value


@dataclass(frozen=True)
class Packed:
    """An element is at the sum of each stride times its row, vector or counter. A tiled loop counts tiles."""

    constant: Constant
    strides: dict[Variable, int]
    row_stride: int
    vector_stride: int
    runs: int = 1  # the places that a tile reads at once, each `vector_stride` from the last
    by_start: Variable | None = None  # its stride counts whole tiles, but its last tile may have moved back


def pack(load: Load, loops: Sequence[Variable], tile: Tile) -> Packed | None:
    """`loops` are those around the load, the outermost first."""
    value = load.tensor.value
    assert value is not None
    used = [variable for variable in loops if variable in load.variables]
    if load.children or len(used) < len(load.variables) or any(index.uses_length for index in load.indices):
        return None
    within = {
        variable: np.add.outer(tile.offsets(variable), np.arange(tile.lanes if variable is tile.along else 1)).ravel()
        for variable in (tile.across, tile.stacked, tile.along)
        if variable is not None and variable in used
    }
    shape = [*map(tile.count, used), *map(len, within.values())]
    if math.prod(shape) > _MOST_GROWTH * value.size + 1024:
        return None

    def on_axis(values: np.ndarray, axis: int) -> np.ndarray:
        return values.reshape([-1 if other == axis else 1 for other in range(len(shape))])

    grids = {}
    for axis, variable in enumerate(used):
        width = tile.width(variable)
        grids[variable] = on_axis(np.minimum(np.arange(shape[axis]) * width, fixed(variable.extent) - width), axis)
    for axis, (variable, offsets) in enumerate(within.items(), len(used)):
        grids[variable] = grids[variable] + on_axis(offsets, axis)
    # Indices leave the tensor only under a choice that is not taken.
    indices = [np.clip(index.values(grids), 0, size - 1) for index, size in zip(load.indices, value.shape)]
    constant = Constant(load.tensor, Arrangement.of(shape, indices))
    strides = {variable: math.prod(shape[axis + 1 :]) for axis, variable in enumerate(used)}
    row_stride = math.prod(len(offsets) for variable, offsets in within.items() if variable is not tile.across)
    return Packed(constant, strides, row_stride, tile.lanes if tile.along in within else 1)


def pack_for_any_tile(load: Load, loops: Sequence[Variable], tile: Tile) -> Packed | None:
    """Gives each vector a run of its own, where it can. Tiles of other sizes then share the table."""
    along = tile.along
    is_plain = along in load.variables and not tile.stacked and tile.across not in load.variables
    if along is None or not is_plain or along.extent % tile.lanes != 0:
        return pack(load, loops, tile)
    packed = pack(load, loops, replace(tile, vectors=1))
    if packed is None:
        return None
    run = packed.strides[along]
    strides = packed.strides | {along: run * tile.vectors}
    return replace(packed, strides=strides, vector_stride=run, runs=tile.vectors, by_start=along)


def next_panel(
    packed: Packed,
    summed: Sequence[Variable],
    loops: Sequence[Variable],
    tile: Tile,
    is_slow: bool,
    limited: Collection[Variable],
) -> list[Fetch]:
    """While tiles reuse one panel of a large constant, each asks for its share of the panel that follows.

    So does a tile that uses its panel once, if it `is_slow` to: its own loads would not run far enough ahead.
    A `limited` loop may end after any tile, so each of its tiles asks for all.
    Gives the cache lines for one term of the sum.
    """
    reusing = [
        variable
        for variable in loops
        if variable not in packed.strides and variable not in summed and tile.count(variable) > 1
    ]
    if not (is_slow or (reusing and packed.constant.bytes >= _FEWEST_FETCHED_BYTES)):
        return []
    inner, item = loops[loops.index((reusing or summed)[0]) :], packed.constant.tensor.dtype.itemsize
    inner = [variable for variable in inner if variable not in limited or variable in packed.strides]
    own = [variable for variable in inner if variable in packed.strides]
    if not own or not set(own) <= set(summed):
        return []
    panel = packed.strides[own[0]] * tile.count(own[0]) * packed.runs * item
    step = -(-panel // math.prod(map(tile.count, inner)))
    strides = {variable: stride * item for variable, stride in packed.strides.items()}
    strides |= {variable: step * math.prod(map(tile.count, inner[at + 1 :])) for at, variable in enumerate(inner)}
    return [(strides, panel + offset) for offset in range(0, step, LINE_BYTES)]
