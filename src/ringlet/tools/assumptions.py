"""Holds what the compiler inferred against what the file says. The reference is called with those same settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ringlet.tools.reference.onnx_file import OnnxModel
from ringlet.tools.reference.onnx_reference import Question


def contradictions(file: OnnxModel, question: Question, options: Mapping[str, Any]) -> Iterator[str]:
    """`options` are those that the caller gave."""
    if options.get("outputs") is None:
        for name in file.outputs:
            if name not in (*question.outputs, *question.states.values()):
                yield f"the program lacks the file's output {name!r}"
    for name, update in question.states.items():
        types = file.dtype(name), file.dtype(update)
        if all(dtype is not None for dtype in types) and types[0] != types[1]:
            yield f"{name!r} is {types[0]} in the file, so {update!r}, which is {types[1]}, cannot be its update"
    for name, window in question.windows.items():
        shape = question.shapes.get(name) or file.shape(name)
        if shape and shape[question.time[name]] not in (None, window):
            yield f"each call has {window} frames of {name!r}, and the file takes {shape[question.time[name]]}"


def assumptions(file: OnnxModel, question: Question, options: Mapping[str, Any]) -> Iterator[str]:
    """The inferred settings that the file neither states nor rules out, as options of the command line."""
    if options.get("time") is None:
        for name, axis in question.time.items():
            shape = file.shape(name) or ()
            is_only_open_axis = [index for index, size in enumerate(shape) if size is None] == [axis]
            if not is_only_open_axis:
                yield f"--time {name}={axis}"
    if options.get("window") is None:
        for name, window in question.windows.items():
            shape = file.shape(name) or ()
            if not shape or shape[question.time[name]] is None:
                yield f"--window {name}={window}"
    if options.get("states") is None:
        yield from (f"--state {name}={update}" for name, update in question.states.items())
