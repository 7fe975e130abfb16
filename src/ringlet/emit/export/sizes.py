"""Finds how much memory an export takes."""

from __future__ import annotations

import ctypes
import math
import struct
from dataclasses import dataclass, fields

from ringlet.emit.entries import StreamEntry
from ringlet.emit.export.code import ModelCode, core_units, handwritten
from ringlet.emit.module import module_source
from ringlet.kernels.length import largest
from ringlet.native import systems, targets, toolchain
from ringlet.native.amalgamation import joined
from ringlet.native.libraries import Library
from ringlet.native.targets import Target

_ALLOCATED = 2  # a flag of an ELF section
_OBJECT_FLAGS = ("-c", "-O2", "-g0", "-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-fno-stack-protector")


@dataclass(frozen=True)
class Memory:
    room_bytes: int
    saved_bytes: int
    max_length: int  # 0 if a signal may go on for ever


@dataclass(frozen=True)
class ResultSteps:
    """The most steps' worth of frames that a call can write to an output."""

    step: int
    beyond_push: int  # on top of the whole hops that a push brings
    flush: int


def memory_of(code: ModelCode) -> Memory:
    """Asks the core, built for this machine with the model's tables and none of its code."""
    ((_, procedures),) = code.generated
    stubs = [
        f"void {each.name}(ringlet_call *call) {{}}\nconst ringlet_task {each.name}_tasks[1];\n"
        for each in procedures.values()
    ]
    units = {"description.c": module_source(code.generated) + "".join(stubs)}
    # Nothing of the model is called, so its code needs no calling convention of its own.
    text = "#undef RINGLET_CODE\n" + joined(handwritten() | units, [*core_units(), *units, "probe.c"])
    probe = Library("probe", {"probe.c": text}, ["ringlet_probe"], ["-O0", "-fno-sanitize=undefined"])
    path = probe.path(targets.baseline(targets.native()), systems.native())
    numbers = [ctypes.c_uint64() for _ in fields(Memory)]
    ctypes.CDLL(str(path)).ringlet_probe(*map(ctypes.byref, numbers))
    return Memory(*(number.value for number in numbers))


def result_steps(entry: StreamEntry) -> ResultSteps:
    plan = entry.plan
    at_once = max(plan.rehearsals, default=0) + 1
    outputs = [tensor for tensor in plan.graph.outputs.values() if tensor.time_axis is not None]
    held = max((math.ceil(plan.timings[each].delay / plan.timings[each].frames) for each in outputs), default=0)
    owed = 0
    for tensor in outputs:
        timing = plan.timings[tensor]
        frames = largest(tensor.frame_count - plan.analysis.whole_steps * timing.frames) + timing.delay
        owed = max(owed, math.ceil(frames / timing.frames))
    provisional = int(entry.steps[0].counts is not None)
    return ResultSteps(at_once, at_once + held + provisional, max(owed + at_once - 1 + held, 1))


def object_bytes(source: str, target: Target) -> int:
    """The code and constants of a C file, as the bundled compiler builds it."""
    elf = toolchain.build({"measured.c": source}, target, _OBJECT_FLAGS)
    if elf[4] == 2:  # 64 bits
        table, row_bytes, count = struct.unpack_from("<40xQ10xHH", elf)
        row = "<8xQ16xQ"
    else:
        table, row_bytes, count = struct.unpack_from("<32xI10xHH", elf)
        row = "<8xI8xI"
    sections = [struct.unpack_from(row, elf, table + number * row_bytes) for number in range(count)]
    return sum(size for flags, size in sections if flags & _ALLOCATED)
