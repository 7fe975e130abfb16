"""Writes one tiled nest as a C function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from ringlet.codegen.arithmetic import (
    Value,
    added_products_text,
    apply_text,
    is_elementary,
    joined_text,
    list_text,
    mask_type,
    shuffle_text,
)
from ringlet.codegen.block import CodeBlock
from ringlet.codegen.c_text import c_index, c_type
from ringlet.codegen.expressions import ExpressionWriter
from ringlet.devices.cpu.loops import TileLoops
from ringlet.devices.cpu.packing import Constant, Packed, next_panel, pack, pack_for_any_tile
from ringlet.devices.cpu.tiling import SIDE_BY_SIDE, Tile
from ringlet.kernels.expression import (
    FLOAT32,
    Apply,
    Call,
    Expression,
    Load,
    Position,
    Reduce,
    Tensor,
    is_byte_product,
    is_word,
    unconditional_nodes,
    unconditional_reductions,
)
from ringlet.kernels.guards import outermost_guard
from ringlet.kernels.index import Index, Lookup, Variable, as_index, combine, flatten
from ringlet.kernels.length import sum_text
from ringlet.kernels.native_calls import call_text
from ringlet.kernels.nests import Limit, Nest
from ringlet.kernels.procedure import Procedure
from ringlet.schedule.memory import Placement

_WIDEST = 32  # lanes, of the vectors that elementary.h has functions for
_STRIDED_LOADS = {-1: "vector_load_backward", 2: "vector_load_alternate"}


@dataclass(frozen=True)
class Point:
    """One vector of a tile, or one lane of it."""

    vector: int = 0
    row: int = 0
    lane: int | None = None


@dataclass(frozen=True)
class NestFunction:
    """The text lacks a name, so that nests which differ only in their tensors share one function."""

    parameters: str
    body: str
    pointers: tuple[Tensor | Constant, ...]  # p0, p1 and so on

    def for_tensors(self, twins: Mapping[Tensor, Tensor]) -> NestFunction:
        """The function of a nest of the same form."""
        pointers = (
            twins[source] if isinstance(source, Tensor) else Constant(twins[source.tensor], source.arrangement)
            for source in self.pointers
        )
        return replace(self, pointers=tuple(pointers))


def loop_order(nest: Nest, strides: Sequence[int]) -> list[Variable]:
    """Follows the result's layout, except that a reduction's larger operand is read once and the smaller reused."""
    address = combine(zip(nest.indices, strides))
    order = sorted(nest.variables, key=lambda variable: -abs(address.rate(variable)))
    if loads := [load for node in nest.body.walk() if isinstance(node, Reduce) for load in node.loads]:
        own = nest.own_variables
        larger = max(loads, key=lambda load: min(load.tensor.elements, nest.usual_points(load.variables & own)))
        order.sort(key=lambda variable: variable not in larger.variables)
    return order


def _longest_first(variables: list[Variable], nest: Nest, tile: Tile) -> list[Variable]:
    """Threads share the outermost loop. Along an image's longest side, windows reach least into another's part."""
    of_weights = {variable for load in nest.body.loads if load.tensor.value is not None for variable in load.variables}
    sides = itertools.takewhile(lambda variable: variable is not tile.along and variable not in of_weights, variables)
    longest = max(sides, key=nest.usual_extent, default=None)
    return sorted(variables, key=lambda variable: variable is not longest)


class NestWriter(ExpressionWriter[Point]):
    def __init__(
        self,
        nest: Nest,
        tile: Tile,
        placements: Mapping[Tensor, Placement],
        outer: Sequence[Variable],
        procedure: Procedure,
        has_far_weights: bool,
    ) -> None:
        """Far weights are more than any cache holds."""
        super().__init__(CodeBlock())
        self.nest = nest
        limits = {variable: functools.partial(self.limit_text, limit) for variable, limit in nest.limits.items()}
        self.loops = TileLoops(self.code, tile, outer, procedure, limits)
        self._tile = tile
        self._has_far_weights = has_far_weights
        self._pack = pack_for_any_tile if has_far_weights else pack
        self._placements = placements
        self._outer = outer
        self._member = procedure.member
        self._of_members = set(procedure.storage if procedure.member else ())  # passed as a pointer for each member
        self._pointers: dict[Tensor | Constant, str] = {}
        self._packed: dict[Load, tuple[Packed, str] | None] = {}
        # The operand with fewer values stays in registers while the other is loaded one value at a time.
        self._points = [Point(vector, row) for row in range(tile.rows) for vector in range(tile.vectors)]
        if tile.rows < tile.vectors:
            self._points.sort(key=lambda point: point.vector)

    def function(self, is_split: bool, packs_weights: bool) -> NestFunction:
        """A split function takes two more parameters, and does one of so many parts of its work."""
        nest = self.nest
        if not packs_weights:
            self._packed = dict.fromkeys(nest.body.loads)
        self._pointer(nest.output)
        order = loop_order(nest, self._placements[nest.output].strides)
        variables = [variable for variable in order if variable not in nest.routine_variables]
        if is_split:
            variables = _longest_first(variables, nest, self._tile)
        if nest.limits:  # each member has its own
            variables.sort(key=lambda variable: variable is not self._member)
        self.code.line(f"(void){'group' if self._member else 'call'};")
        for variable in self._outer:
            self.code.line(f"(void){self.loops.counters[variable]};")
        if self._member:  # for a division that cannot fail; whatever can fail takes each member's own
            self.code.line("ringlet_call *const call __attribute__((unused)) = group;")
        for test in nest.tests:
            self.code.line(f"if (!{self.value(test, Point()).text}) return;")
        self.write_prologue()
        with self.loops.shared(variables) if is_split else self.loops.nested(variables):
            lanes = self._tile.lanes
            with self.code.nested(f"EACH_LANE({lanes})") if lanes > 1 else nullcontext():
                self._write_needed_rows()
        parameters = [
            "ringlet_call *group" if self._member else "ringlet_call *call",
            *map(self._declaration, self._pointers),
            *(f"intptr_t {self.loops.counters[variable]}" for variable in self._outer),
        ]
        if is_split:
            parameters += ["intptr_t part", "intptr_t parts"]
        return NestFunction(", ".join(parameters), self.code.text, tuple(self._pointers))

    def write_prologue(self) -> None:
        """A hook for what all tiles share."""

    def _write_needed_rows(self) -> None:
        """Where a count ends the rows, the last tile may be a short one."""
        tile = self._tile
        if not tile.short_rows or tile.across is None:
            self._write_tile(self._points)
            return
        needed = self.limit_text(self.nest.limits[tile.across])
        with self.code.nested(f"if ({needed} - {self.loops.starts[tile.across]} > {tile.short_rows})"):
            self._write_tile(self._points)
        with self.code.nested("else"):
            self._write_tile([point for point in self._points if point.row < tile.short_rows])

    def _write_tile(self, all_points: Sequence[Point]) -> None:
        body = self.nest.body
        for reduce in unconditional_reductions(body):
            self.write_reduction(reduce, all_points)
        for start in range(0, len(all_points), SIDE_BY_SIDE):
            points = all_points[start : start + SIDE_BY_SIDE]
            for node in filter(is_elementary, unconditional_nodes(body)):
                self._side_by_side(node, points)
            for point in points:
                self.store(body, point)

    def _side_by_side(self, node: Apply, points: Sequence[Point]) -> None:
        """Takes several vectors through an elementary function as one, so that their latencies overlap."""
        lanes = self.lanes(node, points[0])
        if lanes == 1:
            return
        pending = {}  # the arguments, by the text of the call that would take them alone
        for point in points:
            arguments = [self.value(argument, point) for argument in node.arguments]
            text = apply_text(node.function, arguments, node.dtype)
            if (text, lanes) not in self.code.values:
                pending[text] = arguments
        texts = list(pending)
        for count in (4, 2):
            width = count * lanes
            while count <= len(texts) and width <= _WIDEST:
                joined, texts = texts[:count], texts[count:]
                sides = zip(*(pending[text] for text in joined))
                arguments = [Value(joined_text(side, lanes), node.dtype, width) for side in sides]
                wide = self.code.fresh_name("joined")
                call = apply_text(node.function, arguments, node.dtype)
                self.code.line(f"IF_JOINED(const {c_type(node.dtype, width)} {wide} = {call};)")
                for start, text in zip(range(0, width, lanes), joined):
                    part = shuffle_text(wide, wide, range(start, start + lanes))
                    self.code.values[text, lanes] = self.code.named(
                        f"joined_or_alone({part}, {text})", node.dtype, lanes
                    )

    def lanes(self, node: Expression, point: Point) -> int:
        is_vector = point.lane is None and self._tile.along in node.variables
        return self._tile.lanes if is_vector else 1

    def representative(self, node: Expression, point: Point) -> Point:
        return Point(
            point.vector if self._tile.over_vectors in node.variables else 0,
            point.row if self._tile.across in node.variables else 0,
            point.lane if self._tile.along in node.variables else None,
        )

    def _lanes_of(self, point: Point) -> list[Point]:
        return [replace(point, lane=lane) for lane in range(self._tile.lanes)]

    def index_text(self, index: Index, point: Point) -> str:
        """At the first lane of the point."""
        lane = 0 if point.lane is None else point.lane
        if point.lane is None:
            point = replace(point, lane=lane)
        shifts = self._tile.shifts(point.vector, point.row, lane)
        if index.is_affine:
            index += sum(index.constant_stride(variable) * shift for variable, shift in shifts.items())
            shifts = {}

        def name(atom: Variable | Lookup) -> str:
            if isinstance(atom, Lookup):
                return self.lookup_text(atom, point)
            start = self.loops.starts[atom]
            return f"({start} + {shifts[atom]})" if shifts.get(atom) else start

        return c_index(index, name)

    def limit_text(self, limit: Limit) -> str:
        texts = [self.index_text(index, Point()) for index in limit]
        return functools.reduce("larger_integer({}, {})".format, texts)

    def operands(self, reduce: Reduce) -> Sequence[Expression]:
        while guard := outermost_guard(reduce):
            condition, operands = guard
            limits = [(variable, self.nest.limits.get(variable)) for variable in reduce.over]
            if not any(limit == (condition + variable.index + 1,) for variable, limit in limits):
                break
            reduce = replace(reduce, operands=tuple(operands))
        return reduce.operands

    def position_text(self, position: Position, point: Point) -> str:
        lanes = self.lanes(position, point)
        if lanes == 1:
            return super().position_text(position, point)
        values = [ExpressionWriter.position_text(self, position, lane) for lane in self._lanes_of(point)]
        return list_text(values, position.dtype, lanes)

    def reduction_value(self, reduce: Reduce, point: Point) -> Value:
        vector = self.code.values.get((reduce, replace(point, lane=None)))
        if vector is None or point.lane is None:
            return super().reduction_value(reduce, point)
        return vector.lane(point.lane)

    @contextmanager
    def terms(self, reduce: Reduce, work: int) -> Iterator[None]:
        with self.loops.nested(reduce.over, 0 if self._tile.fills_registers else work):
            yield
            self.fetch_ahead(reduce)

    def write_term(self, reduce: Reduce, total: Value, point: Point) -> None:
        term = reduce.operands[0]
        if reduce.kind != "sum" or not is_byte_product(term):
            super().write_term(reduce, total, point)
            if self._tile.fills_registers and total.dtype == FLOAT32 and total.lanes == 8:
                self.code.line(f"keep_in_order({total.text});")
            return
        data, weights = term.arguments
        arguments = [self._word(data, point), self.value(weights, point)]
        self.code.line(f"{total.text} = {added_products_text(term.function, total, arguments, total.lanes)};")

    def _word(self, word: Expression, point: Point) -> Value:
        """In one load, if its parts lie side by side."""
        loads = [part for part in word.children if isinstance(part, Load) and part.tensor is word.loads[0].tensor]
        if not is_word(word) or len(loads) < len(word.children) or self.lanes(word, point) > 1:
            return self.value(word, point)
        start = self._address(loads[0])
        if any(self._address(load) != start + place for place, load in enumerate(loads)):
            return self.value(word, point)
        first = self._element(loads[0].tensor, start, self.representative(word, point))
        return self.code.named(f"load_word(&{first})", word.dtype)

    def fetch_ahead(self, reduce: Reduce) -> None:
        """Asks for this term's share of the packed weights that come next."""
        if self._member in self.loops.open:
            return
        own_loops = self.loops.open[len(self._outer) :]
        summed = [variable for variable in own_loops if variable not in self.nest.variables]
        is_nested = len(summed) > len(reduce.over) or any(operand.has_reduction for operand in reduce.operands)
        is_slow = self._has_far_weights and is_nested  # as unpacking blocks of weights is
        of_inner_sums = {
            load for operand in reduce.operands for inner in unconditional_reductions(operand) for load in inner.loads
        }
        for packed, pointer in filter(
            None, (self._packed.get(load) for load in reduce.loads if load not in of_inner_sums)
        ):
            for strides, offset in next_panel(packed, summed, own_loops, self._tile, is_slow, self.nest.limits):
                self.code.line(f"fetch_ahead({pointer}, {self._counted(strides, offset)});")

    def _shares_load(self, load: Load, point: Point) -> bool:
        """Whether a number is one of four rows' that lie side by side."""
        tile = self._tile
        if not tile.loads_four_rows or tile.across is None or tile.across is self._member or load.dtype != FLOAT32:
            return False
        if tile.along in load.variables or tile.across not in load.variables or point.row >= tile.rows // 4 * 4:
            return False
        if load.tensor.value is not None and self._packed_element(load, point):
            packed = self._packed[load]
            return packed is not None and packed[0].row_stride == 1
        return self._address(load).stride(tile.across) == 1

    def load_text(self, load: Load, point: Point) -> str:
        if not self._shares_load(load, point):
            return self._own_load_text(load, point)
        first = replace(point, row=point.row // 4 * 4)
        return f"one_of_four({self._own_load_text(load, first)}, {point.row % 4})"

    def _own_load_text(self, load: Load, point: Point) -> str:
        lanes = self.lanes(load, point)
        vector_type = c_type(load.dtype, lanes)
        if load.tensor.value is not None and (element := self._packed_element(load, point)):
            return element if lanes == 1 else f"vector_load({vector_type}, {element})"
        address = self._address(load)
        if lanes == 1 or self._tile.along is None:
            return self._element(load.tensor, address, point)
        stride = address.stride(self._tile.along)
        if stride == 1:
            return f"vector_load({vector_type}, {self._element(load.tensor, address, point)})"
        if stride in _STRIDED_LOADS:
            first = self._element(load.tensor, address, point)
            return f"{_STRIDED_LOADS[stride]}({vector_type}, {mask_type(load.dtype, lanes)}, {lanes}, {first})"
        elements = [self._element(load.tensor, address, lane) for lane in self._lanes_of(point)]
        return list_text(elements, load.dtype, lanes)

    def write_result(self, body: Expression, point: Point) -> None:
        if self.nest.call:
            if isinstance(body, Call):
                self._write_call(body, point)
            return
        output = self.nest.output
        tile = self._tile
        value = self.value(body, point)
        address = self._address(self.nest.target)
        if tile.along is None or tile.lanes == 1:
            store = f"{self._element(output, address, point)} = {value.text};"
            self.code.line(f"if (!call->fault) {store}" if self.nest.is_scatter else store)
        elif address.stride(tile.along) == 1:
            first = self._element(output, address, point)
            self.code.line(f"vector_store({c_type(body.dtype, tile.lanes)}, {first}, {value.spread(tile.lanes)});")
        else:
            for number, lane in enumerate(self._lanes_of(point)):
                element = self._element(output, address, lane)
                self.code.line(f"if (is_lane({number})) {element} = {value.lane(number).text};")

    def _write_call(self, call: Call, point: Point) -> None:
        corner = dict.fromkeys((*call.over, *self.nest.routine_variables), as_index(0))

        def pointer(load: Load) -> str:
            return f"(void *)&{self._element(load.tensor, self._address(load).substitute(corner), point)}"

        result = pointer(self.nest.target)
        declaration, invocation = call_text(call, list(map(pointer, call.loads)), result)
        if declaration:
            self.code.line(declaration)
            self.code.line(f"if ({invocation}) call->fault = RINGLET_FAULT_ROUTINE;")
        else:
            self.code.line(f"{invocation};")

    def _address(self, load: Load) -> Index:
        """In elements from the tensor's pointer."""
        tensor = load.tensor
        if tensor.value is not None:
            return flatten(load.indices, tensor.shape)
        terms = list(zip(load.indices, self._placements[tensor].strides))
        return combine(terms[1:] if tensor in self._of_members else terms)

    def _element(self, tensor: Tensor, address: Index, point: Point) -> str:
        pointer = self._pointer(tensor if tensor.value is None else Constant(tensor))
        if self._member and tensor in self._of_members:
            pointer += f"[{self.index_text(self._member.index, point)}]"
        return f"{pointer}[{self.index_text(address, point)}]"

    def _packed_element(self, load: Load, point: Point) -> str | None:
        if load not in self._packed:
            packed = self._pack(load, self.loops.open, self._tile)
            self._packed[load] = None if packed is None else (packed, self._pointer(packed.constant))
        if (found := self._packed[load]) is None:
            return None
        packed, pointer = found
        offset = point.row * packed.row_stride + point.vector * packed.vector_stride
        if point.lane is not None:
            offset += point.lane
        terms = [
            (stride // self._tile.width(variable), self.loops.starts[variable])
            if variable is packed.by_start
            else (stride, self.loops.counters[variable])
            for variable, stride in packed.strides.items()
        ]
        return f"{pointer}[{sum_text(terms, offset)}]"

    def _counted(self, strides: Mapping[Variable, int], offset: int) -> str:
        """C for an offset plus each stride times the counter of its variable's loop."""
        return sum_text([(stride, self.loops.counters[variable]) for variable, stride in strides.items()], offset)

    def _pointer(self, source: Tensor | Constant) -> str:
        return self._pointers.setdefault(source, f"p{len(self._pointers)}")

    def _declaration(self, source: Tensor | Constant) -> str:
        name = self._pointers[source]
        dtype = (source if isinstance(source, Tensor) else source.tensor).dtype
        element = c_type(dtype) if source is self.nest.output else f"const {c_type(dtype)}"
        return f"{element} *const *restrict {name}" if source in self._of_members else f"{element} *restrict {name}"
