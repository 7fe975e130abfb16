"""Generates and compiles the code of a program's entries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ringlet.devices import plugin
from ringlet.devices.code import Code, Weights
from ringlet.devices.cpu import generate as cpu
from ringlet.native import toolchain
from ringlet.native.targets import Target
from ringlet.options import Execution
from ringlet.program.description import description_source
from ringlet.program.entries import Entry
from ringlet.program.file import Parts, program_parts
from ringlet.program.procedures import procedure_code
from ringlet.program.report import entry_report
from ringlet.program.routines import link_flags
from ringlet.runtime import library

Generated = list[tuple[Entry, Mapping[str, Code]]]


def generate(entries: Sequence[Entry], target: Target, weights: Weights) -> Generated:
    return [(entry, _entry_code(entry, f"entry{number}", target, weights)) for number, entry in enumerate(entries)]


def _entry_code(entry: Entry, name: str, target: Target, weights: Weights) -> dict[str, Code]:
    codes: dict[str, Code] = {}
    for kind, procedure in entry.procedures.items():
        execution, borrowed = entry.options.execution, {}
        if procedure.member:  # a group runs on the calling thread, in the memory that the single step laid out
            placements = codes["single"].memory.placements
            pairs = zip(procedure.storage, entry.procedures["single"].storage)
            execution, borrowed = Execution(), {wide: placements[own].repeated(own.dtype) for wide, own in pairs}
        codes[kind] = procedure_code(procedure, f"{name}_{kind}", execution, target, weights, borrowed)
    return codes


def c_sources(generated: Generated) -> dict[str, str]:
    """Everything that the C compiler is given, by file name."""
    units = {name: text for _, codes in generated for code in codes.values() for name, text in code.sources.items()}
    headers = {name: library.sources()[name] for name in ("ringlet.h", "device.h", "module.h")} | cpu.headers()
    return units | {"description.c": description_source(generated)} | headers


def build_program(entries: Sequence[Entry], targets: Sequence[Target], notes: Mapping[str, Any]) -> Parts:
    """`notes` go into the report."""
    weights, libraries = Weights(), {}
    functions: dict[str, dict[str, Any]] = {entry.function: {} for entry in entries}
    for target in targets:
        generated = generate(entries, target, weights)
        flags = [*cpu.compiler_flags(target), *link_flags(entries, target)]
        flags += [
            flag
            for entry in entries
            for name in entry.options.execution.accelerators
            for flag in plugin.find(name).link_flags
        ]
        libraries[target] = toolchain.shared_library(c_sources(generated), target, flags)
        for entry, codes in generated:
            functions[entry.function].setdefault(entry.kind.name, entry_report(entry, codes))
    report = {**notes, "targets": [target.name for target in targets], "functions": functions}
    return program_parts(libraries, weights.parts, report)
