"""Writes the CPU's code for the tasks of a procedure."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from ringlet.devices.c_text import c_index
from ringlet.devices.code import Memory, Placement, Weights
from ringlet.devices.cpu.kernel import KernelWriter
from ringlet.devices.cpu.layout import Layouts
from ringlet.devices.cpu.sparse import SparseWriter, is_sparse, rectified_tensors
from ringlet.devices.tasks import Task
from ringlet.kernels.expression import Tensor
from ringlet.kernels.index import Variable
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.native import toolchain
from ringlet.native.targets import Target
from ringlet.optimise.schedule import Loop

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


class CpuWriter:
    """Writes each task as `static void taskN(ringlet_call *call, intptr_t part, intptr_t parts)`."""

    def __init__(self, procedure: Procedure, layouts: Layouts, memory: Memory, weights: Weights) -> None:
        self._procedure, self._layouts, self._memory, self._weights = procedure, layouts, memory, weights
        self._arguments = {tensor: number for number, tensor in enumerate(procedure.storage)}
        self._functions: dict[tuple[str, str, str], str] = {}
        self._rectified = rectified_tensors(procedure)
        self._tasks: list[str] = []
        self._weight_bytes: dict[Nest, int] = {}

    def add(self, number: int, task: Task, is_split: bool) -> None:
        if task.ring:
            lines = [self._wrap(task.ring, self._procedure.storage[task.ring])]
            lines = _for_members("group->member_count", lines) if self._procedure.member else lines
        else:
            lines = [line for item in task.items for line in self._statements(item, [], is_split)]
            lines = [*self._member_addresses(task), *lines]
        if self._procedure.member:
            lines.insert(0, "ringlet_call *const group __attribute__((unused)) = call;")
        self._tasks.append(
            _function(f"static inline void task{number}(ringlet_call *call, intptr_t part, intptr_t parts)", lines)
        )

    def source(self) -> list[str]:
        kernels = [
            f"{kind} void {own}({parameters}) {{\n{body}\n}}"
            for (kind, parameters, body), own in self._functions.items()
        ]
        return ['#include "support.h"', *kernels, *self._tasks]

    def weight_bytes(self, task: Task) -> int:
        return sum(self._weight_bytes.get(nest, 0) for nest in task.nests if nest.when is not When.EDGE)

    def tile_text(self, nest: Nest) -> str:
        tile = self._layouts.tiles[nest]
        along = f"{tile.vectors} x {tile.lanes} lanes of {tile.along.extent}" if tile.along else "scalar"
        along += f", stacked over {tile.stacked.extent}" if tile.stacked else ""
        return along + (f", {tile.rows} rows of {tile.across.extent}" if tile.across else "")

    def _statements(self, item: Nest | Loop, outer: Sequence[Variable], is_split: bool = False) -> Iterator[str]:
        if isinstance(item, Loop):
            counter = f"loop{len(outer)}"
            yield f"for (intptr_t {counter} = 0; {counter} < {item.variable.extent}; {counter}++) {{"
            yield from (
                f"    {line}" for inner in item.items for line in self._statements(inner, [*outer, item.variable])
            )
            yield "}"
            return
        tile, placements = self._layouts.tiles[item], self._memory.placements
        writer = SparseWriter if is_sparse(item, self._rectified) else KernelWriter
        function = writer(item, tile, placements, self._weights, outer, self._procedure).function(is_split)
        self._weight_bytes[item] = function.weight_bytes
        kind = "INLINE" if outer else "static __attribute__((noinline))"
        if item.when is When.EDGE:
            kind = "static __attribute__((noinline, cold))"
        name = self._functions.setdefault((kind, function.parameters, function.body), f"kernel{len(self._functions)}")
        arguments = ["call", *map(self._address, function.pointers), *(f"loop{number}" for number in range(len(outer)))]
        arguments += ["part", "parts"] * is_split
        tests = _WHEN[item.when] + [
            f"{c_index(each, lambda variable: f'loop{outer.index(variable)}')} >= 0" for each in item.guards
        ]
        yield (f"if ({' && '.join(tests)}) " if tests else "") + f"{name}({', '.join(arguments)});"

    def _member_addresses(self, task: Task) -> Iterator[str]:
        """Tables of where each place of a group has the task's lasting tensors."""
        if member := self._procedure.member:
            for tensor in (each for each in dict.fromkeys(task.read + task.written) if each in self._arguments):
                name, placement = f"own{self._arguments[tensor]}", self._memory.placements[tensor]
                yield f"void *{name}[{member.extent}];"
                address = f"call->memory + {offset_text(tensor, placement, self._procedure)}"
                yield from _for_members(str(member.extent), [f"{name}[member] = {address};"])

    def _address(self, source: Tensor | int) -> str:
        if isinstance(source, int):
            return f"(const void *)(call->weights + {source})"
        placement, storage = self._memory.placements[source], self._procedure.storage.get(source)
        if storage and self._procedure.member:
            return f"(void *)own{self._arguments[source]}"
        if storage and storage.home is Home.ARGUMENT:
            return f"call->arguments[{self._arguments[source]}]"
        return f"(void *)(call->memory + {offset_text(source, placement, self._procedure)})"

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


def offset_text(tensor: Tensor, placement: Placement, procedure: Procedure) -> str:
    """C for where a tensor starts in this call, in bytes. A ring moves from call to call."""
    storage = procedure.storage.get(tensor)
    if not storage or storage.cycle == 1:
        return str(placement.offset)
    advance = storage.frames * placement.strides[storage.axis or 0] * tensor.dtype.itemsize
    return f"{placement.offset} + {_position(storage)} * {advance}"


def _position(storage: Storage) -> str:
    return f"(intptr_t)((u64)call->phase % {storage.cycle})"


def _for_members(count: str, lines: Sequence[str]) -> list[str]:
    inside = ["ringlet_call *const call = group->members[member];", *lines]
    return [f"for (intptr_t member = 0; member < {count}; member++) {{", *(f"    {line}" for line in inside), "}"]


def _function(head: str, lines: Sequence[str]) -> str:
    return "\n    ".join([f"{head} {{", *lines]) + "\n}"
