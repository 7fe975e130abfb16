"""Writes program files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ringlet import files
from ringlet.api.job import Job
from ringlet.native import targets
from ringlet.options import Options
from ringlet.pretrained.named import NamedModel

_MOST_NOTED_VALUES = 1024


def notes_on(options: Options, rate: int | None, named: NamedModel | None) -> dict[str, Any]:
    """What the commands need to know about a program file, and cannot tell from its code."""
    constants = {name: np.asarray(value) for name, value in options.constants.items()}
    notes: dict[str, Any] = {
        "constants": {name: value.tolist() for name, value in constants.items() if value.size <= _MOST_NOTED_VALUES}
    }
    notes |= {"rate": int(rate)} if rate else {}
    notes |= {"pretrained": named.name} if named else {}
    return notes


def save_jobs(path: Path, functions: Mapping[str, tuple[Job, bool]], notes: Mapping[str, Any]) -> None:
    """Each function has its job, and whether it streams. All have one target. `notes` go into the report."""
    from ringlet.emit.build import build_program

    entries = [entry for name, (job, is_streamed) in functions.items() for entry in job.entries(name, is_streamed)]
    first, _ = next(iter(functions.values()))
    files.write_bytes(path, *build_program(entries, targets.named(first.options.target), notes))
