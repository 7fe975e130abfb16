"""What runs on the workers of a cluster."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from distributed import Reschedule

from ringlet.api.functions import Arrays, Function, LoadedFunction
from ringlet.api.program import Program
from ringlet.api.ranges import Shapes
from ringlet.cluster.messages import Executable, InputForm, ModelOutline, Question, SentProgram, Stage, Ticket
from ringlet.cluster.worker_cache import WorkerCache, cache_for
from ringlet.cluster.workers import IS_STOPPED
from ringlet.compiler.source import MAIN
from ringlet.errors import DecisiveInputsError, RingletError, blaming
from ringlet.formats import Input
from ringlet.model.code import PythonCode
from ringlet.pretrained.catalogue import NAMED
from ringlet.runtime.binary import Binary
from ringlet.runtime.types import Role
from ringlet.tools.model import OpenModel


def stage_task(ticket: Ticket, stage: Stage, *values: np.ndarray) -> Any:
    """Gives the stage's only output, or a tuple of them."""
    results = tuple(_run_stage(cache_for(ticket), stage, dict(zip(stage.inputs.values(), values))).values())
    return results[0] if len(results) == 1 else results


def model_task(ticket: Ticket, task: Callable[..., Any], *arguments: Any) -> Any:
    cache = cache_for(ticket)
    IS_STOPPED.set(cache.is_abandoned)
    try:
        return task(cache.ask(Question(), lambda outline: _model(cache, outline)), *arguments)
    except CancelledError:
        raise Reschedule from None  # in case it is wanted again by now


def _opened(executable: Executable | None) -> LoadedFunction | PythonCode | None:
    return (
        LoadedFunction(Binary(executable.contents), executable.function)
        if isinstance(executable, SentProgram)
        else executable
    )


def _run_stage(cache: WorkerCache, stage: Stage, values: Mapping[str, np.ndarray]) -> Arrays:
    arrays = {own: values[name] for own, name in stage.inputs.items()}
    with blaming(stage.label) if stage.label else nullcontext():
        executable = (
            cache.ask(Question(stage.subprogram, "ready_executable", (cache.machine,)), _opened)
            if stage.may_be_ready
            else None
        )
        if isinstance(executable, PythonCode):
            assert stage.call
            read, made = stage.call
            returned = dict(zip(made, executable.call([arrays[own] for own in read], made)))
            return {name: returned[name] for name in stage.outputs.values()}
        if executable is None:
            executable = _specialised(cache, stage.subprogram, arrays)
            arrays = {own: arrays[own] for own in executable.run_signature.with_role(Role.INPUT)}
        results = executable.run(arrays)
    return {name: results[own] for own, name in stage.outputs.items()}


def _specialised(cache: WorkerCache, subprogram: int, arrays: Arrays) -> Any:
    decisive: set[str] = set()
    while True:
        forms = tuple(
            InputForm(name, array.dtype.str, array.shape, array.tobytes() if name in decisive else None)
            for name, array in arrays.items()
        )
        try:
            return cache.ask(Question(subprogram, "plain_executable", (cache.machine, forms)), _opened)
        except DecisiveInputsError as refusal:
            if decisive.issuperset(refusal.names):
                raise
            decisive.update(refusal.names)


class _Stages(Function):
    """One call, all on this worker."""

    def __init__(self, cache: WorkerCache, outline: ModelOutline) -> None:
        self._cache, self._outline = cache, outline

    def run(self, inputs: Mapping[str, Any]) -> Arrays:
        values = self._outline.constants | dict(inputs)
        for stage in self._outline.stages or ():
            values |= _run_stage(self._cache, stage, values)
        return {name: values[name] for name in self._outline.outputs}

    @property
    def is_streamed(self) -> bool:
        return False

    def streaming(self) -> NoReturn:
        raise RingletError("the model was not sent as a stream")

    def plain(self, shapes: Shapes) -> NoReturn:
        raise RingletError("the model was sent in stages, and not as one call")

    def describe(self) -> NoReturn:
        raise RingletError("the model was sent in stages, which its outline describes")


@dataclass(frozen=True, kw_only=True)
class _SentModel(OpenModel):
    """Its outline says what the client's model had to work out."""

    outline: ModelOutline

    @cached_property
    def inputs(self) -> dict[str, Input]:
        return self.outline.inputs

    @cached_property
    def output_names(self) -> list[str]:
        return self.outline.outputs


def _model(cache: WorkerCache, outline: ModelOutline) -> OpenModel:
    streams = outline.stages is None
    function: Function = (
        cache.ask(Question(0, "stream_executable", (cache.machine,)), _opened) if streams else _Stages(cache, outline)
    )
    program = Program({MAIN: function})
    path = Path(outline.label)
    known = NAMED.get(outline.pretrained or "")
    return _SentModel(outline.label, path, path, program, {}, streams, outline.rate, known, outline=outline)
