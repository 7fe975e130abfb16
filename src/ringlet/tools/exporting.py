"""Exports the MODEL of a command to a folder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ringlet.api.job import Job
from ringlet.compiler.source import MAIN
from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.export.code import model_code
from ringlet.emit.export.names import check_name, default_name
from ringlet.emit.export.result import MARK, Export
from ringlet.emit.export.source import c_export
from ringlet.emit.export.web import web_export
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.native import targets
from ringlet.tools.destinations import write_files
from ringlet.tools.opening import Request, open_model
from ringlet.tools.streaming import stream_if_open

_MARKED_BYTES = 512  # at the start of a file


@dataclass(frozen=True)
class Exported:
    paths: list[Path]
    export: Export
    streams: bool
    is_package: bool


def export_model(
    request: Request, folder: Path, name: str | None, large_pushes: bool | None, notify: Notify
) -> Exported:
    """`large_pushes` says whether to add the code that takes many hops at once. None leaves that to the target."""
    if name is not None:
        check_name(name)
    options = dict(request.options)
    target = targets.for_export(options.pop("target", "native"))
    request = replace(request, options=options)
    model = open_model(request, notify, is_for_saving=True)
    if (job := model.job) is None:
        raise RingletError(f"{model.label} is compiled already; give the model's own file")
    model.require_native("be exported")
    if job.interface.fixed_shapes is None:
        model = stream_if_open(model, request, notify)
    job = Job(job.source, job.options, [target])
    entry: Entry = job.stream_entry(MAIN) if model.streams else job.entries(MAIN, is_streamed=False)[0]
    if isinstance(entry, StreamEntry):
        entry = replace(entry, takes_batches=not target.wants_small_code if large_pushes is None else large_pushes)

    name = name or default_name(model.pretrained.name if model.pretrained else model.path.stem)
    is_package = target is targets.WASM
    export = (web_export if is_package else c_export)(name, model_code(entry, target), model.rate)
    for path in map(folder.joinpath, export.files):
        if path.suffix != ".wasm" and path.is_file() and not _is_exported(path):
            raise RingletError(f"{path} is not from an earlier export; move it, or choose another folder")
    return Exported(write_files(folder, export.files), export, model.streams, is_package)


def _is_exported(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(_MARKED_BYTES)
