"""Updates a state in place where a step only scatters into it, as into a cache of fixed size.

Before, with the old state in frame 0 of its ring and the new one in frame 1:
    writer[i] = call last_writers(l < 2, target[l]) for i < 1024
    cache[1, i, j] = select(writer[i] < 0, cache[0, i, j], update[writer[i], j]) for i < 1024, j < 16
After, with a ring of one frame that never moves:
    cache[0, target[l], j] = update[l, j] for l < 2, j < 16
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ringlet.kernels.expression import (
    INT64,
    Apply,
    Call,
    Choice,
    Expression,
    Load,
    Place,
    Position,
    Tensor,
    Unchanged,
    choose,
    is_number,
    lookup,
    rewrite,
)
from ringlet.kernels.index import Index, Variable, as_index, quantity, unflatten
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Procedure
from ringlet.kernels.routines import LAST_WRITERS


def with_scatters_in_place(procedure: Procedure, rings: Iterable[Tensor]) -> Procedure:
    """The procedure is of a single step, and the rings hold states."""
    for ring in rings:
        storage = procedure.storage[ring]
        nests = _in_place(procedure.nests, ring) if (storage.history, storage.frames) == (1, 1) else None
        if nests is not None:
            read = {load.tensor for nest in nests for load, _ in nest.reads} | set(procedure.storage)
            remaining = tuple(nest for nest in nests if nest.output in read or not nest.call)
            procedure = replace(
                procedure, nests=remaining, storage=procedure.storage | {ring: replace(storage, frames=0)}
            )
    return procedure


def _in_place(nests: Sequence[Nest], ring: Tensor) -> list[Nest] | None:
    writers = [nest for nest in nests if nest.output is ring]
    others = [load for nest in nests if nest not in writers for load, _ in nest.reads if load.tensor is ring]
    scatter = _as_scatter(writers[0], nests)
    if scatter is None or not all(load.indices[0] == as_index(1) for load in others):
        return None

    def in_one_frame(load: Load, _: Place) -> Expression:
        return ring[(0, *load.indices[1:])] if load.tensor is ring else load

    def changed(nest: Nest) -> Nest:
        if nest not in writers:
            return replace(nest, body=rewrite(nest.body, replace=in_one_frame)) if nest.reads_from(ring) else nest
        inside_signal = nest.body.conditions if nest.when is When.EDGE and isinstance(nest.body, Choice) else ()
        return replace(scatter, body=choose(inside_signal, scatter.body, Unchanged(ring.dtype)), when=nest.when)

    return list(map(changed, nests))


def _as_scatter(nest: Nest, nests: Sequence[Nest]) -> Nest | None:
    """The nest that stores just the updates, if this one is a scatter into its own last frame."""
    if not (isinstance(nest.body, Apply) and nest.body.function == "where"):
        return None
    is_unwritten, old, update = nest.body.arguments
    if not (isinstance(is_unwritten, Apply) and is_unwritten.function == "less"):
        return None
    writer, zero = is_unwritten.arguments
    if not (isinstance(writer, Load) and is_number(zero, 0) and old == nest.output[(0, *nest.indices[1:])]):
        return None
    call = next((other.body for other in nests if other.output is writer.tensor), None)
    if not (isinstance(call, Call) and call.routine == LAST_WRITERS):
        return None
    rows = [(index, fixed(size)) for index, size in zip(writer.indices, writer.tensor.shape) if size != 1]
    variables = {variable.index: variable for variable in nest.variables}
    is_whole = all(index in variables and variables[index].extent == size for index, size in rows)
    if not is_whole or nest.output in {load.tensor for load in update.loads}:
        return None
    sizes = [size for _, size in rows]
    places = unflatten(lookup(call.operands[0], math.prod(sizes)), sizes)
    mapping = {variables[index]: place for (index, _), place in zip(rows, places)}
    value = rewrite(update, replace=lambda load, _: Position(_in_order(call.over), INT64) if load == writer else load)
    rest = [variable for variable in nest.variables if variable not in mapping]
    scatter = replace(nest, indices=(as_index(0), *nest.indices[1:]), body=value)
    return scatter.substitute(mapping, (*call.over, *rest))


def _in_order(over: Sequence[Variable]) -> Index:
    """The number of an update, in a form for which no loop is split. The last of several for one place must win."""
    return quantity(Position(over[0].index, INT64), fixed(over[0].extent) - 1) if over else as_index(0)
