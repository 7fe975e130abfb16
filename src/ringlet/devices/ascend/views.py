"""Strided views of device memory, whose axes are the variables of a nest."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ringlet.kernels.expression import FLOAT32, Load, Tensor
from ringlet.kernels.index import Index, Lookup, Variable, as_index, atom_variables, combine, flatten, point_count
from ringlet.kernels.length import fixed
from ringlet.schedule.memory import Placement

MOST_ELEMENTS = 1 << 28  # of one operand: an operator may write out a view that overlaps itself
_ZERO = as_index(0)

Axes: TypeAlias = Sequence[Sequence[Variable]]  # the variables that make up each axis of an operand, slowest first


class InexpressibleError(Exception):
    """The operators cannot compute this, so it stays on the CPU."""


@dataclass(frozen=True)
class Temporary:
    offset: int  # in bytes, in the queue's pool


def joined(axes: Axes) -> list[Variable]:
    return list(itertools.chain.from_iterable(axes))


def dense_strides(variables: Sequence[Variable]) -> dict[Variable, int]:
    return {variable: point_count(variables[at + 1 :]) for at, variable in enumerate(variables)}


def check_size(variables: Iterable[Variable]) -> None:
    if point_count(variables) > MOST_ELEMENTS:
        raise InexpressibleError("an operand is too large")


@dataclass(frozen=True, eq=False)
class View:
    source: Tensor | Temporary | np.ndarray
    strides: Mapping[Variable, int]  # in elements, all positive
    offset: Index = _ZERO  # in elements; the host computes it from its loops and the stream's position

    def is_strided(self, axes: Axes) -> bool:
        """Whether each axis has one stride. One whose variables the view does not use has a stride of 0."""
        return all(
            self.strides.get(outer, 0) == self.strides.get(inner, 0) * inner.extent
            for axis in axes
            for outer, inner in itertools.pairwise(axis)
        )

    def is_dense(self, axes: Axes) -> bool:
        return self.strides == dense_strides(joined(axes))


@dataclass(frozen=True, eq=False)
class Operand:
    view: View
    axes: Axes

    def __post_init__(self) -> None:
        check_size(joined(self.axes))

    @property
    def shape(self) -> list[int]:
        return list(map(point_count, self.axes))

    @property
    def strides(self) -> list[int]:
        """An axis of one element gets the stride that it would have in a dense tensor."""
        strides, following = list[int](), 1
        for axis in reversed(self.axes):
            strides.insert(0, self.view.strides.get(axis[-1], 0) if axis else following)
            following = strides[0] * point_count(axis)
        return strides


def awkward_variables(load: Load) -> set[Variable]:
    """Those along which a load is no view, since they are divided or run backwards."""
    terms = [term for index in load.indices for term in index.terms]
    return {
        variable
        for atom, factor in terms
        if factor < 0 or not isinstance(atom, Variable)
        for variable in atom_variables(atom)
    }


def element_strides(tensor: Tensor, placements: Mapping[Tensor, Placement]) -> Sequence[int]:
    """Constants are dense, and so is taken to be a tensor that has no place yet."""
    if tensor.value is None and tensor in placements:
        return placements[tensor].strides
    return [math.prod(map(fixed, tensor.shape[axis + 1 :])) for axis in range(tensor.rank)]


def view_of(load: Load, scope: Sequence[Variable], placements: Mapping[Tensor, Placement]) -> View:
    """Variables outside the scope are the host's, and move the offset."""
    tensor = load.tensor
    if any(isinstance(atom, Lookup) for index in load.indices for atom in index.atoms()):
        raise InexpressibleError("an index depends on data")
    if tensor.dtype != FLOAT32 or not tensor.elements:
        raise InexpressibleError("a tensor is empty, or is not float32")
    if not awkward_variables(load).isdisjoint(scope):
        return _gathered(load, scope)
    position = combine(zip(load.indices, element_strides(tensor, placements)))
    strides = {variable: stride for variable in scope if (stride := position.stride(variable))}
    offset = Index(tuple(term for term in position.terms if term[0] not in strides), position.constant)
    return View(tensor if tensor.value is None else tensor.value, strides, offset)


def _gathered(load: Load, scope: Sequence[Variable]) -> View:
    """A constant is rearranged as the program is compiled."""
    value = load.tensor.value
    if value is None or not load.variables <= set(scope) or any(index.uses_length for index in load.indices):
        raise InexpressibleError("a read is not a strided view")
    variables = [variable for variable in scope if variable in load.variables]
    check_size(variables)
    grid = dict(zip(variables, np.indices([fixed(variable.extent) for variable in variables], sparse=True)))
    return View(value.reshape(-1)[flatten(load.indices, value.shape).values(grid)], dense_strides(variables))


def packed(view: View, variables: Sequence[Variable]) -> View | None:
    """A dense copy, if the view is a fixed part of a constant and the copy is no larger than that."""
    if (
        not isinstance(view.source, np.ndarray)
        or not view.offset.is_number
        or point_count(variables) > view.source.size
    ):
        return None
    elements = np.ascontiguousarray(view.source).reshape(-1)[fixed(view.offset.constant) :]
    shape = [fixed(variable.extent) for variable in variables]
    strides = [view.strides.get(variable, 0) * elements.itemsize for variable in variables]
    return View(np.lib.stride_tricks.as_strided(elements, shape, strides).copy(), dense_strides(variables))
