"""Writes a nest for a grid, by overriding only what differs from the CPU's C."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.devices.c_text import c_number, c_type
from ringlet.devices.cpu.arithmetic import Value, apply_text
from ringlet.devices.cpu.kernel import KernelWriter, Point
from ringlet.devices.cpu.tiling import Tile
from ringlet.kernels.expression import Apply, Load, Reduce, conditions_in
from ringlet.kernels.functions import COMPARISONS, REDUCTIONS, neutral_value
from ringlet.kernels.index import Variable, point_count
from ringlet.kernels.nests import Nest

GROUP_SIZE = 64
_ENOUGH_ITEMS = 4096  # to keep a device busy; a nest with more gives each item a tile
_TILE = 4
_OPERATORS = {
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "where",
    "cast",
    "negate",
    "not",
    *COMPARISONS,
}
_NAMES = {"abs": "fabs", "round": "rint", "power": "pow", "remainder": "fmod", "modulo": "float_modulo"}


@dataclass(frozen=True)
class Plan:
    tile: Tile
    shared: Reduce | None  # a reduction that a whole work-group computes for each element
    groups: int


def plan_for(nest: Nest, is_in_loop: bool) -> Plan:
    """Inside a loop there is one work-group, since only its items can wait for each other."""
    results = point_count(nest.variables)
    found = {node for node in nest.body.walk() if isinstance(node, Reduce)}
    reduce = found.pop() if len(found) == 1 and not conditions_in(nest.body) else None
    if reduce and not is_in_loop and results < _ENOUGH_ITEMS // 4 and point_count(reduce.over) >= 2 * GROUP_SIZE:
        return Plan(Tile(), reduce, results)
    tile = Tile()
    if reduce and reduce.kind == "dot" and results >= _ENOUGH_ITEMS:
        # Each operand's value is used for a whole row of the tile, along a variable that it does not depend on.
        sides = [
            [each for each in nest.variables if each not in operand.variables and each.extent >= _TILE]
            for operand in reduce.operands
        ]
        along = max(sides[0], key=lambda each: each.extent, default=None)
        across = max((each for each in sides[1] if each is not along), key=lambda each: each.extent, default=None)
        tile = Tile(along, 1, _TILE if along else 1, across, _TILE if across else 1)
    return Plan(tile, None, 1 if is_in_loop else -(-math.prod(map(tile.count, nest.variables)) // GROUP_SIZE))


class GridWriter(KernelWriter):
    """The body expects `call`, its pointers, the counters of outer loops, and `partial` for a shared reduction."""

    plan: Plan
    address_space = "GLOBAL "

    def _shared_loops(self, loops: Sequence[Variable]) -> int:
        return len(loops)

    def _joint_head(self, counter: str, total: int) -> str:
        if self.plan.shared:
            return f"const intptr_t {counter} = GROUP;"
        if self._outer:
            return f"for (intptr_t {counter} = ITEM; {counter} < {total}; {counter} += GROUP_SIZE)"
        return f"const intptr_t {counter} = GROUP * GROUP_SIZE + ITEM; if ({counter} < {total})"

    def _unrolling(self, count: int, work: int, is_innermost: bool) -> None:
        """The device's own compiler knows best."""

    def _fetch_ahead(self, load: Load, node: Reduce) -> None:
        """Other work items hide the wait."""

    def _applied(self, function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
        first = arguments[0].text
        if dtype.kind == "f" and function not in _OPERATORS:
            return f"{_NAMES.get(function, function)}({', '.join(argument.text for argument in arguments)})"
        if function == "abs" and dtype.kind == "i":
            return f"{first} < 0 ? -{first} : {first}"
        if function == "popcount":
            return f"count_bits((u64)(u{8 * dtype.itemsize}){first})"
        return apply_text(function, arguments, dtype)

    def _reduce(self, node: Reduce, points: Sequence[Point]) -> list[Value]:
        if node != self.plan.shared:
            return super()._reduce(node, points)
        total, joint = Value(self._fresh("total"), node.dtype), self._fresh("at")
        partial, count = (
            f"((SHARED {c_type(node.dtype)} *)partial)",
            point_count(node.over),
        )
        self._line(f"{c_type(node.dtype)} {total.text} = {c_number(neutral_value(node.kind, node.dtype))};")
        with self._block(f"for (intptr_t {joint} = ITEM; {joint} < {count}; {joint} += GROUP_SIZE)"):
            self._enter_all(node.over, joint)
            self._accumulate(node, total, points[0])
        del self._loops[-len(node.over) :]
        self._line(f"{partial}[ITEM] = {total.text};")
        with self._block("for (intptr_t half_group = GROUP_SIZE / 2; half_group; half_group /= 2)"):
            pair = [Value(f"{partial}[ITEM{offset}]", node.dtype) for offset in ("", " + half_group")]
            self._line("BARRIER();")
            self._line(
                f"if (ITEM < half_group) {pair[0].text} = {self._applied(REDUCTIONS[node.kind], pair, node.dtype)};"
            )
        self._line("if (ITEM && call->fault) FAULT = call->fault;")
        self._line("if (ITEM) return;")
        self._line(f"{total.text} = {partial}[0];")
        self._known[node, points[0]] = total
        return [total]


def is_supported(nest: Nest) -> bool:
    """Half and double precision are optional in OpenCL, and slow on most cards."""
    types = {node.dtype for node in nest.body.walk() if isinstance(node, Apply | Load | Reduce)} | {nest.output.dtype}
    return not nest.call and not any(dtype.kind == "f" and dtype.itemsize != 4 for dtype in types)
