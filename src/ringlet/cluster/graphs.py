"""Runs one call of a program as a Dask graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ringlet.api.functions import LoadedFunction
from ringlet.api.program import Program
from ringlet.cluster.division import Division
from ringlet.cluster.session import Session, Submission
from ringlet.cluster.tasks import stage_task
from ringlet.model.code import numbers
from ringlet.runtime.tensors import as_array, check_names, require_names
from ringlet.runtime.types import Role


def run_graph(program: Program, inputs: Mapping[str, Any], client: Any) -> dict[str, np.ndarray]:
    arrays, outputs = _checked(program, inputs)
    division = Division(program, arrays)
    arrays |= division.constants
    computed = {name for stage, _ in division.stages for name in stage.outputs.values()}
    made = [name for name in outputs if name in computed]
    with Session(client, division) as session:
        graph = session.begin(lambda submission: _submit(session, submission, division, arrays, made))
        arrays |= zip(made, session.results(graph))
    return {name: np.require(arrays[name], requirements="W") for name in outputs}


def _submit(
    session: Session, submission: Submission, division: Division, arrays: Mapping[str, np.ndarray], outputs: list[str]
) -> list[Any]:
    """Gives the futures of the outputs alone, so that Dask frees every other value after its last use."""
    uses = Counter(name for stage, _ in division.stages for name in stage.inputs.values())
    # An input that one stage reads travels with that stage. Any other is sent once, and passed on among the workers.
    values = {name: array if uses[name] < 2 else session.item((array,), 0) for name, array in arrays.items()}
    for stage, needs in division.stages:
        future = session.call(
            submission,
            f"stage_{stage.subprogram}",
            stage_task,
            [stage],
            [values[name] for name in stage.inputs.values()],
            needs,
        )
        for index, name in enumerate(stage.outputs.values()):
            values[name] = future if len(stage.outputs) == 1 else session.item(future, index)
    return [values[name] for name in outputs]


def _checked(program: Program, inputs: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], list[str]]:
    """The inputs as the program would take them here, and the names of its outputs."""
    if (job := program.implementation.job) is None:
        assert isinstance(program.implementation, LoadedFunction)
        signature = program.implementation.run_signature
        arguments = signature.by_name(Role.INPUT, Role.CONTROL)
        check_names(inputs, list(arguments), "input")
        require_names(inputs, list(arguments))
        arrays = {name: as_array(name, inputs[name], argument.dtype) for name, argument in arguments.items()}
        return arrays, list(signature.by_name(Role.OUTPUT))
    interface = job.interface
    check_names(inputs, interface.offered, "input")
    require_names(inputs, interface.inputs)
    if program.implementation.python_operation:
        return {name: numbers(name, inputs[name]) for name in interface.inputs}, interface.outputs
    return interface.converted(inputs), interface.outputs
