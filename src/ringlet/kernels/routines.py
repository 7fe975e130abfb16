"""Calls of C routines as kernels. A routine sees dense arrays, and is called once for each index of any batch axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ringlet.errors import MisfitError
from ringlet.kernels.builder import Builder, define
from ringlet.kernels.count import Count
from ringlet.kernels.expression import Call, Load, Routine, Tensor
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import Length, Size, fixed

LAST_WRITERS = Routine("last_writers")  # of a scatter: for each place, the last update that goes there

_BYTE = np.dtype(np.uint8)
_ALIGNMENT = 64


def call(
    builder: Builder,
    routine: Routine,
    batch: Sequence[Size],
    operands: Sequence[tuple[Tensor, int]],
    results: Sequence[tuple[np.dtype, Sequence[Size]]],
    numbers: Sequence[Size] = (),
) -> list[Tensor]:
    """Calls `routine(operands..., results..., numbers...)`. Each operand comes with how many axes one call sees."""
    seen = [size for tensor, rank in operands for size in tensor.shape[tensor.rank - rank :]]
    for size in (*seen, *numbers, *(size for _, shape in results for size in shape)):
        if isinstance(size, Count):
            size.refuse()
    if any(isinstance(size, Length) for size in (*seen, *numbers, *(size for _, shape in results for size in shape))):
        raise MisfitError("it takes the whole signal at once, which no stream can give it; apply it to each frame")
    staged = [(tensor if tensor.value is not None else _copy(builder, tensor), rank) for tensor, rank in operands]
    inputs = [f"{{{number}}}" for number in range(len(operands))]
    if len(results) == 1:
        return [call_kernel(builder, routine, [*inputs, "{result}", *map(str, numbers)], batch, staged, *results[0])]
    # A kernel has one result, so several are written side by side and then copied out.
    sizes = [math.prod(map(fixed, shape)) * dtype.itemsize for dtype, shape in results]
    offsets = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()
    places = [f"(void *)((char *){{result}} + {offset})" for offset in offsets[:-1]]
    packed = call_kernel(builder, routine, [*inputs, *places, *map(str, numbers)], batch, staged, _BYTE, [offsets[-1]])
    return [
        call_kernel(
            builder,
            Routine("memcpy"),
            ["{result}", f"(const char *){{0}} + {offset}", str(size)],
            batch,
            [(packed, 1)],
            *result,
        )
        for offset, size, result in zip(offsets, sizes, results)
    ]


def _copy(builder: Builder, tensor: Tensor) -> Tensor:
    """A tensor of the call's own, since passes must leave its shape and layout alone."""
    return builder.compute(tensor.shape, lambda *at: tensor[at])


def call_kernel(
    builder: Builder,
    routine: Routine,
    arguments: Sequence[str],
    batch: Sequence[Size],
    operands: Sequence[tuple[Tensor, int]],
    dtype: np.dtype,
    shape: Sequence[Size],
) -> Tensor:
    """One call, on operands that nothing else reads."""

    def element(*at: Index) -> Call:
        over, loads = [], []
        for tensor, rank in operands:
            extra = tensor.rank - rank
            own = [Variable(size) for size in tensor.shape[extra:]]
            outer = [index * (size != 1) for index, size in zip(at[len(batch) - extra :], tensor.shape[:extra])]
            loads.append(Load(tensor, (*outer, *(variable.index for variable in own)), tensor.dtype))
            over += own
        return Call(tuple(over), tuple(loads), dtype, routine, tuple(arguments), len(shape))

    output = builder.declare((*batch, *shape), dtype)
    builder.kernels[output] = replace(define(output.name, output.shape, element, builder.origin), output=output)
    return output
