"""Groups a scheduled procedure into tasks, and finds which must wait for which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ringlet.kernels.expression import Tensor
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Procedure
from ringlet.schedule.limits import with_limits
from ringlet.schedule.loops import Loop, nests_in, schedule
from ringlet.schedule.rings import wrap_nest, wraps


@dataclass(frozen=True, eq=False)
class Task:
    """Independent nests that write parts of one tensor, or one loop."""

    items: tuple[Nest | Loop, ...]
    when: When = When.ALWAYS
    ring: Tensor | None = None  # if all that it does is to wrap this ring
    follows_controls: bool = False  # whether a step can skip it unless a control has changed

    @cached_property
    def nests(self) -> tuple[Nest, ...]:
        return tuple(nests_in(self.items))

    @cached_property
    def written(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(nest.output for nest in self.nests))

    @cached_property
    def read(self) -> tuple[Tensor, ...]:
        """Constants are left out."""
        limits = [limit for nest in self.nests for limit in nest.limits.values()]
        limits += [item.limit for item in self.items if isinstance(item, Loop) and item.limit]
        loads = [load for nest in self.nests for load, _ in nest.reads]
        loads += [load for limit in limits for index in limit for load in index.loads]
        return tuple(dict.fromkeys(load.tensor for load in loads if load.tensor.value is None))

    @property
    def is_divisible(self) -> bool:
        """Whether its elements can be computed in any parts: it has no loop, call, scatter or ring to wrap."""
        are_plain = all(isinstance(item, Nest) and not (item.call or item.is_scatter) for item in self.items)
        return are_plain and not self.ring

    @property
    def origin(self) -> str:
        return " + ".join(dict.fromkeys(nest.origin for nest in self.nests))


def tasks_of(procedure: Procedure) -> list[Task]:
    """In an order for running them. The rings wrap last."""
    tasks: list[Task] = []
    for item in with_limits(schedule(procedure.nests), procedure):
        task = Task((item,), item.when if isinstance(item, Nest) else When.ALWAYS)
        if tasks and _can_join(tasks[-1], task):
            task = Task(tasks.pop().items + task.items, task.when)
        tasks.append(task)
    return tasks + list(_wrapping(procedure))


def _can_join(first: Task, second: Task) -> bool:
    are_nests = isinstance(first.items[0], Nest) and isinstance(second.items[0], Nest)
    is_independent = second.written[0] not in second.read
    return are_nests and first.when is second.when and first.written == second.written and is_independent


def _wrapping(procedure: Procedure) -> Iterator[Task]:
    for ring, storage in procedure.storage.items():
        if storage.wraps:
            nests = tuple(
                wrap_nest(ring, storage.ring_axis, wrap, procedure.member) for wrap in wraps(storage, procedure)
            )
            yield Task(nests, ring=ring)


class Dependencies:
    """The waits between tasks. Sets of tasks are integers with a bit for each."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.predecessors: list[list[int]] = []  # less those that others already imply
        self.ancestors: list[int] = []
        writers: dict[Tensor, int] = {}
        readers: dict[Tensor, list[int]] = defaultdict(list)
        for number, task in enumerate(tasks):
            earlier = {writers[tensor] for tensor in task.read + task.written if tensor in writers}
            earlier.update(reader for tensor in task.written for reader in readers.pop(tensor, ()))
            direct, ancestors = [], 0
            for other in sorted(earlier, reverse=True):
                if not ancestors >> other & 1:
                    direct.append(other)
                    ancestors |= self.ancestors[other] | 1 << other
            self.predecessors.append(direct)
            self.ancestors.append(ancestors)
            writers.update(dict.fromkeys(task.written, number))
            for tensor in task.read:
                readers[tensor].append(number)

    @cached_property
    def successors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.predecessors]
        for number, earlier in enumerate(self.predecessors):
            for other in earlier:
                found[other].append(number)
        return found
