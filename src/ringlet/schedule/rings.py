"""How a ring wraps. Every device takes this from here.

A ring has room for `history + cycle * frames` frames. Each step writes its frames after those of the step before, so
the history lies right behind them and is never moved. After `cycle` steps the ring starts again. Frames that will still
be history by then are also copied one cycle back. With a history of 3 and 2 frames in a step, the cycle is 2:

    step 0 sees  [0 1 2 3 4] . .    writes 3 and 4, and copies 4 to 0
    step 1 sees   . . [2 3 4 5 6]   writes 5 and 6, and copies them to 1 and 2
    step 2 sees  [0 1 2 3 4] . .    whose history is what 4, 5 and 6 hold

No step copies more than its own frames, so wrapping causes no spike.
"""

from __future__ import annotations

from dataclasses import dataclass

from ringlet.kernels.arrays import replaced
from ringlet.kernels.expression import Tensor, Unchanged, choose
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Procedure, Storage


@dataclass(frozen=True)
class Wrap:
    """Copies `count` frames from `first` on to the place `distance` frames before, in the steps where the guards hold.

    Frames count from the start of the step's history, so the copies may lie before 0.
    """

    first: int
    count: int
    distance: int
    guards: tuple[Index, ...]


def wraps(storage: Storage, procedure: Procedure) -> list[Wrap]:
    period = storage.cycle * storage.frames
    end = storage.history + storage.frames
    first_remembered = max(storage.history, storage.frames)
    # In the first step of a cycle, a frame before `period` is history for too short a time to need a copy.
    is_later_step = procedure.phase.index % storage.cycle - 1
    early = Wrap(first_remembered, period - first_remembered, period, (is_later_step, *procedure.wrap_guards))
    late = Wrap(period, end - period, period, procedure.wrap_guards)
    return [wrap for wrap in (early, late) if wrap.count]


def wrap_nest(ring: Tensor, axis: int, wrap: Wrap, member: Variable | None) -> Nest:
    variables = [Variable(size) for size in replaced(ring.shape, axis, wrap.count)]
    if member:
        variables[0] = member
    frame = variables[axis].index + wrap.first
    source = replaced([variable.index for variable in variables], axis, frame)
    return Nest(
        ring,
        replaced(source, axis, frame - wrap.distance),
        tuple(variable for variable in variables if variable.extent != 1),
        choose(wrap.guards, ring[source], Unchanged(ring.dtype)),
        f"the ring of {ring.name!r}",
    )
