"""A worker's task in a batch: one recording, from its files to its results."""

from __future__ import annotations

import os
import secrets
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ringlet.cluster import resuming
from ringlet.cluster.workers import check_stopped
from ringlet.errors import RingletError
from ringlet.formats import ReadOptions
from ringlet.tools.assignments import Assignment
from ringlet.tools.model import OpenModel
from ringlet.tools.running import take_through


@dataclass(frozen=True)
class Order:
    assignment: Assignment
    reading: ReadOptions
    digest: str | None  # what `resuming.batch_digest` gave
    staging: Mapping[str, Path]  # the folder to write in, by destination
    marks: Mapping[str, tuple[int, int] | None]  # by source file, to tell whether a worker sees the same one
    contents: Mapping[str, bytes] | None = None  # by source file, for a worker that does not


@dataclass
class Outcome:
    notices: list[str] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    failure: str | None = None
    written: dict[str, Path | bytes] = field(default_factory=dict)  # by destination
    is_skipped: bool = False
    has_killed_workers: bool = False


def mark_of(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def run_recording(model: OpenModel, order: Order) -> Outcome | None:
    """None if this worker does not share the client's files, and must be sent their contents."""
    if order.contents is not None:
        return _run_on_copies(model, order, order.contents)
    return _run(model, order) if sees_files(order) else None


def sees_files(order: Order) -> bool:
    can_write = all(os.access(folder, os.W_OK) for folder in order.staging.values())
    return can_write and all(mark_of(file) == mark for file, mark in order.marks.items())


def _run_on_copies(model: OpenModel, order: Order, contents: Mapping[str, bytes]) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="ringlet-") as folder:
        copies = {file: f"{folder}/{number}.input{Path(file).suffix}" for number, file in enumerate(contents)}
        for file, data in contents.items():
            Path(copies[file]).write_bytes(data)
        assignment = replace(
            order.assignment, sources={name: copies[file] for name, file in order.assignment.sources.items()}
        )
        outcome = _run(model, replace(order, assignment=assignment, staging=dict.fromkeys(order.staging, Path(folder))))
        outcome.written = {name: path.read_bytes() for name, path in outcome.written.items() if isinstance(path, Path)}
    for file, copy in copies.items():
        outcome.notices = [notice.replace(copy, file) for notice in outcome.notices]
        outcome.failure = outcome.failure and outcome.failure.replace(copy, file)
    return outcome


def _run(model: OpenModel, order: Order) -> Outcome:
    """Each attempt writes under names of its own, so it does no harm if a task runs twice."""
    assignment, outcome = order.assignment, Outcome()
    staged = {name: folder / f"{secrets.token_hex(8)}{Path(name).suffix}" for name, folder in order.staging.items()}
    try:
        own = {name: str(path) for name, path in staged.items()}
        writing = replace(assignment, result=own.get(assignment.result or ""), plot=own.get(assignment.plot or ""))
        # Taken first, so that a file which changes while it is read counts as changed.
        stamp = (
            order.digest and assignment.result and resuming.stamp_for(order.digest, assignment.sources, assignment.plot)
        )
        take_through(model, writing, order.reading, outcome.notices.append, outcome.summary.extend, check_stopped)
        if stamp and writing.result:
            resuming.write_stamp(Path(writing.result), stamp)
        outcome.written.update(staged)
    except (RingletError, OSError) as failure:
        outcome.failure = str(failure)
        for name, path in staged.items():
            outcome.failure = outcome.failure.replace(str(path), name)
    except MemoryError:
        outcome.failure = "there is not enough memory; stream the input with --time, or use fewer --jobs"
    return outcome
