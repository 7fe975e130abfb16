"""Generates and compiles the code of a program's entries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ringlet.codegen.headers import headers
from ringlet.codegen.weights import Weights
from ringlet.devices import plugin
from ringlet.devices.cpu import generate as cpu
from ringlet.emit.entries import Entry
from ringlet.emit.file import Parts, ProgramFile, program_parts
from ringlet.emit.module import module_source
from ringlet.emit.procedures import GeneratedProcedure, generate_procedure
from ringlet.emit.report import entry_report
from ringlet.emit.routines import link_flags
from ringlet.kernels.expression import Tensor, is_byte_product
from ringlet.kernels.loop_routine import with_inner_nests
from ringlet.kernels.procedure import Home, Procedure
from ringlet.native import toolchain
from ringlet.native.targets import TARGETS, Target
from ringlet.options import Execution
from ringlet.runtime import library
from ringlet.schedule.memory import Placement

Generated = list[tuple[Entry, Mapping[str, GeneratedProcedure]]]

# The runtime's own_loader.c looks for this.
_PORTABILITY_MARK = '\n__attribute__((visibility("default"))) const char ringlet_suits_every_system = 1;\n'


def generate(entries: Sequence[Entry], target: Target, weights: Weights) -> Generated:
    return [(entry, _generate_entry(entry, f"entry{number}", target, weights)) for number, entry in enumerate(entries)]


def _generate_entry(entry: Entry, name: str, target: Target, weights: Weights) -> dict[str, GeneratedProcedure]:
    procedures: dict[str, GeneratedProcedure] = {}
    for kind, procedure in entry.procedures.items():
        execution = Execution() if kind == "dry_run" else entry.options.execution
        borrowed = {}
        if procedure.member:
            single = procedures["single"]
            if execution.accelerators and not single.runs_whole:
                continue  # streams whose work is shared between places step one by one
            execution = execution if single.runs_whole else Execution()
            borrowed = _in_members(procedure, entry.procedures["single"], single)
        listed = entry.tensors_in_order() if kind == "single" else []
        procedures[kind] = generate_procedure(procedure, f"{name}_{kind}", execution, target, weights, borrowed, listed)
    return procedures


def _in_members(group: Procedure, single: Procedure, generated: GeneratedProcedure) -> dict[Tensor, Placement]:
    """The tensors of a group that lie where the single step laid them out. A device gets the inputs as one block."""
    return {
        wide: generated.memory.placements[own].repeated(own.dtype)
        for wide, (own, storage) in zip(group.storage, single.storage.items())
        if storage.home is Home.PERSISTENT or not generated.runs_whole
    }


def c_sources(generated: Generated) -> dict[str, str]:
    """Everything that the C compiler is given, by file name."""
    units = {
        name: text
        for _, procedures in generated
        for procedure in procedures.values()
        for name, text in procedure.sources.items()
    }
    included = {name: library.sources()[name] for name in ("ringlet.h", "device.h", "module.h")} | headers()
    return units | {"description.c": module_source(generated)} | included


def _least_demanding(target: Target, entries: Sequence[Entry]) -> Target:
    """A program asks for the instruction for byte products only if it uses it."""
    nests = (nest for entry in entries for procedure in entry.procedures.values() for nest in procedure.nests)
    if target.extends is None or any(
        is_byte_product(node) for nest in with_inner_nests(nests) for node in nest.body.walk()
    ):
        return target
    return TARGETS[target.extends]


def build_program(entries: Sequence[Entry], targets: Sequence[Target], notes: Mapping[str, Any]) -> Parts:
    """`notes` go into the report."""
    weights = Weights()
    functions: dict[str, dict[str, Any]] = {}
    libraries = _build_libraries(entries, targets, weights, functions)
    names = [target.name for target in libraries]
    report = {**notes, "targets": names, "functions": functions, "weight_sizes": weights.sizes}
    return program_parts(libraries, weights.parts, report)


def extend_program(
    contents: bytes, entries: Sequence[Entry], targets: Sequence[Target], notes: Mapping[str, Any]
) -> Parts:
    """Adds entries to what `build_program` made. Its code stays as it is, and its weights are shared."""
    file = ProgramFile(contents)
    weights = Weights.stored(file.weights, file.report["weight_sizes"])
    libraries = _build_libraries(entries, targets, weights, file.report["functions"])
    return file.with_added(libraries, weights.parts, {**file.report, **notes, "weight_sizes": weights.sizes})


def _build_libraries(
    entries: Sequence[Entry], targets: Sequence[Target], weights: Weights, functions: dict[str, dict[str, Any]]
) -> dict[Target, bytes]:
    """Adds the entries' constants to `weights`, and their reports to `functions`."""
    libraries = {}
    targets = list(dict.fromkeys(_least_demanding(target, entries) for target in targets))
    for target in targets:
        generated = generate(entries, target, weights)
        flags = [*cpu.compiler_flags(target), *toolchain.portable_flags(target), *link_flags(entries, target)]
        flags += [
            flag
            for entry in entries
            for name in entry.options.execution.accelerators
            for flag in plugin.find(name).link_flags
        ]
        sources = c_sources(generated)
        sources["description.c"] += _PORTABILITY_MARK
        libraries[target] = toolchain.shared_library(sources, target, flags)
        for entry, procedures in generated:
            functions.setdefault(entry.function, {}).setdefault(entry.kind.name, entry_report(entry, procedures))
    return libraries
