"""Chooses each tensor's innermost axis and each nest's tile together, over the whole procedure."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.devices.cpu.tiling import LINE_BYTES, Tile, TileFinder
from ringlet.kernels.expression import Load, Tensor, is_word, placed_loads
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import Size, fixed, nominal
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.native.targets import Target
from ringlet.schedule.assignment import Assignment
from ringlet.schedule.loops import Loop, counted_nests
from ringlet.schedule.memory import Layout, Placement

_LAST_CACHE_BYTES = 32 << 20
_FEWEST_SHARED = 1 << 16  # elements of a constant
_LINE_COST = 1.5  # for touching one more cache line
_WORD_PART_COST = 1  # for loading it by itself and shifting it into place


@dataclass(frozen=True)
class Tiling:
    layout: Layout
    tiles: dict[Nest, Tile]
    has_far_weights: bool  # more than any cache holds


def choose_tiling(
    procedure: Procedure,
    items: Sequence[Nest | Loop],
    target: Target,
    is_dense: bool,
    borrowed: Mapping[Tensor, Placement],
) -> Tiling:
    problem, options, tiles = Assignment(), dict[Tensor, list[int]](), {}
    finder = TileFinder(target)
    constants = {load.tensor for nest in procedure.nests for load in nest.body.loads if load.tensor.value is not None}
    has_far_weights = sum(tensor.dense_bytes for tensor in constants) > _LAST_CACHE_BYTES
    dense = {tensor for tensor, storage in procedure.storage.items() if storage.home is not Home.PERSISTENT}
    for nest in (nest for nest in procedure.nests if nest.call):
        dense |= {nest.output, *(load.tensor for load in nest.body.loads)}
    for nest, runs in counted_nests(items):
        weight = runs * (nest.when is not When.EDGE)
        far = _large_constants(nest) if has_far_weights else []
        tiles[nest] = finder.best_tiles(nest, procedure.member if procedure.needs_own_call(nest) else None, bool(far))
        if procedure.step:
            tiles[nest] = _along_weights(far, tiles[nest])
        problem.add_choice(nest, [tile.cost * weight for tile in tiles[nest]])
        accesses = {(load, place.reduced) for load, place in placed_loads(nest.body) if load.tensor.value is None}
        store = Load(nest.output, nest.indices, nest.output.dtype)
        for access, reduced in [(store, ()), *sorted(accesses, key=lambda pair: nest.body.loads.index(pair[0]))]:
            tensor, storage = access.tensor, procedure.storage.get(access.tensor)
            if tensor not in options:
                axes = [axis for axis, size in enumerate(tensor.shape) if size != 1][::-1] or [0]
                if tensor in borrowed:  # members are never next to each other
                    axes = [min(axes[:-1] or [-1], key=borrowed[tensor].strides.__getitem__)]
                options[tensor] = axes[:1] if is_dense or tensor in dense else axes
                problem.add_choice(tensor, [_wrapping_cost(tensor, storage, axis) for axis in options[tensor]])
            line_costs = [_line_cost(nest, access, reduced, axis) for axis in options[tensor]]
            lane_costs = [
                [_lane_cost(nest, tile, access, reduced, axis, access is store) for axis in options[tensor]]
                for tile in tiles[nest]
            ]
            problem.add_pair(nest, tensor, np.add(line_costs, lane_costs) * weight)
    chosen = problem.solve()
    inner_axes = {tensor: axes[chosen[tensor]] for tensor, axes in options.items() if len(axes) > 1}
    layout = Layout(inner_axes, vector_bytes=16 if target.is_microcontroller else 4 * max(target.lanes, 8))
    return Tiling(layout, {nest: found[chosen[nest]] for nest, found in tiles.items()}, has_far_weights)


def _large_constants(nest: Nest) -> list[Load]:
    return [
        load for load in nest.body.loads if load.tensor.value is not None and load.tensor.elements >= _FEWEST_SHARED
    ]


def _along_weights(large: Sequence[Load], tiles: list[Tile]) -> list[Tile]:
    """Those with a large constant in their lanes, if there are any. A step and a batch then share one copy of it."""
    return [tile for tile in tiles if all(tile.along in load.variables for load in large)] or tiles


def _wrapping_cost(tensor: Tensor, storage: Storage | None, inner: int) -> float:
    if not storage or not storage.wraps or storage.axis is None:
        return 0
    frames, width = min(storage.frames, storage.history), tensor.elements // fixed(tensor.shape[storage.axis])
    lines = frames * tensor.dtype.itemsize / LINE_BYTES
    return width * (math.ceil(lines) + 0.5 if inner == storage.axis else lines) * 2 * _LINE_COST


def _line_cost(nest: Nest, access: Load, reduced: tuple[Variable, ...], inner: int) -> float:
    """For the cache lines that an access touches, if that axis is the innermost."""
    if not access.indices:
        return 0
    spans = [
        _span(nest, index, size, (*nest.variables, *reduced))
        for index, size in zip(access.indices, access.tensor.shape)
    ]
    row_bytes = fixed(access.tensor.shape[inner]) * access.dtype.itemsize
    lines = max(spans[inner] * access.dtype.itemsize, min(row_bytes, LINE_BYTES)) / LINE_BYTES
    return math.prod(spans) / spans[inner] * lines * _LINE_COST


def _lane_cost(
    nest: Nest, tile: Tile, access: Load, reduced: tuple[Variable, ...], inner: int, is_store: bool
) -> float:
    """What an access costs beyond whole vectors."""
    if not access.indices:
        return 0
    tiles = tile.usual_count(nest) * nest.usual_points(reduced)
    if reduced and _breaks_word(nest, access, inner):
        return _WORD_PART_COST * tiles * tile.copies(access)
    along = tile.along
    if along is None or tile.lanes == 1 or along not in access.variables:
        return 0
    is_alone = sum(along in index.variables for index in access.indices) == 1
    stride = access.indices[inner].stride(along) if is_alone else None
    each = 0 if stride == 1 else 1.5 if stride in (-1, 2) and not is_store else tile.lanes * 1.1
    return each * tiles * tile.copies(access)


def _breaks_word(nest: Nest, access: Load, inner: int) -> bool:
    """Whether an access is a part of a word whose parts would not lie side by side."""
    words = (node for node in nest.body.walk() if is_word(node) and access in node.arguments)
    return any(word.loads[0].indices[inner] == word.loads[-1].indices[inner] for word in words)


def _span(nest: Nest, index: Index, size: Size, moving: tuple[Variable, ...]) -> int:
    """About how many values an index takes in one run of its nest."""
    low, high = index.bounds({variable: (0, 0) for variable in index.variables if variable not in moving})
    count = nest.usual_points(index.variables.intersection(moving))
    return min(fixed(size), count, nominal(high - low) + 1)
