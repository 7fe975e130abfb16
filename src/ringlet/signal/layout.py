"""Sample types, channels and axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import (
    FLOAT32,
    FLOAT64,
    Expression,
    Tensor,
    apply,
    cast,
)
from ringlet.operators import reductions
from ringlet.operators.checks import normal_axis, require
from ringlet.operators.scalars import is_nan
from ringlet.signal.block import Block, block

_PCM_TYPES = ("uint8", "int8", "int16", "int32")


def _pcm(dtype: DTypeLike) -> tuple[np.dtype, int, int]:
    """The type, its value for silence, and its full scale."""
    found = next((np.dtype(name) for name in _PCM_TYPES if dtype in (name, np.dtype(name), np.dtype(name).type)), None)
    require(found is not None, f"`dtype` must be one of {', '.join(_PCM_TYPES)}, not {dtype!r}")
    assert found is not None
    scale = 1 << (8 * found.itemsize - 1)
    return found, scale if found.kind == "u" else 0, scale


@block
def from_pcm(dtype: DTypeLike = "int16") -> Block:
    """From integer samples to float32 in [-1, 1)."""
    own, silence, scale = _pcm(dtype)

    def lower(builder: Builder, x: Tensor) -> Tensor:
        return arrays.elementwise(builder, lambda sample: (cast(sample, FLOAT32) - silence) * (1 / scale), x)

    return Block("from_pcm", [own.name], 256, [1], lower, own)


@block
def to_pcm(dtype: DTypeLike = "int16") -> Block:
    """From float32 to the nearest integer sample, ties to even. It clips, and NaN becomes silence."""
    own, silence, scale = _pcm(dtype)
    exact = FLOAT64 if own.itemsize == 4 else FLOAT32  # holds the largest sample

    def sample(value: Expression) -> Expression:
        rounded = apply("round", cast(apply("where", is_nan(value), 0, value), exact) * scale)
        return cast(apply("minimum", apply("maximum", rounded, -scale), scale - 1) + silence, own)

    return Block("to_pcm", [own.name], 256, [1], lambda builder, x: arrays.elementwise(builder, sample, x))


@block
def downmix(axis: int = 0) -> Block:
    """The mean of the channels, without their axis."""
    require(isinstance(axis, Integral), f"`axis` must be a whole number, not {axis!r}")

    def lower(builder: Builder, x: Tensor) -> Tensor:
        channels = normal_axis(axis, x.rank)
        require(channels != x.time_axis, f"axis {axis} of {list(x.shape)} is time; give that of the channels")
        return arrays.pick(builder, reductions.mean(builder, x, [channels]), channels, 0)

    return Block("downmix", [axis], 256, [2], lower)


def _whole_numbers(name: str, values: Any) -> list[int]:
    is_valid = isinstance(values, Sequence | np.ndarray) and all(isinstance(each, Integral) for each in values)
    require(is_valid, f"`{name}` must be a list of whole numbers, not {values!r:.80}")
    return [int(each) for each in values]


@block
def reshape(shape: Sequence[int]) -> Block:
    """As NumPy's, for any type. One size may be -1, and in a stream that one is time."""
    sizes = _whole_numbers("shape", shape)
    require(sizes.count(-1) < 2 and all(size == -1 or size > 0 for size in sizes), "sizes are positive, but for one -1")

    def lower(builder: Builder, x: Tensor) -> Tensor:
        total, others = math.prod(x.shape), abs(math.prod(sizes))
        if x.time_axis is not None:
            require(
                -1 in sizes and total // others * others == total,
                f"{list(x.shape)} does not fill {sizes} at every length T; "
                "make time the -1, and to group its frames use `frame`",
            )
        return arrays.reshape(builder, x, [total // others if size == -1 else size for size in sizes])

    return Block("reshape", [sizes], 1, [1], lower, None)


@block
def transpose(order: Sequence[int]) -> Block:
    """As NumPy's, for any type."""
    given = _whole_numbers("order", order)
    axes = [normal_axis(axis, len(given)) for axis in given]
    require(len(set(axes)) == len(axes), f"`order` must name each axis once, and is {given}")
    return Block("transpose", [axes], 1, [len(axes)], lambda builder, x: arrays.transpose(builder, x, axes), None)
