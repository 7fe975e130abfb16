"""Gathers what the compiler decided about a model."""

from __future__ import annotations

import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ringlet.api.job import Job
from ringlet.api.program import unbuilt
from ringlet.codegen.weights import Weights
from ringlet.compiler.model_source import ModelSource
from ringlet.compiler.onnx_source import OnnxSource
from ringlet.compiler.source import MAIN
from ringlet.compiler.streamable_parts import streamable_parts
from ringlet.emit.build import Generated, c_sources, generate
from ringlet.emit.entries import Entry, StreamEntry
from ringlet.emit.report import entry_report
from ringlet.errors import RingletError
from ringlet.formats.descriptions import Notify
from ringlet.native import targets
from ringlet.runtime.binary import Signature
from ringlet.tools.destinations import write_files
from ringlet.tools.model import OpenModel
from ringlet.tools.opening import Request, locate
from ringlet.tools.stages import stage_text


def explain(model: OpenModel) -> dict[str, Any]:
    """The report of the program's entry, with its arguments, its latencies and its plan. With Python, the plan."""
    job = model.job
    if job and model.calls_python:
        return {"model": model.label, "mode": "python", "plan": _plan(job, {})}
    chosen = [] if job is None else targets.named(job.options.target)
    if job is None or targets.runs_here(chosen[0]):
        signature, report, names = model.signature, dict(model.report), model.code[0].report["targets"]
    else:
        ((entry, codes),) = _generated(model, job)
        lengths = entry.lengths if isinstance(entry, StreamEntry) else (0, 0, 0)
        signature = Signature(entry.function, entry.kind, tuple(entry.arguments), *lengths)
        report, names = dict(entry_report(entry, codes)), [target.name for target in chosen]
    arguments = [
        {
            "name": argument.name,
            "role": argument.role.name.lower(),
            "type": argument.dtype.name,
            "shape": list(argument.shape),
            "time_axis": argument.time_axis,
            "least_shape": [argument.least_sizes.get(axis, size) for axis, size in enumerate(argument.shape)],
        }
        for argument in signature.arguments
    ]
    constants = {name: np.asarray(value) for name, value in model.options.get("constants", {}).items()}
    latencies = {name: getattr(signature, name) for name in ("latency", "startup_latency", "min_length")}
    return {
        "model": model.label,
        "mode": "plain",
        "targets": names,
        "rate": model.rate,
        "constants": {name: np.array2string(value, separator=",", threshold=8) for name, value in constants.items()},
        "arguments": arguments,
        "plan": job and _plan(job, report),
        **(latencies if model.streams else {}),
        **report,
    }


def advice_on_cutting(request: Request, notify: Notify) -> list[str]:
    """For an ONNX model that was refused as a stream, the options with which its start and its end would be one."""
    location = locate(request.model, notify, request.rate)
    job = unbuilt(location.source, **location.located.options_with(request.options)).implementation.job
    if job is None or not isinstance(job.source, OnnxSource):
        return []
    parts = streamable_parts(job.interface)
    advice = []
    if parts.head:
        flags = [word for name in parts.head for word in ("--output", name)]
        advice.append(f"Its start streams with {shlex.join(flags)}")
    if tail := parts.tail:
        shape = ",".join("?" if size is None else str(size) for size in tail.shape)
        flags = ["--input", tail.name, "--shape", f"{tail.name}={shape}", "--time", f"{tail.name}={tail.time_axis}"]
        advice.append(f"Its end streams with {shlex.join(flags)}")
    return advice


def _plan(job: Job, report: dict[str, Any]) -> dict[str, Any]:
    updates = report["settings"]["states"].values() if "settings" in report else ()
    plan = job.interface.plan([*job.interface.outputs, *updates])
    counts = {"nodes": len(plan.operations), "nodes_in_file": len(job.source.operations)}
    if not isinstance(job.source, ModelSource):
        return counts | {
            "operators": dict(Counter(operation.code.op_type for operation in plan.operations).most_common())
        }
    operations = [
        {"name": operation.name, "inputs": operation.inputs, "outputs": operation.outputs, "cost": operation.cost}
        for operation in plan.operations
    ]
    return counts | {"operations": operations, "cost": plan.cost, "is_proven": plan.is_proven}


def _entry(model: OpenModel, job: Job) -> Entry:
    return job.stream_entry(MAIN) if model.streams else job.plain_entry(MAIN, model.call_shapes(), {})


def text_after(model: OpenModel, stage: str) -> str:
    """The model's kernels after one of the compiler's stages."""
    if (job := model.job) is None:
        raise RingletError(f"{model.label} holds machine code and no kernels; give the model's own file")
    model.require_native("be shown as kernels")
    return stage_text(_entry(model, job), stage)


def _generated(model: OpenModel, job: Job) -> Generated:
    return generate([_entry(model, job)], targets.named(job.options.target)[0], Weights())


def write_c(model: OpenModel, folder: Path) -> list[str]:
    """Writes all that the C compiler is given for the first target, and returns the files' names."""
    if (job := model.job) is None:
        raise RingletError(f"{model.label} holds machine code and no C; give the model that it was compiled from")
    model.require_native("be written as C")
    sources = c_sources(_generated(model, job))
    write_files(folder, {name: text.encode() for name, text in sources.items()})
    return list(sources)
