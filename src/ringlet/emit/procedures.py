"""Takes one procedure through scheduling and code generation, for all the devices that share it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ringlet.codegen.block import braced
from ringlet.codegen.task_tables import Attachment, Sharing, task_tables
from ringlet.codegen.weights import Weights
from ringlet.devices import plugin
from ringlet.devices.cpu.generate import CpuWriter
from ringlet.devices.cpu.layout import Tiling, choose_tiling
from ringlet.devices.cpu.threads import share_out
from ringlet.devices.placing import has_cpu_code, places_for, takes_whole
from ringlet.emit.loop_code import with_loop_code
from ringlet.errors import blaming
from ringlet.kernels.expression import Tensor, can_fail
from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.nests import When
from ringlet.kernels.printer import Printer
from ringlet.kernels.procedure import Procedure
from ringlet.native.targets import Target
from ringlet.options import CPU, Execution
from ringlet.runtime.report import TaskReport
from ringlet.schedule.branches import with_branches
from ringlet.schedule.controls import with_lasting_results
from ringlet.schedule.loops import counted_nests
from ringlet.schedule.memory import Memory, Placement, aligned, plan_memory
from ringlet.schedule.strips import in_strips
from ringlet.schedule.tasks import Dependencies, Task, tasks_of

_MEMBER_BYTES = 48  # of a ringlet_member, as pool/runner.c asserts


@dataclass(frozen=True)
class GeneratedProcedure:
    """The sources define `void NAME(ringlet_call *)`, `NAME_tasks` and perhaps `NAME_graph`, as module.h has them."""

    name: str
    sources: dict[str, str]
    tasks: tuple[TaskReport, ...]
    memory: Memory
    runs_on_cpu: bool
    has_graph: bool
    runs_whole: bool  # on one device
    widest_members: int  # that one tile of a group takes
    printer: Printer  # has the names that the tasks' statements use


def scheduled(procedure: Procedure, execution: Execution, target: Target) -> tuple[Procedure, list[Task]]:
    """The tasks in their order, and the procedure with any storage that they add."""
    if execution.accelerators:  # they run every nest, and could fail on what a skipped one left
        return procedure, tasks_of(procedure)
    procedure = with_branches(procedure)
    tasks = tasks_of(procedure)
    if not procedure.step:  # a step of a stream is too small for strips
        return procedure, in_strips(tasks, procedure, target.second_cache_bytes, execution.threads)
    return (procedure, tasks) if procedure.member else with_lasting_results(procedure, tasks)


def generate_procedure(
    procedure: Procedure,
    name: str,
    execution: Execution,
    target: Target,
    weights: Weights,
    borrowed: Mapping[Tensor, Placement],
    listed: Sequence[Tensor] = (),
) -> GeneratedProcedure:
    """`borrowed` tensors lie in the memory of a group's members. The report numbers the `listed` ones in that order."""

    def generate_body(body: Procedure, own_name: str) -> tuple[str, int]:
        generated = generate_procedure(body, own_name, Execution(), target, weights, {})
        return generated.sources[f"{own_name}.c"], generated.memory.memory_bytes

    procedure, loop_texts = with_loop_code(procedure, name, generate_body)
    procedure, tasks = scheduled(procedure, execution, target)
    accelerators = list(map(plugin.find, execution.accelerators))
    places = [places_for(task, accelerators, execution) for task in tasks]

    runs_whole = takes_whole(accelerators, places)
    if runs_whole:
        tasks = accelerators[0].fuse(tasks)
        places = places[: len(tasks)]

    items = [item for task in tasks if not task.ring for item in task.items]
    is_dense = runs_whole or any(device.wants_dense for device in accelerators)
    tiling = choose_tiling(procedure, items, target, is_dense, borrowed)

    dependencies = Dependencies(tasks)
    has_threads = execution.threads > 1 and not runs_whole
    thread_parts = share_out(tasks, dependencies, tiling, execution.threads) if has_threads else None
    is_shared = bool(thread_parts or accelerators)
    parts = thread_parts or [1] * len(tasks)
    memory = plan_memory(procedure, tasks, tiling.layout, dependencies if is_shared else None, borrowed)

    cpu = CpuWriter(name, procedure, tiling, memory, weights)
    needs_fallback = not (runs_whole and procedure.member)  # without their device, streams step one by one
    functions = {
        number: cpu.add(number, task, is_split=parts[number] > 1, is_fallback=CPU not in places[number])
        for number, task in enumerate(tasks)
        if has_cpu_code(task) and needs_fallback
    }
    text = loop_texts + cpu.source()
    runs_on_cpu = len(functions) == len(tasks)
    if runs_on_cpu:
        calls = [f"{function}(call, 0, 1);" for function in functions.values()]
        text.append("\n".join(braced(f"void {name}(ringlet_call *call)", calls)))

    sources: dict[str, str] = {}
    attachments = []
    may_fail = False
    outbox = _outbox(procedure, memory)
    delivered = outbox if runs_whole and procedure.step else None
    for position, device in enumerate(accelerators):
        accepted = {number: task for number, task in enumerate(tasks) if device.name in places[number]}
        unit = plugin.Unit(
            f"{name}_device{position}",
            procedure,
            accepted,
            memory.placements,
            weights,
            memory.argument_bytes,
            delivered,
        )
        sources |= _device_sources(device, unit)
        attachments.append(Attachment(device.name, device.table, unit.name))
        may_fail |= any(can_fail(nest.body) for task in accepted.values() for nest in task.nests)
    sharing = (
        Sharing(execution, dependencies, places, parts, attachments, may_fail, runs_whole, outbox.offset, outbox.size)
        if is_shared
        else None
    )
    text += task_tables(name, procedure, tasks, functions, memory, sharing)
    sources[f"{name}.c"] = "\n\n".join(text) + "\n"

    printer = Printer()
    for tensor in listed:
        printer.name(tensor)
    reports = tuple(
        _report(task, tiling, printer, cpu.weight_bytes(task), places[number], parts[number])
        for number, task in enumerate(tasks)
    )
    widest = max(tile.width(procedure.member) for tile in tiling.tiles.values()) if procedure.member else 0
    return GeneratedProcedure(name, sources, reports, memory, runs_on_cpu, is_shared, runs_whole, widest, printer)


def _outbox(procedure: Procedure, memory: Memory) -> plugin.Outbox:
    """It follows the records of the members, which follow all else in a device's memory."""
    results = []
    size = 0
    for tensor, storage in procedure.storage.items():
        if storage.is_result:
            placement = memory.placements[tensor]
            results.append((placement.offset, placement.size, size))
            size += -(-placement.size // 8) * 8
    return plugin.Outbox(memory.argument_bytes + aligned(_MEMBER_BYTES * procedure.member_count), size, results)


def _device_sources(device: plugin.Device, unit: plugin.Unit) -> dict[str, str]:
    with blaming(f"device {device.name!r}"):
        code = device.generate(unit)
    return {**device.sources(), **code.listings, f"{unit.name}.c": code.source}


def _report(
    task: Task, tiling: Tiling, printer: Printer, weight_bytes: int, places: Sequence[str], parts: int
) -> TaskReport:
    nests = (
        [] if task.ring else [(nest, runs) for nest, runs in counted_nests(task.items) if nest.when is not When.EDGE]
    )
    occasion = ", at the ends of the signal" if task.when is When.EDGE else ""
    if task.follows_controls:  # a steady step does none of its work
        occasion, nests, weight_bytes = ", when a control changes", [(nest, 0) for nest, _ in nests], 0
    return {
        "origin": task.origin + occasion,
        "statements": [
            f"{printer.statement(nest.output, nest.indices, nest.body)}  # {tiling.tiles[nest]}" for nest, _ in nests
        ],
        "multiply_adds": sum(multiply_adds(nest.variables, nest.body) * runs for nest, runs in nests),
        "weight_bytes": weight_bytes,
        "places": list(places),
        "parts": parts,
    }
