"""Saves the MODEL of a command as a program file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ringlet.api.saving import notes_on, save_jobs
from ringlet.api.sources import format_of
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.pretrained.catalogue import files_in
from ringlet.tools.model import OpenModel
from ringlet.tools.opening import Request, open_model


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
    default, *others = model.program.functions
    functions = {request.function or default: (job, model.streams)}
    for name in others:
        if own := model.program[name].implementation.job:
            functions[name] = own, own.options.asks_for_stream if request.stream is None else request.stream
    save_jobs(destination, functions, notes_on(job.options, model.rate, model.pretrained))
    return model
