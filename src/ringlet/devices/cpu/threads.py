"""Decides whether threads are worth waking, and in how many parts each task is shared. Costs are in cycles."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.devices.cpu.layout import Tiling
from ringlet.kernels.nests import Nest, When
from ringlet.schedule.loops import Loop, counted_nests
from ringlet.schedule.tasks import Dependencies, Task

_SMALLEST_PROCEDURE = 500_000  # several times what it takes to wake a thread
_SMALLEST_PART = 2_500  # so small a part pays, since its data then stays in the cache of the core that made it
_SMALLEST_SPARE_PART = 30_000  # where a thread has several
_TASK_OVERHEAD = 600
_BYTES_PER_CYCLE = 20  # from outside a core's own cache
_PARTS_PER_THREAD = 4  # so that a thread which is held up does not hold up the others


def _cost(task: Task, tiling: Tiling) -> float:
    if task.ring or task.when is When.EDGE or task.follows_controls:
        return 0
    arithmetic = sum(
        max(tiling.tiles[nest].cost, nest.output.elements * bool(nest.call)) * runs
        for nest, runs in counted_nests(task.items)
    )
    return max(arithmetic, sum(map(_touched_bytes, task.nests)) / _BYTES_PER_CYCLE)


def _touched_bytes(nest: Nest) -> float:
    accesses = {access.tensor: access for access in (nest.target, *nest.body.loads)}
    return sum(
        min(tensor.elements, nest.usual_points(access.variables & nest.own_variables)) * tensor.dtype.itemsize
        for tensor, access in accesses.items()
    )


def _part_count(task: Task, cost: float, threads: int) -> int:
    if isinstance(loop := task.items[0], Loop):
        return loop.parts or 1
    if not task.is_divisible:
        return 1
    if each := int(cost // (_SMALLEST_SPARE_PART * threads)):
        return min(each, _PARTS_PER_THREAD) * threads
    return max(min(int(cost // _SMALLEST_PART), threads), 1)


def share_out(tasks: Sequence[Task], dependencies: Dependencies, tiling: Tiling, threads: int) -> list[int] | None:
    """None if one thread would do about as well."""
    costs, parts, finishes = [_cost(task, tiling) for task in tasks], [], list[float]()
    for task, cost, earlier in zip(tasks, costs, dependencies.predecessors):
        parts.append(_part_count(task, cost, threads))
        finishes.append(
            max((finishes[predecessor] for predecessor in earlier), default=0)
            + cost / min(parts[-1], threads)
            + _TASK_OVERHEAD
        )
    has_unknown_work = sum(any(nest.call and nest.call.routine.prototype for nest in task.nests) for task in tasks) > 1
    shared = max(*finishes, sum(costs) / threads) if tasks else 0
    is_worthwhile = has_unknown_work or (sum(costs) > _SMALLEST_PROCEDURE and shared < 0.85 * sum(costs))
    return parts if threads > 1 and is_worthwhile else None
