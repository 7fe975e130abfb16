"""A computational model as a source for the compiler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ringlet import cache
from ringlet.compiler.source import Lowered, Source
from ringlet.errors import NoPlanError, RingletError
from ringlet.model.code import Code, calls_python, code_for
from ringlet.model.operation import Declaration, Operation, loose_ends
from ringlet.plan.planner import Plan, plan

if TYPE_CHECKING:
    from ringlet.kernels.builder import Builder
    from ringlet.kernels.expression import Tensor


class ModelSource(Source):
    """The operations that a model had when it was compiled. External files are part of the digests of their code."""

    label = "the model"

    def __init__(
        self,
        operations: Sequence[Operation],
        accelerators: Sequence[str] = (),
        allows_python: bool = True,
        input_types: Mapping[str, np.dtype] | None = None,
    ) -> None:
        """`input_types` take the place of what the operations declare."""
        self._operations = list(operations)
        self._accelerators = accelerators
        self._allows_python = allows_python
        self._input_types = input_types or {}
        self._plans: dict[tuple[frozenset[str], tuple[str, ...]], Plan] = {}
        self._planned: set[Operation] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelSource, (self._operations, self._accelerators, self._allows_python, self._input_types)

    def with_accelerators(self, accelerators: Sequence[str]) -> ModelSource:
        return ModelSource(self._operations, accelerators, self._allows_python, self._input_types)

    @cached_property
    def digest(self) -> str:
        digest = cache.key(*map(_summary, self._operations))
        return cache.key(digest, repr(self._input_types)) if self._input_types else digest

    @property
    def operations(self) -> list[Operation]:
        return self._operations

    @cached_property
    def inputs(self) -> list[str]:
        unproduced, _ = loose_ends(self._operations)
        return unproduced

    @cached_property
    def outputs(self) -> list[str]:
        _, unread = loose_ends(self._operations)
        return unread

    @cached_property
    def names(self) -> Collection[str]:
        return {name for operation in self._operations for name in (*operation.inputs, *operation.outputs)}

    @cached_property
    def _codes(self) -> dict[Operation, Code]:
        """Of the operations that can be used."""
        return {
            operation: code
            for operation in self._operations
            if self._allows_python or not calls_python(operation, self._accelerators)
            if (code := code_for(operation, self._accelerators))
        }

    @cached_property
    def _readers(self) -> dict[str, list[tuple[Operation, int]]]:
        """By variable, each with the position at which it takes it."""
        readers = defaultdict(list)
        for operation in self._operations:
            for position, name in enumerate(operation.inputs):
                readers[name].append((operation, position))
        return readers

    def declaration(self, name: str) -> Declaration:
        """What the planned operations that read a variable say of it."""
        if name in self._input_types:
            return Declaration(self._input_types[name], None)
        found = [
            declared
            for operation, position in self._readers.get(name, ())
            if operation in self._planned and (declared := self._codes[operation].parameter(position))
        ]
        return max(
            found,
            key=lambda declared: (declared.shape is not None, not declared.is_hint),
            default=Declaration(np.dtype(np.float32), None),
        )

    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        if not wanted:
            raise RingletError("every variable is an input of some operation; name the ones wanted in `outputs`")
        key = frozenset(given), tuple(wanted)
        if key not in self._plans:
            chosen = self._usable_plan(given, wanted)
            _refuse_updates_in_place(self._operations, chosen, wanted)
            self._plans[key] = chosen
            self._planned.update(chosen.operations)
        return self._plans[key]

    def _usable_plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        try:
            return plan(list(self._codes), given, wanted)
        except NoPlanError:
            needed = plan(self._operations, given, wanted).operations
            lacking = next(operation for operation in needed if operation not in self._codes)
            raise NoPlanError(
                f"{lacking.name!r} is needed and has no code for the CPU; add some, or name its device in `devices`"
            ) from None

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered:
        from ringlet.compiler.model_lowering import lower

        operations = self.plan(list(given), wanted).operations
        return lower({operation: self._codes[operation] for operation in operations}, builder, given, wanted)


def _summary(operation: Operation) -> str:
    digests = {device: code.digest for device, code in operation.code.items()}
    return repr((operation.name, operation.inputs, operation.outputs, operation.cost, digests))


def _refuse_updates_in_place(operations: Sequence[Operation], chosen: Plan, wanted: Sequence[str]) -> None:
    """A variable has one value, so what an operation writes to one of its own inputs would be dropped."""
    for operation in operations:
        for name in (name for name in operation.outputs if name in operation.inputs):
            if name in wanted or any(name in other.inputs for other in chosen.operations if other is not operation):
                raise RingletError(
                    f"operation {operation.name!r} both reads and writes {name!r}, and a variable has only one value; "
                    "give the result a name of its own"
                )
