"""Reshapes where several sizes, or an inner one, are not fixed."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

from ringlet.errors import MisfitError
from ringlet.kernels.builder import Builder
from ringlet.kernels.count import Count
from ringlet.kernels.expression import Expression, Tensor, apply, literal, lookup, position
from ringlet.kernels.index import Index, as_index, flatten, unflatten
from ringlet.kernels.length import Length, Size, Symbolic, assume_equal, nominal, size_at

_PROBED_LENGTHS = (1 << 20, 1_000_003, 1_594_323)


def is_irregular(shape: Sequence[Size]) -> bool:
    return any(isinstance(size, Count) for size in shape) or sum(isinstance(size, Length) for size in shape) > 1


def _volume(sizes: Sequence[Size]) -> object:
    """Equal for equal numbers of elements. A product of lengths is no `Length`, so its values stand for it."""
    if not any(isinstance(size, Length) for size in sizes):
        return math.prod(sizes)
    return [math.prod(size_at(size, length) for size in sizes) for length in _PROBED_LENGTHS]


def _runs(old: Sequence[Size], new: Sequence[Size]) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes that have the same number of elements on both sides. Axes of size 1 are left out."""
    remaining = [[axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new)]
    while remaining[0] or remaining[1]:
        runs: list[list[int]] = [[], []]
        while True:
            sizes = [[shape[axis] for axis in run] for shape, run in zip((old, new), runs)]
            if (runs[0] and _volume(sizes[0]) == _volume(sizes[1])) or not (remaining[0] or remaining[1]):
                break
            open_sides = [side for side in (0, 1) if remaining[side]]
            side = min(open_sides, key=lambda side: math.prod(map(nominal, sizes[side])))
            runs[side].append(remaining[side].pop(0))
        if _volume(sizes[0]) != _volume(sizes[1]):
            may_be_equal = not any(isinstance(size, Length) for size in (*sizes[0], *sizes[1]))
            if not (may_be_equal and assume_equal(math.prod(sizes[0]), math.prod(sizes[1]))):
                raise MisfitError(f"it cannot turn the shape {list(old)} into {list(new)}")
        yield runs[0], runs[1]


def _source_indices(at: Sequence[Index], new: Sequence[Size], old: Sequence[Size]) -> list[Index]:
    if not any(isinstance(size, Symbolic) for size in (*new[1:], *old[1:])):
        return unflatten(flatten(at, new), old)
    # An index cannot be a multiple of such a size, so the position is computed like data.
    terms = list(zip(map(position, at), map(position, new)))
    flat = functools.reduce(lambda total, term: total * term[1] + term[0], terms[1:], position(at[0] if at else 0))
    indices = []
    for size in reversed(old[1:]):
        indices.append(lookup(apply("remainder", flat, position(size)), size))
        flat = flat / position(size)
    return [lookup(flat, old[0]), *reversed(indices)] if old else []


def reshape_irregular(builder: Builder, tensor: Tensor, shape: Sequence[Size]) -> Tensor:
    if 0 in tensor.shape and 0 in shape:
        return builder.compute(shape, lambda *_: literal(0, tensor.dtype))
    runs = list(_runs(tensor.shape, shape))

    def element(*at: Index) -> Expression:
        source = [as_index(0)] * tensor.rank
        for old, new in runs:
            sizes = [shape[axis] for axis in new], [tensor.shape[axis] for axis in old]
            for axis, index in zip(old, _source_indices([at[axis] for axis in new], *sizes)):
                source[axis] = index
        return tensor[source]

    return builder.compute(shape, element)
