"""Turns the MODEL of a command into a program."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import ringlet
from ringlet.api.functions import LoadedFunction
from ringlet.api.model import Model, locate_model
from ringlet.api.program import unbuilt, without_python
from ringlet.api.saving import save_jobs
from ringlet.api.sources import format_of
from ringlet.errors import CallsPythonError, RingletError
from ringlet.formats.descriptions import Notify
from ringlet.options import checked_options
from ringlet.pretrained.catalogue import NAMED, files_in
from ringlet.pretrained.named import Located
from ringlet.runtime.types import PROGRAM_MAGIC, Kind
from ringlet.tools.model import OpenModel, PathOrModel
from ringlet.tools.scripts import load_model, split_script

_MOST_NOTED_VALUES = 1024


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
    return OpenModel(request.model, path, path, program, options, streams, request.rate or notes.get("rate"), known)


def may_infer_stream(model: OpenModel, request: Request) -> bool:
    return not model.streams and request.stream is None and model.job is not None


def as_stream(model: OpenModel, notify: Notify) -> OpenModel:
    """Streams a model whose options did not ask for it, and says what was inferred."""
    streamed = replace(model, program=without_python(model.program), streams=True)
    settings = streamed.report["settings"]
    flags = [f"--time {name}={axis}" for name, axis in settings["time"].items()]
    flags += [f"--hop {streamed.hop}", *(f"--window {size}" for size in list(settings["window"].values())[:1])]
    flags += [f"--state {name}={update}" for name, update in settings["states"].items()]
    notify(f"streaming {model.label} as with {' '.join(flags)}")
    return streamed


def stream_if_open(model: OpenModel, request: Request, notify: Notify) -> OpenModel:
    """With no data to settle an open length, the model can only be a stream."""
    if model.calls_python or not (may_infer_stream(model, request) and any(map(model.has_open_length, model.inputs))):
        return model
    try:
        return as_stream(model, notify)
    except RingletError as refusal:
        raise RingletError(f"{refusal}. For one call instead of a stream, fix the open sizes with --shape") from None


def stream_if_stateful(model: OpenModel, request: Request, notify: Notify) -> OpenModel:
    """A model that declares states of its own is meant to be called again and again."""
    job = model.job
    return as_stream(model, notify) if job and may_infer_stream(model, request) and job.source.states else model


def save_model(request: Request, destination: Path, notify: Notify) -> OpenModel:
    """Writes the program, with what later commands need to know about it. `request.function` names its function.

    Of a model that has named functions, it writes that one, or all of them.
    """
    picked = request.function if format_of(request.model).has_named_functions else None
    model = open_model(replace(request, function=picked), notify, is_for_saving=True)
    if (job := model.job) is None:
        raise RingletError(f"{model.label} is compiled already; give its model")
    model.require_native("be saved")
    read = [path for path in (model.path, *map(Path, files_in(request.model))) if path.exists()]
    if destination.exists() and any(map(destination.samefile, read)):
        raise RingletError(f"the output {destination} is the model itself; choose another name")
    constants = {name: np.asarray(value) for name, value in job.options.constants.items()}
    notes: dict[str, Any] = {
        "constants": {name: value.tolist() for name, value in constants.items() if value.size <= _MOST_NOTED_VALUES}
    }
    notes |= {"rate": model.rate} if model.rate else {}
    notes |= {"pretrained": model.pretrained.name} if model.pretrained else {}
    default, *others = model.program.functions
    functions = {request.function or default: (job, model.streams)}
    for name in others:
        if own := model.program[name].implementation.job:
            functions[name] = own, own.options.asks_for_stream if request.stream is None else request.stream
    save_jobs(destination, functions, notes)
    return model
