"""Finds the first node whose result differs from the reference, by compiling the model up to one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ringlet.compiler.interface import Interface
from ringlet.model.operation import Operation

Probe = Callable[[Sequence[str]], bool | None]  # whether these tensors differ; None if they cannot be had
_MOST_PROBES = 48


def first_difference(
    interface: Interface, tensors: Sequence[str], differs: Probe, are_wrong: bool
) -> tuple[Operation | None, bool]:
    """Searches the nodes that lead to the tensors. Also says whether the search was finished.

    A node that differs confines the search to those before it; one that agrees clears them.
    """
    operations = interface.plan(tensors).operations
    needed = {*tensors, *(name for operation in operations for name in operation.inputs)}
    culprit = operations[-1] if are_wrong and operations else None
    suspects = [operation for operation in _on_data(operations, interface.offered) if operation is not culprit]
    for _ in range(_MOST_PROBES):
        if not suspects:
            break
        middle = suspects.pop(len(suspects) // 2)
        outputs = [name for name in middle.outputs if name in needed]
        if (verdict := differs(outputs)) is not None:
            before = set(interface.plan(outputs).operations)
            suspects = [operation for operation in suspects if (operation in before) == verdict]
            culprit = middle if verdict else culprit
    return culprit, not suspects


def _on_data(operations: Sequence[Operation], inputs: Sequence[str]) -> list[Operation]:
    """Those that depend on the values of the inputs, and not only on weights and shapes."""
    reached, found = set(inputs), []
    for operation in operations:
        if operation.code.op_type not in ("Shape", "Size") and reached.intersection(operation.inputs):
            reached.update(operation.outputs)
            found.append(operation)
    return found
