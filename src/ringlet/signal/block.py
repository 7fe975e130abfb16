"""What the operations of `ringlet.signal` share."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ParamSpec

import numpy as np

from ringlet import cache
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.model.code import Code, NativeCode
from ringlet.model.operation import Declaration
from ringlet.operators.checks import require

Arguments = ParamSpec("Arguments")

LARGEST = 1 << 16  # of a transform, a hop, a filter or a resampling factor


class Block(NativeCode):
    def __init__(
        self,
        name: str,
        settings: Sequence[Any],
        cost: float,
        ranks: Sequence[int],
        lower: Callable[..., Tensor],
        dtype: np.dtype | None = FLOAT32,
    ) -> None:
        """`ranks` has the fewest axes of each input, and only the first is required. No `dtype` means any."""
        self.name, self.cost, self._lower, self._dtype = name, cost, lower, dtype
        self.digest = cache.key(name, *(np.asarray(each).tobytes() for each in settings))
        shapes = [("time",) if rank == 1 else ("",) * rank for rank in ranks]
        self.parameters = [Declaration(FLOAT32 if dtype is None else dtype, shape, is_hint=True) for shape in shapes]
        self.optional_parameters = max(len(ranks) - 1, 0)

    def lower(self, builder: Builder, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        for argument, parameter in zip(arguments, self.parameters):
            rank, dtype = len(parameter.shape or ()), argument.dtype if self._dtype is None else self._dtype
            require(
                argument.dtype == dtype and argument.rank >= rank,
                f"it takes {dtype} with {rank} or more axes, not {argument.dtype}{list(argument.shape)}",
            )
        return [self._lower(builder, *arguments)]


def block(make: Callable[Arguments, Block]) -> Callable[Arguments, Code]:
    """A block holds a closure, so it is pickled as the call that made it."""

    @functools.wraps(make)
    def remembering(*arguments: Arguments.args, **options: Arguments.kwargs) -> Code:
        made = make(*arguments, **options)
        made.remake = functools.partial(remembering, *copy.deepcopy(arguments), **copy.deepcopy(options))
        return made

    return remembering


@block
def table(values: np.ndarray) -> Block:
    """An operation with no inputs, whose result is a constant."""
    held = constant(values)
    return Block("table", [values, values.shape, values.dtype.name], 0, [], lambda _: held)


def check_counts(least: int = 1, /, **counts: Any) -> None:
    for name, count in counts.items():
        is_valid = isinstance(count, Integral) and least <= int(count) <= LARGEST
        require(is_valid, f"`{name}` must be from {least} to {LARGEST}, not {count!r}")


def check_numbers(**numbers: Any) -> None:
    for name, number in numbers.items():
        require(isinstance(number, Real) and math.isfinite(number), f"`{name}` must be a finite number, not {number!r}")


def finite_array(values: Any) -> np.ndarray:
    """Empty if the values are not all finite real numbers."""
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        return np.empty(0)
    return array if np.isfinite(array).all() else np.empty(0)


def vector(name: str, values: Any, longest: int) -> np.ndarray:
    array = finite_array(values)
    require(array.ndim == 1 and 0 < len(array) <= longest, f"`{name}` must be 1 to {longest} finite numbers")
    return array
