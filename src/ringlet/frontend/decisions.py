"""Values that decide a shape or a branch: whether they are known, become counts, or must be given as constants."""

from __future__ import annotations

import numpy as np

from ringlet.errors import MisfitError, VaryingSizeError
from ringlet.kernels.builder import Builder, NeedsConstantError
from ringlet.kernels.count import Count
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.seeds import SEED
from ringlet.kernels.unknowns import sizes_from_data
from ringlet.limits import MAXIMUM_RANK


def causes_of(builder: Builder, *tensors: Tensor) -> set[Tensor]:
    """These tensors, and all that the builder's kernels compute them from."""
    return Graph({}, {}, tuple(builder.kernels.values())).upstream(tensors)


def known_value(builder: Builder, tensor: Tensor, role: str, *, may_be_data: bool) -> np.ndarray:
    """The elements, which may be lengths or counts. Only if they `may_be_data` can the program compute them."""
    if tensor.value is not None:
        return tensor.value
    if may_be_data and gives_sizes(builder, tensor):
        return sizes_from_data(builder, tensor)
    raise NeedsConstantError(f"its {role} must be known while compiling", tensor)


def gives_sizes(builder: Builder, tensor: Tensor) -> bool:
    """Whether to take a tensor's elements as counts. If a few given numbers decide them, `run` compiles for those."""
    if tensor.dtype.kind != "i" or tensor.elements > 2 * MAXIMUM_RANK or builder.is_loop_body or builder.capacity == 0:
        return False
    causes = causes_of(builder, tensor)
    if any(cause.time_axis is not None for cause in causes):
        return False
    given = [cause for cause in causes if cause.value is None and cause not in builder.kernels]
    if SEED in given:
        return True
    return bool(builder.capacity) or not given or any(each.elements > 2 * MAXIMUM_RANK for each in given)


def blame_data(builder: Builder, refusal: VaryingSizeError) -> MisfitError:
    """A size that comes from data would be fixed if that data were."""
    unknowns = refusal.count.unknowns if isinstance(refusal.count, Count) else frozenset()
    for source, unknown in builder.unknowns.items():
        if unknown in unknowns:
            tensor = source if isinstance(source, Tensor) else builder.compute((), lambda: unknown.value)
            problem = "the size of its input depends on data, and it needs a fixed one"
            if unknown.overflow:
                return NeedsConstantError(f"{problem}, so that must be known while compiling", tensor)
            return undecided(builder, tensor, problem, "end the program before this node with `outputs`")
    return refusal


def undecided(builder: Builder, value: Tensor, problem: str, remedy: str) -> MisfitError:
    """The refusal of a value that must be known. If single numbers decide it, `run` can compile for each of them."""
    causes = causes_of(builder, value)
    if SEED not in causes and all(cause.elements == 1 for cause in causes if cause.value is None):
        return NeedsConstantError(f"{problem}, so that must be known while compiling", value)
    return MisfitError(f"{problem}; {remedy}")
