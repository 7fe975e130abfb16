"""Operators that read at indices given as tensors. Whole slices along one axis are `kernels.arrays.gather`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ringlet.kernels import arrays
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import INT64, Expression, Operand, Tensor, cast, lookup, position
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, assume_equal, assume_nonnegative, fixed
from ringlet.operators.checks import assume_shape, require, require_least_rank, require_rank
from ringlet.operators.scalars import where_equal, where_less


def require_indices_fit(data: Tensor, indices: Tensor, axis: int) -> None:
    require_rank(indices, data.rank, "indices")
    for own, available in zip(replaced(indices.shape, axis), replaced(data.shape, axis)):
        require(assume_nonnegative(available - own), "its indices are larger than its data along another axis")


def gather_elements(builder: Builder, data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As numpy.take_along_axis."""
    require_indices_fit(data, indices, axis)
    read = arrays.index_reader(builder, indices, data.shape[axis])
    return builder.compute(indices.shape, lambda *at: data[replaced(at, axis, read(at))])


def coordinate_readers(
    builder: Builder, indices: Tensor, sizes: Sequence[Size]
) -> list[Callable[[Sequence[Index]], Index]]:
    """A reader for each entry along the last axis of the indices, which name places along axes of these sizes."""
    require_least_rank(indices, 1, "indices")
    depth = fixed(indices.shape[-1])
    require(depth <= len(sizes), f"its indices have {depth} coordinates for {len(sizes)} axes")
    coordinates = [arrays.pick(builder, indices, indices.rank - 1, axis) for axis in range(depth)]
    return [arrays.index_reader(builder, coordinate, size) for coordinate, size in zip(coordinates, sizes)]


def gather_slices(builder: Builder, data: Tensor, indices: Tensor, batch_axes: int = 0) -> Tensor:
    """The last axis of the indices holds the first coordinates of a slice, after the axes that both tensors share."""
    require(0 <= batch_axes < indices.rank, f"its indices cannot have {batch_axes} batch axes")
    shared = zip(data.shape[:batch_axes], indices.shape[:batch_axes])
    require(all(assume_equal(*sizes) for sizes in shared), "its data and indices differ along the batch axes")
    readers = coordinate_readers(builder, indices, data.shape[batch_axes:])
    listed = indices.rank - 1

    def element(*at: Index) -> Expression:
        return data[(*at[:batch_axes], *(read(at[:listed]) for read in readers), *at[listed:])]

    return builder.compute(indices.shape[:-1] + data.shape[batch_axes + len(readers) :], element)


def one_hot(
    builder: Builder, indices: Tensor, depth: Size, axis: int, on: Expression, off: Operand, *, counts_from_end: bool
) -> Tensor:
    """`axis` is the new one, in the result. An index outside it sets nothing. A negative one may count from its end."""

    def element(*at: Index) -> Expression:
        index = cast(indices[replaced(at, axis)], INT64)
        if counts_from_end:
            index = where_less(index, 0, index + position(depth), index)
        return where_equal(index, position(at[axis]), on, off)

    return builder.compute((*indices.shape[:axis], depth, *indices.shape[axis:]), element)


def reverse_sequences(builder: Builder, data: Tensor, lengths: Tensor, axis: int, batch_axis: int) -> Tensor:
    """Reverses the first so many elements of each sequence."""
    require(axis != batch_axis, "its sequences and its batch lie along the same axis")
    require(
        axis != data.time_axis,
        "it reverses time, so its first output depends on the last frame; use a forward-only layer, "
        "or stream the model per call with `window`",
    )
    require(assume_shape(lengths, [data.shape[batch_axis]]), "it needs one length for each sequence")

    def element(*at: Index) -> Expression:
        here, length = position(at[axis]), cast(lengths[at[batch_axis]], INT64)
        source = where_less(here, length, length - 1 - here, here)
        return data[replaced(at, axis, lookup(source, data.shape[axis]))]

    return builder.compute(data.shape, element)
