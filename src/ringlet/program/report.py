"""What a program file says about itself, for `explain`, `bench` and `check`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ringlet.devices.code import Code
from ringlet.errors import RingletError
from ringlet.kernels.printer import Printer
from ringlet.program.entries import Entry, StreamEntry
from ringlet.stream.cuts import find_cuts
from ringlet.stream.reads import rate


def entry_report(entry: Entry, codes: Mapping[str, Code]) -> dict[str, Any]:
    code, execution = codes["single"], entry.options.execution
    report = {
        "threads": execution.threads if code.has_graph else 1,
        "devices": list(execution.devices),
        "weights": entry.options.weights,
        "tasks": list(map(asdict, code.tasks)),
        "multiply_adds": sum(task.multiply_adds for task in code.tasks),
        "weight_bytes": sum(task.weight_bytes for task in code.tasks),
        "state_bytes": code.memory.lasting_bytes,
        "arena_bytes": code.memory.memory_bytes - code.memory.lasting_bytes,
    }
    return report | _stream_report(entry, code.printer) if isinstance(entry, StreamEntry) else report


def _cuts(entry: StreamEntry) -> dict[str, Any]:
    try:
        return asdict(find_cuts(entry.plan))
    except RingletError as refusal:
        return {"refusal": str(refusal)}


def _stream_report(entry: StreamEntry, printer: Printer) -> dict[str, Any]:
    plan, own = entry.plan, entry.steps[0].tensors
    states = {ring.tensor: ring.state.name for ring in plan.rings}
    tensors = [
        {"name": printer.name(own[tensor]), "shape": str(list(tensor.shape)), "rate": str(rate(tensor) / entry.unit)}
        | asdict(timing)
        | {"state": states.get(tensor)}
        for tensor, timing in plan.timings.items()
    ]
    return {
        "mode": entry.mode,
        "settings": entry.settings,
        "warnings": entry.warnings,
        "tensors": tensors,
        "receptive_field": plan.receptive_field and plan.receptive_field * entry.unit,
        "cuts": _cuts(entry),
        "group": entry.options.execution.group,
        "batch_steps": entry.steps[-1].batch,
    }
