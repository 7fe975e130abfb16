"""What `ringlet.cluster` offers."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ringlet.api.program import Program, rate_of, without_python
from ringlet.cluster.batch import Batch
from ringlet.cluster.cutting import joined, refusal_to_cut
from ringlet.cluster.spreading import Spread, workers_for
from ringlet.errors import RingletError
from ringlet.formats import ReadOptions
from ringlet.pretrained.named import chosen_rate
from ringlet.runtime.tensors import check_names, require_names
from ringlet.runtime.types import Role
from ringlet.tools.assignments import assignments_for, with_destinations
from ringlet.tools.model import OpenModel
from ringlet.tools.opening import Request
from ringlet.tools.sources import with_forms_of_files
from ringlet.tools.streaming import stream_if_audio

_LOG = logging.getLogger("ringlet")


def run(program: Program, inputs: Mapping[str, Any], client: Any) -> dict[str, np.ndarray]:
    """What `program.run(inputs)` gives, with the plan's operations spread over the cluster of a Dask client."""
    model = _opened(program)
    if client is None:
        raise RingletError("a plan is spread only over a cluster; pass a dask.distributed.Client, or use `program.run`")
    return Spread(model, client).run(inputs)


def stream(
    program: Program, inputs: Mapping[str, Any], client: Any = None, *, initial_states: Mapping[str, Any] | None = None
) -> dict[str, np.ndarray]:
    """What one `push` of these whole signals and a `flush` give, joined, from pieces that are streamed apart.

    With no client the pieces go to this machine's cores. A recurrent model is refused.
    """
    model = _opened(program)
    model = replace(model, program=without_python(program), streams=True)
    if refusal := refusal_to_cut(model):
        raise RingletError(f"{refusal}; use `program.stream`, or spread separate recordings with `run_files`")
    names = list(model.signature.with_role(Role.INPUT, Role.CONTROL))
    check_names(inputs, names, "input")
    require_names(inputs, names)
    with Spread(model, client).stream({} if initial_states is None else initial_states) as pieces:
        parts = [pieces.push(inputs), pieces.flush()]
    return joined(model.signature.by_name(Role.OUTPUT), parts)


def run_files(
    program: Program,
    files: Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    client: Any = None,
    *,
    rate: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> dict[str, Path | RingletError]:
    """What `ringlet run MODEL FILES... -o FOLDER/` does. Gives, by file, its result's path or why it failed.

    With no client the files go to this machine's cores. `progress` is told how many are done, and of how many.
    """
    model = _opened(program)
    try:
        arguments = list(dict.fromkeys(map(os.fsdecode, [files] if isinstance(files, str | os.PathLike) else files)))
        place = os.path.join(os.fsdecode(folder) or ".", "")
    except TypeError:
        raise RingletError("run_files takes a list of the paths of files, and the path of a folder") from None
    if rate is not None and not (isinstance(rate, int) and rate > 0):
        raise RingletError(f"`rate` must be a positive whole number of hertz, not {rate!r:.80}")
    if not arguments:
        return {}
    model = with_forms_of_files(replace(model, rate=chosen_rate(rate, model.rate)), arguments)
    model = stream_if_audio(model, Request(model.label), arguments, _LOG.info)
    assignments = assignments_for(model, arguments)
    if any("-" in assignment.sources.values() for assignment in assignments):
        raise RingletError("run_files does not read standard input; give files")
    assignments = with_destinations(model, assignments, place, None)
    results: dict[str, Path | RingletError] = {
        assignment.label: Path(str(assignment.result)) for assignment in assignments
    }
    with Batch(model, ReadOptions()) as batch, workers_for(model, client) as workers:
        for done, (assignment, outcome) in enumerate(batch.outcomes(assignments, workers), 1):
            for notice in outcome.notices:
                _LOG.warning("%s", notice)
            if outcome.failure:
                results[assignment.label] = RingletError(outcome.failure)
            if progress:
                progress(done, len(assignments))
    return results


def _opened(program: Program) -> OpenModel:
    if not isinstance(program, Program):
        raise RingletError(f"pass what `ringlet.compile` or `ringlet.load` gave, not {type(program).__name__}")
    streams = program.implementation.is_streamed
    return OpenModel("the model", Path(), Path(), program, {}, streams, rate_of(program), None)
