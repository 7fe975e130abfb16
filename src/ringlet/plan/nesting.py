"""Makes a whole model an operation of another. Its alternatives stay, so the outer plan still chooses among them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ringlet.errors import RingletError
from ringlet.model.operation import Operation
from ringlet.plan.planner import plan, runnable


class NestedModel:
    """What a model offers between some of its variables."""

    def __init__(self, operations: Sequence[Operation], inputs: Sequence[str], outputs: Sequence[str]) -> None:
        if both := set(inputs).intersection(outputs):
            raise RingletError(f"the model's {min(both)!r} is both an input and an output; connect it once")
        named = {name for operation in operations for name in (*operation.inputs, *operation.outputs)}
        if unknown := [name for name in (*inputs, *outputs) if name not in named]:
            raise RingletError(f"the model has no variable {unknown[0]!r}; check the keys of `inputs` and `outputs`")
        self._inputs, self._outputs = inputs, outputs
        self.cost = plan(operations, inputs, outputs).cost
        self._operations = _leading_to(outputs, inputs, runnable(operations, inputs))

    def parts(self, whole: Operation) -> list[Operation]:
        """The operations that stand for `whole`. Their names and those of the inner variables start with its own."""
        outer = dict(zip([*self._inputs, *self._outputs], [*whole.inputs, *whole.outputs]))
        # A given variable is never replaced, so what the model computes of its own inputs goes nowhere.
        computed = {name: variable for name, variable in outer.items() if name not in self._inputs}

        def renamed(names: Sequence[str], connected: Mapping[str, str]) -> tuple[str, ...]:
            return tuple(connected.get(name, f"{whole.name}/{name}") for name in names)

        def cost(operation: Operation) -> float:
            return operation.cost * whole.cost / self.cost if self.cost else operation.cost + whole.cost

        return [
            replace(
                operation,
                name=f"{whole.name}/{operation.name}",
                inputs=renamed(operation.inputs, outer),
                outputs=renamed(operation.outputs, computed),
                cost=cost(operation),
                part_of=whole,
            )
            for operation in self._operations
        ]


def _leading_to(wanted: Sequence[str], given: Sequence[str], operations: Sequence[Operation]) -> list[Operation]:
    producers = defaultdict(list)
    for operation in operations:
        for name in operation.outputs:
            producers[name].append(operation)
    for name in given:
        producers.pop(name, None)
    useful, pending = set(), list(wanted)
    while pending:
        for operation in producers.pop(pending.pop(), ()):
            useful.add(operation)
            pending += operation.inputs
    return [operation for operation in operations if operation in useful]
