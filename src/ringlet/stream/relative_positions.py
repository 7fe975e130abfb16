"""Turns the embeddings of relative positions into a table of fixed size.

A model makes them for all distances that the signal allows, so distance 0 lies at a place that moves with the signal's
length. A band reads only a window around that place, and what the window holds is the same for every length.
"""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import (
    Choice,
    Expression,
    Load,
    Place,
    Tensor,
    choose,
    rewrite,
)
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import (
    Index,
    Variable,
    within,
)
from ringlet.kernels.length import Size, size_at, slope
from ringlet.stream.conditions import period_of
from ringlet.stream.reads import refusal


class RelativePositions:
    def __init__(self, graph: Graph, builder: Builder, longest: int | None) -> None:
        self._graph, self._builder, self._longest = graph, builder, longest
        self._from_signal = graph.downstream(tensor for tensor in graph.inputs.values() if tensor.time_axis is not None)
        self._windows: dict[tuple[object, ...], Tensor] = {}

    def _bounds(self, index: Index, time: Variable | None) -> tuple[Size, Size]:
        if time is not None and index.rate(time) == 0:
            lows, highs = zip(*(index.bounds({time: (frame, frame)}) for frame in range(period_of(index))))
            return min(lows), max(highs)
        return index.bounds({time: (0, size_at(time.extent, self._longest) - 1)} if time and self._longest else {})

    def read(self, load: Load, time: Variable | None) -> Expression:
        """The same value, from the part of its tensor that a band reads."""
        tensor, axis = load.tensor, load.tensor.streamed_axis
        kernel = self._graph.producers.get(tensor)
        index = load.indices[axis]
        moving = Index(index.terms, 0)
        low, high = self._bounds(moving, time)
        if kernel is None or tensor in self._from_signal or tensor in self._graph.recurrences or slope(high - low):
            raise refusal(
                kernel or next(iter(self._graph.readers[tensor])), "its frames are counted from the signal's end"
            )

        def inside(inner: Load, _: Place) -> Expression:
            if inner.tensor.time_axis is not None:
                return self.read(inner, None)
            bounds = [each for at, size in zip(inner.indices, inner.tensor.shape) for each in within(at, 0, size)]
            return choose(bounds, inner, 0)

        def element(*at: Index) -> Expression:
            return rewrite(near_diagonal(kernel, replaced(at, axis, at[axis] + index.constant + low)), replace=inside)

        shape = replaced(tensor.shape, axis, high - low + 1)
        key = tensor, index.constant + low, shape
        if key not in self._windows:
            self._windows[key] = self._builder.compute(shape, element)
        return self._windows[key][replaced(load.indices, axis, moving - low)]


def near_diagonal(kernel: Kernel, indices: Sequence[Index]) -> Expression:
    """Guards at the far end of a square's rows hold in any band, since that stays near the diagonal."""

    def unguarded(choice: Choice, _: Place) -> Expression:
        conditions = [each for each in choice.conditions if not slope(each.bounds()[0]) > 0]
        return choose(conditions, choice.inside, choice.outside)

    body = kernel.at(indices)
    return rewrite(body, replace=unguarded, kind=Choice)
