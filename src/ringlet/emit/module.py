"""Writes the tables of a program's entries, by which the runtime finds its way around generated code.

module.h is their only definition. Fields and constants are named here, so the C compiler checks every one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ringlet.codegen.c_text import c_array, c_fields, c_list, c_size, c_string
from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.extents import extent_fields, growth_fields
from ringlet.emit.procedures import GeneratedProcedure
from ringlet.emit.settling import settling_table
from ringlet.emit.state_views import state_view
from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import Size
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import Role
from ringlet.stream.step import Step

_NO_BUFFER = c_fields(rank=-1)


def _type(dtype: np.dtype) -> str:
    return f"RINGLET_{dtype.name.upper()}"


def _argument(argument: Argument) -> str:
    return c_fields(
        name=c_string(argument.name),
        role=f"RINGLET_{argument.role.name}",
        type=_type(argument.dtype),
        rank=len(argument.shape),
        time_axis=-1 if argument.time_axis is None else argument.time_axis,
        varying_axis=-1 if argument.varying_axis is None else argument.varying_axis,
        shape=c_list(argument.shape),
    )


def _view(tensor: Tensor, shape: Sequence[Size], strides: Sequence[int], offset: int, cycle: int, advance: int) -> str:
    """The strides are in elements, and the offset and the advance in bytes."""
    return c_fields(
        offset=offset,
        cycle=cycle,
        advance=advance,
        type=_type(tensor.dtype),
        rank=len(shape),
        shape=c_array("int64_t", shape),
        strides=c_array("int64_t", (stride * tensor.dtype.itemsize for stride in strides)),
    )


def _buffer(step: Step, code: GeneratedProcedure, tensor: Tensor, is_history: bool) -> str:
    """A streamed tensor's history or its new frames."""
    own = step.tensors[tensor]
    storage = step.procedure.storage[own]
    placement = code.memory.placements[own]
    if storage.axis is None:
        return _view(own, own.shape, placement.strides, placement.offset, storage.cycle, 0)
    first, count = (0, storage.history) if is_history else (storage.history, storage.frames)
    frame_bytes = placement.strides[storage.axis] * own.dtype.itemsize
    shape = replaced(own.shape, storage.axis, count)
    offset = placement.offset + first * frame_bytes
    return _view(own, shape, placement.strides, offset, storage.cycle, storage.frames * frame_bytes)


def _argument_buffer(step: Step, code: GeneratedProcedure, tensor: Tensor) -> str:
    own = step.tensors[tensor]
    if (arrival := step.arrivals.get(own)) is None:
        return _buffer(step, code, tensor, is_history=False)
    storage = step.procedure.storage[arrival.ring]
    placement = code.memory.placements[arrival.ring]
    offset, strides = arrival.layout(placement.strides)
    item = own.dtype.itemsize
    advance = storage.frames * placement.strides[storage.ring_axis] * item
    return _view(own, own.shape, strides, placement.offset + offset * item, storage.cycle, advance)


def _state_buffer(entry: StreamEntry, step: Step, code: GeneratedProcedure, state: Tensor) -> str:
    rings = [ring for ring in entry.rings if ring.state is state]
    if (view := state_view(state, rings, step, code.memory.placements)) is None:
        return _NO_BUFFER
    return _view(state, state.shape, view.strides, view.offset, view.cycle, view.advance)


def _procedure(code: GeneratedProcedure, steps: int = 1, **fields: str) -> str:
    sizes = {
        "input_bytes": code.memory.input_bytes,
        "persistent_bytes": code.memory.persistent_bytes,
        "memory_bytes": code.memory.memory_bytes,
    }
    running = {
        "run": code.name if code.runs_on_cpu else "NULL",
        "graph": f"&{code.name}_graph" if code.has_graph else "NULL",
    }
    tasks = {"tasks": f"{code.name}_tasks", "task_count": len(code.tasks)}
    return c_fields(**running | fields, **tasks, steps=steps, **sizes)


def _step_procedure(entry: StreamEntry, step: Step, code: GeneratedProcedure) -> str:
    arguments = [
        _state_buffer(entry, step, code, tensor) if role is Role.STATE else _argument_buffer(step, code, tensor)
        for _, role, tensor in entry.tensors
    ]
    remembered = [_buffer(step, code, tensor, is_history=True) for tensor in entry.remembered]
    return _procedure(
        code,
        step.batch,
        arguments=c_array("ringlet_buffer", arguments),
        remembered=c_array("ringlet_buffer", remembered),
    )


def _dry_run_procedure(entry: StreamEntry, step: Step, code: GeneratedProcedure) -> str:
    def buffer(tensor: Tensor, is_history: bool) -> str:
        is_used = step.tensors.get(tensor) in step.procedure.storage
        return _buffer(step, code, tensor, is_history) if is_used else _NO_BUFFER

    arguments = (buffer(tensor, is_history=False) for _, _, tensor in entry.tensors)
    remembered = (buffer(tensor, is_history=True) for tensor in entry.remembered)
    return _procedure(
        code, arguments=c_array("ringlet_buffer", arguments), remembered=c_array("ringlet_buffer", remembered)
    )


def _length_functions(entry: StreamEntry, name: str) -> str:
    lengths = [
        f"    if (argument == {index}) return {c_size(tensor.shape[tensor.time_axis], 'length')};"
        for index, (_, role, tensor) in enumerate(entry.tensors)
        if tensor.time_axis is not None and (role is Role.OUTPUT or not entry.plan.signal.accepted.all())
    ]
    steps = [
        f"    last = larger_integer(last, {c_size(step, 'length')});" for step in dict.fromkeys(entry.plan.last_steps)
    ]
    return "\n".join(
        [
            *(
                f"static i64 {name}_output_length(i64 argument, i64 length) {{",
                "    (void)argument, (void)length;",
                *lengths,
                "    return 0;",
                "}",
            ),
            *(
                f"static i64 {name}_last_step(i64 length) {{",
                "    i64 last = -1;",
                "    (void)length;",
                *steps,
                "    return last;",
                "}",
            ),
        ]
    )


def _group_fields(entry: StreamEntry, code: GeneratedProcedure | None) -> dict[str, object]:
    """The graph says only how many threads may share a group's streams between them."""
    graph = f"&(const ringlet_graph){c_fields(threads=entry.options.execution.threads)}"
    if code is None:
        return {"group": c_fields(graph=graph)}
    size = entry.options.execution.group
    if code.runs_whole:
        return {"group": _procedure(code), "group_size": size, "smallest_group": 2}
    # A tile costs the same however few of its places are taken, which at best is a quarter of stepping as many alone.
    smallest = max(2, code.widest_members // 4)
    return {"group": _procedure(code, graph=graph), "group_size": size, "smallest_group": smallest}


def _update_names(entry: StreamEntry) -> Iterator[str]:
    updates = entry.settings["states"]
    for argument in entry.arguments:
        is_fed_back = argument.role is Role.STATE and argument.name in updates
        yield c_string(updates[argument.name]) if is_fed_back else "NULL"


def _stream_fields(entry: StreamEntry, codes: Mapping[str, GeneratedProcedure]) -> dict[str, object]:
    plan = entry.plan
    positions = {tensor: number for number, (_, role, tensor) in enumerate(entry.tensors) if role is Role.STATE}
    pieces = [
        c_fields(
            argument=positions[ring.state],
            remembered=entry.remembered.index(ring.tensor),
            history=ring.history,
            frames=plan.timings[ring.tensor].frames,
            offset=ring.offset,
            strides=c_array("int64_t", ring.strides),
        )
        for ring in entry.rings
        if ring.growing_axis is None
    ]
    counts = entry.steps[0].counts
    return {
        **{name: _step_procedure(entry, step, codes[name]) for name, step in zip(("single", "batch"), entry.steps)},
        **({"dry_run": _dry_run_procedure(entry, entry.dry_run, codes["dry_run"])} if entry.dry_run else {}),
        **_group_fields(entry, codes.get("group")),
        **growth_fields(entry, codes["single"]),
        "hop": plan.hop,
        "minimum_length": entry.minimum_length,
        "max_length": entry.max_length or 0,
        "warm_up_steps": plan.warm_up,
        "warm_up_needs_controls": int(plan.warm_up_needs_controls),
        "settled_step": entry.steps[0].settled,
        "delays": c_array(
            "int64_t", (plan.timings[tensor].delay if tensor in plan.timings else 0 for _, _, tensor in entry.tensors)
        ),
        "update_names": c_array("char *const", _update_names(entry)),
        "remembered_count": len(entry.remembered),
        "piece_count": len(pieces),
        "rehearsal_count": len(plan.rehearsals),
        "pieces": c_array("ringlet_piece", pieces),
        "rehearsals": c_array("int64_t", plan.rehearsals),
        "output_length": f"{codes['single'].name}_output_length",
        "last_step": f"{codes['single'].name}_last_step",
        "identity": c_list(entry.identity.encode()),
        **({"settling": settling_table(entry, counts, codes["single"])} if counts else {}),
    }


def _signature(entry: Entry) -> str:
    latency, startup_latency, min_length = entry.lengths if isinstance(entry, StreamEntry) else (0, 0, 0)
    return c_fields(
        function=c_string(entry.function),
        kind=f"RINGLET_{entry.kind.name}",
        argument_count=len(entry.arguments),
        arguments=c_array("ringlet_argument", map(_argument, entry.arguments)),
        latency=latency,
        startup_latency=startup_latency,
        min_length=min_length,
    )


def module_source(entries: Sequence[tuple[Entry, Mapping[str, GeneratedProcedure]]]) -> str:
    parts, described = ['#include "support.h"'], []
    for entry, codes in entries:
        parts += [
            f"void {code.name}(ringlet_call *call);\nextern const ringlet_task {code.name}_tasks[];\n"
            f"extern const ringlet_graph {code.name}_graph;"
            for code in codes.values()
        ]
        common = {"signature": _signature(entry), **extent_fields(entry, codes)}
        if isinstance(entry, StreamEntry):
            parts.append(_length_functions(entry, codes["single"].name))
            described.append(c_fields(**common, **_stream_fields(entry, codes)))
        else:
            described.append(c_fields(**common, single=_procedure(codes["single"])))
    module = c_fields(
        entry_count=len(described),
        entries=c_array("ringlet_entry", (f"\n    {row}" for row in described)),
        entry_bytes="sizeof(ringlet_entry)",
    )
    parts.append(f'__attribute__((visibility("default"))) const ringlet_module ringlet_generated_module = {module};')
    return "\n\n".join(parts) + "\n"
