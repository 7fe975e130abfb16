"""The client's side of a sub-program: it makes the code that a worker asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ringlet.api.functions import LoadedFunction
from ringlet.api.job import Job
from ringlet.cluster.messages import Executable, InputForm, Machine, SentProgram
from ringlet.compiler.model_source import ModelSource
from ringlet.compiler.source import MAIN
from ringlet.model.code import PythonCode, code_for
from ringlet.native import targets
from ringlet.options import CPU


class LoadedSubprogram:
    def __init__(self, function: LoadedFunction, name: str) -> None:
        self._binary, self._name = function.binary, name

    def ready_executable(self, _: Machine) -> Executable:
        return SentProgram(self._binary.contents(), self._name)

    stream_executable = ready_executable


@dataclass(frozen=True)
class CompiledSubprogram:
    """Code comes from the disk cache, so it is compiled for the first worker of each kind and for no other."""

    job: Job
    exact_types: frozenset[str] = frozenset()  # the inputs that must keep the type which their producer gave them

    def ready_executable(self, machine: Machine) -> Executable | None:
        """None where the code depends on the shapes."""
        code = code_for(self.job.source.operations[0], machine.accelerators)
        return code if isinstance(code, PythonCode) else None

    def stream_executable(self, machine: Machine) -> Executable:
        return SentProgram(self._job_for(machine, {}).stream_binary().contents(), MAIN)

    def plain_executable(self, machine: Machine, forms: Sequence[InputForm]) -> Executable:
        job = self._job_for(
            machine, {form.name: np.dtype(form.dtype) for form in forms if form.name in self.exact_types}
        )
        for form in forms:
            job.interface.check_given_shape(form.name, form.shape)
        values = {form.name: form.value() for form in forms if form.contents is not None}
        shapes = {form.name: form.shape for form in forms}
        return SentProgram(job.call_binary(shapes, values).contents(), MAIN)

    def _job_for(self, machine: Machine, types: Mapping[str, np.dtype]) -> Job:
        options, source = self.job.options, self.job.source
        devices = tuple(name for name in options.execution.devices if name in (CPU, *machine.accelerators))
        options = replace(options, execution=replace(options.execution, devices=devices or (CPU,)))
        built_for = (targets.TARGETS[machine.target],) if options.target == "native" else targets.named(options.target)
        if not any(map(targets.runs_here, built_for)):
            built_for = (*built_for, targets.native())  # the cache checks a program by opening it
        if types and isinstance(source, ModelSource):
            source = ModelSource(source.operations, input_types=types)
        return Job(source, options, built_for)
