"""Finds the shape of an input that is left out because the part of the model in use only measures it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ringlet.compiler.source import Source
from ringlet.errors import MisfitError, NoPlanError
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import Size, fixed

_TRIAL = 2048  # a size that strides divide


def settled_shape(
    source: Source, name: str, shape: Sequence[int | str], given: Mapping[str, Tensor]
) -> list[Size] | None:
    """An open size is that of a given axis with the same name, or the only one that leads to the given shapes."""
    named: dict[int | str, Size] = {
        label: size
        for other, tensor in given.items()
        for label, size in zip(source.declaration(other).shape or (), tensor.shape)
        if isinstance(label, str) and label
    }
    labels = source.declaration(name).shape or shape
    sizes: list[Any] = [size if isinstance(size, int) else named.get(label) for size, label in zip(shape, labels)]
    if sizes.count(None) == 1:
        sizes[sizes.index(None)] = _traced_back(source, name, sizes, given)
    return None if None in sizes else sizes


def _traced_back(source: Source, name: str, sizes: Sequence[Size | None], given: Mapping[str, Tensor]) -> Size | None:
    """The size that is None, if some axis of a given inner tensor is a multiple of it plus a constant."""
    inner = [other for other in given if other not in source.inputs and given[other].value is None]
    others = {other: tensor for other, tensor in given.items() if other not in inner and tensor.time_axis is None}

    def inner_sizes(trial: int) -> list[int]:
        tensor = Tensor(name, source.declaration(name).dtype, tuple(trial if size is None else size for size in sizes))
        results = source.lower(Builder(), {**others, name: tensor}, inner).outputs.values()
        return [fixed(size) for result in results if isinstance(result, Tensor) for size in result.shape]

    try:
        trials = [inner_sizes(trial) for trial in (_TRIAL, _TRIAL + 1, 2 * _TRIAL)]
    except (MisfitError, NoPlanError):  # the latter if a streamed input leads to the inner tensors too
        return None
    actual = [size for other in inner for size in given[other].shape]
    if len(actual) != len(trials[0]):
        return None
    for size, base, following, doubled in zip(actual, *trials):
        factor = following - base
        if factor > 0 and doubled - base == factor * _TRIAL and (size - base) % factor == 0:
            return (size - base) // factor + _TRIAL
    return None
