"""Fills in what a program file says about an entry."""

from __future__ import annotations

from collections.abc import Mapping

from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.procedures import GeneratedProcedure
from ringlet.errors import RingletError
from ringlet.kernels.loop_routine import loop_in
from ringlet.kernels.printer import Printer
from ringlet.runtime.report import CutsReport, EntryReport, TensorReport
from ringlet.stream.cuts import find_cuts
from ringlet.stream.reads import rate


def entry_report(entry: Entry, procedures: Mapping[str, GeneratedProcedure]) -> EntryReport:
    single = procedures["single"]
    execution = entry.options.execution
    report: EntryReport = {
        "threads": execution.threads if single.has_graph else 1,
        "devices": list(execution.devices),
        "weights": entry.options.weights,
        "has_loops": any(loop_in(nest.body) for nest in entry.procedures["single"].nests),
        "tasks": list(single.tasks),
        "multiply_adds": sum(task["multiply_adds"] for task in single.tasks),
        "weight_bytes": sum(task["weight_bytes"] for task in single.tasks),
        "state_bytes": single.memory.persistent_bytes,
        "arena_bytes": single.memory.memory_bytes - single.memory.persistent_bytes,
    }
    if isinstance(entry, StreamEntry):
        field = entry.plan.receptive_field
        report["mode"] = entry.mode
        report["settings"] = entry.settings
        report["warnings"] = list(entry.warnings)
        report["tensors"] = _tensors(entry, single.printer)
        accepted = entry.plan.signal.accepted
        if not accepted.all():
            remainders = (accepted.nonzero()[0] * entry.unit).tolist()
            report["lengths"] = {"period": len(accepted) * entry.unit, "remainders": remainders}
        report["receptive_field"] = field and field * entry.unit
        report["attention"] = [
            {
                "origin": reach.origin,
                "behind": reach.behind,
                "ahead": reach.ahead,
                "cache_bytes": reach.cache_bytes,
                "mask_inputs": list(reach.mask_inputs),
            }
            for reach in entry.reaches
        ]
        report["supplied"] = dict(entry.supplied)
        if entry.max_length:
            report["max_length"] = entry.max_length
        report["cuts"] = _cuts(entry)
        report["eager"] = entry.options.eager
        report["longest_lag"] = entry.longest_lag
        report["group"] = execution.group
        report["batch_steps"] = entry.steps[-1].batch
    return report


def _cuts(entry: StreamEntry) -> CutsReport:
    try:
        cuts = find_cuts(entry.plan)
    except RingletError as refusal:
        return {"refusal": str(refusal)}
    return {"overlap": cuts.overlap, "multiple": cuts.multiple, "shortest": cuts.shortest, "delays": cuts.delays}


def _tensors(entry: StreamEntry, printer: Printer) -> list[TensorReport]:
    states = {ring.tensor: ring.state.name for ring in entry.plan.rings}
    return [
        {
            "name": printer.name(entry.steps[0].tensors[tensor]),
            "shape": str(list(tensor.shape)),
            "rate": str(rate(tensor) / entry.unit),
            "frames": timing.frames,
            "delay": timing.delay,
            "history": timing.history,
            "state": states.get(tensor),
        }
        for tensor, timing in entry.plan.timings.items()
    ]
