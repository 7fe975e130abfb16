"""Writes the tables from which the runtime tells how many frames an eager stream's input has settled."""

from __future__ import annotations

from ringlet.codegen.c_text import c_array, c_fields
from ringlet.emit.entries import StreamEntry
from ringlet.emit.procedures import GeneratedProcedure
from ringlet.runtime.types import Role
from ringlet.stream.provisional import Counts
from ringlet.stream.settling import Count


def settling_table(entry: StreamEntry, counts: Counts, single: GeneratedProcedure) -> str:
    """The address of a ringlet_settling."""
    positions = {tensor: number for number, (_, role, tensor) in enumerate(entry.tensors) if role is Role.INPUT}

    def row(count: Count) -> str:
        bounds = [
            c_fields(
                input=positions[given], period=bound.period, rise=bound.rise, values=c_array("int64_t", bound.values)
            )
            for given, bound in count.bounds
        ]
        return c_fields(frames=count.frames, bound_count=len(bounds), bounds=c_array("ringlet_bound", bounds))

    table = c_fields(
        count_count=len(counts.distinct),
        counts=c_array("ringlet_count", map(row, counts.distinct)),
        count_of=c_array("int64_t", (counts.numbers.get(tensor, 0) for _, _, tensor in entry.tensors)),
        frames_before_start=c_array(
            "int64_t", (counts.settling.frames_before_start(tensor) for _, _, tensor in entry.tensors)
        ),
        unsettled_offset=single.memory.placements[counts.unsettled].offset,
    )
    return f"&(const ringlet_settling){table}"
