"""Writes the tables of the sizes that vary, of the rings that grow, and of the conditions that a call checks."""

from __future__ import annotations

from collections.abc import Mapping

from ringlet.codegen.c_text import c_array, c_fields, c_string
from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.procedures import GeneratedProcedure


def extent_fields(entry: Entry, codes: Mapping[str, GeneratedProcedure]) -> dict[str, object]:
    """Those of ringlet_entry."""
    single = codes["single"].memory.placements
    batch = codes.get("batch", codes["single"]).memory.placements
    dry_run = codes.get("dry_run", codes["single"]).memory.placements
    extents = [
        c_fields(
            argument=position,
            axis=axis,
            least=extent.least,
            offset=single[extent.count].offset if extent.count else 0,
            batch_offset=batch[extent.count].offset if extent.count else 0,
            dry_run_offset=dry_run[extent.count].offset if extent.count in dry_run else 0,
            name=c_string(extent.name),
            growth=extent.growth,
        )
        for position, argument in enumerate(entry.arguments)
        for axis, extent in entry.extents(argument.name, argument.role).items()
    ]
    conditions = [
        c_fields(offset=single[condition].offset, dry_run_offset=dry_run[condition].offset, message=c_string(message))
        for condition, message in entry.graph.checks
    ]
    return {
        "extent_count": len(extents),
        "condition_count": len(conditions),
        "extents": c_array("ringlet_extent", extents),
        "conditions": c_array("ringlet_condition", conditions),
    }


def growth_fields(entry: StreamEntry, code: GeneratedProcedure) -> dict[str, object]:
    """Those of ringlet_entry, for the code of the single step."""
    step = entry.steps[0]
    growing = [tensor for tensor, storage in step.procedure.storage.items() if storage.grows]
    if not growing:
        return {}
    storages = [step.procedure.storage[step.tensors[tensor]] for tensor in entry.remembered]
    growths = [
        c_fields(axis=storage.ring_axis, frames=storage.frames) if storage.grows else c_fields() for storage in storages
    ]
    return {
        "growths": c_array("ringlet_growth", growths),
        "growing_offset": min(code.memory.placements[tensor].offset for tensor in growing),
    }
