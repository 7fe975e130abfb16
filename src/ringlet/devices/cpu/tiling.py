"""Chooses a nest's register tile from a simple model of the processor. Costs are in cycles.

A tile is some vectors along one variable by some rows along another. A tile that would cross the end of a loop moves
back to overlap the one before, so there are no masks, no padding and no second copy of the body.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from ringlet.codegen.arithmetic import ELEMENTARY, is_elementary
from ringlet.kernels.expression import (
    Apply,
    Expression,
    Load,
    Reduce,
    conditions_in,
    is_byte_product,
    is_word,
    placed,
)
from ringlet.kernels.forms import Forms
from ringlet.kernels.index import Variable
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest, When
from ringlet.native.targets import Target

LINE_BYTES = 64
_LATENCY = 4  # of a multiply-add; two start in each cycle, and so do two loads of up to 32 bytes
_TILE_OVERHEAD = 6
_MOST_ACCUMULATORS, _MOST_STACKED = 24, 4
_MOST_FAR_RUNS = 8  # each vector reads a run of weights from memory, and the processor fetches ahead in only a few
_SPARE_REGISTERS = 2  # that the C compiler takes in an unrolled loop, to load neighbours together
_FIRST_CACHE_SHARE, _SECOND_CACHE_SHARE = 0.75, 0.625  # that one operand can count on
_SECOND_CACHE_RATE, _FAR_RATE = 32, 10  # bytes in a cycle
_PROVISIONAL_WASTE = 1 / 3  # of a tile in each step of an eager stream, if every other step ends early
_LEAST_ROUND_WIDTH = 8  # a narrower tile loses more by reusing its operands less than it gains by being round
_LEAST_ROW_WORK = 1 << 16  # multiply-adds
SIDE_BY_SIDE = 4  # vectors that go through an elementary function together, so that their latencies overlap

# For a microcontroller
_LOOP_INSTRUCTIONS = 3
_SCALAR_REGISTERS = 32
_MOST_SMALL_ACCUMULATORS = 16
_CODE_WEIGHT = 16  # the instructions that one more point of a tile must save, to be worth its flash


@dataclass(frozen=True)
class Tile:
    along: Variable | None = None  # runs across the lanes
    lanes: int = 1
    vectors: int = 1
    across: Variable | None = None
    rows: int = 1
    stacked: Variable | None = None  # what the vectors run over instead, where one is as long as `along`
    cost: float = 0
    fills_registers: bool = False
    loads_four_rows: bool = False  # at once, where their factors lie side by side
    short_rows: int = 0  # of a second, shorter form, for a last tile whose other rows lie past a count

    @property
    def over_vectors(self) -> Variable | None:
        return self.stacked or self.along

    def offsets(self, variable: Variable) -> list[int]:
        """Where each vector or row starts, from the start of the tile."""
        if variable is self.along and not self.stacked:
            return [min(vector * self.lanes, fixed(variable.extent) - self.lanes) for vector in range(self.vectors)]
        return list(range(self.rows if variable is self.across else self.vectors if variable is self.stacked else 1))

    def shifts(self, vector: int, row: int, lane: int) -> dict[Variable, int]:
        """How far one element lies from the start of the tile."""
        shifts = {}
        if self.over_vectors:
            shifts[self.over_vectors] = self.offsets(self.over_vectors)[vector]
        if self.along:
            shifts[self.along] = shifts.get(self.along, 0) + lane
        if self.across:
            shifts[self.across] = row
        return shifts

    def width(self, variable: Variable) -> int:
        return self.offsets(variable)[-1] + (self.lanes if variable is self.along else 1)

    def count(self, variable: Variable) -> int:
        """Tiles along a variable."""
        return -(-fixed(variable.extent) // self.width(variable))

    def usual_count(self, nest: Nest) -> float:
        """Tiles in a nest, with what is wasted on average where a count ends a loop."""
        return math.prod(self._usual_count_along(nest, variable) for variable in nest.variables)

    def _usual_count_along(self, nest: Nest, variable: Variable) -> float:
        width = self.width(variable)
        if nest.usually_ends_early(variable):
            is_round = width >= _LEAST_ROUND_WIDTH and width.bit_count() == 1  # as sizes often are, wasting nothing
            return nest.usual_extent(variable) / width + (0.25 if is_round else 0.5)
        is_provisional = variable in nest.limits and width > 1
        return self.count(variable) + _PROVISIONAL_WASTE * is_provisional

    def copies(self, expression: Expression) -> int:
        """How many values of an expression one tile needs."""
        variables = expression.variables
        return (self.vectors if self.over_vectors in variables else 1) * (self.rows if self.across in variables else 1)

    def __str__(self) -> str:
        parts = [f"{self.vectors} x {self.lanes} lanes of {self.along.extent}" if self.along else "scalar"]
        if self.stacked:
            parts.append(f"stacked over {self.stacked.extent}")
        if self.across:
            parts.append(f"{self.rows} rows of {self.across.extent}")
        return ", ".join(parts)


def _instructions(node: Expression) -> float:
    if not isinstance(node, Apply) or is_word(node):
        return 0
    if is_byte_product(node):  # beyond the one that every term takes
        return {"pair_product": 0.5, "small_quad_product": 1.2}.get(node.function, 0)
    return ELEMENTARY.get(node.function, 8 if node.function in ("divide", "sqrt") else 1) * max(
        node.dtype.itemsize / 4, 1
    )


class _Work:
    def __init__(self, nest: Nest, target: Target) -> None:
        self.nest, self.target = nest, target
        reductions = [(node, place) for node, place in placed(nest.body) if isinstance(node, Reduce)]
        innermost = max(reductions, key=lambda found: len(found[1].reduced), default=None)
        self.reduce = innermost[0] if innermost else None
        own_variables = nest.own_variables
        self.inner = {node for operand in self.reduce.operands for node in operand.walk()} if self.reduce else set()
        self.terms = nest.usual_points(innermost[1].reduced + innermost[0].over) if innermost else 0
        outer = set(nest.body.walk()) - self.inner
        self.elementary = sum(_instructions(node) for node in outer if is_elementary(node))
        self.words = [node for node in self.inner if is_word(node)]
        in_words = {part for word in self.words for part in word.arguments}
        self.inner_loads = [node for node in self.inner - in_words if isinstance(node, Load)] + self.words
        # In a sum of sums, these stay in registers while the innermost loop takes them apart.
        is_nested = innermost is not None and bool(innermost[1].reduced)
        last = self.reduce.over[-1] if self.reduce else None
        self.held_loads = [load for load in self.inner_loads if is_nested and last not in load.variables]
        of_outer_loops = {node for node in self.inner if node.variables and node.variables.isdisjoint(own_variables)}
        self.inner_work = [node for node in self.inner - of_outer_loops if isinstance(node, Apply)]
        self.inner_instructions = 1 + sum(map(_instructions, self.inner_work))
        self.outer_instructions = 1 + sum(_instructions(node) or isinstance(node, Load) for node in outer)

    def priced(self, tile: Tile) -> Tile | None:
        """None if the tile does not fit in the registers."""
        points, cost, fills_registers = tile.vectors * tile.rows, 0.0, False
        if any(tile.along in word.variables for word in self.words):
            return None
        if self.target.is_microcontroller:
            return self._counted(tile)
        if self.reduce:
            copies = [tile.copies(load) for load in self.inner_loads]
            reused = sorted(count for count in copies if count < points)
            registers: float = (
                points + (sum(reused[:-1]) + 1 if reused else 0) + min(math.ceil(self.inner_instructions - 1), 3)
            )
            registers += points * sum(tile.copies(load) == points for load in self.held_loads)
            # The C compiler uses every register well only if it is whole vectors that stay in them.
            registers += (
                (not self.target.has_fused_multiply_add) + (1 < tile.rows < tile.vectors) + 2 * (tile.vectors == 1)
            )
            if registers * max(self.reduce.dtype.itemsize // 4, 1) > self.target.registers:
                return None
            fills_registers = registers + _SPARE_REGISTERS > self.target.registers
            instructions = points + sum(_instructions(node) * tile.copies(node) for node in self.inner_work)
            fetching = sum(self._fetching(tile, load) for load in self.inner_loads)
            loads = sum(count * (1 + self._straddling(tile, load)) for count, load in zip(copies, self.inner_loads))
            loading = loads * (0.9 if tile.lanes == 16 else 0.5)
            cost = self.terms * (max(instructions / 2, loading, fetching, _LATENCY) + (loads + fetching) / 8 + 0.3)
        cost += points * self.outer_instructions / 2 + (_TILE_OVERHEAD if self.reduce else 0.5)
        cost += self.elementary * -(-points // SIDE_BY_SIDE)  # the wait for each group's chain of instructions
        cost *= tile.usual_count(self.nest)
        by_lane = bool(self.reduce) and self.target.multiplies_by_lane and tile.lanes > 1
        tile = replace(tile, short_rows=self._short_rows(tile))
        return replace(tile, cost=cost + points, fills_registers=fills_registers, loads_four_rows=by_lane)

    def _short_rows(self, tile: Tile) -> int:
        """Half of the rows, or as many as hide the latency. Only a large product is worth the code."""
        if tile.across is None or not self.nest.usually_ends_early(tile.across):
            return 0
        others = [variable for variable in self.nest.variables if variable is not tile.across]
        if self.terms * self.nest.usual_points(others) < _LEAST_ROW_WORK:
            return 0
        rows = max(-(-tile.rows // 2), -(-2 * _LATENCY // tile.vectors))
        return rows if rows < tile.rows else 0

    def _counted(self, tile: Tile) -> Tile | None:
        """The price on a microcontroller, where every instruction takes its turn and nothing is waited for."""
        points = tile.vectors * tile.rows
        cost = points * self.outer_instructions + _LOOP_INSTRUCTIONS
        if self.reduce:
            # Helium takes a single factor from a general register, so only vectors need the few of its own.
            held = [load for load in self.inner_loads if tile.lanes == 1 or tile.along in load.variables]
            reused = sorted(count for count in map(tile.copies, held) if count < points)
            registers = points + sum(reused[:-1]) + 1 + min(self.inner_instructions - 1, 3)
            most = self.target.registers if tile.lanes == self.target.lanes else _SCALAR_REGISTERS
            if registers * max(self.reduce.dtype.itemsize // 4, 1) > most or points > _MOST_SMALL_ACCUMULATORS:
                return None
            instructions = points + sum(_instructions(node) * tile.copies(node) for node in self.inner_work)
            cost += self.terms * (instructions + sum(map(tile.copies, self.inner_loads)) + _LOOP_INSTRUCTIONS)
        return replace(tile, cost=cost * tile.usual_count(self.nest) + points * _CODE_WEIGHT)

    def _straddling(self, tile: Tile, load: Expression) -> float:
        """How often a vector lies across two cache lines, as it does in a window that slides along the lanes."""
        index = next((index for index in load.own_indices if tile.along in index.variables), None)
        if index is None or load.loads[0].tensor.value is not None or not self.reduce:
            return 0
        strides = map(index.stride, self.reduce.over)
        slides = any(stride is not None and stride % tile.lanes != 0 for stride in strides)
        return slides * min(tile.lanes * load.dtype.itemsize / LINE_BYTES, 1)

    def _fetching(self, tile: Tile, load: Expression) -> float:
        """The wait for each term, where what one tile reads is read again by others and does not stay close."""
        size = tile.copies(load) * (tile.lanes if tile.along in load.variables else 1) * load.dtype.itemsize
        is_reused = any(tile.count(variable) > 1 for variable in self.nest.variables if variable not in load.variables)
        if not is_reused or size * self.terms <= _FIRST_CACHE_SHARE * self.target.first_cache_bytes:
            return 0
        is_near = size * self.terms <= _SECOND_CACHE_SHARE * self.target.second_cache_bytes
        return size / (_SECOND_CACHE_RATE if is_near else _FAR_RATE)

    def tiles(self, along: Variable | None, free: list[Variable], most_vectors: int) -> Iterator[Tile]:
        widths = [1]  # without vectors, a tile of single numbers still has two sides
        if along and self.target.lanes > 1:
            widths = [lanes for lanes in (16, 8, 4) if lanes <= min(self.target.lanes, fixed(along.extent))]
        for lanes in widths[:2]:
            if not self.reduce and not self.elementary:
                yield Tile(along, lanes)
                continue
            most = _MOST_ACCUMULATORS if self.reduce else SIDE_BY_SIDE
            others = [variable for variable in reversed(free) if variable is not along]  # ties go to near rows
            count = -(-fixed(along.extent) // lanes) if along else 1
            sizes = _even_sizes(count, min(most, most_vectors))
            shapes: list[tuple[int, Variable | None]] = [(vectors, None) for vectors in sizes]
            if along and count == 1 and self.reduce:
                shapes += [
                    (size, variable)
                    for variable in others
                    for size in _even_sizes(fixed(variable.extent), _MOST_STACKED)[1:]
                ]
            for vectors, stacked in shapes:
                yield Tile(along, lanes, vectors, stacked=stacked)
                for across in (variable for variable in others if variable is not stacked):
                    for rows in _even_sizes(fixed(across.extent), most // vectors)[1:]:
                        yield Tile(along, lanes, vectors, across, rows, stacked)


def _even_sizes(total: int, most: int) -> list[int]:
    """The smallest tile size for each number of tiles."""
    return sorted({-(-total // -(-total // size)) for size in range(1, min(total, most) + 1)})


def _form(nest: Nest, free: list[Variable]) -> Hashable:
    """All that the cost of a nest's tiles depends on, without the identities of its variables and tensors."""
    forms = Forms(nest.variables, tells_literals_apart=False)
    body = forms.expression(nest.body)
    loops = tuple(
        (variable.extent, variable in nest.limits, nest.usually_ends_early(variable), variable in free)
        for variable in forms.variables
    )
    return body, len(nest.variables), loops


class TileFinder:
    """Searches once for all nests of the same form, of which a deep model has many."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._searched: dict[Hashable, tuple[Nest, list[Tile]]] = {}

    def best_tiles(self, nest: Nest, untiled: Variable | None, reads_far_weights: bool) -> list[Tile]:
        """The cheapest tile without vectors, and with vectors along each variable that allows them."""
        if nest.when is When.EDGE or nest.call or nest.is_scatter:
            return [Tile()]
        bound = {untiled}.union(*(condition.variables for condition in conditions_in(nest.body)))
        free = [variable for variable in nest.variables if variable not in bound]
        most_vectors = _MOST_FAR_RUNS if reads_far_weights else _MOST_ACCUMULATORS
        form = _form(nest, free), most_vectors
        if form not in self._searched:
            self._searched[form] = nest, self._search(nest, free, most_vectors)
        first, tiles = self._searched[form]
        own: dict[Variable | None, Variable] = dict(zip(first.variables, nest.variables))
        return [
            replace(tile, along=own.get(tile.along), across=own.get(tile.across), stacked=own.get(tile.stacked))
            for tile in tiles
        ]

    def _search(self, nest: Nest, free: list[Variable], most_vectors: int) -> list[Tile]:
        work, found = _Work(nest, self._target), []
        for along in (None, *free):
            priced = [tile for tile in map(work.priced, work.tiles(along, free, most_vectors)) if tile]
            found += [min(priced, key=lambda tile: tile.cost)] if priced else []
        return found or [Tile()]
