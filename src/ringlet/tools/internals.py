"""All that the tools take from behind the public API."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringlet import files
from ringlet.api.functions import CompiledFunction, LoadedFunction
from ringlet.api.job import MAIN, Job
from ringlet.api.origins import OnnxOrigin
from ringlet.api.program import Program
from ringlet.native import targets
from ringlet.options import checked_options
from ringlet.runtime.binary import Binary, Context, Signature
from ringlet.runtime.stream import Stream

if TYPE_CHECKING:
    from ringlet.compiler.interface import Interface
    from ringlet.program.entries import Entry


def function_of(program: Program) -> CompiledFunction | LoadedFunction:
    function = program._only()
    assert isinstance(function, CompiledFunction | LoadedFunction)
    return function


def job_of(program: Program) -> Job | None:
    """None for a program that was loaded from a file."""
    function = function_of(program)
    return function.job if isinstance(function, CompiledFunction) else None


def loaded_binary(program: Program) -> Binary:
    function = function_of(program)
    assert isinstance(function, LoadedFunction)
    return function.binary


def interface_for(path: Path, options: Mapping[str, Any]) -> Interface:
    """An ONNX file as `ringlet.compile` would see it with these options, without compiling anything."""
    return Job(OnnxOrigin(path), checked_options(**options)).interface


def context_of(stream: Stream) -> Context:
    assert stream._context is not None
    return stream._context


def plain_code(program: Program, shapes: Mapping[str, tuple[int, ...]]) -> tuple[Binary, Signature]:
    """The code of one call. A loaded program has its own shapes."""
    function = function_of(program)
    if isinstance(function, LoadedFunction):
        assert function.plain
        return function.binary, function.plain.signature
    is_declared = function.job.interface.fixed_shapes == shapes
    binary = (is_declared and function.job.declared_binary()) or function.job.plain_binary(shapes, {})
    return binary, binary.signatures[0]


def entry_of(job: Job, shapes: Mapping[str, tuple[int, ...]] | None) -> Entry:
    """The stream, or with shapes one call, as it goes to the code generator."""
    return job.stream_entry(MAIN) if shapes is None else job.plain_entry(MAIN, shapes, {})


def save_with_notes(job: Job, function: str | None, is_streamed: bool, path: Path, notes: Mapping[str, Any]) -> None:
    from ringlet.program.build import build_program

    entries = job.entries(function or MAIN, is_streamed)
    files.write_bytes(path, *build_program(entries, targets.named(job.options.target), notes))
