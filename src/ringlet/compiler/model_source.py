"""A computational model as a source for the compiler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ringlet.compiler.network_code import NetworkCode
from ringlet.compiler.source import Lowered
from ringlet.errors import NoPlanError, RingletError, blaming
from ringlet.kernels.builder import Builder
from ringlet.kernels.capacity import counts_in_tensor
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.model.code import CALLS_PYTHON, NativeCode, calls_python, code_for
from ringlet.model.operation import Declaration, Operation, loose_ends
from ringlet.plan.planner import Plan, plan
from ringlet.stream.calls import StateRing


def _of_fixed_size(builder: Builder, name: str, value: Tensor) -> Tensor:
    if any(unknown in builder.unknowns.values() for count in counts_in_tensor(value) for unknown in count.unknowns):
        raise RingletError(f"the size of {name!r} depends on data, so only a Python function can take it")
    return value


def _refuse_updates_in_place(operations: Sequence[Operation], chosen: Plan, wanted: Sequence[str]) -> None:
    """A variable has one value, so what an operation writes to one of its own inputs would be dropped."""
    for operation in operations:
        for name in (name for name in operation.outputs if name in operation.inputs):
            if name in wanted or any(name in other.inputs for other in chosen.operations if other is not operation):
                raise RingletError(
                    f"operation {operation.name!r} both reads and writes {name!r}, and a variable has only one value; "
                    "give the result a name of its own"
                )


class ModelSource:
    label = "the model"

    def __init__(
        self, operations: Sequence[Operation], accelerators: Sequence[str] = (), allows_python: bool = True
    ) -> None:
        self.operations = list(operations)
        usable = [operation for operation in operations if allows_python or not calls_python(operation, accelerators)]
        self.codes = {operation: code for operation in usable if (code := code_for(operation, accelerators))}
        self._readers: dict[str, list[tuple[Operation, int]]] = defaultdict(list)
        for operation in operations:
            for position, name in enumerate(operation.inputs):
                self._readers[name].append((operation, position))
        produced = dict.fromkeys(name for operation in operations for name in operation.outputs)
        self.names = {*produced, *self._readers}
        self.inputs, self.outputs = loose_ends(operations)
        self._plans: dict[tuple[frozenset[str], tuple[str, ...]], Plan] = {}
        self._planned: set[Operation] = set()

    def declaration(self, name: str) -> Declaration:
        """What the planned operations that read a variable say of it."""
        readers = [pair for pair in self._readers.get(name, ()) if pair[0] in self._planned]
        found = [declared for operation, position in readers if (declared := self.codes[operation].parameter(position))]
        return max(
            found,
            key=lambda declared: (declared.shape is not None, not declared.is_hint),
            default=Declaration(FLOAT32, None),
        )

    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan:
        if not wanted:
            raise RingletError("every variable is an input of some operation; name the ones wanted in `outputs`")
        if (key := (frozenset(given), tuple(wanted))) not in self._plans:
            try:
                chosen = plan(list(self.codes), given, wanted)
            except NoPlanError:
                lacking = next(
                    operation
                    for operation in plan(self.operations, given, wanted).operations
                    if operation not in self.codes
                )
                raise NoPlanError(
                    f"{lacking.name!r} is needed and has no code for the CPU; add some, or name its device in `devices`"
                ) from None
            _refuse_updates_in_place(self.operations, chosen, wanted)
            self._plans[key] = chosen
            self._planned.update(chosen.operations)
        return self._plans[key]

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered:
        values, states, rings = dict[str, Tensor](given), dict[str, Tensor](), list[StateRing]()
        warnings = list[str]()
        for operation in self.plan(list(given), wanted).operations:
            code = self.codes[operation]
            builder.origin, builder.name = f"operation {operation.name!r}", operation.outputs[0]
            with blaming(builder.origin):
                arguments = [_of_fixed_size(builder, name, values[name]) for name in operation.inputs]
                if isinstance(code, NetworkCode):
                    lowered = code.lower_with_states(builder, arguments)
                    results, rings = list(lowered.outputs.values()), [*rings, *lowered.rings]
                    warnings += lowered.warnings
                    states |= {
                        f"{operation.name}.{name}" if name in states else name: state
                        for name, state in lowered.states.items()
                    }
                elif isinstance(code, NativeCode):
                    results = list(code.lower(builder, arguments))
                else:
                    raise RingletError(f"it {CALLS_PYTHON}")
            for name, result in zip(operation.outputs, results):
                values.setdefault(name, result)
        return Lowered({name: values[name] for name in wanted}, states, tuple(rings), warnings=tuple(warnings))

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
        return {}

    @property
    def states(self) -> Mapping[str, str]:
        return {}

    def infer_time(self, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
        return {}

    def notices(self, plan: Plan) -> list[str]:
        return []  # a variable is always a tensor

    def external_digests(self) -> dict[str, str]:
        return {}  # they are part of the digests of the operations' code
