"""The part of a device plugin that OpenCL and CUDA share: a kernel for each nest or loop, and the table of launches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ringlet.codegen.c_text import c_array, c_index, c_list
from ringlet.codegen.headers import headers
from ringlet.devices.grid.kernel import GROUP_SIZE, GridWriter, group_count, is_supported
from ringlet.devices.plugin import Device, DeviceCode, Unit
from ringlet.kernels.expression import can_fail
from ringlet.kernels.index import Variable
from ringlet.kernels.nests import Nest, When
from ringlet.native import toolchain
from ringlet.schedule.loops import Loop, nests_in
from ringlet.schedule.tasks import Task

_PARAMETERS = "GLOBAL char *memory, GLOBAL const char *weights, i64 step, i64 phase, i64 length, i32 edge"
_WHEN = {When.ALWAYS: [], When.EDGE: ["edge"], When.STEADY: ["!edge"]}


def _headers() -> dict[str, str]:
    return toolchain.sources_in(Path(__file__).with_name("c"))


class GridDevice(Device):
    suffix = ""  # of a file of its kernels

    def image(self, source: str) -> bytes:
        """What the context loads."""
        raise NotImplementedError

    def accepts(self, task: Task) -> bool:
        return all(map(is_supported, task.nests))

    def sources(self) -> dict[str, str]:
        return super().sources() | {"grid.h": _headers()["grid.h"]}

    def generate(self, unit: Unit) -> DeviceCode:
        items = [(number, item) for number, task in unit.tasks.items() for item in task.items]
        fault = f"#define FAULT (*(GLOBAL i32 *)(memory + {unit.fault_offset}))"
        parts = [f"#define GROUP_SIZE {GROUP_SIZE}", fault, _headers()["kernels.h"], headers()["integers.h"]]
        source = "\n".join(parts + [_kernel(unit, f"kernel{number}", item) for number, (_, item) in enumerate(items)])
        image = np.frombuffer(self.image(source), np.uint8)
        launches = [c_list([task, group_count(item) if isinstance(item, Nest) else 1]) for task, item in items]
        table = c_list([unit.weights.add(image), len(image), len(items), c_array("grid_kernel", launches)])
        return DeviceCode(
            f'#include "grid.h"\n\nconst grid_code {unit.name} = {table};\n', {unit.name + self.suffix: source}
        )


def _kernel(unit: Unit, name: str, item: Nest | Loop) -> str:
    lines = ["ringlet_call own = {step, phase, length, 0}, *call = &own;", *_statements(unit, item, [])]
    if any(can_fail(nest.body) for nest in nests_in([item])):
        lines.append("if (call->fault) FAULT = call->fault;")
    return "\n    ".join([f"KERNEL void {name}({_PARAMETERS}) {{", *lines]) + "\n}\n"


def _statements(unit: Unit, item: Nest | Loop, outer: Sequence[Variable]) -> Iterator[str]:
    if isinstance(item, Loop):
        counter = f"loop{len(outer)}"
        yield f"for (intptr_t {counter} = 0; {counter} < {item.variable.extent}; {counter}++) {{"
        for inner in item.items:
            yield from (f"    {line}" for line in (*_statements(unit, inner, [*outer, item.variable]), "BARRIER();"))
        yield "}"
        return
    tests = [f"{c_index(each, lambda variable: f'loop{outer.index(variable)}')} >= 0" for each in item.guards]
    tests += _WHEN[item.when] if outer else []  # the pool skips a whole task by itself
    yield f"if ({' && '.join(tests)}) {{" if tests else "{"
    yield from GridWriter(unit, item, outer).code.lines
    yield "}"
