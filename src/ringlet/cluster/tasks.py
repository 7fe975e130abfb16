"""What runs on the workers of a cluster."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from distributed import Reschedule

from ringlet.api.functions import Arrays, Function, LoadedFunction
from ringlet.api.job import MAIN
from ringlet.api.program import Program
from ringlet.cluster.messages import Code, Description, Form, ProgramFile, Question, Step, Ticket
from ringlet.cluster.shelf import Shelf, is_abandoned, shelf_for
from ringlet.cluster.workers import IS_STOPPED
from ringlet.errors import DecisiveInputsError, RingletError, blaming
from ringlet.model.code import PythonCode
from ringlet.pretrained.catalogue import NAMED
from ringlet.runtime.binary import Binary
from ringlet.tools.model import OpenModel


def step_task(ticket: Ticket, step: Step, *values: np.ndarray) -> Any:
    """Gives the step's only output, or a tuple of them."""
    results = tuple(_run_step(shelf_for(ticket), step, dict(zip(step.inputs.values(), values))).values())
    return results[0] if len(results) == 1 else results


def model_task(ticket: Ticket, task: Callable[..., Any], *arguments: Any) -> Any:
    shelf = shelf_for(ticket)
    IS_STOPPED.set(is_abandoned)
    try:
        return task(shelf.ask(Question(), lambda description: _model(shelf, description)), *arguments)
    except CancelledError:
        raise Reschedule from None  # in case it is wanted again by now


def _opened(code: Code | None) -> LoadedFunction | PythonCode | None:
    return LoadedFunction(Binary(code.contents), code.function) if isinstance(code, ProgramFile) else code


def _run_step(shelf: Shelf, step: Step, values: Mapping[str, np.ndarray]) -> Arrays:
    arrays = {own: values[name] for own, name in step.inputs.items()}
    with blaming(step.label) if step.label else nullcontext():
        code = shelf.ask(Question(step.unit, "ready_code", (shelf.machine,)), _opened) if step.may_be_ready else None
        if isinstance(code, PythonCode):
            assert step.call
            read, made = step.call
            returned = dict(zip(made, code.call([arrays[own] for own in read], made)))
            return {name: returned[name] for name in step.outputs.values()}
        if code is None:
            code = _specialised(shelf, step.unit, arrays)
            arrays = {own: arrays[own] for own in code.plain.inputs}
        results = code.run(arrays)
    return {name: results[own] for own, name in step.outputs.items()}


def _specialised(shelf: Shelf, unit: int, arrays: Arrays) -> Any:
    decisive: set[str] = set()
    while True:
        forms = tuple(
            Form(name, each.dtype.str, each.shape, each.tobytes() if name in decisive else None)
            for name, each in arrays.items()
        )
        try:
            return shelf.ask(Question(unit, "plain_code", (shelf.machine, forms)), _opened)
        except DecisiveInputsError as refusal:
            if decisive.issuperset(refusal.names):
                raise
            decisive.update(refusal.names)


class _Steps:
    """One call, all on this worker."""

    def __init__(self, shelf: Shelf, description: Description) -> None:
        self._shelf, self._description = shelf, description

    def run(self, inputs: Mapping[str, Any]) -> Arrays:
        values = self._description.constants | dict(inputs)
        for step in self._description.steps or ():
            values |= _run_step(self._shelf, step, values)
        return {name: values[name] for name in self._description.outputs}

    def streaming(self) -> NoReturn:
        raise RingletError("the model was not sent as a stream")


def _model(shelf: Shelf, described: Description) -> OpenModel:
    streams, place = described.steps is None, Path(described.label)
    function: Function = (
        shelf.ask(Question(0, "stream_code", (shelf.machine,)), _opened) if streams else _Steps(shelf, described)
    )
    known = NAMED.get(described.pretrained or "")
    model = OpenModel(described.label, place, place, Program({MAIN: function}), {}, streams, described.rate, known)
    vars(model).update(inputs=described.inputs, output_names=described.outputs)  # which it would have to work out
    return model
