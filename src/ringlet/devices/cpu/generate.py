"""Writes a procedure as one C file: its kernels, a task for each, and the straight-line function that runs them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ringlet.devices.c_text import c_index, c_list
from ringlet.devices.code import Code, Task, Weights
from ringlet.devices.cpu.kernel import KernelWriter
from ringlet.devices.cpu.layout import choose_layouts, counted_nests
from ringlet.devices.cpu.memory import plan_memory
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.index import Variable
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.printer import Printer
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.native import toolchain
from ringlet.native.targets import Target
from ringlet.optimise.schedule import Loop, schedule

_WHEN = {When.ALWAYS: [], When.EDGE: ["call->edge"], When.STEADY: ["!call->edge"]}


@functools.cache
def headers() -> dict[str, str]:
    return toolchain.sources_in(Path(__file__).with_name("c"))


def compiler_flags(target: Target) -> list[str]:
    """The code is already vectorised, unrolled and ordered as wanted, and every rounding must stay where it is."""
    exact = ["-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-float-cast-overflow"]
    as_written = ["-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"]
    if target.registers <= 16:  # the scheduler would move loads up, and a full tile has no register to spare
        as_written += ["-mllvm", "-enable-misched=false"]
    return [
        *exact,
        *as_written,
        "-fno-stack-protector",
        "-fomit-frame-pointer",
        "-Wno-psabi",
        "-Wno-pass-failed",
        "-lm",
    ]


def generate(procedure: Procedure, name: str, target: Target, weights: Weights) -> Code:
    return _ProcedureWriter(procedure, target, weights).code(name)


class _ProcedureWriter:
    def __init__(self, procedure: Procedure, target: Target, weights: Weights) -> None:
        self._procedure, self._weights = procedure, weights
        self._items = schedule(procedure.nests)
        self._layouts = choose_layouts(procedure, self._items, target)
        self._memory = plan_memory(procedure, self._items, self._layouts.inner_axes)
        self._arguments = {tensor: number for number, tensor in enumerate(procedure.storage)}
        self._functions: dict[tuple[str, str, str], str] = {}
        self._weight_bytes: dict[Nest, int] = {}
        self._printer = Printer()

    def code(self, name: str) -> Code:
        bodies = [list(self._statements(item, [])) for item in self._items]
        tasks = list(map(self._task, self._items))
        if rings := [
            self._wrap(tensor, storage) for tensor, storage in self._procedure.storage.items() if storage.history
        ]:
            bodies.append(rings)
            tasks.append(Task("wrapping the rings", (), 0, 0))
        parts = ['#include "support.h"']
        parts += [
            f"{kind} void {own}({parameters}) {{\n{body}\n}}"
            for (kind, parameters, body), own in self._functions.items()
        ]
        parts += [_function(f"static inline void task{number}", lines) for number, lines in enumerate(bodies)]
        parts.append(
            f"const ringlet_task {name}_tasks[] = {c_list(f'{{task{number}}}' for number in range(len(bodies)))};"
        )
        parts.append(_function(f"void {name}", [f"task{number}(call);" for number in range(len(bodies))]))
        memory = self._memory
        source = "\n\n".join(parts) + "\n"
        return Code(
            name, source, tuple(tasks), memory.placements, memory.input_bytes, memory.lasting_bytes, memory.total_bytes
        )

    def _task(self, item: Nest | Loop) -> Task:
        nests = [(nest, runs) for nest, runs in counted_nests([item]) if nest.when is not When.EDGE]
        return Task(
            " + ".join(dict.fromkeys(nest.origin for nest, _ in counted_nests([item]))),
            tuple(
                f"{self._printer.statement(nest.output, nest.indices, nest.body)}  # {self._tile_text(nest)}"
                for nest, _ in nests
            ),
            sum(multiply_adds(nest.variables, nest.body) * runs for nest, runs in nests),
            sum(self._weight_bytes[nest] for nest, _ in nests),
        )

    def _tile_text(self, nest: Nest) -> str:
        tile = self._layouts.tiles[nest]
        along = f"{tile.vectors} x {tile.lanes} lanes of {tile.along.extent}" if tile.along else "scalar"
        return along + (f", {tile.rows} rows of {tile.across.extent}" if tile.across else "")

    def _statements(self, item: Nest | Loop, outer: Sequence[Variable]) -> Iterator[str]:
        if isinstance(item, Loop):
            counter = f"loop{len(outer)}"
            yield f"for (intptr_t {counter} = 0; {counter} < {item.variable.extent}; {counter}++) {{"
            yield from (
                f"    {line}" for inner in item.items for line in self._statements(inner, [*outer, item.variable])
            )
            yield "}"
            return
        tile, placements = self._layouts.tiles[item], self._memory.placements
        function = KernelWriter(item, tile, placements, self._weights, outer, self._procedure.step).function()
        self._weight_bytes[item] = function.weight_bytes
        kind = "INLINE" if outer else "static __attribute__((noinline))"
        if item.when is When.EDGE:
            kind = "static __attribute__((noinline, cold))"
        name = self._functions.setdefault((kind, function.parameters, function.body), f"kernel{len(self._functions)}")
        arguments = ["call", *map(self._address, function.pointers), *(f"loop{number}" for number in range(len(outer)))]
        tests = _WHEN[item.when] + [
            f"{c_index(each, lambda variable: f'loop{outer.index(variable)}')} >= 0" for each in item.guards
        ]
        yield (f"if ({' && '.join(tests)}) " if tests else "") + f"{name}({', '.join(arguments)});"

    def _address(self, source: Tensor | int) -> str:
        if isinstance(source, int):
            return f"(const void *)(call->weights + {source})"
        placement, storage = self._memory.placements[source], self._procedure.storage.get(source)
        if storage and storage.home is Home.ARGUMENT:
            return f"call->arguments[{self._arguments[source]}]"
        moved = ""
        if storage and storage.cycle > 1:
            advance = storage.frames * placement.strides[storage.axis or 0] * source.dtype.itemsize
            moved = f" + {_position(storage)} * {advance}"
        return f"(void *)(call->memory + {placement.offset}{moved})"

    def _wrap(self, tensor: Tensor, storage: Storage) -> str:
        placement, axis, item = self._memory.placements[tensor], storage.axis or 0, tensor.dtype.itemsize
        outer = [
            stride
            for stride, size in zip(placement.strides, tensor.shape)
            if stride > placement.strides[axis] and size != 1
        ]
        row_bytes = min(outer) * item if outer else placement.size
        sizes = (
            storage.history,
            storage.frames,
            storage.cycle,
            placement.strides[axis] * item,
            placement.size // row_bytes,
            row_bytes,
        )
        return f"wrap_ring(call->memory + {placement.offset}, {_position(storage)}, {', '.join(map(str, sizes))});"


def _position(storage: Storage) -> str:
    return f"(intptr_t)((u64)call->phase % {storage.cycle})"


def _function(head: str, lines: Sequence[str]) -> str:
    return "\n    ".join([f"{head}(ringlet_call *call) {{", *lines]) + "\n}"
