"""Arithmetic on whole tensors, which broadcast as in NumPy."""

from __future__ import annotations

import functools

import numpy as np

from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor, apply, cast
from ringlet.operators.checks import require_same_type


def converted(builder: Builder, tensor: Tensor, dtype: np.dtype) -> Tensor:
    return tensor if tensor.dtype == dtype else elementwise(builder, lambda x: cast(x, dtype), tensor)


def unary(builder: Builder, function: str, tensor: Tensor) -> Tensor:
    """`function` is one of `kernels.functions.FUNCTIONS`."""
    return elementwise(builder, functools.partial(apply, function), tensor)


def combine(builder: Builder, function: str, *tensors: Tensor) -> Tensor:
    """Joins tensors from left to right by a function of two elements."""
    require_same_type(*tensors)
    result = tensors[0]
    for tensor in tensors[1:]:
        result = elementwise(builder, functools.partial(apply, function), result, tensor)
    return result


def add(builder: Builder, tensor: Tensor, other: Tensor | None) -> Tensor:
    """None, as for a bias that is left out, adds nothing."""
    return tensor if other is None else combine(builder, "add", tensor, other)


def multiply(builder: Builder, *tensors: Tensor) -> Tensor:
    return combine(builder, "multiply", *tensors)


def times(builder: Builder, tensor: Tensor, factor: float) -> Tensor:
    return elementwise(builder, lambda x: x * factor, tensor)


def average(builder: Builder, *tensors: Tensor) -> Tensor:
    return elementwise(builder, lambda x: x / len(tensors), combine(builder, "add", *tensors))


def where(builder: Builder, condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    require_same_type(then, otherwise)
    return elementwise(builder, functools.partial(apply, "where"), condition, then, otherwise)
