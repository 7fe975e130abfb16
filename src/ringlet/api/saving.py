"""Writes program files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ringlet import files
from ringlet.api.job import Job
from ringlet.native import targets


def save_jobs(path: Path, functions: Mapping[str, tuple[Job, bool]], notes: Mapping[str, Any]) -> None:
    """Each function has its job, and whether it streams. All have one target. `notes` go into the report."""
    from ringlet.emit.build import build_program

    entries = [entry for name, (job, is_streamed) in functions.items() for entry in job.entries(name, is_streamed)]
    first, _ = next(iter(functions.values()))
    files.write_bytes(path, *build_program(entries, targets.named(first.options.target), notes))
