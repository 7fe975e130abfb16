"""Compiled programs, and the functions that make them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ringlet import files
from ringlet.api.descriptions import Description
from ringlet.api.functions import CompiledFunction, Function, LoadedFunction
from ringlet.api.interpreted import InterpretedFunction, function_for
from ringlet.api.job import Job
from ringlet.api.model import locate_model, source_of, sources_of
from ringlet.api.saving import notes_on, save_jobs
from ringlet.api.torch_modules import exported, is_torch_module
from ringlet.compiler.source import MAIN
from ringlet.errors import RingletError
from ringlet.options import Options, checked_options
from ringlet.runtime.binary import Binary
from ringlet.runtime.group import push_together, step_together
from ringlet.runtime.stream import Stream

if TYPE_CHECKING:
    from ringlet.compiler.interface import Interface


class Program:
    """Native code for one or more named functions. Any number of threads may run it and make streams of it."""

    def __init__(
        self, functions: Mapping[str, Function], default: str | None = None, notes: Mapping[str, Any] | None = None
    ) -> None:
        """`notes` go into the report of its file."""
        self._functions, self._default, self._notes = dict(functions), default, dict(notes or {})

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of its functions. `program[name]` is the program of one of them."""
        return tuple(self._functions)

    def __getitem__(self, name: str) -> Program:
        if name not in self._functions:
            raise RingletError(f"there is no function {name!r}; the program has {', '.join(map(repr, self.functions))}")
        return Program({name: self._functions[name]}, notes=self._notes)

    def __repr__(self) -> str:
        if len(self._functions) > 1:
            return f"<ringlet.Program with the functions {', '.join(map(repr, self.functions))}>"
        return "\n  ".join(["<ringlet.Program", *self.implementation.describe().lines()]) + ">"

    @property
    def inputs(self) -> dict[str, Description]:
        """By name, each with its `dtype`, `shape` and `time_axis`. Those of a stream include its controls."""
        return self.implementation.describe().inputs

    @property
    def outputs(self) -> dict[str, Description]:
        return self.implementation.describe().outputs

    @property
    def states(self) -> dict[str, Description]:
        """Those that a stream feeds back, and can be started from."""
        return self.implementation.describe().states

    @property
    def hop(self) -> int | None:
        """The frames of the first streamed input in one step. None for a program that is not streamed."""
        return self.implementation.describe().hop

    @property
    def implementation(self) -> Function:
        """That of its default or only function, for Ringlet's tools. It may change in any release."""
        if self._default is not None:
            return self._functions[self._default]
        if len(self._functions) > 1:
            raise RingletError(f"the program has several functions; pick one, as in program[{self.functions[0]!r}]")
        return next(iter(self._functions.values()))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """One call of the original model. States are ordinary inputs and outputs."""
        return self.implementation.run(inputs)

    def stream(self, initial_states: Mapping[str, Any] | None = None) -> Stream:
        """A new stream. States that are not given start as zeros, as do windows, named by their inputs."""
        return Stream(*self.implementation.streaming(), initial_states)

    def step(self, streams: Iterable[Stream]) -> None:
        """What `step` on each of these streams does, with the weights read once for as many as `group` says."""
        step_together(*self.implementation.streaming(), streams)

    def push(self, streams: Iterable[Stream], chunks: Iterable[Any]) -> list[dict[str, np.ndarray]]:
        """What `push` of one chunk to each of these streams gives. Those that are ready step together."""
        return push_together(*self.implementation.streaming(), streams, chunks)

    @property
    def latency(self) -> int:
        """How many input frames the outputs lag in steady state, beyond waiting for a full hop."""
        return self.implementation.streaming()[1].latency

    @property
    def startup_latency(self) -> int:
        """The same for the first output. Padding that is made of the signal's own frames makes it larger."""
        return self.implementation.streaming()[1].startup_latency

    @property
    def min_length(self) -> int:
        """The shortest signal that a stream can be flushed after."""
        return self.implementation.streaming()[1].min_length

    @property
    def max_length(self) -> int | None:
        """The most frames of the first streamed input between a reset and a flush. None if there is no end."""
        return self.implementation.streaming()[1].max_length

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file that `ringlet.load` and the C runtime open. An earlier file stays whole if this fails."""
        first = next(iter(self._functions.values()))
        if isinstance(first, LoadedFunction):
            if len(self._functions) < len({signature.function for signature in first.binary.signatures}):
                raise RingletError(
                    "a loaded program can only be saved whole; compile this function again to save it alone"
                )
            files.write_bytes(Path(path), first.binary.contents())
            return
        compiled = {name: _native(function) for name, function in self._functions.items()}
        if list(compiled) == [MAIN] and (parts := compiled[MAIN].file_from_compiled(self._notes)):
            files.write_bytes(Path(path), *parts)
        else:
            jobs = {name: (function.job, function.is_streamed) for name, function in compiled.items()}
            save_jobs(Path(path), jobs, self._notes)


def _native(function: Function) -> CompiledFunction:
    if isinstance(function, InterpretedFunction):
        return function.native()
    assert isinstance(function, CompiledFunction)
    return function


def compile(
    model: Any,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    function: str | None = None,
    example: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | range | None]] | None = None,
    constants: Mapping[str, Any] | None = None,
    time: Mapping[str, int] | None = None,
    hop: int | Mapping[str, int] | None = None,
    window: int | Mapping[str, int] | None = None,
    states: Mapping[str, str] | None = None,
    mode: str | None = None,
    eager: bool | None = None,
    max_length: int | None = None,
    capacity: int | None = None,
    seed: int = 0,
    weights: str = "float32",
    group: int = 1,
    threads: int = 1,
    devices: Sequence[str] = ("cpu",),
    policy: str = "earliest-finish",
    target: str = "native",
) -> Program:
    """Compiles a file, a name, an `onnx.ModelProto`, a PyTorch module or a `ringlet.Model`. See docs/python.md."""
    ends = {"inputs": inputs, "outputs": outputs, "shapes": shapes, "constants": constants, "seed": seed}
    streaming = {"time": time, "hop": hop, "window": window, "states": states, "mode": mode, "eager": eager}
    bounds = {"max_length": max_length, "capacity": capacity}
    running = {"weights": weights, "group": group, "threads": threads, "devices": devices, "policy": policy}
    located = locate_model(model)
    options = checked_options(target, **located.options_with({**ends, **streaming, **bounds, **running}))
    needs_export = example is not None or is_torch_module(model)
    source = exported(model, example, options) if needs_export else located.source
    program = _program_of(source, function, options, notes_on(options, located.rate, located.named))
    first = program.implementation  # the others are compiled when they are used or saved
    if isinstance(first, CompiledFunction):
        first.prepare()
    elif options.asks_for_stream:
        _native(first)  # refuses
    return program


def unbuilt(model: Any, function: str | None = None, **options: Any) -> Program:
    """Like `compile`, for a file or a `ringlet.Model` with just these options. No code is made until it is needed."""
    return _program_of(model, function, checked_options(**options), {})


def _program_of(model: Any, function: str | None, options: Options, notes: Mapping[str, Any]) -> Program:
    sources = sources_of(model, function)
    functions = {name: function_for(Job(source, options)) for name, source in sources.items()}
    return Program(functions, next(iter(sources)), notes)


def interface_of(model: Any, options: Mapping[str, Any]) -> Interface:
    """A model as `compile` would see it with these options."""
    return Job(source_of(model, options.get("function")), checked_options(**options)).interface


def without_python(program: Program) -> Program:
    """The same program on a plan that is all native, if it has one."""
    function = program.implementation.without_python()
    return program if function is program.implementation else Program({MAIN: function}, notes=program._notes)


def rate_of(program: Program) -> int | None:
    """The frames per second of its first streamed input, if its model, its name or its file says."""
    function = program.implementation
    notes = function.binary.report if isinstance(function, LoadedFunction) else program._notes
    return notes.get("rate")


def load(path: str | os.PathLike[str]) -> Program:
    """Opens a program file. It is native code: open only files that you trust."""
    if not isinstance(path, str | os.PathLike):
        raise RingletError(f"pass the path of a program file, not {type(path).__name__}")
    binary = Binary(Path(path))
    return Program({signature.function: LoadedFunction(binary, signature.function) for signature in binary.signatures})


def bundle(programs: Mapping[str, Program]) -> Program:
    """One program with a named function for each of these. In its file, equal weights are stored once."""
    if any(len(program.functions) > 1 for program in programs.values()):
        raise RingletError("a program has several functions; bundle each by itself, as in program[NAME]")
    functions = {name: program.implementation for name, program in programs.items()}
    functions |= {
        name: function.native() for name, function in functions.items() if isinstance(function, InterpretedFunction)
    }
    compiled = [function for function in functions.values() if isinstance(function, CompiledFunction)]
    if (
        not functions
        or len(compiled) < len(functions)
        or len({function.job.options.target for function in compiled}) > 1
    ):
        raise RingletError(
            "bundle takes a dict of programs from `ringlet.compile`, all for one target and free of Python"
        )
    if not all(isinstance(name, str) and name and "\0" not in name for name in functions):
        raise RingletError("the name of a function must be text, and not empty")
    first, *others = (program._notes for program in programs.values())
    shared = {name: note for name, note in first.items() if all(notes.get(name) == note for notes in others)}
    return Program(functions, notes=shared)
