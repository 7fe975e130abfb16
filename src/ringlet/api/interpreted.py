"""Runs a plan that calls Python. The operations between the Python ones are compiled together."""

from __future__ import annotations

import contextvars
import graphlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ringlet.api import descriptions
from ringlet.api.descriptions import Descriptions
from ringlet.api.functions import Arrays, CompiledFunction, Function
from ringlet.api.job import Job
from ringlet.api.ranges import Shapes
from ringlet.compiler.model_source import ModelSource
from ringlet.errors import CallsPythonError, NoPlanError, blaming
from ringlet.model.code import CALLS_PYTHON, calls_python, code_for, numbers
from ringlet.model.operation import Operation
from ringlet.plan.planner import with_single_producers
from ringlet.runtime.binary import Binary, Signature
from ringlet.runtime.tensors import check_names, require_names

_NO_STREAM: dict[str, Any] = dict.fromkeys(("time", "hop", "window", "states", "mode", "max_length"))


def function_for(job: Job) -> CompiledFunction | InterpretedFunction:
    """A stream is planned without Python wherever it can be. Nothing is compiled yet."""
    if not isinstance(job.source, ModelSource):
        return CompiledFunction(job)
    operations = job.interface.plan(job.interface.outputs).operations
    if not any(calls_python(operation, job.options.execution.accelerators) for operation in operations):
        return CompiledFunction(job)
    interpreted = InterpretedFunction(job)
    return interpreted.without_python() if job.options.asks_for_stream else interpreted


def planned_operations(job: Job) -> list[Operation]:
    interface = job.interface
    operations = interface.plan(interface.outputs).operations
    return with_single_producers(operations, [*interface.offered, *job.options.constants])


def part_job(
    job: Job, operations: Sequence[Operation], inputs: Sequence[str], outputs: Sequence[str], constants: dict[str, Any]
) -> Job:
    """One call of some of a plan's operations, with the options of the whole."""
    ends: dict[str, Any] = {"inputs": tuple(inputs), "outputs": tuple(outputs), "shapes": {}, "constants": constants}
    execution = replace(job.options.execution, group=1)
    return Job(ModelSource(operations), replace(job.options, **ends, **_NO_STREAM, eager=False, execution=execution))


@dataclass(frozen=True, eq=False)
class _Stage:
    """One Python operation, or native ones that are compiled together."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    run: Callable[[Arrays], Arrays]


class InterpretedFunction(Function):
    job: Job

    def __init__(self, job: Job) -> None:
        self.job, self._accelerators = job, job.options.execution.accelerators
        operations = planned_operations(job)
        in_python = [operation for operation in operations if calls_python(operation, self._accelerators)]
        self.python_operation = in_python[0].name
        stages = [*map(self._python_stage, in_python), *self._native_stages(operations)]
        producers = {name: stage for stage in stages for name in stage.outputs}
        self._waits_for = {stage: [producers[name] for name in stage.inputs if name in producers] for stage in stages}

    def __reduce__(self) -> tuple[Any, ...]:
        return InterpretedFunction, (self.job,)

    def _python_stage(self, operation: Operation) -> _Stage:
        code: Any = code_for(operation, self._accelerators)

        def run(values: Arrays) -> Arrays:
            with blaming(f"operation {operation.name!r}"):
                returned = code.call([values[name] for name in operation.inputs], operation.outputs)
            return dict(zip(operation.outputs, returned))

        return _Stage(operation.inputs, operation.outputs, run)

    def _native_stages(self, operations: Sequence[Operation]) -> list[_Stage]:
        """Native operations share a stage if their inputs have passed through equally many Python ones."""
        depths: dict[str, int] = {}
        groups: dict[int, list[Operation]] = defaultdict(list)
        for operation in operations:
            depth = max((depths.get(name, 0) for name in operation.inputs), default=0)
            is_python = calls_python(operation, self._accelerators)
            depths |= dict.fromkeys(operation.outputs, depth + is_python)
            if not is_python:
                groups[depth].append(operation)
        return [self._native_stage(group, operations) for group in groups.values()]

    def _native_stage(self, group: Sequence[Operation], operations: Sequence[Operation]) -> _Stage:
        made = dict.fromkeys(name for operation in group for name in operation.outputs)
        read = dict.fromkeys(name for operation in group for name in operation.inputs if name not in made)
        needed = set(self.job.interface.outputs).union(
            *(operation.inputs for operation in set(operations).difference(group))
        )
        constants = {name: value for name, value in self.job.options.constants.items() if name in read}
        inputs = [name for name in read if name not in constants]
        outputs = [name for name in made if name in needed]
        return _Stage(inputs, outputs, CompiledFunction(part_job(self.job, group, inputs, outputs, constants)).run)

    def run(self, inputs: Mapping[str, Any]) -> Arrays:
        interface = self.job.interface
        check_names(inputs, interface.offered, "input")
        require_names(inputs, interface.inputs)
        values = {name: numbers(name, value) for name, value in (self.job.options.constants | dict(inputs)).items()}
        order = graphlib.TopologicalSorter(self._waits_for)
        if self.job.options.execution.threads > 1:
            self._run_side_by_side(order, values)
        else:
            for stage in order.static_order():
                values |= stage.run({name: values[name] for name in stage.inputs})
        return {name: values[name] for name in interface.outputs}

    def _run_side_by_side(self, order: graphlib.TopologicalSorter[_Stage], values: Arrays) -> None:
        executor = futures.ThreadPoolExecutor(self.job.options.execution.threads, "ringlet")
        running: dict[futures.Future[Arrays], _Stage] = {}
        order.prepare()
        try:
            while order.is_active():
                for stage in order.get_ready():
                    arguments = {name: values[name] for name in stage.inputs}
                    running[executor.submit(contextvars.copy_context().run, stage.run, arguments)] = stage
                for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    values |= future.result()
                    order.done(running.pop(future))
        finally:
            executor.shutdown(cancel_futures=True)

    @cached_property
    def _native(self) -> CompiledFunction | None:
        """The cheapest plan that can be streamed and saved, if there is one."""
        job = Job(ModelSource(self.job.source.operations, allows_python=False), self.job.options)
        try:
            job.interface.plan(job.interface.outputs)
        except NoPlanError:
            return None
        return CompiledFunction(job)

    def without_python(self) -> CompiledFunction | InterpretedFunction:
        return self._native or self

    def native(self) -> CompiledFunction:
        if self._native is None:
            raise CallsPythonError(f"operation {self.python_operation!r} {CALLS_PYTHON}")
        return self._native

    @property
    def is_streamed(self) -> bool:
        return False

    def plain(self, shapes: Shapes) -> tuple[Binary, Signature]:
        return self.native().plain(shapes)

    def describe(self) -> Descriptions:
        return descriptions.of_interface(self.job.interface, is_network=False)

    def streaming(self) -> tuple[Binary, Signature]:
        return self.native().streaming()
