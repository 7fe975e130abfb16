"""Generates the code of one procedure for all the devices that share it, with the tables of its tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ringlet.devices import plugin
from ringlet.devices.c_text import c_array, c_fields, c_list, c_string
from ringlet.devices.code import ALIGNMENT, Code, Memory, Placement, TaskReport, Weights
from ringlet.devices.cpu.generate import CpuWriter
from ringlet.devices.cpu.layout import choose_layouts, counted_nests
from ringlet.devices.cpu.memory import plan_memory
from ringlet.devices.cpu.threads import share_out
from ringlet.devices.tasks import Order, Task, tasks_of
from ringlet.errors import RingletError, blaming
from ringlet.kernels.expression import Tensor, can_fail
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.nests import When
from ringlet.kernels.printer import Printer
from ringlet.kernels.procedure import Home, Procedure
from ringlet.native.targets import Target
from ringlet.options import CPU, POLICIES, Execution

_GIVEN, _PERSISTENT, _RESULT = 1, 2, 4


def _has_cpu_code(task: Task) -> bool:
    return all(nest.call.routine.device == CPU for nest in task.nests if nest.call)


def _places(task: Task, devices: Sequence[plugin.Device], execution: Execution) -> list[str]:
    """The CPU runs what no accelerator can, and if it was named it shares the rest."""
    able = [device.name for device in devices if device.accepts(task)]
    if not (able or _has_cpu_code(task)):
        raise RingletError(f"{task.origin} has code only for a device that does not take it; check `devices`")
    return [CPU] * (_has_cpu_code(task) and (CPU in execution.devices or not able)) + able


def procedure_code(
    procedure: Procedure,
    name: str,
    execution: Execution,
    target: Target,
    weights: Weights,
    borrowed: Mapping[Tensor, Placement],
) -> Code:
    """`borrowed` are the tensors that lie in the memory of a group's members."""
    tasks, devices = tasks_of(procedure), list(map(plugin.find, execution.accelerators))
    places = [_places(task, devices, execution) for task in tasks]
    is_dense = any(device.wants_dense for device in devices)
    layouts = choose_layouts(
        procedure, [item for task in tasks if not task.ring for item in task.items], target, is_dense, borrowed
    )
    order = Order(tasks) if devices or execution.threads > 1 else None
    parts = order and share_out(tasks, order, layouts, execution.threads)
    order, parts = order if parts or devices else None, parts or [1] * len(tasks)
    memory = plan_memory(procedure, tasks, layouts.inner_axes, order, borrowed, target)

    cpu, printer = CpuWriter(procedure, layouts, memory, weights), Printer()
    for number, task in enumerate(tasks):
        if _has_cpu_code(task):
            cpu.add(number, task, is_split=parts[number] > 1)
    text, runs_on_cpu = cpu.source(), all(map(_has_cpu_code, tasks))
    if runs_on_cpu:
        text.append(
            "\n    ".join(
                [f"void {name}(ringlet_call *call) {{", *(f"task{each}(call, 0, 1);" for each in range(len(tasks)))]
            )
            + "\n}"
        )
    rows = [
        {"run": f"task{number}" if _has_cpu_code(task) else "NULL", "when": f"RINGLET_WHEN_{task.when.name}"}
        for number, task in enumerate(tasks)
    ]
    sources: dict[str, str] = {}
    if order:
        graph = _Graph(procedure, name, tasks, order, memory)
        for number, row in enumerate(rows):
            mask = sum(1 << bit for bit, each in enumerate([CPU, *execution.accelerators]) if each in places[number])
            row |= graph.links(number, has_accesses=bool(devices)) | {"parts": str(parts[number]), "places": str(mask)}
        for device in devices:
            sources |= graph.attach(
                device, [number for number, able in enumerate(places) if device.name in able], weights
            )
        text += graph.source(execution)
    text.append(f"const ringlet_task {name}_tasks[] = " + c_list(f"\n    {c_fields(**row)}" for row in rows) + ";")
    reports = tuple(_report(task, cpu, printer, tuple(able), count) for task, able, count in zip(tasks, places, parts))
    widest = max(tile.width(procedure.member) for tile in layouts.tiles.values()) if procedure.member else 0
    sources[f"{name}.c"] = "\n\n".join(text) + "\n"
    return Code(name, sources, reports, memory, runs_on_cpu, bool(order), widest, printer)


def _report(task: Task, cpu: CpuWriter, printer: Printer, places: tuple[str, ...], parts: int) -> TaskReport:
    nests = [(nest, runs) for nest, runs in counted_nests(task.items) if nest.when is not When.EDGE and not task.ring]
    statements = tuple(
        f"{printer.statement(nest.output, nest.indices, nest.body)}  # {cpu.tile_text(nest)}" for nest, _ in nests
    )
    work = sum(multiply_adds(nest.variables, nest.body) * runs for nest, runs in nests)
    origin = task.origin + ", at the ends of the signal" * (task.when is When.EDGE)
    return TaskReport(origin, statements, work, cpu.weight_bytes(task), places, parts)


class _Graph:
    """The tables by which the pool runs a procedure."""

    def __init__(self, procedure: Procedure, name: str, tasks: Sequence[Task], order: Order, memory: Memory) -> None:
        self._procedure, self._name, self._tasks, self._order, self._memory = procedure, name, tasks, order, memory
        self._blocks = {tensor: number for number, tensor in enumerate(memory.placements)}
        self._arguments = {tensor: number for number, tensor in enumerate(procedure.storage)}
        self._written = {tensor for task in tasks for tensor in task.written}
        self._declarations: list[str] = []
        self._attachments: list[str] = []
        self._can_fail = False

    def links(self, number: int, has_accesses: bool) -> dict[str, str]:
        task, successors = self._tasks[number], self._order.successors[number]
        tensors = dict.fromkeys(task.read + task.written) if has_accesses else {}
        accesses = [c_list([self._blocks[tensor], int(tensor in task.written)]) for tensor in tensors]
        return {
            "predecessor_count": str(len(self._order.predecessors[number])),
            "successor_count": str(len(successors)),
            "access_count": str(len(accesses)),
            "successors": c_array("int32_t", successors),
            "accesses": c_array("ringlet_access", accesses),
        }

    def attach(self, device: plugin.Device, numbers: Sequence[int], weights: Weights) -> dict[str, str]:
        """Gives the device's files, whose names must not clash with another's."""
        name, tasks = (
            f"{self._name}_device{len(self._attachments)}",
            {number: self._tasks[number] for number in numbers},
        )
        unit = plugin.Unit(name, self._procedure, tasks, self._memory.placements, weights, self._memory.argument_bytes)
        with blaming(f"device {device.name!r}"):
            code = device.generate(unit)
        self._declarations.append(f"extern const ringlet_device {device.table};\nextern const char {name};")
        self._attachments.append(c_list([c_string(device.name), f"&{device.table}", f"&{name}"]))
        self._can_fail |= any(can_fail(nest.body) for task in tasks.values() for nest in task.nests)
        return {**device.sources(), **code.listings, f"{name}.c": code.source}

    def _block(self, tensor: Tensor) -> str:
        placement, storage = self._memory.placements[tensor], self._procedure.storage.get(tensor)
        flags, argument = 0, -1
        if storage and storage.home is Home.KEPT:
            flags = _PERSISTENT | _RESULT * storage.is_result
        elif storage:
            flags = _RESULT if tensor in self._written else _GIVEN
            argument = self._arguments[tensor] if storage.home is Home.ARGUMENT else -1
        return c_list([placement.offset, placement.size, argument, flags])

    def source(self, execution: Execution) -> list[str]:
        blocks = list(map(self._block, self._blocks)) if self._attachments else []
        graph = c_fields(
            threads=execution.threads,
            policy=POLICIES.index(execution.policy) + 1,
            device_count=len(self._attachments),
            block_count=len(blocks),
            devices=c_array("ringlet_attachment", self._attachments),
            blocks=c_array("ringlet_block", blocks),
            device_bytes=self._memory.argument_bytes + ALIGNMENT,
            fault_offset=self._memory.argument_bytes,
            can_fail=int(self._can_fail),
        )
        return [*self._declarations, f"const ringlet_graph {self._name}_graph = {graph};"]
