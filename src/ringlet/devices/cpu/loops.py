"""Writes the lines, blocks and tiled loops of a C function."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ringlet.devices.cpu.tiling import Tile
from ringlet.kernels.index import Variable
from ringlet.kernels.length import fixed
from ringlet.kernels.procedure import Procedure

_SHARED_ITERATIONS = 64
_UNROLLED = 40  # multiply-adds in a loop body, up to which inner loops are unrolled


class LoopWriter:
    """`outer` has the variables of the sequential loops around the function."""

    def __init__(self, tile: Tile, outer: Sequence[Variable], procedure: Procedure) -> None:
        self._tile, self._outer, self._member = tile, outer, procedure.member
        self._lines: list[str] = []
        self._depth = 1
        self._known: ChainMap[Hashable, Any] = ChainMap()  # the values in scope, by node and by text
        self._count = 0
        self._loops = list(outer)
        self._names = {variable: f"loop{number}" for number, variable in enumerate(outer)}
        self._counters = dict(self._names)  # differs from the name for a tiled loop, whose name is the tile's start
        self._names[procedure.phase] = "call->phase"
        if procedure.step:
            self._names[procedure.step] = "call->step"

    def _line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        self._line(f"{head} {{")
        self._depth, self._known = self._depth + 1, self._known.new_child()
        yield
        self._depth, self._known = self._depth - 1, self._known.parents
        self._line("}")

    @contextmanager
    def _nested(self, variables: Sequence[Variable], work: int = 0) -> Iterator[None]:
        """Loops over the variables. `work` is the size of the innermost body, if that may be unrolled."""
        if not variables:
            yield
            return
        variable, tile = variables[0], self._tile
        count, counter = tile.count(variable), self._fresh("at")
        if work:
            self._unrolling(count, work * math.prod(map(tile.count, variables[1:])), is_innermost=len(variables) == 1)
        bound = f"{counter} < {count}"
        if variable is self._member:
            bound = f"{counter} * {tile.width(variable)} < group->member_count"
        with self._block(f"for (intptr_t {counter} = 0; {bound}; {counter}++)"):
            self._enter(variable, counter)
            with self._nested(variables[1:], work):
                yield
            self._loops.pop()

    def _unrolling(self, count: int, work: int, is_innermost: bool) -> None:
        times = next((each for each in (4, 2) if work * each <= 16 and count % each == 0), 0)
        if work * count <= _UNROLLED:
            self._line("#pragma clang loop unroll(full)")
        elif is_innermost and times:
            self._line(f"#pragma clang loop unroll_count({times})")

    def _enter(self, variable: Variable, counter: str) -> None:
        count, width = self._tile.count(variable), self._tile.width(variable)
        self._counters[variable] = self._names[variable] = counter
        if width > 1:
            self._names[variable], start = self._fresh("start"), f"{counter} * {width}"
            if count * width > fixed(variable.extent):
                start = f"{counter} < {count - 1} ? {start} : {variable.extent - width}"
            self._line(f"const intptr_t {self._names[variable]} = {start};")
        elif variable is self._member:
            self._line(f"ringlet_call *const call __attribute__((unused)) = group->members[{counter}];")
        self._loops.append(variable)

    def _shared_loops(self, loops: Sequence[Variable]) -> int:
        """How many of the outer loops it takes to give all parts about the same work."""
        counts = [self._tile.count(variable) for variable in loops]
        return next(
            (number for number in range(len(loops)) if math.prod(counts[:number]) >= _SHARED_ITERATIONS), len(loops)
        )

    def _joint_head(self, counter: str, total: int) -> str:
        start, stop = (f"(intptr_t)((i64){total} * {part} / parts)" for part in ("part", "(part + 1)"))
        return f"for (intptr_t {counter} = {start}, stop = {stop}; {counter} < stop; {counter}++)"

    @contextmanager
    def _joint(self, variables: Sequence[Variable]) -> Iterator[None]:
        """One loop over this part's share of all the tiles of some variables."""
        joint, inner = self._fresh("at"), math.prod(map(self._tile.count, variables))
        with self._block(self._joint_head(joint, inner)):
            self._enter_all(variables, joint)
            yield

    def _enter_all(self, variables: Sequence[Variable], joint: str) -> None:
        inner = math.prod(map(self._tile.count, variables))
        for variable in variables:
            counter, inner = self._fresh("at"), inner // self._tile.count(variable)
            self._line(f"const intptr_t {counter} = (u32){joint} / {inner} % {self._tile.count(variable)};")
            self._enter(variable, counter)
