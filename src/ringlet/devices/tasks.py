"""Groups a scheduled procedure into tasks, and finds which must wait for which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import Choice, Load, Tensor, Unchanged
from ringlet.kernels.index import Variable
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Procedure, Storage
from ringlet.optimise.schedule import Loop, nests_in, schedule


@dataclass(frozen=True, eq=False)
class Task:
    """Independent nests that write parts of one tensor, or one sequential loop."""

    items: tuple[Nest | Loop, ...]
    when: When = When.ALWAYS
    ring: Tensor | None = None  # if all that it does is to wrap this ring

    @cached_property
    def nests(self) -> tuple[Nest, ...]:
        return tuple(nests_in(self.items))

    @cached_property
    def written(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(nest.output for nest in self.nests))

    @cached_property
    def read(self) -> tuple[Tensor, ...]:
        """Constants are left out."""
        return tuple(
            dict.fromkeys(load.tensor for nest in self.nests for load in nest.body.loads if load.tensor.value is None)
        )

    @property
    def origin(self) -> str:
        return " + ".join(dict.fromkeys(nest.origin for nest in self.nests))


def tasks_of(procedure: Procedure) -> list[Task]:
    """In an order for running them. The rings wrap last."""
    tasks: list[Task] = []
    for item in schedule(procedure.nests):
        task = Task((item,), item.when if isinstance(item, Nest) else When.ALWAYS)
        if tasks and _can_join(tasks[-1], task):
            task = Task(tasks.pop().items + task.items, task.when)
        tasks.append(task)
    return tasks + list(_wrapping(procedure))


def _can_join(first: Task, second: Task) -> bool:
    is_plain = isinstance(first.items[0], Nest) and isinstance(second.items[0], Nest) and first.when is second.when
    return is_plain and first.written == second.written and second.written[0] not in second.read


def _wrapping(procedure: Procedure) -> Iterator[Task]:
    for ring, storage in procedure.storage.items():
        if storage.history:
            yield Task((_wrap(ring, storage, procedure.phase),), ring=ring)


def _wrap(ring: Tensor, storage: Storage, phase: Variable) -> Nest:
    """New frames that will still be history when the ring starts again are copied one cycle back."""
    axis, period, count = storage.axis or 0, storage.cycle * storage.frames, min(storage.frames, storage.history)
    variables = [Variable(size) for size in replaced(ring.shape, axis, count)]
    frame = variables[axis].index + (storage.history + storage.frames - count)
    source = replaced([each.index for each in variables], axis, frame)
    is_late = phase.index % storage.cycle * storage.frames + frame - period
    body = Choice((is_late,), Load(ring, source, ring.dtype), Unchanged(ring.dtype), ring.dtype)
    return Nest(
        ring,
        replaced(source, axis, frame - period),
        tuple(each for each in variables if each.extent != 1),
        body,
        f"the ring of {ring.name!r}",
    )


class Order:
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
