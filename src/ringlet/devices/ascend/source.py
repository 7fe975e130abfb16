"""Writes the steps of a unit's tasks as C."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ringlet.codegen.addresses import offset_text
from ringlet.codegen.c_text import c_array, c_fields, c_index, c_list, c_string
from ringlet.devices.ascend.calls import Calls, OperatorCall
from ringlet.devices.ascend.steps import Attempt, Branch, Repeat, Step, steps_of
from ringlet.devices.ascend.views import Operand, Temporary
from ringlet.devices.plugin import Unit
from ringlet.kernels.index import Index

_PARAMETERS = "ascend_queue *queue, const ringlet_launch *call, ringlet_error *error"


class SourceWriter:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._names = {unit.procedure.phase: "call->phase", unit.procedure.step: "call->step"}
        self._pool_bytes = 0
        self._attempt_count = 0

    def source(self) -> str:
        parts = ['#include "ascend.h"\n#include "support.h"']
        for number, task in self._unit.tasks.items():
            lines = [*self._block(steps_of(task, self._unit.placements)), "    return true;"]
            parts.append("\n".join([f"static bool task{number}({_PARAMETERS}) {{", *lines, "}"]))
        tasks = [
            f"\n    [{number}] = {{task{number}, {c_string(task.origin)}}}" for number, task in self._unit.tasks.items()
        ]
        code = c_fields(
            pool_bytes=self._pool_bytes, attempt_count=self._attempt_count, tasks=c_array("ascend_task", tasks)
        )
        return "\n\n".join([*parts, f"const ascend_code {self._unit.name} = {code};\n"])

    def _block(self, steps: Sequence[Step]) -> list[str]:
        return [f"    {line}" for step in steps for line in self._lines(step)]

    def _lines(self, step: Step) -> Iterator[str]:
        if isinstance(step, Calls):
            yield from self._calls_lines(step)
        elif isinstance(step, Attempt):
            attempt = self._attempt_count
            self._attempt_count += 1
            yield f"if (!ascend_was_refused(queue, {attempt})) do {{"
            yield from (f"    {line}" for line in self._calls_lines(step.preferred, attempt))
            yield "} while (0);"
            yield from (f"if (ascend_was_refused(queue, {attempt})) {{", *self._block([step.fallback]), "}")
        elif isinstance(step, Repeat):
            name = self._names.setdefault(step.variable, f"loop{len(self._names)}")
            yield f"for (i64 {name} = 0; {name} < {step.variable.extent}; {name}++) {{"
            yield from (*self._block(step.steps), "}")
        elif isinstance(step, Branch):
            tests = [test if isinstance(test, str) else f"{self._index(test)} >= 0" for test in step.tests]
            yield from (f"if ({' && '.join(tests)}) {{", *self._block(step.inside))
            yield from ("} else {", *self._block(step.outside), "}") if step.outside else ("}",)

    def _index(self, index: Index) -> str:
        return c_index(index, self._names.__getitem__)

    def _calls_lines(self, calls: Calls, attempt: int | None = None) -> Iterator[str]:
        self._pool_bytes = max(self._pool_bytes, calls.pool_bytes)
        for call in calls.made:
            may_be_refused = attempt is not None and call.operator == "Convolution"
            yield f"ASCEND_TRY({attempt}, {call.operator}," if may_be_refused else f"ASCEND_RUN({call.operator},"
            yield from self._argument_lines(call)

    def _argument_lines(self, call: OperatorCall) -> Iterator[str]:
        yield from (f"    .inputs[{number}] = {self._view(each)}," for number, each in enumerate(call.inputs))
        yield from (f"    .{name} = {value}," for name, value in call.settings.items())
        yield f"    .output = {self._view(call.output)});"

    def _view(self, operand: Operand) -> str:
        source, unit = operand.view.source, self._unit
        if isinstance(source, Temporary):
            base, start = "ascend_pool(queue)", str(source.offset)
        elif isinstance(source, np.ndarray):
            base, start = "call->weights", str(unit.weights.add(source))
        else:
            base, start = "call->memory", offset_text(source, unit.placements[source], unit.procedure)
        offset = self._index(operand.view.offset)
        return c_list([base, start, offset, len(operand.axes), c_list(operand.shape), c_list(operand.strides)])
