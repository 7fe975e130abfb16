"""All that the tools take from behind the public API."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from ringlet.api.functions import CompiledFunction, Function, LoadedFunction
from ringlet.api.interpreted import InterpretedFunction, function_for
from ringlet.api.job import MAIN, Job
from ringlet.api.model import origin_of, origins_of
from ringlet.api.program import Program
from ringlet.api.ranges import Shapes
from ringlet.options import checked_options
from ringlet.runtime.binary import Binary, Context, Signature
from ringlet.runtime.stream import Stream

if TYPE_CHECKING:
    from ringlet.compiler.interface import Interface


def unbuilt(model: Any, **options: Any) -> Program:
    """Like `ringlet.compile`, but no code is made until it is needed. Saving makes its own."""
    checked, origins = checked_options(**options), origins_of(model, options.get("function"))
    return Program({name: function_for(Job(origin, checked)) for name, origin in origins.items()}, next(iter(origins)))


def without_python(program: Program) -> Program:
    """The same program on a plan that is all native, if it has one."""
    function = function_of(program)
    native = function.without_python if isinstance(function, InterpretedFunction) else None
    return Program({MAIN: native}) if native else program


def function_of(program: Program) -> Function:
    return program._only()


def python_operation(program: Program) -> str | None:
    """The name of the first planned operation that calls Python."""
    function = function_of(program)
    return function.first_in_python.name if isinstance(function, InterpretedFunction) else None


def job_of(program: Program) -> Job | None:
    """None for a program that was loaded from a file."""
    function = function_of(program)
    return function.job if isinstance(function, CompiledFunction | InterpretedFunction) else None


def weights_of(program: Program) -> str:
    if job := job_of(program):
        return job.options.weights
    (function,) = program.functions
    return str(next(iter(loaded_binary(program).report["functions"][function].values()))["weights"])


def loaded_binary(program: Program) -> Binary:
    function = function_of(program)
    assert isinstance(function, LoadedFunction)
    return function.binary


def interface_for(model: Any, options: Mapping[str, Any]) -> Interface:
    """A model as `ringlet.compile` would see it with these options, without compiling anything."""
    return Job(origin_of(model, options.get("function")), checked_options(**options)).interface


def names_in(model: Any) -> Collection[str]:
    """Those of all its tensors or variables."""
    return origin_of(model).source_for(()).names


def context_of(stream: Stream) -> Context:
    assert stream._context is not None
    return stream._context


def plain_code(program: Program, shapes: Shapes) -> tuple[Binary, Signature]:
    """The code of one call. A loaded program has its own shapes."""
    function = function_of(program)
    if isinstance(function, LoadedFunction):
        assert function.plain
        return function.binary, function.plain.signature
    assert isinstance(function, CompiledFunction)
    is_declared = function.job.interface.fixed_shapes == shapes
    binary = (is_declared and function.job.declared_binary()) or function.job.plain_binary(shapes, {})
    return binary, binary.signatures[0]
