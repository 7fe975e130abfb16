"""Divides a program into stages, and says which workers can take each."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from ringlet.api.functions import LoadedFunction
from ringlet.api.interpreted import part_job, planned_operations
from ringlet.api.program import Program
from ringlet.cluster.grouping import Groups, estimate_work, group_for_sending
from ringlet.cluster.messages import Need, Stage
from ringlet.cluster.subprograms import CompiledSubprogram, LoadedSubprogram
from ringlet.compiler.model_source import ModelSource
from ringlet.kernels.expression import Tensor
from ringlet.model.code import PythonCode, calls_python, numbers
from ringlet.model.operation import Operation
from ringlet.options import CPU, Execution
from ringlet.runtime.types import Role

Needs = dict[Need, str]  # each with who has it


class Division:
    """With `inputs` the stages are sized for separate workers. Without, they are as few as can be, for one worker."""

    def __init__(self, program: Program, inputs: Mapping[str, np.ndarray] | None = None, streams: bool = False) -> None:
        self.subprograms: list[LoadedSubprogram | CompiledSubprogram] = []
        self.stages: list[tuple[Stage, Needs]] = []
        self.constants: dict[str, np.ndarray] = {}  # those that are not compiled in
        self._numbers: dict[Hashable, int] = {}
        function, job = program.implementation, program.implementation.job
        if job is None:
            assert isinstance(function, LoadedFunction)
            self._add_loaded(function, program.functions[0], streams)
            return
        self._job, self._execution = job, job.options.execution
        self.accelerators = self._execution.accelerators
        if not isinstance(job.source, ModelSource):
            is_free = CPU in self._execution.devices
            self._add_whole({} if is_free else {self.accelerators: "the model"}, streams)
            return
        operations = planned_operations(job)
        groups = self._groups(operations, inputs)
        if streams or (len(groups) == 1 and not self._may_call_python(operations[0])):
            self._add_whole(self._needs(operations, streams), streams)
        else:
            self._add_groups(operations, groups)

    @property
    def needs(self) -> Needs:
        return {need: who for _, needs in reversed(self.stages) for need, who in needs.items()}

    def _add_loaded(self, function: LoadedFunction, name: str, streams: bool) -> None:
        signature = function.streaming()[1] if streams else function.run_signature
        devices = function.binary.report_of(signature)["devices"]
        self.accelerators = tuple(device for device in devices if device != CPU)
        read, made = signature.with_role(Role.INPUT, Role.CONTROL), signature.with_role(Role.OUTPUT)
        self.subprograms.append(LoadedSubprogram(function, name))
        stage = Stage(0, "", dict(zip(read, read)), dict(zip(made, made)), may_be_ready=True)
        self.stages.append((stage, {(device,): "the program" for device in self.accelerators}))

    def _add_whole(self, needs: Needs, streams: bool) -> None:
        read, made = ([], []) if streams else (self._job.interface.inputs, self._job.interface.outputs)
        self.subprograms.append(CompiledSubprogram(self._job))
        self.stages.append((Stage(0, "", dict(zip(read, read)), dict(zip(made, made)), may_be_ready=False), needs))

    def _may_call_python(self, operation: Operation) -> bool:
        return any(isinstance(operation.code.get(name), PythonCode) for name in (*self.accelerators, CPU))

    def _needs(self, operations: Sequence[Operation], streams: bool = False) -> Needs:
        needs = (
            (_need(operation, self._execution, streams), f"operation {operation.name!r}")
            for operation in reversed(operations)
        )
        return {need: who for need, who in needs if need}

    def _groups(self, operations: Sequence[Operation], inputs: Mapping[str, np.ndarray] | None) -> Groups:
        def kind_of(operation: Operation) -> Hashable:
            if self._may_call_python(operation):
                return operation
            return None if inputs is None else _need(operation, self._execution, streams=False)

        if inputs is None:
            return [list(group) for _, group in itertools.groupby(operations, kind_of)]
        interface = self._job.interface
        given = {
            name: Tensor(name, interface.source.declaration(name).dtype, array.shape) for name, array in inputs.items()
        }
        native = {name for operation in operations if not self._may_call_python(operation) for name in operation.inputs}
        given |= {
            name: interface.constant(name, value)
            for name, value in interface.options.constants.items()
            if name in native
        }
        return group_for_sending(operations, estimate_work(operations, given, self.accelerators), kind_of)

    def _add_groups(self, operations: Sequence[Operation], groups: Groups) -> None:
        def in_python(operation: Operation) -> bool:
            return calls_python(operation, self.accelerators)

        # On one machine each run of native operations is one program, inside which no value is converted.
        runs = [(is_python, list(run)) for is_python, run in itertools.groupby(operations, in_python)]
        run_of = {operation: number for number, (_, run) in enumerate(runs) for operation in run}
        made_in = {
            name: run_of[operation]
            for operation in operations
            if not in_python(operation)
            for name in operation.outputs
        }
        made_in |= dict.fromkeys(self._job.interface.offered if len(runs) == 1 and not runs[0][0] else (), 0)
        outputs, constants = self._job.interface.outputs, self._job.options.constants
        last_reads = {
            name: number for number, group in enumerate(groups) for operation in group for name in operation.inputs
        }
        last_reads |= dict.fromkeys(outputs, len(groups))
        for number, group in enumerate(groups):
            exact = {name for operation in group for name in operation.inputs if made_in.get(name) == run_of[operation]}
            wanted = [name for operation in group for name in operation.outputs if last_reads.get(name, -1) > number]
            self.stages.append((self._stage(group, wanted, exact), self._needs(group)))
        passed = {*outputs, *(name for stage, _ in self.stages for name in stage.inputs.values())}
        self.constants = {name: numbers(name, value) for name, value in constants.items() if name in passed}

    def _stage(self, group: Sequence[Operation], wanted: Sequence[str], exact: set[str]) -> Stage:
        """Names are taken out, so that those which differ in nothing else share one program."""
        options, is_python = self._job.options, self._may_call_python(group[0])
        variables = dict.fromkeys(name for operation in group for name in (*operation.inputs, *operation.outputs))
        own = {name: f"variable {number}" for number, name in enumerate(variables, 1)}
        made = {name for operation in group for name in operation.outputs}
        fixed = [] if is_python else [name for name in variables if name in options.constants]
        read = [name for name in variables if name not in made and name not in fixed]
        operations = [
            Operation(
                f"number {number}",
                tuple(map(own.__getitem__, operation.inputs)),
                tuple(map(own.__getitem__, operation.outputs)),
                0.0,
                operation.code,
            )
            for number, operation in enumerate(group, 1)
        ]
        inputs, outputs = ({own[name]: name for name in side} for side in (read, wanted))
        constants = {own[name]: options.constants[name] for name in fixed}
        job = part_job(self._job, operations, list(inputs), list(outputs), constants)
        subprogram = CompiledSubprogram(job, frozenset(own[name] for name in read if name in exact))
        codes = tuple(group[0].code.values()) if is_python else ()  # Python has no digest
        key = job.source.digest, job.options.digest, subprogram.exact_types, codes
        if self._numbers.setdefault(key, len(self.subprograms)) == len(self.subprograms):
            self.subprograms.append(subprogram)
        names = ", ".join(repr(operation.name) for operation in group[:8]) + ", ..." * (len(group) > 8)
        label = f"operation{'s' * (len(group) > 1)} {names}"
        call = (operations[0].inputs, group[0].outputs) if is_python else None
        return Stage(self._numbers[key], label, inputs, outputs, is_python, call)


def _need(operation: Operation, execution: Execution, streams: bool) -> Need:
    """Empty if any worker will do. Where `devices` leaves the CPU out, that is no stand-in for an accelerator."""
    own = tuple(name for name in execution.accelerators if name in operation.code)
    code = operation.code.get(CPU)
    if code is None or (own and streams and isinstance(code, PythonCode)):
        return own
    if CPU in execution.devices:
        return ()
    return own if own or isinstance(code, PythonCode) else execution.accelerators
