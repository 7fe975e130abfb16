"""Turns the MODEL of a command into a program."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ringlet
from ringlet.api.functions import LoadedFunction
from ringlet.api.model import Model, locate_model
from ringlet.api.program import unbuilt, without_python
from ringlet.errors import CallsPythonError, RingletError
from ringlet.formats.descriptions import Notify
from ringlet.options import checked_options
from ringlet.pretrained.catalogue import NAMED
from ringlet.pretrained.named import Located, chosen_rate
from ringlet.runtime.types import PROGRAM_MAGIC, Kind
from ringlet.tools.model import OpenModel, PathOrModel
from ringlet.tools.scripts import load_model, split_script


@dataclass(frozen=True)
class Request:
    model: str
    options: Mapping[str, Any] = field(default_factory=dict)  # for `ringlet.compile`; only those that were given
    rate: int | None = None
    function: str | None = None
    stream: bool | None = None  # None leaves it to the other options


@dataclass(frozen=True)
class Location:
    path: Path
    source: PathOrModel
    located: Located


def locate(model: str, notify: Notify, rate: int | None = None) -> Location:
    script = split_script(model)
    located = locate_model(load_model(*script) if script else model, notify, rate)
    if isinstance(located.source, Model):
        return Location(script[0] if script else Path(model), located.source, located)
    return Location(Path(located.source), Path(located.source), located)


def is_program_file(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(PROGRAM_MAGIC)) == PROGRAM_MAGIC:
                    return True
    return path.suffix.lower() == ".ringlet"


def open_model(request: Request, notify: Notify, is_for_saving: bool = False) -> OpenModel:
    location = locate(request.model, notify, request.rate)
    path, located = location.path, location.located
    if is_program_file(path):
        return _load(request, path)
    options = located.options_with(request.options)
    if request.function is not None:
        options = {**options, "function": request.function}
    try:
        program = (unbuilt if is_for_saving else ringlet.compile)(location.source, **options)
    except CallsPythonError:
        if request.stream:
            raise
        notify(f"{request.model} calls Python, so it is called once on the whole input")
        program = unbuilt(location.source, **options)
    if is_for_saving or request.stream:
        program = without_python(program)
    job = program.implementation.job
    is_asked = job is not None and job.options.asks_for_stream and not program.implementation.python_operation
    if is_asked and request.stream is False and checked_options(**options).asks_for_stream:
        raise RingletError(f"{request.model} has streaming options, which --no-stream contradicts; leave out either")
    if len(program.functions) > 1 and not is_for_saving:
        default, *others = program.functions
        notify(f"using the function {default!r} of {request.model}; --function picks {', '.join(map(repr, others))}")
    streams = is_asked if request.stream is None else request.stream
    return OpenModel(request.model, path, location.source, program, options, streams, located.rate, located.named)


def _load(request: Request, path: Path) -> OpenModel:
    if fixed := [name for name in request.options if name != "outputs"]:
        raise RingletError(
            f"{path} is compiled already, so its `{fixed[0]}` cannot change; leave that out, or give its model"
        )
    program = ringlet.load(path)
    if request.function is None and len(program.functions) > 1:
        listed = ", ".join(map(repr, program.functions))
        raise RingletError(f"{path} has several functions; pick one with --function: {listed}")
    name = program.functions[0] if request.function is None else request.function
    program = program[name]
    function = program.implementation
    assert isinstance(function, LoadedFunction)
    binary = function.binary
    streams = function.is_streamed if request.stream is None else request.stream
    if not streams and binary.find(name, Kind.PLAIN) is None:
        raise RingletError(f"{path} holds only a stream; leave out --no-stream")
    notes = binary.report
    options = {**request.options, "constants": notes.get("constants", {})}
    known = NAMED.get(notes.get("pretrained", ""))
    rate = chosen_rate(request.rate, notes.get("rate"))
    return OpenModel(request.model, path, path, program, options, streams, rate, known)
