"""Writes the CPU's code for the tasks of a procedure."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ringlet.codegen.addresses import offset_text
from ringlet.codegen.block import braced
from ringlet.codegen.c_text import c_index
from ringlet.codegen.weights import Weights
from ringlet.devices.cpu.kernel import NestFunction, NestWriter, Point
from ringlet.devices.cpu.layout import Tiling
from ringlet.devices.cpu.packing import Constant
from ringlet.devices.cpu.sparse import SparseWriter, is_sparse, rectified_tensors
from ringlet.kernels.expression import Tensor
from ringlet.kernels.forms import Forms
from ringlet.kernels.index import Index, Lookup, Variable, combine
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Home, Procedure
from ringlet.native.targets import Target
from ringlet.schedule.loops import Loop
from ringlet.schedule.memory import Memory
from ringlet.schedule.rings import wraps
from ringlet.schedule.tasks import Task

_WHEN = {When.ALWAYS: [], When.EDGE: ["call->edge"], When.STEADY: ["!call->edge"]}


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
    """Writes each task as `static void NAME_taskN(ringlet_call *call, intptr_t part, intptr_t parts)`."""

    def __init__(self, name: str, procedure: Procedure, tiling: Tiling, memory: Memory, weights: Weights) -> None:
        self._name = name
        self._procedure = procedure
        self._tiles = tiling.tiles
        self._placements = memory.placements
        self._weights = weights
        self._stored = {tensor: number for number, tensor in enumerate(procedure.storage)}
        self._rectified = rectified_tensors(procedure)
        self._has_far_weights = tiling.has_far_weights
        self._function_names: dict[tuple[str, str, str], str] = {}  # by their attributes, parameters and body
        self._written: dict[Hashable, tuple[NestFunction, list[Tensor]]] = {}  # by their nests' forms
        self._fallbacks: set[Nest] = set()
        self._tasks: list[str] = []
        self._weight_bytes: dict[Nest, int] = {}

    def add(self, number: int, task: Task, is_split: bool, is_fallback: bool) -> str:
        """Writes a task, and gives the name of its function. A fallback reads the same weights as an accelerator."""
        if is_fallback:
            self._fallbacks.update(task.nests)
        lines = ["(void)part, (void)parts;"]
        if task.follows_controls:
            lines.append("if (call->has_same_controls) return;")
        if self._procedure.member:
            lines.append("ringlet_call *const group __attribute__((unused)) = call;")
        if task.ring:
            copies = list(self._wrapping(task.ring))
            lines += _for_members("group->member_count", copies) if self._procedure.member else copies
        else:
            lines += self._member_addresses(task)
            lines += (line for item in task.items for line in self._statements(item, [], is_split))
        head = f"static inline void {self._name}_task{number}(ringlet_call *call, intptr_t part, intptr_t parts)"
        self._tasks.append("\n".join(braced(head, lines)))
        return f"{self._name}_task{number}"

    def source(self) -> list[str]:
        functions = [
            f"{attributes} void {name}({parameters}) {{\n{body}\n}}"
            for (attributes, parameters, body), name in self._function_names.items()
        ]
        return ['#include "support.h"', *functions, *self._tasks]

    def weight_bytes(self, task: Task) -> int:
        return sum(self._weight_bytes.get(nest, 0) for nest in task.nests if nest.when is not When.EDGE)

    def _statements(self, item: Nest | Loop, outer: Sequence[Loop], is_split: bool = False) -> list[str]:
        if isinstance(item, Nest):
            return [self._nest_call(item, outer, is_split)]
        counter = f"loop{len(outer)}"
        body = [line for inner in item.items for line in self._statements(inner, [*outer, item])]
        test = f"{counter} < {item.variable.extent}"
        if item.limit and not self._procedure.member:
            test += f" && ({' || '.join(f'{counter} < {self._count_text(count)}' for count in item.limit)})"
        first, advance = ("part", f"{counter} += parts") if is_split else ("0", f"{counter}++")
        return braced(f"for (intptr_t {counter} = {first}; {test}; {advance})", body)

    def _count_text(self, index: Index) -> str:
        """C for an index over the step, the phase and the counts, outside any nest."""

        def name(atom: Variable | Lookup) -> str:
            if isinstance(atom, Variable):
                return "call->phase" if atom is self._procedure.phase else "call->step"
            count = atom.value.tensor
            place = combine(zip(atom.value.indices, self._placements[count].strides))
            return f"((const i64 *){self._address(count)})[{self._count_text(place)}]"

        return c_index(index, name)

    def _nest_call(self, nest: Nest, loops: Sequence[Loop], is_split: bool) -> str:
        outer = [loop.variable for loop in loops]
        writer_type = SparseWriter if is_sparse(nest, self._rectified) else NestWriter
        writer = writer_type(nest, self._tiles[nest], self._placements, outer, self._procedure, self._has_far_weights)
        function = self._function(writer, outer, is_split)
        constants = [source for source in function.pointers if isinstance(source, Constant)]
        self._weight_bytes[nest] = sum({self._offset(constant): constant.bytes for constant in constants}.values())

        attributes = "KERNEL"
        if nest.when is When.EDGE:
            attributes = "COLD_KERNEL"
        elif loops and loops[-1].parts is None:  # an iteration of a recurrence is short
            attributes = "INLINE"
        key = attributes, function.parameters, function.body
        name = self._function_names.setdefault(key, f"{self._name}_kernel{len(self._function_names)}")

        arguments = ["call", *map(self._address, function.pointers), *(f"loop{depth}" for depth in range(len(outer)))]
        if is_split:
            arguments += ["part", "parts"]
        tests = _WHEN[nest.when] + [f"{writer.index_text(guard, Point())} >= 0" for guard in nest.guards]
        return _guarded(tests, f"{name}({', '.join(arguments)});")

    def _function(self, writer: NestWriter, outer: Sequence[Variable], is_split: bool) -> NestFunction:
        """Writes it only for the first nest of each form."""
        nest, procedure = writer.nest, self._procedure
        packs_weights = nest not in self._fallbacks
        forms = Forms([procedure.phase, procedure.step, procedure.member])
        form = type(writer), is_split, packs_weights, tuple(map(forms.variable, outer)), self._form(nest, forms)
        if form not in self._written:
            self._written[form] = writer.function(is_split, packs_weights), list(forms.tensors)
        function, tensors = self._written[form]
        return function.for_tensors(dict(zip(tensors, forms.tensors)))

    def _form(self, nest: Nest, forms: Forms) -> Hashable:
        """All that the text of its function depends on."""
        tile = self._tiles[nest]
        loops = tuple(map(forms.variable, nest.variables))
        expressions = tuple(map(forms.expression, (nest.target, nest.body, *nest.tests)))
        limits = tuple(
            (forms.variable(variable), nest.usual_extent(variable), *map(forms.index, limit))
            for variable, limit in nest.limits.items()
        )
        tiled = tuple(map(forms.variable, (tile.along, tile.across, tile.stacked)))
        sizes = replace(tile, along=None, across=None, stacked=None, cost=0)
        layouts = tuple(
            (self._placements[tensor].strides, tensor in self._stored)
            for tensor in forms.tensors
            if tensor.value is None
        )
        return loops, expressions, limits, tiled, sizes, layouts

    def _offset(self, constant: Constant) -> int:
        return self._weights.add_once(constant, constant.table)

    def _member_addresses(self, task: Task) -> Iterator[str]:
        """Tables of where each place of a group has the task's persistent tensors."""
        member = self._procedure.member
        if member is None:
            return
        for tensor in dict.fromkeys(task.read + task.written):
            if tensor in self._stored:
                table = f"own{self._stored[tensor]}"
                yield f"void *{table}[{member.extent}];"
                yield from _for_members(str(member.extent), [f"{table}[member] = {self._in_memory(tensor)};"])

    def _address(self, source: Tensor | Constant) -> str:
        if isinstance(source, Constant):
            return f"(const void *)(call->weights + {self._offset(source)})"
        storage = self._procedure.storage.get(source)
        if storage and self._procedure.member:
            return f"(void *)own{self._stored[source]}"
        if storage and storage.home is Home.ARGUMENT:
            return f"call->arguments[{self._stored[source]}]"
        return f"(void *)({self._in_memory(source)})"

    def _in_memory(self, tensor: Tensor) -> str:
        return f"call->memory + {offset_text(tensor, self._placements[tensor], self._procedure)}"

    def _wrapping(self, ring: Tensor) -> Iterator[str]:
        """Frames are copied with their padding, as one run of bytes for each index of the axes outside time."""
        storage = self._procedure.storage[ring]
        placement = self._placements[ring]
        frame_stride = placement.strides[storage.ring_axis]
        outer_strides = [
            stride for stride, size in zip(placement.strides, ring.shape) if stride > frame_stride and size != 1
        ]
        frame_bytes = frame_stride * ring.dtype.itemsize
        row_bytes = min(outer_strides) * ring.dtype.itemsize if outer_strides else placement.size
        for wrap in wraps(storage, self._procedure):
            source = f"{self._in_memory(ring)} + {wrap.first * frame_bytes}"
            sizes = wrap.distance * frame_bytes, wrap.count * frame_bytes, placement.size // row_bytes, row_bytes
            tests = [f"{self._count_text(guard)} >= 0" for guard in wrap.guards]
            yield _guarded(tests, f"copy_back({source}, {', '.join(map(str, sizes))});")


def _guarded(tests: Sequence[str], statement: str) -> str:
    return f"if ({' && '.join(tests)}) {statement}" if tests else statement


def _for_members(count: str, lines: Sequence[str]) -> list[str]:
    head = f"for (intptr_t member = 0; member < {count}; member++)"
    return braced(head, ["ringlet_call *const call = group->members[member];", *lines])
