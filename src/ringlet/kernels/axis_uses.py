"""Follows one axis of an input through a graph, to the kernels that first combine different positions along it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ringlet.kernels.expression import Choice, Load, Tensor, placed_loads
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import nominal


class Mixing(Enum):
    DENSE = auto()  # a weighted sum over the whole axis
    FILTER = auto()  # a reduction over windows that slide along the axis, and overlap
    RECURRENCE = auto()  # iterations that walk along the axis


@dataclass(frozen=True)
class AxisUse:
    mixing: Mixing
    kernel: Kernel
    context: Sequence[Tensor]  # all that it can know from before the first position


_Carriers = Mapping[Tensor, set[int]]  # the axes of each tensor that the followed axis has become


def uses_of_axis(graph: Graph, tensor: Tensor, axis: int) -> Iterator[AxisUse]:
    """The axis is followed past filters, whose results still lie along it."""
    return _follow(graph, {tensor: {axis}})


def is_appended(graph: Graph, tensor: Tensor, axis: int, states: Sequence[tuple[Tensor, Tensor]]) -> bool:
    """Whether the axis takes up from one of these states and goes on into its update, as time does."""
    carriers = {tensor: {axis}}
    uses = list(_follow(graph, carriers))
    remembered = graph.downstream(state for state, _ in states) - carriers.keys()
    shifted = graph.downstream(state for state, update in states if update in carriers) - carriers.keys()
    is_walked = any(use.mixing is Mixing.RECURRENCE and not remembered.isdisjoint(use.context) for use in uses)
    return is_walked or any(
        isinstance(kernel.body, Choice)
        and not shifted.isdisjoint(kernel.inputs)
        and any(condition.variables & _moving_variables(kernel, carriers) for condition in kernel.body.conditions)
        for kernel in graph.kernels
    )


def _follow(graph: Graph, carriers: dict[Tensor, set[int]]) -> Iterator[AxisUse]:
    """Adds to `carriers` as it goes."""
    for component in graph.components:
        walkers = [kernel for kernel in component if _walks_along(graph, kernel, carriers)]
        if walkers:
            own = {kernel.output for kernel in component}
            read = [source for kernel in component for source in kernel.inputs]
            context = [source for source in read if source not in own and source not in carriers]
            yield AxisUse(Mixing.RECURRENCE, walkers[0], context)
            carriers |= {output: {0} for output in own}
            continue
        for kernel in component:
            for load, place in placed_loads(kernel.body):
                if mixing := _mixing(kernel, _along(load, carriers), set(place.reduced)):
                    yield AxisUse(mixing, kernel, [load.tensor])
            moving = _moving_variables(kernel, carriers)
            if axes := {own for own, variable in enumerate(kernel.variables) if variable in moving}:
                carriers[kernel.output] = axes


def _along(load: Load, carriers: _Carriers) -> list[Index]:
    return [load.indices[axis] for axis in carriers.get(load.tensor, ())]


def _moving_variables(kernel: Kernel, carriers: _Carriers) -> set[Variable]:
    return {variable for load in kernel.body.loads for index in _along(load, carriers) for variable in index.variables}


def _walks_along(graph: Graph, kernel: Kernel, carriers: _Carriers) -> bool:
    """A recurrence counts its iterations on the first axis."""
    return kernel.output in graph.recurrences and kernel.variables[0] in _moving_variables(kernel, carriers)


def _mixing(kernel: Kernel, indices: Sequence[Index], reduced: set[Variable]) -> Mixing | None:
    moving = {variable for index in indices for variable in index.variables}
    if moving and moving <= reduced:
        weights = [load for load in kernel.body.loads if load.tensor.value is not None]
        return Mixing.DENSE if any(load.variables & moving for load in weights) else None
    for index in indices:
        span = sum(abs(index.rate(tap)) * (nominal(tap.extent) - 1) for tap in index.variables & reduced)
        if any(0 < abs(index.rate(frame)) <= span for frame in index.variables - reduced):
            return Mixing.FILTER
    return None
