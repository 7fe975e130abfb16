"""Finds the first node whose result differs from the reference, by compiling the model up to one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ringlet.compiler.interface import Interface
from ringlet.frontend.onnx.planning import reached_by
from ringlet.model.operation import Operation
from ringlet.tools import signals
from ringlet.tools.comparing import Comparison
from ringlet.tools.model import OpenModel
from ringlet.tools.reference.expectation import Trial

Probe = Callable[[Sequence[str]], bool | None]  # whether these tensors differ; None if they cannot be had
_MOST_PROBES = 48


def blame(
    model: OpenModel,
    interface: Interface,
    failure: Comparison,
    trial: Trial,
    differs: Callable[[Sequence[str], Trial], bool | None],
) -> tuple[str | None, str]:
    """The name of the node, if one is found, and a sentence about it."""
    culprit, is_finished = None, True
    if model.mode == "per-call" and (updates := list(model.report["settings"]["states"].values())):
        # A wrong state spoils every node of the next call, so the calls before the first wrong output come first.
        earlier = _first_steps(model, trial, failure.first_entry)
        trial = _first_steps(model, trial, failure.first_entry + 1)
        if failure.first_entry:
            culprit, is_finished = _first_difference(
                interface, updates, lambda tensors: differs(tensors, earlier), are_wrong=False
            )
    if culprit is None:
        culprit, is_finished = _first_difference(
            interface, [failure.output], lambda tensors: differs(tensors, trial), are_wrong=True
        )
    if culprit is None:
        return None, f"output {failure.output!r} differs, though no node computes it"
    found = "the first node that differs is" if is_finished else "the difference starts at or before"
    return culprit.name, f"{found} {culprit.name}"


def _first_steps(model: OpenModel, trial: Trial, steps: int) -> Trial:
    arrays = signals.between(model, trial.arrays, 0, steps * signals.ticks_per_step(model))
    return replace(trial, arrays=arrays, changes={step: new for step, new in trial.changes.items() if step < steps})


def _first_difference(
    interface: Interface, tensors: Sequence[str], differs: Probe, are_wrong: bool
) -> tuple[Operation | None, bool]:
    """Searches the nodes that lead to the tensors. Also says whether the search was finished.

    A node that differs confines the search to those before it; one that agrees clears them.
    """
    operations = interface.plan(tensors).operations
    needed = {*tensors, *(name for operation in operations for name in operation.inputs)}
    culprit = operations[-1] if are_wrong and operations else None
    suspects = [operation for operation in reached_by(operations, interface.offered) if operation is not culprit]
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
