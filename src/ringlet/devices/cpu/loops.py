"""Writes the loops of a tiled nest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ringlet.codegen.block import CodeBlock
from ringlet.devices.cpu.tiling import Tile
from ringlet.kernels.expression import INT64
from ringlet.kernels.index import Variable
from ringlet.kernels.length import fixed
from ringlet.kernels.procedure import Procedure

_SHARED_ITERATIONS = 64
_FULLY_UNROLLED_WORK = 40  # multiply-adds in a loop's body, up to which all its iterations are written out
_PARTLY_UNROLLED_WORK = 16


class TileLoops:
    """Each loop counts tiles. `outer` has the variables of the sequential loops around the function."""

    def __init__(
        self,
        code: CodeBlock,
        tile: Tile,
        outer: Sequence[Variable],
        procedure: Procedure,
        limits: Mapping[Variable, Callable[[], str]],
    ) -> None:
        """`limits` write the statements that compute where a loop may end, and give that as C."""
        self._limits = limits
        self._code = code
        self._tile = tile
        self._member = procedure.member
        self.open = list(outer)  # the variables of the loops around the present line, the outermost first
        self.counters = {variable: f"loop{number}" for number, variable in enumerate(outer)}  # C for a tile's number
        self.starts = dict(self.counters)  # C for a variable's value at the start of the tile
        self.starts[procedure.phase] = "call->phase"
        if procedure.step:
            self.starts[procedure.step] = "call->step"

    @contextmanager
    def nested(self, variables: Sequence[Variable], work: int = 0) -> Iterator[None]:
        """A loop for each variable. `work` is the size of the innermost body, if that may be unrolled."""
        if not variables:
            yield
            return
        variable, *inner = variables
        count = self._tile.count(variable)
        counter = self._code.fresh_name("at")
        test = f"{counter} < {self._needed_tiles(variable)}"
        if work and variable not in self._limits:
            self._ask_for_unrolling(count, work * self._tile_count(inner), is_innermost=not inner)
        if variable is self._member:
            test = f"{counter} * {self._tile.width(variable)} < group->member_count"
        with self._code.nested(f"for (intptr_t {counter} = 0; {test}; {counter}++)"):
            self._enter(variable, counter)
            with self.nested(inner, work):
                yield
            self.open.pop()

    @contextmanager
    def shared(self, variables: Sequence[Variable]) -> Iterator[None]:
        """The loops of one of several `parts`. As few outer ones are joined as give all parts about the same work."""
        joined = 0
        while joined < len(variables) and self._tile_count(variables[:joined]) < _SHARED_ITERATIONS:
            joined += 1
        total = self._tile_count(variables[:joined])
        counter = self._code.fresh_name("at")
        start, stop = (f"(intptr_t)((i64){total} * {part} / parts)" for part in ("part", "(part + 1)"))
        head = f"for (intptr_t {counter} = {start}, stop = {stop}; {counter} < stop; {counter}++)"
        needed = {variable: self._needed_tiles(variable) for variable in variables[:joined] if variable in self._limits}
        if needed:  # the tiles that are needed may all lie at the start, so the parts take turns
            head = f"for (intptr_t {counter} = part; {counter} < {total}; {counter} += parts)"
        with self._code.nested(head), self.unflattened(variables[:joined], counter):
            for variable, count in needed.items():
                self._code.line(f"if ({self.counters[variable]} >= {count}) continue;")
            with self.nested(variables[joined:]):
                yield

    def _needed_tiles(self, variable: Variable) -> str:
        count = self._tile.count(variable)
        if variable not in self._limits:
            return str(count)
        text = f"tiles_needed({self._limits[variable]()}, {self._tile.width(variable)}, {count})"
        return self._code.named(text, INT64).text

    @contextmanager
    def unflattened(self, variables: Sequence[Variable], number: str) -> Iterator[None]:
        """Enters the tile that has some number among all tiles of the variables."""
        for depth, variable in enumerate(variables):
            counter = self._code.fresh_name("at")
            stride = self._tile_count(variables[depth + 1 :])
            self._code.line(f"const intptr_t {counter} = (u32){number} / {stride} % {self._tile.count(variable)};")
            self._enter(variable, counter)
        yield
        del self.open[len(self.open) - len(variables) :]

    def _tile_count(self, variables: Sequence[Variable]) -> int:
        return math.prod(map(self._tile.count, variables))

    def _ask_for_unrolling(self, count: int, work: int, is_innermost: bool) -> None:
        factors = [times for times in (4, 2) if work * times <= _PARTLY_UNROLLED_WORK and count % times == 0]
        if work * count <= _FULLY_UNROLLED_WORK:
            self._code.line(f"UNROLL_FULLY({count})")
        elif is_innermost and factors:
            self._code.line(f"UNROLL({factors[0]})")

    def _enter(self, variable: Variable, counter: str) -> None:
        count = self._tile.count(variable)
        width = self._tile.width(variable)
        self.counters[variable] = counter
        self.starts[variable] = counter
        if width > 1:
            start = f"{counter} * {width}"
            last_tile_overlaps = count * width > fixed(variable.extent)
            if last_tile_overlaps:
                start = f"{counter} < {count - 1} ? {start} : {variable.extent - width}"
            self.starts[variable] = self._code.fresh_name("start")
            self._code.line(f"const intptr_t {self.starts[variable]} = {start};")
        elif variable is self._member:
            self._code.line(f"ringlet_call *const call __attribute__((unused)) = group->members[{counter}];")
        self.open.append(variable)
