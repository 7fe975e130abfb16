"""What a device is asked to generate code for: one call of a function, or one step of a stream."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Index, Variable, quantity
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest, whole


class Home(Enum):
    ARGUMENT = "argument"  # the caller's dense array
    INPUT = "input"  # a dense array in the context, which the caller fills
    PERSISTENT = "persistent"  # lasts from step to step, in any layout


@dataclass(frozen=True)
class Storage:
    """A persistent tensor with history is a ring: along `axis` it holds old frames and then this step's.

    One with no new frames is updated in place.
    """

    home: Home
    axis: int | None = None
    history: int = 0
    frames: int = 0
    is_result: bool = False  # whether the host reads it after every call
    grows: bool = False  # a ring with room for the longest signal, which never wraps; no read precedes its first frame

    @property
    def ring_axis(self) -> int:
        """The time axis of a tensor that is known to have one."""
        assert self.axis is not None
        return self.axis

    @property
    def cycle(self) -> int:
        """The steps after which a ring is back where it started."""
        return -(-self.history // self.frames) if self.history and self.frames else 1

    @property
    def wraps(self) -> bool:
        return bool(self.history and self.frames) and not self.grows


@dataclass(frozen=True)
class Procedure:
    nests: tuple[Nest, ...]
    storage: dict[Tensor, Storage]  # other tensors are scratch; arguments are listed in the caller's order
    step: Variable | None = None  # counts the steps of a stream, those of its warm-up included
    # Counts the calls since the rings were at their start.
    phase: Variable = field(default_factory=lambda: Variable(1 << 36))
    # Runs over streams that step together, on every tensor's first axis. Each holds its own part of the storage.
    member: Variable | None = None
    # For tensors whose size varies: how many entries along some axes are real.
    counts: Mapping[Tensor, Mapping[int, Index]] = field(default_factory=dict)
    # Conditions on counts. In a step where one fails, the rings stay as they are, so that it can be taken again.
    wrap_guards: tuple[Index, ...] = ()

    @property
    def member_count(self) -> int:
        """The most streams that one call serves."""
        return fixed(self.member.extent) if self.member else 1

    def needs_own_call(self, nest: Nest) -> bool:
        """Whether a nest takes the members of a group one by one, to use each one's counter or to blame it."""
        return self.member is not None and (nest.can_fail or self.step in nest.body.variables or bool(nest.limits))


def plain_procedure(graph: Graph) -> Procedure:
    """An argument whose sizes vary is laid out for its capacity."""
    storage = dict.fromkeys([*graph.inputs.values(), *graph.outputs.values()], Storage(Home.ARGUMENT))
    storage |= {size.tensor: Storage(Home.INPUT) for size in graph.sizes}
    for condition, _ in graph.checks:
        storage[condition] = Storage(Home.PERSISTENT, is_result=True)
    counts = {tensor: dict(extents) for tensor, extents in graph.real_extents.items() if tensor in graph.producers}
    for name, output in graph.outputs.items():
        for axis, count in graph.counts.get(name, {}).items():
            storage.setdefault(count, Storage(Home.PERSISTENT, is_result=True))
            counts.setdefault(output, {})[axis] = quantity(count[()], fixed(output.shape[axis]))
    return Procedure(tuple(map(whole, graph.kernels)), storage, counts=counts)
