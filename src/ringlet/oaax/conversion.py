"""The OAAX toolchain: turns an ONNX model into a program file, a manifest and a log."""

from __future__ import annotations

import hashlib
import json
import platform
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ringlet import files
from ringlet.api.program import interface_of
from ringlet.compiler.source import MAIN
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.oaax import archives, manifest
from ringlet.pretrained.catalogue import is_name
from ringlet.pretrained.fetching import HUB_SCHEME, fetch_from_hub
from ringlet.tools.destinations import make_folder, write_files
from ringlet.tools.model import OpenModel
from ringlet.tools.opening import Request, is_program_file
from ringlet.tools.saving import save_model

LOG_NAME = "conversion-log.json"


def convert(make_request: Callable[[], Request], folder: Path, notify: Notify) -> list[Path]:
    """Whatever fails, the reading of the options included, leaves a log and no new model."""
    make_folder(folder)
    log: list[dict[str, Any]] = []

    def note(message: str) -> None:
        log.append({"Message": message})
        notify(message)

    try:
        request = make_request()
        log.append({"Message": "Starting Conversion", "Data": {"Input file name": Path(request.model).name}})
        with tempfile.TemporaryDirectory(prefix="ringlet-") as scratch:
            name, program, description = _compile(request, Path(scratch), note)
        result = {
            "Output file name": name,
            "MIME type": "application/x-ringlet; device=" + "+".join(request.options.get("devices", ["cpu"])),
            "Logs file name": LOG_NAME,
            "Output file MD5": hashlib.md5(program, usedforsecurity=False).hexdigest(),
        }
        full_log = _json([*log, {"Message": "Successful Conversion", "Data": result}])
        return write_files(folder, {name: program, manifest.FILE_NAME: _json(description), LOG_NAME: full_log})
    except BaseException as failure:
        log.append({"Message": "Failed Conversion", "Data": {"Error": str(failure) or type(failure).__name__}})
        with suppress(RingletError):
            files.write_bytes(folder / LOG_NAME, _json(log))
        raise


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def _compile(request: Request, scratch: Path, note: Notify) -> tuple[str, bytes, dict]:
    (unpacked := scratch / "unpacked").mkdir()
    is_named = is_name(request.model)
    given = fetch_from_hub(request.model, note) if request.model.startswith(HUB_SCHEME) else Path(request.model)
    path = archives.model_in(given, unpacked)
    if is_program_file(path):
        raise RingletError(f"{request.model} is compiled already; give the ONNX file")
    target = request.options.get("target", "portable" if platform.machine() == "x86_64" else "native")
    request = replace(
        request, model=request.model if is_named else str(path), options={**request.options, "target": target}
    )
    if not is_named and not request.stream:
        request = _with_batch_of_one(request, note)
    model = save_model(request, scratch / "program", note)
    stem = request.model.partition(":")[0] if is_named else path.stem
    name = re.sub(r"[\\\ud800-\udfff]", "_", stem) + ".ringlet"
    return name, files.read_bytes(scratch / "program"), _manifest(name, model, target)


def _with_batch_of_one(request: Request, note: Notify) -> Request:
    """A host can pass no options, and most models are exported with an open batch axis."""
    interface = interface_of(Path(request.model), request.options)
    shapes = dict(request.options.get("shapes", {}))
    if not interface.options.asks_for_stream:
        for name in interface.inputs:
            shape = interface.ranged_shape(name) or interface.ranked_shape(name)
            if len(shape) > 1 and isinstance(shape[0], str) and not any(isinstance(size, str) for size in shape[1:]):
                shapes[name] = [1, *shape[1:]]
                note(f"the open first axis of {name!r} is taken as 1; --shape sets another size")
    return replace(request, options={**request.options, "shapes": shapes})


def _manifest(name: str, model: OpenModel, target: str) -> dict:
    job = model.job
    assert job is not None
    interface, extra = job.interface, dict[str, Any](target=target, streaming=model.streams)
    if model.streams:
        stream = job.stream_entry(MAIN)
        extra |= {"mode": stream.mode, **dict(zip(("latency", "startup_latency", "min_length"), stream.lengths))}
        return manifest.describe(name, stream.arguments, False, extra | {"rate": model.rate})
    arguments = job.plain_entry(MAIN, interface.required_shapes(), {}).arguments
    source = interface.source
    is_equivalent = set(interface.outputs) >= set(source.outputs) and set(interface.inputs) <= set(source.inputs)
    return manifest.describe(name, arguments, is_equivalent, extra)
