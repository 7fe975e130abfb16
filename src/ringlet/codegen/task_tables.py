"""Writes the tables by which the runtime runs a procedure's tasks.

module.h is their only definition. Fields and constants are named here, so the C compiler checks every one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ringlet.codegen.c_text import c_array, c_fields, c_list, c_string
from ringlet.kernels.expression import Tensor
from ringlet.kernels.procedure import Home, Procedure
from ringlet.options import CPU, Execution
from ringlet.schedule.memory import Memory
from ringlet.schedule.tasks import Dependencies, Task


@dataclass(frozen=True)
class Attachment:
    """The C names of an accelerator's table of functions, and of what it generated for one procedure."""

    device: str
    table: str
    code: str


@dataclass(frozen=True)
class Sharing:
    """How the threads and devices of a pool share the tasks."""

    execution: Execution
    dependencies: Dependencies
    places: Sequence[Sequence[str]]  # for each task, the devices that may run it
    parts: Sequence[int]  # for each task, the parts in which CPU threads share it
    attachments: Sequence[Attachment]
    can_fail: bool  # whether a task can fail on an accelerator
    runs_whole: bool  # whether one device takes every task
    outbox_offset: int  # in a device's memory, after the records of the members
    outbox_bytes: int  # for each member


def task_tables(
    name: str,
    procedure: Procedure,
    tasks: Sequence[Task],
    functions: Mapping[int, str],
    memory: Memory,
    sharing: Sharing | None,
) -> list[str]:
    """Defines `NAME_tasks`, and `NAME_graph` if the tasks are shared. `functions` has the CPU's, by task."""
    blocks = {tensor: number for number, tensor in enumerate(memory.placements)}
    rows = []
    for number, task in enumerate(tasks):
        links = _links(number, task, blocks, sharing) if sharing else {}
        rows.append(
            "\n    " + c_fields(run=functions.get(number, "NULL"), when=f"RINGLET_WHEN_{task.when.name}", **links)
        )
    graph = _graph(name, procedure, tasks, memory, sharing) if sharing else []
    return [*graph, f"const ringlet_task {name}_tasks[] = {c_list(rows)};"]


def _links(number: int, task: Task, blocks: Mapping[Tensor, int], sharing: Sharing) -> dict[str, object]:
    successors = sharing.dependencies.successors[number]
    tensors = dict.fromkeys(task.read + task.written) if sharing.attachments else {}
    accesses = [c_fields(block=blocks[tensor], is_written=int(tensor in task.written)) for tensor in tensors]
    devices = [CPU, *sharing.execution.accelerators]
    return {
        "parts": sharing.parts[number],
        "places": sum(1 << devices.index(device) for device in sharing.places[number]),
        "predecessor_count": len(sharing.dependencies.predecessors[number]),
        "successor_count": len(successors),
        "access_count": len(accesses),
        "successors": c_array("int32_t", successors),
        "accesses": c_array("ringlet_access", accesses),
    }


def _blocks(procedure: Procedure, tasks: Sequence[Task], memory: Memory) -> list[str]:
    written = {tensor for task in tasks for tensor in task.written}
    positions = {tensor: number for number, tensor in enumerate(procedure.storage)}
    rows = []
    for tensor, placement in memory.placements.items():
        storage = procedure.storage.get(tensor)
        if storage is None:
            flags = []
        elif storage.home is Home.PERSISTENT:
            flags = ["PERSISTENT", "RESULT"] if storage.is_result else ["PERSISTENT"]
        else:
            flags = ["RESULT" if tensor in written else "GIVEN"]
        is_argument = storage is not None and storage.home is Home.ARGUMENT
        row = c_fields(
            offset=placement.offset,
            bytes=placement.size,
            argument=positions[tensor] if is_argument else -1,
            flags=" | ".join(f"RINGLET_BLOCK_{flag}" for flag in flags) or 0,
        )
        rows.append(row)
    return rows


def _graph(name: str, procedure: Procedure, tasks: Sequence[Task], memory: Memory, sharing: Sharing) -> list[str]:
    attachments = sharing.attachments
    declarations = [
        f"extern const ringlet_device {attachment.table};\nextern const char {attachment.code};"
        for attachment in attachments
    ]
    devices = [
        c_fields(name=c_string(attachment.device), table=f"&{attachment.table}", code=f"&{attachment.code}")
        for attachment in attachments
    ]
    blocks = _blocks(procedure, tasks, memory) if attachments else []
    graph = c_fields(
        threads=sharing.execution.threads,
        policy="RINGLET_" + sharing.execution.policy.upper().replace("-", "_"),
        device_count=len(devices),
        block_count=len(blocks),
        devices=c_array("ringlet_attachment", devices),
        blocks=c_array("ringlet_block", blocks),
        device_bytes=sharing.outbox_offset + sharing.outbox_bytes * procedure.member_count,
        fault_offset=memory.argument_bytes,
        can_fail=int(sharing.can_fail),
        runs_whole=int(sharing.runs_whole),
        outbox_offset=sharing.outbox_offset,
        outbox_bytes=sharing.outbox_bytes,
    )
    return [*declarations, f"const ringlet_graph {name}_graph = {graph};"]
