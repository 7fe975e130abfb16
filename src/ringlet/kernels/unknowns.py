"""Turns numbers that the program computes into sizes, and moves tensors between their counts and their capacity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeGuard

import numpy as np

from ringlet.errors import LARGER_CAPACITY, RingletError
from ringlet.kernels import symbolic
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder
from ringlet.kernels.count import Count, Unknown
from ringlet.kernels.expression import (
    INT64,
    Apply,
    Expression,
    Literal,
    Load,
    Operand,
    Position,
    Reduce,
    Tensor,
    cast,
    choose,
    is_number,
)
from ringlet.kernels.formulas import Formulas
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, fixed

DEFAULT_CAPACITY = 4096


def first_entries(builder: Builder, tensor: Tensor, axis: int, count: Tensor) -> Tensor:
    """As many entries along an axis as an int64 scalar says. That must be no more than there are."""
    room = tensor.shape[axis]
    most = room.most if isinstance(room, Count) else fixed(room)
    if count not in builder.unknowns:
        builder.unknowns[count] = Unknown(f"count of {builder.name!r}", 0, most, count[()])
    size = Count.of(builder.unknowns[count])
    return builder.compute(replaced(tensor.shape, axis, size), lambda *at: tensor[at])


def at_capacity(builder: Builder, tensor: Tensor, fill: Operand) -> Tensor:
    """With a fixed shape, and a value of its own past each count."""
    if not any(isinstance(size, Count) for size in tensor.shape):
        return tensor

    def element(*at: Index) -> Expression:
        inside = [-index + (size - 1) for index, size in zip(at, tensor.shape) if isinstance(size, Count)]
        return choose(inside, tensor[at], fill)

    return builder.compute(capacities(tensor.shape), element)


def capacities(shape: Sequence[Size]) -> list[Size]:
    return [size.most if isinstance(size, Count) else size for size in shape]


def sizes_from_data(builder: Builder, tensor: Tensor) -> np.ndarray:
    """The elements of an integer tensor as sizes. Whatever is no arithmetic on other sizes becomes a new unknown."""
    sizes = np.empty([fixed(size) for size in tensor.shape], object)
    for at in np.ndindex(sizes.shape):
        sizes[at] = _size(builder, Formulas(builder), tensor[at], may_add=True)
    return sizes


def known_size(builder: Builder, value: Expression) -> Any:
    """The size that an integer equals, if it is arithmetic on sizes."""
    return _size(builder, Formulas(builder), value, may_add=False)


def _size(builder: Builder, formulas: Formulas, value: Expression, may_add: bool) -> Any:
    """With `may_add`, one part of the value may become a new unknown."""
    value = formulas.definition(value)
    if isinstance(value, Literal):
        return value.value.item()
    if isinstance(value, Position) and not value.index.terms:
        return value.index.constant
    if isinstance(value, Load) and value.tensor.value is not None and all(index.is_number for index in value.indices):
        return value.tensor.value[tuple(fixed(index.constant) for index in value.indices)]
    if isinstance(value, Load) and (kernel := builder.producer(value.tensor)) and _is_sum_of_ones(kernel.body):
        return math.prod(variable.extent for variable in kernel.body.over)
    if isinstance(value, Apply) and all(argument.dtype.kind in "ib" for argument in value.arguments):
        sizes = [_size(builder, formulas, argument, may_add=False) for argument in value.arguments]
        missing = [number for number, size in enumerate(sizes) if size is None]
        if may_add and len(missing) == 1 and value.function in ("cast", "multiply", "add", "subtract"):
            sizes[missing[0]] = _size(builder, Formulas(builder), value.arguments[missing[0]], may_add)
        with suppress(RingletError):  # of a function or a decision that counts cannot express
            if all(size is not None for size in sizes):
                arguments = (np.array(size, object) for size in sizes)
                return np.asarray(symbolic.function(value.function, len(sizes), value.dtype)(*arguments)).item()
    return _unknown_size(builder, value) if may_add or value in builder.unknowns else None


def _is_sum_of_ones(value: Expression) -> TypeGuard[Reduce]:
    return isinstance(value, Reduce) and value.kind == "sum" and is_number(value.operands[0], 1)


def _unknown_size(builder: Builder, value: Expression) -> Any:
    if value not in builder.unknowns:
        most = 1 if value.dtype.kind == "b" else builder.capacity or DEFAULT_CAPACITY
        overflow = (
            f"{builder.origin}: a size that is computed from data is negative, or more than the capacity of {most}; "
            f"check the inputs, or {LARGER_CAPACITY}"
        )
        builder.unknowns[value] = Unknown(f"size for {builder.name!r}", 0, most, cast(value, INT64), overflow)
    return Count.of(builder.unknowns[value])
