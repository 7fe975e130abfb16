"""Matrix products and convolutions, tiled through the memory that a work-group shares.

The variables of a product fall into four sets: those of one factor only, of the other only, of both, and the summed
ones. Each set is flattened, which makes any convolution a batch of matrix products whose factors are never built. A
work-group owns a tile of the result. It walks along the sum in chunks, fetching the next chunk of both factors while it
multiplies the present one. Every element still adds its terms in their order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ringlet.codegen.arithmetic import Value
from ringlet.codegen.c_text import c_type
from ringlet.devices.grid.access import WARP, Placements, by_stride, sectors, unflattened
from ringlet.devices.grid.parts import ITEMS, MULTIPROCESSORS
from ringlet.devices.grid.writer import GridWriter, digit_texts, member_first
from ringlet.kernels.expression import Expression, Reduce, unconditional_reductions
from ringlet.kernels.index import Variable, point_count, unflatten
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest

EDGE = 16  # a work-group is a square with this many work-items along each side
FEWEST_PER_SIDE, FEWEST_TERMS = 8, 8
_CHUNKS = range(8, 22)  # terms
_ROW_PADDING = 4  # elements, which spreads a column of a shared tile over the memory's banks
_MOST_SHARED_ELEMENTS = (32 << 10) // 4  # OpenCL promises no more


def product_of(nest: Nest) -> Reduce | None:
    """The nest's one product, if both factors are used often enough to be worth sharing."""
    reductions = unconditional_reductions(nest.body)
    if len(reductions) != 1 or reductions[0].kind != "dot" or reductions[0].dtype.itemsize != 4:
        return None
    (product,) = reductions
    left, right = (factor.variables & set(nest.variables) for factor in product.operands)
    is_wide = min(point_count(left - right), point_count(right - left)) >= FEWEST_PER_SIDE
    return product if is_wide and point_count(product.over) >= FEWEST_TERMS else None


def tile_cost(sides: Sequence[int], batches: int, spans: Sequence[int]) -> float:
    """The time for one term, if each work-item takes so many elements along each side."""
    groups = batches * math.prod(math.ceil(size / (EDGE * span)) for size, span in zip(sides, spans))
    instructions = math.prod(spans) + 1.5 * sum(spans) + 2
    unhidden_wait = 12
    time = math.ceil(groups / MULTIPROCESSORS) * instructions + unhidden_wait
    leaves_card_idle = groups < 0.9 * MULTIPROCESSORS  # and a larger card even more so
    return 2 * time if leaves_card_idle else time


def best_spans(sides: Sequence[int], batches: int) -> tuple[int, ...]:
    return min(itertools.product((1, 2, 4, 8), repeat=2), key=lambda spans: tile_cost(sides, batches, spans))


@dataclass(frozen=True)
class Side:
    """One factor, with the variables that only it depends on."""

    name: str
    factor: Expression
    variables: Sequence[Variable]
    span: int  # elements for each work-item, which lie EDGE apart
    lane: str  # C for the work-item's number along this side

    @property
    def width(self) -> int:
        return EDGE * self.span

    @property
    def tiles(self) -> int:
        return math.ceil(point_count(self.variables) / self.width)

    def shared_position(self, lane: str, step: str) -> str:
        """A work-item's own elements lie together in fours, so that it reads them as vectors."""
        run = min(self.span, 4)
        return f"({step}) / {run} * {EDGE * run} + ({lane}) * {run} + ({step}) % {run}"


class Product:
    items = ITEMS

    def __init__(self, nest: Nest, product: Reduce, placements: Placements, member: Variable | None) -> None:
        self.nest = nest
        self._product = product
        self._placements = placements
        order = member_first(by_stride(nest.variables, nest.target, placements), member)
        left, right = (factor.variables for factor in product.operands)
        own = [[variable for variable in order if variable in only] for only in (left - right, right - left)]
        self._batch = [variable for variable in order if variable not in left ^ right]
        spans = best_spans(list(map(point_count, own)), point_count(self._batch))

        # Neighbouring work-items run along the side on which the result's elements are neighbours.
        innermost = next(variable for variable in reversed(order) if variable not in self._batch)
        self.sides = [
            Side(name, factor, variables, span, f"ITEM % {EDGE}" if innermost in variables else f"ITEM / {EDGE}")
            for name, factor, variables, span in zip(("left", "right"), product.operands, own, spans)
        ]
        self.groups = point_count(self._batch) * math.prod(side.tiles for side in self.sides)
        self._terms = point_count(product.over)
        row_elements = sum(side.width + _ROW_PADDING for side in self.sides)
        fitting = [chunk for chunk in _CHUNKS if 2 * chunk * row_elements <= _MOST_SHARED_ELEMENTS]
        self._chunk = min(fitting, key=self._chunk_cost)

    def _chunk_cost(self, chunk: int) -> float:
        """A chunk of whole inner loops lets each work-item keep its place in them, with no division."""
        over = self._product.over
        divisions = sum(chunk % point_count(over[depth:]) != 0 for depth in range(1, len(over)))
        fetches = sum(math.ceil(side.width * chunk / ITEMS) for side in self.sides)
        work = chunk * math.prod(side.span for side in self.sides) + fetches * (8 + 6 * divisions) + 40
        return math.ceil(self._terms / chunk) * work

    def fetch_sectors(self, side: Side, is_along_sum: bool) -> int:
        """What a warp touches when it fetches a factor, with its work-items along the sum or along the side."""
        items = np.arange(WARP)
        own, term = np.divmod(items, self._chunk) if is_along_sum else np.divmod(items, side.width)[::-1]
        warp = unflattened(side.variables, own) | unflattened(self._product.over, term)
        return sectors(side.factor, warp, self._placements)

    def write(self, writer: GridWriter) -> None:
        code = writer.code
        left, right = self.sides
        kind = c_type(self._product.dtype)
        code.line(f"const u32 batch = group / {left.tiles * right.tiles};")
        code.line(f"const u32 left_start = group / {right.tiles} % {left.tiles} * {left.width};")
        code.line(f"const u32 right_start = group % {right.tiles} * {right.width};")
        tests = [f"{side.name}_start < {writer.count_text(side.variables)}" for side in self.sides]
        code.line(f"const bool has_tile = batch < {writer.count_text(self._batch)} && {' && '.join(tests)};")
        writer.bind(digit_texts(self._batch, "batch"))
        elements = 0
        for side in self.sides:
            code.line(f"LOCAL {kind} *const {side.name}_tiles = (LOCAL {kind} *)shared + {elements};")
            elements += 2 * self._chunk * (side.width + _ROW_PADDING)
        writer.shared_bytes = max(writer.shared_bytes, elements * self._product.dtype.itemsize)
        code.line(f"{kind} totals[{left.span}][{right.span}] = {{{{0}}}};")
        self._write_sum(writer)
        with code.nested("if (has_tile)"):
            self._write_results(writer)

    def _write_sum(self, writer: GridWriter) -> None:
        code = writer.code
        count = math.ceil(self._terms / self._chunk)
        chunk = Variable(max(count, 2))  # one with a single value would be taken for 0
        code.line(f"const i32 chunks = has_tile ? {count} : 0;")
        with code.nested("for (i32 chunk = 0; chunk <= chunks; chunk++)"):
            for side in self.sides:
                code.line(f"{c_type(self._product.dtype)} {side.name}_fetched[{self._fetches(side)}];")
            with code.nested("if (chunk < chunks)"):
                writer.bind({chunk: "chunk"})
                for side in self.sides:
                    self._write_fetch(writer, side, chunk)
            with code.nested("if (chunk > 0)"):
                self._write_multiplication(writer)
            with code.nested("if (chunk < chunks)"):
                for side in self.sides:
                    with self._each_fetch(writer, side):
                        position = side.shared_position(f"own % {EDGE}", f"own / {EDGE}")
                        code.line(f"{self._shared(side, 'chunk', position)} = {side.name}_fetched[fetch];")
            code.line("BARRIER();")

    def _fetches(self, side: Side) -> int:
        return math.ceil(side.width * self._chunk / ITEMS)

    def _shared(self, side: Side, chunk: str, position: str) -> str:
        return f"{side.name}_tiles[(({chunk}) % 2 * {self._chunk} + term) * {side.width + _ROW_PADDING} + {position}]"

    @contextmanager
    def _each_fetch(self, writer: GridWriter, side: Side) -> Iterator[None]:
        """Defines `own` and `term`: which element of the factor's tile this work-item fetches."""
        with _unrolled(writer, "fetch", self._fetches(side)):
            writer.code.line(f"const u32 number = fetch * {ITEMS} + ITEM;")
            if self.fetch_sectors(side, is_along_sum=True) < self.fetch_sectors(side, is_along_sum=False):
                writer.code.line(f"const u32 own = number / {self._chunk}, term = number % {self._chunk};")
            else:
                writer.code.line(f"const u32 own = number % {side.width}, term = number / {side.width};")
            with writer.code.nested(f"if (number < {side.width * self._chunk})"):
                yield

    def _write_fetch(self, writer: GridWriter, side: Side, chunk: Variable) -> None:
        """Past the end of the side it reads the last element again. Past the end of the sum it gives zeros."""
        code = writer.code
        over = self._product.over
        term = Variable(self._chunk)
        terms = unflatten(chunk.index * self._chunk + term.index, [fixed(variable.extent) for variable in over])
        factor = side.factor.substitute(dict(zip(over, terms)))
        with self._each_fetch(writer, side):
            code.line(f"const u32 at = least({side.name}_start + own, {writer.count_text(side.variables)} - 1);")
            writer.bind({**digit_texts(side.variables, "at"), term: "term"})
            has_tail = self._terms % self._chunk != 0
            if has_tail:
                code.line(f"{side.name}_fetched[fetch] = 0;")
            with code.nested(f"if (chunk * {self._chunk} + term < {self._terms})" if has_tail else ""):
                code.line(f"{side.name}_fetched[fetch] = {writer.value(factor, None).text};")

    def _write_multiplication(self, writer: GridWriter) -> None:
        dtype = self._product.dtype
        left, right = self.sides
        with _unrolled(writer, "term", self._chunk):
            for side in self.sides:
                writer.code.line(f"{c_type(dtype)} {side.name}[{side.span}];")
                with _unrolled(writer, "step", side.span):
                    element = self._shared(side, "chunk - 1", side.shared_position(side.lane, "step"))
                    writer.code.line(f"{side.name}[step] = {element};")
            with _unrolled(writer, "left_step", left.span), _unrolled(writer, "right_step", right.span):
                factors = [Value(f"{side.name}[{side.name}_step]", dtype) for side in self.sides]
                writer.join_term(self._product, Value("totals[left_step][right_step]", dtype), factors)

    def _write_results(self, writer: GridWriter) -> None:
        code = writer.code
        left, right = self.sides
        with _unrolled(writer, "left_step", left.span), _unrolled(writer, "right_step", right.span):
            for side in self.sides:
                code.line(f"const u32 {side.name}_at = {side.name}_start + {side.name}_step * {EDGE} + {side.lane};")
            tests = [f"{side.name}_at < {writer.count_text(side.variables)}" for side in self.sides]
            with code.nested(f"if ({' && '.join(tests)})"):
                for side in self.sides:
                    writer.bind(digit_texts(side.variables, f"{side.name}_at"))
                code.values[self._product, None] = Value("totals[left_step][right_step]", self._product.dtype)
                writer.write_element(self.nest)


@contextmanager
def _unrolled(writer: GridWriter, name: str, count: int) -> Iterator[None]:
    writer.code.line("#pragma unroll")
    with writer.code.nested(f"for (u32 {name} = 0; {name} < {count}; {name}++)"):
        yield
