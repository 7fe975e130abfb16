"""Writes the tables of module.h, by which the runtime finds its way around generated code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ringlet.devices.c_text import c_array, c_fields, c_list, c_size, c_string
from ringlet.devices.code import Code
from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.program.entries import Entry, PlainEntry, StreamEntry
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import TYPE_NUMBERS, Role
from ringlet.stream.step import Step


def _argument(argument: Argument) -> str:
    axes = (-1 if axis is None else axis for axis in (argument.time_axis, argument.varying_axis))
    kinds = int(argument.role), TYPE_NUMBERS[argument.dtype]
    return c_list([c_string(argument.name), *kinds, len(argument.shape), *axes, c_list(argument.shape)])


def _buffer(step: Step, code: Code, tensor: Tensor, is_history: bool) -> str:
    """A streamed tensor's history or its new frames."""
    own = step.tensors[tensor]
    storage, placement = step.procedure.storage[own], code.memory.placements[own]
    shape, strides = own.shape, [stride * own.dtype.itemsize for stride in placement.strides]
    offset, advance = placement.offset, 0
    if (axis := storage.axis) is not None:
        shape = replaced(shape, axis, storage.history if is_history else storage.frames)
        offset, advance = (
            offset + (0 if is_history else storage.history) * strides[axis],
            storage.frames * strides[axis],
        )
    sizes = c_array("int64_t", shape), c_array("int64_t", strides)
    return c_list([offset, storage.cycle, advance, TYPE_NUMBERS[own.dtype], own.rank, *sizes])


def _state_buffer(entry: StreamEntry, step: Step, code: Code, name: str) -> str:
    """A view of a state that is one ring whose axes are the state's own."""
    state, rings = entry.states[name], [ring for ring in entry.rings if ring.state is entry.states[name]]
    own = step.tensors[rings[0].tensor]
    storage, placement, item = step.procedure.storage[own], code.memory.placements[own], own.dtype.itemsize
    shape = (rings[0].history, *own.shape[1:])
    axes = {(stride, size): own_stride for stride, size, own_stride in zip(rings[0].strides, shape, placement.strides)}
    strides, dense = list[int | None](), 1
    for size in reversed(state.shape):
        strides.insert(0, 0 if size == 1 else axes.get((dense, size)))
        dense *= fixed(size)
    if len(rings) > 1 or None in strides:
        return c_fields(rank=-1)
    frame = placement.strides[0] * item
    place = placement.offset + (storage.history - rings[0].history) * frame, storage.cycle, storage.frames * frame
    sizes = c_array("int64_t", state.shape), c_array("int64_t", ((stride or 0) * item for stride in strides))
    return c_list([*place, TYPE_NUMBERS[own.dtype], state.rank, *sizes])


def _procedure(code: Code, steps: int = 1, **fields: str) -> str:
    sizes = {
        "input_bytes": code.memory.input_bytes,
        "persistent_bytes": code.memory.lasting_bytes,
        "memory_bytes": code.memory.memory_bytes,
    }
    running = {
        "run": code.name if code.runs_on_cpu else "NULL",
        "graph": f"&{code.name}_graph" if code.has_graph else "NULL",
    }
    tasks = {"tasks": f"{code.name}_tasks", "task_count": len(code.tasks)}
    return c_fields(**running | fields, **tasks, steps=steps, **sizes)


def _plain_procedure(entry: PlainEntry, code: Code) -> str:
    offsets = {name: code.memory.placements[count].offset for name, (_, count) in entry.graph.counts.items()}
    counts = [c_fields(offset=offsets.get(each.name, 0)) for each in entry.arguments] if offsets else []
    return _procedure(code, arguments=c_array("ringlet_buffer", counts))


def _step_procedure(entry: StreamEntry, step: Step, code: Code) -> str:
    arguments = [
        _state_buffer(entry, step, code, name) if role is Role.STATE else _buffer(step, code, tensor, is_history=False)
        for name, role, tensor in entry.tensors
    ]
    remembered = [_buffer(step, code, tensor, is_history=True) for tensor in entry.kept]
    return _procedure(
        code,
        step.batch,
        arguments=c_array("ringlet_buffer", arguments),
        remembered=c_array("ringlet_buffer", remembered),
    )


def _length_functions(entry: StreamEntry, name: str) -> str:
    lengths = [
        f"    if (argument == {index}) return {c_size(tensor.shape[tensor.time_axis], 'length')};"
        for index, (_, role, tensor) in enumerate(entry.tensors)
        if role is Role.OUTPUT and tensor.time_axis is not None
    ]
    steps = [
        f"    last = __builtin_elementwise_max(last, (i64)({c_size(each, 'length')}));"
        for each in dict.fromkeys(entry.plan.last_steps)
    ]
    return "\n".join(
        [
            *(f"static i64 {name}_output_length(i64 argument, i64 length) {{", *lengths, "    return 0;", "}"),
            *(f"static i64 {name}_last_step(i64 length) {{", "    i64 last = -1;", *steps, "    return last;", "}"),
        ]
    )


def _group_fields(entry: StreamEntry, code: Code | None) -> dict[str, object]:
    """The graph says only how many threads may share a group's streams between them."""
    graph = f"&(const ringlet_graph){c_fields(threads=entry.options.execution.threads)}"
    if code is None:
        return {"group": c_fields(graph=graph)}
    # A tile costs the same however few of its places are taken, which at best is a quarter of stepping as many alone.
    smallest = max(2, code.widest_members // 4)
    size = entry.options.execution.group
    return {"group": _procedure(code, graph=graph), "group_size": size, "smallest_group": smallest}


def _stream_fields(entry: StreamEntry, codes: Mapping[str, Code]) -> dict[str, object]:
    plan, positions = (
        entry.plan,
        {each: index for index, (_, role, each) in enumerate(entry.tensors) if role is Role.STATE},
    )
    pieces = [
        c_list(
            [
                *(positions[ring.state], entry.kept.index(ring.tensor), ring.history, plan.timings[ring.tensor].frames),
                *(ring.offset, c_array("int64_t", ring.strides)),
            ]
        )
        for ring in entry.rings
    ]
    return {
        **{
            name: _step_procedure(entry, step, code)
            for (name, code), step in zip(codes.items(), entry.steps)
            if name != "group"
        },
        **_group_fields(entry, codes.get("group")),
        "hop": plan.hop,
        "minimum_length": entry.minimum_length,
        "warm_up_steps": plan.warm_up,
        "warm_up_needs_controls": int(plan.warm_up_needs_controls),
        "settled_step": entry.steps[0].settled,
        "delays": c_array(
            "int64_t", (plan.timings[each].delay if each in plan.timings else 0 for _, _, each in entry.tensors)
        ),
        "remembered_count": len(entry.kept),
        "piece_count": len(pieces),
        "rehearsal_count": len(plan.rehearsals),
        "pieces": c_array("ringlet_piece", pieces),
        "rehearsals": c_array("int64_t", plan.rehearsals),
        "output_length": f"{codes['single'].name}_output_length",
        "last_step": f"{codes['single'].name}_last_step",
        "identity": c_list(entry.identity.encode()),
    }


def description_source(entries: Sequence[tuple[Entry, Mapping[str, Code]]]) -> str:
    parts, described = ['#include "support.h"'], []
    for entry, codes in entries:
        parts += [
            f"void {code.name}(ringlet_call *call);\nextern const ringlet_task {code.name}_tasks[];\n"
            f"extern const ringlet_graph {code.name}_graph;"
            for code in codes.values()
        ]
        arguments = len(entry.arguments), c_array("ringlet_argument", map(_argument, entry.arguments))
        lengths = entry.lengths if isinstance(entry, StreamEntry) else (0, 0, 0)
        signature = c_list([c_string(entry.function), int(entry.kind), *arguments, *lengths])
        if isinstance(entry, StreamEntry):
            parts.append(_length_functions(entry, codes["single"].name))
            described.append(c_fields(signature=signature, **_stream_fields(entry, codes)))
        else:
            described.append(c_fields(signature=signature, single=_plain_procedure(entry, codes["single"])))
    module = c_list([len(described), c_array("ringlet_entry", (f"\n    {each}" for each in described))])
    parts.append(f'__attribute__((visibility("default"))) const ringlet_module ringlet_generated_module = {module};')
    return "\n\n".join(parts) + "\n"
