"""Memory that grows: all the past of a tensor, up to the longest signal.

It is a ring with room for the whole signal, which therefore never wraps. A reader names a frame by its place from the
start. To the timing analysis that read must look like any other, so it is written as a distance back from the newest
frame, and the distance is a `Quantity` that no pass looks into. `Step` opens it again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ringlet.kernels.expression import INT64, Expression, Load, Place, Position, Tensor, rewrite
from ringlet.kernels.formulas import index_of
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Index, Lookup, Quantity, quantity
from ringlet.kernels.length import Length, assume_short, fixed, is_nonnegative
from ringlet.stream.reads import rate


def frame_from_past(frame: Index, newest: Index, reach: int) -> Index:
    """An index that equals `frame`, which lies at most `reach` frames before `newest`."""
    return newest - quantity(Position(newest - frame, INT64), reach)


def frame_bytes(tensor: Tensor) -> int:
    return math.prod(size for size in tensor.shape if isinstance(size, int)) * tensor.dtype.itemsize


def bytes_per_frame(graph: Graph) -> int:
    """How much memory grows with each frame of the signal."""
    return math.ceil(sum(frame_bytes(tensor) * rate(tensor) for tensor in growing_tensors(graph)))


def growing_tensors(graph: Graph) -> set[Tensor]:
    def read_from_past() -> Iterator[Tensor]:
        for load in (load for kernel in graph.kernels for load in kernel.body.loads):
            axis = load.tensor.time_axis
            if axis is not None and any(isinstance(atom, Quantity) for atom in load.indices[axis].atoms()):
                yield load.tensor

    return set(read_from_past())


def with_bounded_tables(graph: Graph) -> Graph:
    """A table that is looked up by the number of the frame bounds the signal's length, and can then never fail."""

    def bounded(atom: Lookup) -> Index:
        index = None if isinstance(atom, Quantity) else index_of(atom.value)
        if index is not None and isinstance(atom.extent, int) and not index.uses_length:
            low, high = index.bounds()
            if isinstance(high, Length) and is_nonnegative(low) and assume_short(high, fixed(atom.extent) - 1):
                return index
        return Index(((atom, 1),), 0)

    def read(load: Load, _: Place) -> Expression:
        return load.tensor[(index.substitute({}, bounded) for index in load.indices)]

    return graph.with_kernels(
        kernel.with_body(rewrite(kernel.body, replace=read))
        if any(load.lookups for load in kernel.body.loads)
        else kernel
        for kernel in graph.kernels
    )
