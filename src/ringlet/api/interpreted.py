"""Runs a plan that calls Python. The operations between the Python ones are compiled together."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from ringlet.api.functions import CompiledFunction
from ringlet.api.job import Job
from ringlet.api.origins import ModelOrigin
from ringlet.errors import RingletError, blaming
from ringlet.model.code import CALLS_PYTHON, PythonCode, code_for, numbers
from ringlet.model.operation import Operation
from ringlet.runtime.tensors import check_names, require_names


def _calls_python(job: Job, operation: Operation) -> bool:
    return isinstance(code_for(operation, job.options.execution.accelerators), PythonCode)


def calls_python(job: Job) -> bool:
    if not isinstance(job.origin, ModelOrigin):
        return False
    return any(map(functools.partial(_calls_python, job), job.interface.plan(job.interface.outputs).operations))


class InterpretedFunction:
    def __init__(self, job: Job) -> None:
        self.job, interface, is_in_python = job, job.interface, functools.partial(_calls_python, job)
        operations = interface.plan(interface.outputs).operations
        self.first_in_python = next(filter(is_in_python, operations))
        last_reads = {name: number for number, operation in enumerate(operations) for name in operation.inputs}
        last_reads |= dict.fromkeys(interface.outputs, len(operations))
        self._stages: list[Operation | CompiledFunction] = []
        known, done = {*interface.offered, *job.options.constants}, 0
        for is_python, run in itertools.groupby(operations, is_in_python):
            group = list(run)
            done += len(group)
            made = [name for operation in group for name in operation.outputs if name not in known]
            wanted = tuple(dict.fromkeys(name for name in made if last_reads.get(name, -1) >= done))
            self._stages += group if is_python else [self._native(group, known, wanted)]
            known.update(made)
        if job.options.asks_for_stream:
            self.streaming()

    def _native(self, group: list[Operation], known: set[str], wanted: tuple[str, ...]) -> CompiledFunction:
        options = self.job.options
        read = dict.fromkeys(name for operation in group for name in operation.inputs if name in known)
        constants = {name: value for name, value in options.constants.items() if name in read}
        inputs = tuple(name for name in read if name not in constants)
        return CompiledFunction(
            Job(ModelOrigin(group), replace(options, inputs=inputs, outputs=wanted, shapes={}, constants=constants))
        )

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        interface = self.job.interface
        check_names(inputs, interface.offered, "input")
        require_names(inputs, interface.inputs)
        values = {name: numbers(name, value) for name, value in (self.job.options.constants | dict(inputs)).items()}
        for stage in self._stages:
            if isinstance(stage, CompiledFunction):
                results = stage.run({name: values[name] for name in stage.job.options.inputs or ()})
            else:
                with blaming(f"operation {stage.name!r}"):
                    code: Any = code_for(stage, self.job.options.execution.accelerators)
                    returned = code.call([values[name] for name in stage.inputs], stage.outputs)
                results = dict(zip(stage.outputs, returned))
            for name, value in results.items():
                values.setdefault(name, value)
        return {name: values[name] for name in interface.outputs}

    def streaming(self) -> NoReturn:
        raise RingletError(f"operation {self.first_in_python.name!r} {CALLS_PYTHON}")
