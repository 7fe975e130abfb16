"""The part of a device plugin that OpenCL and CUDA share: a kernel for each task, and the table of launches."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ringlet.codegen.block import indented
from ringlet.codegen.c_text import c_array, c_fields
from ringlet.codegen.headers import headers
from ringlet.devices.grid.parts import Delivery, Elements, Part
from ringlet.devices.grid.passes import split_sums, transpose_weights
from ringlet.devices.grid.products import Product, product_of
from ringlet.devices.grid.rows import Rows, fuse_rows, is_side_by_side
from ringlet.devices.grid.writer import GridWriter, is_supported
from ringlet.devices.plugin import Device, DeviceCode, Unit
from ringlet.kernels.nests import Nest
from ringlet.native import toolchain
from ringlet.schedule.tasks import Task

_PARAMETERS = "GLOBAL char *memory, GLOBAL char *slots, GLOBAL const char *restrict weights"


def _headers() -> dict[str, str]:
    return toolchain.sources_in(Path(__file__).with_name("c"))


class GridDevice(Device):
    suffix = ""  # of a file of its kernels
    most_items = 256  # in a work-group
    table_version = 2
    passes = (split_sums, transpose_weights)

    def image(self, source: str) -> bytes:
        """What the context loads."""
        raise NotImplementedError

    def accepts(self, task: Task) -> bool:
        return all(map(is_supported, task.nests))

    def fuse(self, tasks: Sequence[Task]) -> list[Task]:
        return fuse_rows(tasks, self.most_items)

    def sources(self) -> dict[str, str]:
        return super().sources() | {"grid.h": _headers()["grid.h"]}

    def kernels(self, unit: Unit) -> list[tuple[int, list[Part]]]:
        """The parts of each kernel, with the task that launches it."""
        kernels = [(number, self._parts(unit, task)) for number, task in unit.tasks.items()]
        if unit.outbox is None:
            return kernels
        # The rings wrap last, independently of each other and of the results' delivery.
        closing = [part for number, parts in kernels if unit.tasks[number].ring for part in parts]
        closing += [Delivery(unit.outbox, result, unit.procedure.member) for result in range(len(unit.outbox.results))]
        computing = [(number, parts) for number, parts in kernels if not unit.tasks[number].ring]
        return [*computing, (len(unit.tasks), closing)] if closing else computing

    def _parts(self, unit: Unit, task: Task) -> list[Part]:
        if not is_side_by_side(task):
            return [Rows(task.items, self.most_items)]
        return [_nest_part(unit, nest) for nest in task.nests]

    def generate(self, unit: Unit) -> DeviceCode:
        kernels = [(task, [part for part in parts if part.groups]) for task, parts in self.kernels(unit)]
        kernels = [(task, parts) for task, parts in kernels if parts]
        texts = [_kernel_text(unit, f"kernel{number}", parts) for number, (_, parts) in enumerate(kernels)]
        source = "\n".join([_headers()["kernels.h"], headers()["integers.h"], *texts])
        image = np.frombuffer(self.image(source), np.uint8)
        launches = [
            c_fields(task=task, groups=sum(part.groups for part in parts), items=parts[0].items)
            for task, parts in kernels
        ]
        table = c_fields(
            image_offset=unit.weights.add(image),
            image_bytes=len(image),
            kernel_count=len(kernels),
            kernels=c_array("grid_kernel", launches),
        )
        return DeviceCode(
            f'#include "grid.h"\n\nconst grid_code {unit.name} = {table};\n', {unit.name + self.suffix: source}
        )


def _nest_part(unit: Unit, nest: Nest) -> Part:
    if product := product_of(nest):
        return Product(nest, product, unit.placements, unit.procedure.member)
    return Elements(nest, unit.placements, unit.procedure.member)


def _kernel_text(unit: Unit, name: str, parts: Sequence[Part]) -> str:
    writer = GridWriter(unit)
    first = 0
    for part in parts:
        with writer.code.nested():
            writer.code.line(f"const u32 group = GROUP - {first};")
            part.write(writer)
        first += part.groups
    preamble = [
        f"ringlet_call *const members = (ringlet_call *)(memory + {unit.fault_offset});",
        "ringlet_call *const call = members;",
    ]
    if writer.shared_bytes:
        preamble.append(f"SHARED(shared, {writer.shared_bytes // 4});")
    lines = [f"KERNEL({parts[0].items}) void {name}({_PARAMETERS}) {{", *indented(preamble), *writer.code.lines, "}"]
    return "\n".join(lines) + "\n"
