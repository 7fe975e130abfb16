"""Lowers the planned operations of a computational model to kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ringlet.compiler.network_code import NetworkCode
from ringlet.compiler.source import Lowered
from ringlet.errors import MisfitError, blaming
from ringlet.kernels.builder import Builder
from ringlet.kernels.capacity import counts_in_tensor
from ringlet.kernels.expression import Tensor
from ringlet.model.code import CALLS_PYTHON, Code, NativeCode
from ringlet.model.operation import Operation
from ringlet.stream.calls import StateRing


def lower(
    planned: Mapping[Operation, Code], builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]
) -> Lowered:
    """The operations are in an order for running them, each with the code that is to be used."""
    values = dict(given)
    states: dict[str, Tensor] = {}
    rings: list[StateRing] = []
    warnings: list[str] = []
    for operation, code in planned.items():
        builder.origin, builder.name = f"operation {operation.name!r}", operation.outputs[0]
        with blaming(builder.origin):
            arguments = [_of_fixed_size(builder, name, values[name]) for name in operation.inputs]
            if isinstance(code, NetworkCode):
                lowered = code.lower_with_states(builder, arguments)
                results = list(lowered.outputs.values())
                rings += lowered.rings
                warnings += lowered.warnings
                states |= {
                    f"{operation.name}.{name}" if name in states else name: state
                    for name, state in lowered.states.items()
                }
            elif isinstance(code, NativeCode):
                results = list(code.lower(builder, arguments))
            else:
                raise MisfitError(f"it {CALLS_PYTHON}")
        for name, result in zip(operation.outputs, results):
            values.setdefault(name, result)
    return Lowered({name: values[name] for name in wanted}, states, tuple(rings), warnings=tuple(warnings))


def _of_fixed_size(builder: Builder, name: str, value: Tensor) -> Tensor:
    if any(unknown in builder.unknowns.values() for count in counts_in_tensor(value) for unknown in count.unknowns):
        raise MisfitError(f"the size of {name!r} depends on data, so only a Python function can take it")
    return value
