"""Draws the model of a command, with its plan marked."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ringlet import files
from ringlet.errors import RingletError
from ringlet.plan.drawing import draw
from ringlet.tools.model import OpenModel

_FORMATS = {".svg": "svg", ".dot": "dot", ".mmd": "mermaid"}


def write_graph(model: OpenModel, path: Path) -> None:
    """The weights of a network are left out."""
    if path.suffix.lower() not in _FORMATS:
        raise RingletError(f"cannot tell how to draw {path}; end its name with {', '.join(_FORMATS)}")
    if (job := model.job) is None:
        raise RingletError(f"{model.label} holds machine code and no graph; give the model that it was compiled from")
    interface = job.interface
    source, given = interface.source, [*interface.inputs, *job.options.constants]
    weights = set(source.weights).difference(given)
    shown = {
        operation: replace(operation, inputs=tuple(name for name in operation.inputs if name not in weights))
        for operation in source.operations
    }
    plan = interface.plan(interface.outputs)
    plan = replace(plan, operations=tuple(shown[operation] for operation in plan.operations))
    text = draw(list(shown.values()), plan, given, interface.outputs, _FORMATS[path.suffix.lower()])
    files.write_bytes(path, text.encode())
