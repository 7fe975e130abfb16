"""Takes many recordings through a model. Only the client gives a result its name, and only once it is whole."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ringlet import files
from ringlet.cluster import resuming
from ringlet.cluster.recording import Order, Outcome, mark_of, run_recording
from ringlet.cluster.staging import staging_folder
from ringlet.cluster.workers import AHEAD, TaskKillsWorkersError, Workers
from ringlet.errors import RingletError
from ringlet.formats import ReadOptions
from ringlet.tools.assignments import Assignment
from ringlet.tools.model import OpenModel


class Batch:
    """A context manager. Enter it before the workers, so that they have stopped when its folders are removed."""

    def __init__(self, model: OpenModel, reading: ReadOptions) -> None:
        self._reading, self._digest = reading, resuming.batch_digest(model, reading)
        self._folders: dict[Path, Path] = {}
        self._stack, self._sends_contents = ExitStack(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def outcomes(self, assignments: Iterable[Assignment], workers: Workers) -> Iterator[tuple[Assignment, Outcome]]:
        """Results come as they are finished, and summaries in order."""
        suspects = []
        for assignment, outcome in self._attempts(assignments, workers):
            if outcome.has_killed_workers:
                suspects.append(assignment)
            else:
                yield assignment, outcome
        for assignment in suspects:  # Dask blames all the tasks that waited on a worker, so each gets a try alone
            yield from self._attempts([assignment], workers)

    def _attempts(self, assignments: Iterable[Assignment], workers: Workers) -> Iterator[tuple[Assignment, Outcome]]:
        pending: dict[Any, Order] = {}
        for assignment in assignments:
            result, plot = assignment.result, assignment.plot
            if self._digest and result and resuming.is_finished(self._digest, assignment.sources, result, plot):
                yield assignment, Outcome(is_skipped=True)
                continue
            yield from self._submit(self._order(assignment, workers), workers, pending)
            while len(pending) >= AHEAD * workers.count:
                yield from self._collect(workers, pending)
        while pending:
            yield from self._collect(workers, pending)

    def _order(self, assignment: Assignment, workers: Workers) -> Order:
        staging = {name: self._staging(Path(name).parent) for name in assignment.destinations}
        marks = {}
        if workers.is_remote:
            sources = {name: str(Path(file).absolute()) for name, file in assignment.sources.items()}
            assignment = replace(assignment, sources=sources)
            marks = {file: mark_of(file) for file in sources.values()}
        return Order(assignment, self._reading, self._digest, staging, marks)

    def _staging(self, parent: Path) -> Path:
        if parent not in self._folders:
            self._folders[parent] = self._stack.enter_context(staging_folder(parent))
        return self._folders[parent]

    def _submit(
        self, order: Order, workers: Workers, pending: dict[Any, Order]
    ) -> Iterator[tuple[Assignment, Outcome]]:
        sources, contents = order.assignment.sources.values(), None
        try:
            if self._sends_contents:
                contents = {file: files.read_bytes(Path(file)) for file in sources}
        except RingletError as failure:
            yield order.assignment, Outcome(failure=str(failure))
        else:
            pending[workers.submit(run_recording, replace(order, contents=contents))] = order

    def _collect(self, workers: Workers, pending: dict[Any, Order]) -> Iterator[tuple[Assignment, Outcome]]:
        oldest = next(iter(pending))
        future = workers.first_done(list(pending)) if pending[oldest].assignment.result else oldest
        try:
            outcome = workers.result(future)
        except TaskKillsWorkersError as failure:
            outcome = Outcome(failure=str(failure), has_killed_workers=True)
        order = pending.pop(future)
        if outcome is None:
            self._sends_contents = True
            later = {future: pending.pop(future) for future in list(pending)}
            yield from self._submit(order, workers, pending)
            pending |= later
        else:
            yield order.assignment, _committed(order, outcome)


def _committed(order: Order, outcome: Outcome) -> Outcome:
    for name, written in outcome.written.items():
        try:
            if isinstance(written, bytes):
                files.write_bytes(staged := order.staging[name] / "received", written)
                written = staged
            os.replace(written, name)
        except (OSError, RingletError) as failure:
            reason = failure.strerror if isinstance(failure, OSError) else failure
            return Outcome(outcome.notices, failure=f"cannot write {name}: {reason}; choose another place")
    return replace(outcome, written={})
