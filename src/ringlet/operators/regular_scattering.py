"""Scattering to targets that are plain arithmetic, which is undone so that each element finds its own updates.

Along one axis the targets are `start + frame * hop + offset`, as in overlap-add or in a loop that fills a tensor.
That axis may be time. Along each other axis they are a constant, or follow one axis of the updates.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Operand, Tensor, choose
from ringlet.kernels.functions import REDUCTIONS, neutral_value
from ringlet.kernels.index import Index, Variable, as_index, blocks_apart, within
from ringlet.kernels.length import Length, Size, assume_nonnegative, fixed, slope
from ringlet.operators import arithmetic
from ringlet.operators.overlap import overlap_add

Target: TypeAlias = Callable[[Sequence[Index]], Sequence[Index]]  # from an update's indices to where it goes


@dataclass(frozen=True)
class _Pattern:
    sources: list[Index]  # the indices of an update
    targets: Sequence[Index]  # where it goes
    axis: int  # of the data, along which the frames lie
    frame: Variable
    offset: Variable

    @property
    def hop(self) -> int:
        return self.targets[self.axis].constant_stride(self.frame)

    @property
    def start(self) -> int:
        return fixed(self.targets[self.axis].constant)

    def update(self, updates: Tensor, at: Sequence[Index], frame: Index, offset: Index, absent: Operand) -> Expression:
        """What one element of a frame holds for a place in the data, whose index along `axis` is not used."""
        values = {self.frame: frame, self.offset: offset}
        conditions = within(frame, 0, self.frame.extent) + within(offset, 0, self.offset.extent)
        for axis, target in enumerate(self.targets):
            if axis != self.axis:
                own = at[axis] - target.constant
                variable = next(iter(target.variables), Variable(1))
                values[variable] = own
                conditions += within(own, 0, variable.extent)
        sources = (index.substitute(values) for index in self.sources)
        return choose(conditions, updates[(*sources, *at[len(self.targets) :])], absent)


def scatter_regularly(
    builder: Builder, data: Tensor, updates: Tensor, listed: Sequence[Size], target: Target, reduction: str | None
) -> Tensor | None:
    """`listed` are the first axes of the updates, on which the target depends. None if the targets are not regular."""
    pattern = _find_pattern(data, listed, target)
    if pattern is None:
        return None
    axis, hop, start = pattern.axis, pattern.hop, pattern.start
    if reduction is None:

        def element(*at: Index) -> Expression:
            return pattern.update(updates, at, (at[axis] - start) // hop, (at[axis] - start) % hop, data[at])

        return builder.compute(data.shape, element) if fixed(pattern.offset.extent) <= hop else None

    def framed(*at: Index) -> Expression:
        place = (*at[:axis], as_index(0), *at[axis:-2])
        return pattern.update(updates, place, at[-2], at[-1], neutral_value(reduction, data.dtype))

    frames = builder.compute((*arrays.replaced(data.shape, axis), pattern.frame.extent, pattern.offset.extent), framed)
    joined = overlap_add(builder, frames, hop, -start, data.shape[axis], reduction)
    joined = arrays.move_axis(builder, joined, data.rank - 1, axis)
    return arithmetic.combine(builder, REDUCTIONS[reduction], data, joined)


def _find_pattern(data: Tensor, listed: Sequence[Size], target: Target) -> _Pattern | None:
    whole = [Variable(size).index for size in listed]
    frames_apart = blocks_apart(target(whole))  # an axis of the updates may hold frames laid end to end
    sources = [index.substitute(frames_apart) for index in whole]
    targets = target(sources)
    used = [variable for index in targets for variable in index.variables]
    is_each_used_once = len(used) == len(set(used)) and set(used) == {v for index in sources for v in index.variables}
    if not used or not is_each_used_once:
        return None
    for index, size in zip(targets, data.shape):
        if not index.is_affine or index.uses_length:
            return None
        lowest, highest = index.bounds()
        if not (assume_nonnegative(lowest) and assume_nonnegative(size - 1 - highest)):
            return None

    def is_plain(index: Index) -> bool:
        return [factor for _, factor in index.terms] in ([], [1])

    framed_axes = [axis for axis, index in enumerate(targets) if not is_plain(index)]
    moving_axes = [axis for axis, index in enumerate(targets) if index.terms]
    axis, *others = framed_axes or moving_axes[:1]
    variables = sorted(targets[axis].variables, key=targets[axis].constant_stride, reverse=True)
    strides = [targets[axis].constant_stride(variable) for variable in variables]
    if others or strides[0] <= 0 or strides[1:] not in ([], [1]):
        return None
    frame, offset, *_ = *variables, Variable(1)
    if isinstance(offset.extent, Length):
        frame, offset = offset, frame
    is_in_step = slope(data.shape[axis]) == slope(frame.extent) * targets[axis].constant_stride(frame)
    if not is_in_step or (offset.extent != 1 and targets[axis].constant_stride(offset) != 1):
        return None
    return _Pattern(sources, targets, axis, frame, offset)
