"""Writes one tiled nest as a C function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from ringlet.devices.c_text import c_index, c_list, c_number, c_type
from ringlet.devices.code import Placement, Weights
from ringlet.devices.cpu.arithmetic import Value, apply_text, is_elementary, joined_text, shuffle_text
from ringlet.devices.cpu.loops import LoopWriter
from ringlet.devices.cpu.packing import Packed, next_panel, pack
from ringlet.devices.cpu.tiling import SIDE_BY_SIDE, Tile
from ringlet.kernels.expression import (
    Apply,
    Call,
    Choice,
    Expression,
    Literal,
    Load,
    Position,
    Reduce,
    Tensor,
    Unchanged,
)
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index, Lookup, Variable, as_index, combine, flatten, point_count
from ringlet.kernels.length import sum_text
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Procedure

_WIDEST = 32  # lanes, of the vectors that elementary.h has functions for


@dataclass(frozen=True)
class Point:
    """One vector of a tile, or one lane of it."""

    vector: int = 0
    row: int = 0
    lane: int | None = None


@dataclass(frozen=True)
class Function:
    """The text lacks a name, so that nests which differ only in their tensors share one function."""

    parameters: str
    body: str
    pointers: dict[Tensor | int, np.dtype]  # p0, p1 and so on: a tensor, or an offset into the weights
    weight_bytes: int


def loop_order(nest: Nest, tile: Tile, strides: Sequence[int]) -> list[Variable]:
    """Follows the result's layout, except that a reduction's larger operand is read once and the smaller reused."""
    store = combine(zip(nest.indices, strides))
    order = sorted(nest.variables, key=lambda variable: -abs(store.rate(variable)))
    loads = [load for node in nest.body.walk() if isinstance(node, Reduce) for load in node.loads]
    if loads:
        larger = max(loads, key=lambda load: min(load.tensor.elements, point_count(load.variables)))
        order.sort(key=lambda variable: variable not in larger.variables)
    return order


class KernelWriter(LoopWriter):
    address_space = ""

    def __init__(
        self,
        nest: Nest,
        tile: Tile,
        placements: Mapping[Tensor, Placement],
        weights: Weights,
        outer: Sequence[Variable],
        procedure: Procedure,
    ) -> None:
        super().__init__(tile, outer, procedure)
        self._nest, self._placements, self._weights = nest, placements, weights
        self._pointers: dict[Tensor | int, tuple[str, np.dtype]] = {}
        self._packed: dict[Load, tuple[Packed, str] | None] = {}
        self._weight_bytes = 0
        self._of_members = set(procedure.storage if procedure.member else ())  # passed as a pointer for each member
        vectors, rows = range(tile.vectors), range(tile.rows)
        # The operand with fewer values stays in registers while the other is loaded one value at a time.
        self._points = [Point(vector, row) for row in rows for vector in vectors]
        if tile.rows < tile.vectors:
            self._points.sort(key=lambda point: point.vector)

    def function(self, is_split: bool = False) -> Function:
        """A split function takes two more parameters, and does one of so many parts of its work."""
        nest = self._nest
        self._pointer(nest.output, nest.output.dtype)
        written_at_once = frozenset().union(*(index.variables for index in _core(nest)))
        loops = loop_order(nest, self._tile, self._placements[nest.output].strides)
        loops = [variable for variable in loops if variable not in written_at_once]
        shared = self._shared_loops(loops) if is_split else 0
        self._before_loops()
        with self._joint(loops[:shared]) if is_split else nullcontext(), self._nested(loops[shared:]):
            for reduce in tiled_reductions(nest):
                self._reduce(reduce, self._points)
            for start in range(0, len(self._points), SIDE_BY_SIDE):
                group = self._points[start : start + SIDE_BY_SIDE]
                for node in filter(is_elementary, _unconditional(nest.body)):
                    self._side_by_side(node, group)
                for point in group:
                    self._store(nest.body, point)
        pointers = [
            f"{'' if source is nest.output else 'const '}{c_type(dtype)} *"
            f"{'const *' * (source in self._of_members)}restrict {name}"
            for source, (name, dtype) in self._pointers.items()
        ]
        parameters = [
            f"ringlet_call *{'group' if self._member else 'call'}",
            *pointers,
            *(f"intptr_t {self._names[each]}" for each in self._outer),
        ]
        parameters += ["intptr_t part", "intptr_t parts"] * is_split
        return Function(
            ", ".join(parameters),
            "\n".join(self._lines),
            {source: dtype for source, (_, dtype) in self._pointers.items()},
            self._weight_bytes,
        )

    def _before_loops(self) -> None:
        """Writes what all tiles share."""

    def _terms(self, node: Reduce, work: int) -> AbstractContextManager[None]:
        return self._nested(node.over, work)

    def _applied(self, function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
        return apply_text(function, arguments, dtype)

    def _named(self, text: str, dtype: np.dtype, lanes: int) -> Value:
        if (text, lanes) not in self._known:
            self._known[text, lanes] = value = Value(self._fresh("v"), dtype, lanes)
            self._line(f"const {c_type(dtype, lanes)} {value.text} = {text};")
        return self._known[text, lanes]

    def _pointer(self, source: Tensor | int, dtype: np.dtype) -> str:
        name, known = self._pointers.setdefault(source, (f"p{len(self._pointers)}", dtype))
        return name if known == dtype else f"(({self.address_space}const {c_type(dtype)} *){name})"

    def _lanes(self, variables: frozenset[Variable], point: Point) -> int:
        return self._tile.lanes if point.lane is None and self._tile.along in variables else 1

    def _relevant(self, node: Expression, point: Point) -> Point:
        tile, variables = self._tile, node.variables
        vector, row = point.vector * (tile.over_vectors in variables), point.row * (tile.across in variables)
        return Point(vector, row, point.lane if tile.along in variables else None)

    def _index(self, index: Index, point: Point) -> str:
        """At the first lane of the point."""
        tile, shifts = self._tile, dict[Variable | None, int]()
        if tile.over_vectors:
            shifts[tile.over_vectors] = tile.offsets(tile.over_vectors)[point.vector]
        shifts[tile.along] = shifts.get(tile.along, 0) + (point.lane or 0)
        shifts[tile.across] = point.row
        if index.is_affine:
            index += sum((index.stride(each) or 0) * shift for each, shift in shifts.items() if each)
            shifts = {}

        def name(atom: Variable | Lookup) -> str:
            if isinstance(atom, Lookup):
                value = self._value(atom.value, replace(point, lane=point.lane or 0))
                return self._named(f"checked_index(call, {value.text}, {atom.extent})", np.dtype(np.int64), 1).text
            return f"({self._names[atom]} + {shifts[atom]})" if shifts.get(atom) else self._names[atom]

        return c_index(index, name)

    def _each_lane(self, point: Point) -> list[Point]:
        return [replace(point, lane=lane) for lane in range(self._tile.lanes)]

    def _value(self, node: Expression, point: Point) -> Value:
        point = self._relevant(node, point)
        key = (node if isinstance(node, Reduce) else id(node), point)
        if key not in self._known:
            self._known[key] = self._compute(node, point)
        return self._known[key]

    def _compute(self, node: Expression, point: Point) -> Value:
        lanes = self._lanes(node.variables, point)
        if isinstance(node, Literal):
            return Value(f"({c_number(node.value)})", node.dtype, is_number=bool(node.value == node.value))
        if isinstance(node, Load):
            return self._named(self._load(node, point, lanes), node.dtype, lanes)
        if isinstance(node, Apply):
            arguments = [self._value(argument, point) for argument in node.arguments]
            return self._named(self._applied(node.function, arguments, node.dtype), node.dtype, lanes)
        if isinstance(node, Position):
            parts = [self._index(node.index, each) for each in (self._each_lane(point) if lanes > 1 else [point])]
            return self._named(
                f"({c_type(node.dtype, lanes)})" + (c_list(parts) if lanes > 1 else f"({parts[0]})"), node.dtype, lanes
            )
        if isinstance(node, Reduce):
            whole = self._known.get((node, replace(point, lane=None)))
            return whole.lane(point.lane) if whole else self._reduce(node, [point])[0]
        assert isinstance(node, Choice)
        result = Value(self._fresh("v"), node.dtype, lanes)
        self._line(f"{c_type(node.dtype, lanes)} {result.text};")
        for head, branch in self._branches(node, point):
            with self._block(head):
                self._line(f"{result.text} = {self._value(branch, point).spread(lanes)};")
        return result

    def _side_by_side(self, node: Apply, points: Sequence[Point]) -> None:
        lanes, pending = self._lanes(node.variables, points[0]), {}
        for point in (self._relevant(node, each) for each in points if lanes > 1):
            arguments = [self._value(argument, point) for argument in node.arguments]
            if (key := (apply_text(node.function, arguments, node.dtype), lanes)) not in self._known:
                pending[key] = arguments
        keys = list(pending)
        while count := next((each for each in (4, 2) if each <= len(keys) and each * lanes <= _WIDEST), 0):
            group, keys, width = keys[:count], keys[count:], count * lanes
            sides = [
                Value(joined_text(side, lanes), node.dtype, width) for side in zip(*(pending[key] for key in group))
            ]
            wide = self._named(apply_text(node.function, sides, node.dtype), node.dtype, width).text
            for start, key in zip(range(0, width, lanes), group):
                self._known[key] = self._named(shuffle_text(wide, wide, range(start, start + lanes)), node.dtype, lanes)

    def _branches(self, choice: Choice, point: Point) -> list[tuple[str, Expression]]:
        test = " && ".join(f"{self._index(condition, point)} >= 0" for condition in choice.conditions)
        return [(f"if ({test})", choice.inside), ("else", choice.outside)]

    def _reduce(self, node: Reduce, points: Sequence[Point]) -> list[Value]:
        totals = {}
        for point in dict.fromkeys(self._relevant(node, point) for point in points):
            totals[point] = total = Value(self._fresh("total"), node.dtype, self._lanes(node.variables, point))
            self._line(
                f"{c_type(node.dtype, total.lanes)} {total.text} = {c_number(neutral_value(node.kind, node.dtype))};"
            )
        with self._terms(node, len(totals) * (node.size - len(node.operands))):
            for point, total in totals.items():
                self._accumulate(node, total, point)
            for load in node.loads:
                self._fetch_ahead(load, node)
        self._known.update(((node, point), total) for point, total in totals.items())
        return list(totals.values())

    def _fetch_ahead(self, load: Load, node: Reduce) -> None:
        if (found := self._packed.get(load)) and self._member not in self._loops:
            packed, pointer = found
            for strides, offset in next_panel(packed, node.over, self._loops[len(self._outer) :], self._tile):
                terms = [(stride, self._counters[each]) for each, stride in strides.items()]
                self._line(f"fetch_ahead({pointer}, {sum_text(terms, offset)});")

    def _accumulate(self, node: Reduce, total: Value, point: Point) -> None:
        terms = [self._value(operand, point) for operand in node.operands]
        if node.kind != "dot":
            text = self._applied(REDUCTIONS[node.kind], [total, *terms], node.dtype)
        else:
            form = "multiply_add({}, {}, {})" if node.dtype.kind == "f" else "{} * {} + {}"
            text = form.format(*(each.spread(total.lanes) for each in (*terms, total)))
        self._line(f"{total.text} = {text};")

    def _constant(self, array: np.ndarray) -> str:
        offset = self._weights.add(array)
        self._weight_bytes += array.nbytes * (offset not in self._pointers)
        return self._pointer(offset, array.dtype)

    def _packed_address(self, load: Load, point: Point) -> str | None:
        if load not in self._packed:
            packed = pack(load, self._loops, self._tile)
            self._packed[load] = (packed, self._constant(packed.table)) if packed else None
        if not (found := self._packed[load]):
            return None
        packed, pointer = found
        offset = point.row * packed.row_stride + point.vector * packed.vector_stride + (point.lane or 0)
        terms = [(stride, self._counters[each]) for each, stride in packed.strides.items()]
        return f"{pointer}[{sum_text(terms, offset)}]"

    def _flat(self, load: Load) -> Index:
        if load.tensor.value is not None:
            return flatten(load.indices, load.tensor.shape)
        return combine([*zip(load.indices, self._placements[load.tensor].strides)][load.tensor in self._of_members :])

    def _element(self, tensor: Tensor, flat: Index, point: Point) -> str:
        if tensor.value is not None and tensor not in self._known.maps[-1]:
            self._known.maps[-1][tensor] = self._constant(tensor.value)
        pointer = self._pointer(tensor, tensor.dtype) if tensor.value is None else self._known[tensor]
        if self._member and tensor in self._of_members:
            pointer += f"[{self._index(self._member.index, point)}]"
        return f"{pointer}[{self._index(flat, point)}]"

    def _load(self, load: Load, point: Point, lanes: int) -> str:
        kind = c_type(load.dtype, lanes)
        if load.tensor.value is not None and (address := self._packed_address(load, point)):
            return address if lanes == 1 else f"*(const {kind}u *)&{address}"
        tensor, flat = load.tensor, self._flat(load)
        stride = flat.stride(self._tile.along) if lanes > 1 and self._tile.along else None

        def whole(shift: int) -> str:
            return f"*(const {kind}u *)&{self._element(tensor, flat + shift, point)}"

        if lanes == 1:
            return self._element(tensor, flat, point)
        if stride == 1:
            return whole(0)
        if stride in (-1, 2):
            halves = (whole(1 - lanes), whole(1 - lanes)) if stride < 0 else (whole(0), whole(lanes - 1))
            picks = (
                range(lanes - 1, -1, -1) if stride < 0 else [2 * lane + (2 * lane >= lanes) for lane in range(lanes)]
            )
            return shuffle_text(*halves, picks)
        return f"({kind})" + c_list(self._element(tensor, flat, each) for each in self._each_lane(point))

    def _call(self, call: Call, point: Point) -> None:
        nest = self._nest
        corner = {
            each: as_index(0) for part in (call.over, *(index.variables for index in _core(nest))) for each in part
        }

        def address(load: Load) -> str:
            return f"(void *)&{self._element(load.tensor, self._flat(load).substitute(corner), point)}"

        result = address(Load(nest.output, nest.indices, call.dtype))
        arguments = ", ".join(call.arguments).format(*map(address, call.loads), result=result)
        if call.routine.prototype:
            self._line(
                f'extern int routine_{call.routine.name}({call.routine.prototype}) __asm__("{call.routine.name}");'
            )
            self._line(f"if (routine_{call.routine.name}({arguments})) call->fault = RINGLET_FAULT_ROUTINE;")
        else:
            self._line(f"{call.routine.name}({arguments});")

    def _store(self, body: Expression, point: Point) -> None:
        if isinstance(body, Call):
            self._call(body, point)
        if isinstance(body, Unchanged) or (self._nest.call and not isinstance(body, Choice)):
            return
        if isinstance(body, Choice):
            for head, branch in self._branches(body, point):
                with self._block(head):
                    self._store(branch, point)
            return
        nest, tile, value = self._nest, self._tile, self._value(body, point)
        flat = self._flat(Load(nest.output, nest.indices, body.dtype))
        if tile.along is None or tile.lanes == 1:
            self._line(f"{self._element(nest.output, flat, point)} = {value.text};")
        elif flat.stride(tile.along) == 1:
            self._line(
                f"*({c_type(body.dtype, tile.lanes)}u *)&{self._element(nest.output, flat, point)}"
                f" = {value.spread(tile.lanes)};"
            )
        else:
            for lane, each in enumerate(self._each_lane(point)):
                self._line(f"{self._element(nest.output, flat, each)} = {value.lane(lane).text};")


def _core(nest: Nest) -> tuple[Index, ...]:
    """The indices of the result that a routine runs over by itself."""
    return nest.indices[len(nest.indices) - nest.call.rank :] if nest.call else ()


def tiled_reductions(nest: Nest) -> list[Reduce]:
    """Those that every element needs, and that are therefore computed for a whole tile at once."""
    return list(dict.fromkeys(node for node in _unconditional(nest.body) if isinstance(node, Reduce)))


def _unconditional(node: Expression) -> Iterator[Expression]:
    """What is evaluated once for every element, the innermost first."""
    for argument in node.arguments if isinstance(node, Apply) else ():
        yield from _unconditional(argument)
    yield node
