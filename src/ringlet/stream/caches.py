"""States that grow: each call appends entries to them, as a decoder does to its keys and values.

A call is lowered with the size of such a state as a count. Its update must then be the state with entries appended:

    present[i] = select(i - past >= 0, key[i - past], state[i]) for i < past + 1

The call gives just `key` instead, and the stream keeps all keys in a ring that grows. Both `state` and `present` become
reads of that ring, so nothing is copied.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ringlet.errors import MisfitError
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Load, Place, Tensor, rewrite
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import Size


@dataclass(frozen=True)
class Cache:
    """Inside a call, `past` and `present` are inputs at their capacity."""

    update: str  # the output with the entries that a call appends
    axis: int
    frames: int  # that each call appends
    past: Tensor
    present: Tensor


@dataclass(frozen=True)
class Growing:
    caches: dict[str, Cache] = field(default_factory=dict)  # by their states' names
    number: Tensor | None = None  # an input that counts the calls from 0
    most_calls: int = 0


def split_append(builder: Builder, cache: Cache, update: Tensor, size: Size) -> Tensor:
    """Gives the entries that an update appends to a state of this size. Whatever equals it then reads `present`."""
    axis = cache.axis
    old = [Variable(extent).index for extent in replaced(update.shape, axis, size)]
    new = [Variable(extent).index for extent in replaced(update.shape, axis, cache.frames)]

    def through_views(load: Load, place: Place) -> Expression:
        kernel = builder.producer(load.tensor)
        if kernel is None or not kernel.is_view:
            return load
        return rewrite(kernel.at(load.indices, place), replace=through_views, place=place)

    def element(tensor: Tensor, at: list[Index]) -> Expression:
        return rewrite(tensor[at], replace=through_views)

    def parts(tensor: Tensor) -> tuple[Expression, Expression]:
        return element(tensor, old), element(tensor, list(replaced(new, axis, new[axis] + size)))

    earlier, appended = parts(update)
    if earlier != cache.past[old]:
        raise MisfitError(
            f"the state {cache.past.name!r} grows, and its update also changes or moves the earlier entries. "
            "Call `run` and feed the update back yourself, or fix the state's size in `shapes` (--shape)"
        )
    builder.name, builder.origin = update.name, builder.kernels[update].origin
    alike = [
        kernel
        for kernel in builder.kernels.values()
        if kernel.output.shape == update.shape and kernel.is_view and parts(kernel.output) == (earlier, appended)
    ]
    variables = [index.variables for index in new]
    fresh = builder.compute(
        replaced(update.shape, axis, cache.frames),
        lambda *at: appended.substitute({variable: index for own, index in zip(variables, at) for variable in own}),
    )
    for kernel in alike:
        builder.kernels[kernel.output] = _reading(kernel, cache.present)
    return fresh


def _reading(kernel: Kernel, tensor: Tensor) -> Kernel:
    return kernel.with_body(tensor[kernel.indices])
