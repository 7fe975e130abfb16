"""Lets a stream skip the work that depends on its controls alone, until one of them changes.

Before, in every step:
    keys[s, j] = sum(k < 384, memory[s, k] * w[k, j])
    scores[s] = sum(j < 384, query[j] * keys[s, j])
After, `keys` lasts from step to step, and its task runs only in the first step after `memory` was set.

What lasts in this way is no part of a saved stream. The runtime has it computed again after a reset or a restore.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ringlet.kernels.graph import multiply_adds
from ringlet.kernels.nests import When
from ringlet.kernels.procedure import Home, Procedure, Storage
from ringlet.schedule.loops import Loop, counted_nests
from ringlet.schedule.tasks import Task

_FEWEST_MULTIPLY_ADDS = 4096


def with_lasting_results(procedure: Procedure, tasks: Sequence[Task]) -> tuple[Procedure, list[Task]]:
    """The procedure is of one stream's step, on the CPU."""
    skipped = _of_controls(procedure, tasks)
    nests = (counted for task in skipped for counted in counted_nests(task.items))
    if sum(multiply_adds(nest.variables, nest.body) * runs for nest, runs in nests) < _FEWEST_MULTIPLY_ADDS:
        return procedure, list(tasks)
    read_in_every_step = {tensor for task in tasks if task not in skipped for tensor in task.read}
    written = (tensor for task in tasks if task in skipped for tensor in task.written)
    lasting = {tensor: Storage(Home.PERSISTENT) for tensor in written if tensor in read_in_every_step}
    marked = [replace(task, follows_controls=True) if task in skipped else task for task in tasks]
    return replace(procedure, storage=procedure.storage | lasting), marked


def _of_controls(procedure: Procedure, tasks: Sequence[Task]) -> set[Task]:
    """The tasks that do the same in every step with the same controls."""
    controls = {tensor for tensor, held in procedure.storage.items() if held.home is Home.INPUT and held.axis is None}
    varying = procedure.storage.keys() - controls
    found = list(tasks)
    is_settled = False
    while not is_settled:  # a later task may write a part of what an earlier one reads or writes
        remaining = []
        for task in found:
            if varying.isdisjoint(task.read + task.written) and _is_repeatable(procedure, task):
                remaining.append(task)
            else:
                varying.update(task.written)
        is_settled = remaining == found
        found = remaining
    return set(found)


def _is_repeatable(procedure: Procedure, task: Task) -> bool:
    """Whether its results follow from the tensors that it reads. A user's C function may have a memory of its own."""
    indices = [index for item in task.items if isinstance(item, Loop) for index in item.limit or ()]
    for nest in task.nests:
        if nest.when is not When.ALWAYS or (nest.call and nest.call.routine.prototype):
            return False
        nodes = (node for part in (nest.target, nest.body, *nest.tests) for node in part.walk())
        indices += [index for node in nodes for index in node.own_indices]
        indices += [*nest.guards, *(index for limit in nest.limits.values() for index in limit)]
    return not any(index.uses_length or index.variables & {procedure.step, procedure.phase} for index in indices)
