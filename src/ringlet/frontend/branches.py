"""Two branches on a condition that data decides.

Both are lowered, unable to fail where they are not taken, and their results are selected. `schedule.branches` then
keeps the untaken one from running.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ringlet.errors import MisfitError
from ringlet.frontend.decisions import gives_sizes
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, NeedsConstantError
from ringlet.kernels.count import Count, Unknown
from ringlet.kernels.expression import BOOL, INT64, Expression, Tensor, apply, choose
from ringlet.kernels.index import Index
from ringlet.operators import arithmetic
from ringlet.operators.predication import predicate


def as_condition(builder: Builder, value: object) -> Tensor:
    """A boolean without axes."""
    if not isinstance(value, Tensor) or value.elements != 1:
        raise MisfitError("its condition must have exactly one element")
    return arithmetic.converted(builder, arrays.reshape(builder, value, ()), BOOL)


def lower_both(
    builder: Builder, condition: Tensor, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
) -> list[tuple[Any, Any]]:
    """Each result of the one branch, paired with that of the other."""
    results = []
    for lower, is_taken in ((then, condition[()]), (otherwise, apply("not", condition[()]))):
        first = len(builder.kernels)
        try:
            results.append(lower())
        except MisfitError as refusal:
            raise NeedsConstantError(
                f"one branch cannot be compiled ({refusal}), so its condition must be known while compiling", condition
            ) from None
        predicate(builder, first, is_taken)
    return list(zip(*results, strict=True))


def select(builder: Builder, condition: Tensor, then: object, otherwise: object) -> Tensor:
    """One of two tensors of the same shape and type."""
    if not (
        isinstance(then, Tensor)
        and isinstance(otherwise, Tensor)
        and (then.shape, then.dtype) == (otherwise.shape, otherwise.dtype)
    ):
        raise NeedsConstantError(
            "its condition decides the shape of a result, so it must be known while compiling", condition
        )
    return then if then is otherwise else arithmetic.where(builder, condition, then, otherwise)


def merge(builder: Builder, condition: Tensor, then: object, otherwise: object) -> Tensor:
    """As `select`. Where the sizes differ they are counts, unless `run` can as well compile for each condition."""
    if not (isinstance(then, Tensor) and isinstance(otherwise, Tensor)) or then.shape == otherwise.shape:
        return select(builder, condition, then, otherwise)
    is_alike = (then.rank, then.dtype) == (otherwise.rank, otherwise.dtype)
    is_streamed = then.time_axis is not None or otherwise.time_axis is not None
    flag = arithmetic.converted(builder, condition, INT64)
    if not is_alike or is_streamed or not gives_sizes(builder, flag):
        return select(builder, condition, then, otherwise)
    taken = Count.of(builder.unknowns.setdefault(condition, Unknown(f"branch of {builder.name!r}", 0, 1, flag[()])))

    def padded(side: Tensor, at: Sequence[Index]) -> Expression:
        return choose([-index + (size - 1) for index, size in zip(at, side.shape)], side[at], 0)

    shape = [other + taken * (own - other) for own, other in zip(then.shape, otherwise.shape)]
    return builder.compute(shape, lambda *at: apply("where", condition[()], padded(then, at), padded(otherwise, at)))
