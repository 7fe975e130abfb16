"""Collects kernels into a graph, folding those that read only constants."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.errors import MisfitError, RingletError
from ringlet.kernels import symbolic
from ringlet.kernels.capacity import AtCapacity, counts_in, counts_in_tensor
from ringlet.kernels.count import Count, Unknown
from ringlet.kernels.evaluate import evaluate_kernel
from ringlet.kernels.expression import (
    INT64,
    Expression,
    Literal,
    Load,
    Place,
    Position,
    Reduce,
    Tensor,
    placed,
    position,
    rewrite,
)
from ringlet.kernels.graph import Graph, InputSize, Kernel, evaluations
from ringlet.kernels.index import Variable
from ringlet.kernels.length import Length, Size, Symbolic, assume_nonnegative, slope
from ringlet.kernels.tables import as_formula
from ringlet.limits import MAXIMUM_ELEMENTS, MAXIMUM_RANK

_LARGEST_FOLD = 1 << 24  # evaluations; more than this and than the largest constant read is left for run time


class NeedsConstantError(MisfitError):
    """A value that decides a shape or a branch is known only at run time."""

    def __init__(self, message: str, tensor: Tensor) -> None:
        super().__init__(message)
        self.tensor = tensor


def constant(value: Any, dtype: Any = None, name: str = "constant") -> Tensor:
    array = np.asarray(value, dtype)
    return Tensor(name, array.dtype, array.shape, array)


def define(name: str, shape: Iterable[Size], element: Callable[..., Expression], origin: str) -> Kernel:
    """The kernel whose element at some indices is `element(*indices)`."""
    variables = tuple(Variable(size) for size in shape)
    body = element(*(variable.index for variable in variables))
    return Kernel(Tensor(name, body.dtype, tuple(variable.extent for variable in variables)), variables, body, origin)


def check_shape(shape: Sequence[Size]) -> None:
    fixed = [size for size in shape if not isinstance(size, Symbolic)]
    if len(shape) > MAXIMUM_RANK:
        raise MisfitError(f"a tensor has {len(shape)} axes; the limit is {MAXIMUM_RANK}")
    if sum(isinstance(size, Length) for size in shape) > 2:
        raise MisfitError("its result has more than two axes along time; stream the model per call with `window`")
    if any(abs(size.at(0)) + abs(slope(size)) > MAXIMUM_ELEMENTS for size in shape if isinstance(size, Length)):
        raise MisfitError(f"a tensor's padding or rate along time is past the limit of {MAXIMUM_ELEMENTS} frames")
    if not all(assume_nonnegative(size - (slope(size) > 0)) for size in shape):
        raise MisfitError(f"a tensor would have the shape {list(shape)}; check the shapes of the inputs")
    if math.prod(max(size, 1) for size in fixed) > MAXIMUM_ELEMENTS:
        raise MisfitError(f"a tensor of shape {list(shape)} is past the limit of {MAXIMUM_ELEMENTS} elements")


@dataclass(frozen=True)
class Quantised:
    """Bytes that stand for `(integers - zero) * scale`. The last two are single numbers, or vectors along the axis."""

    integers: Tensor
    scale: Tensor
    zero: Tensor
    axis: int | None


class Builder:
    def __init__(self, outer: Builder | None = None) -> None:
        """The builder of a loop's body has an `outer` one."""
        self.kernels: dict[Tensor, Kernel] = {}
        self.origin: str = outer.origin if outer else ""  # stamped on the kernels that follow
        self.name: str = outer.name if outer else "value"
        self.capacity: int | None = None  # of sizes that are computed from data, if the user has set it
        self.unknowns: dict[Tensor | Expression, Unknown] = {}  # those sizes, by what gives them
        # What tensors were dequantised from. Folding a constant would lose that.
        self.dequantised: dict[Tensor, Quantised] = outer.dequantised if outer else {}
        self._draws: Counter[str] = outer._draws if outer else Counter()
        self._outer = outer

    @property
    def is_loop_body(self) -> bool:
        return self._outer is not None

    @contextmanager
    def keeping_labels(self) -> Iterator[None]:
        """Puts `origin` and `name` back afterwards, as a node needs that lowers other nodes."""
        labels = self.origin, self.name
        try:
            yield
        finally:
            self.origin, self.name = labels

    def new_draw(self, name: str) -> str:
        """Tells a draw of random numbers from all others, even those of a node that is lowered several times."""
        self._draws[name] += 1
        return f"{name} {self._draws[name]}"

    def producer(self, tensor: Tensor) -> Kernel | None:
        return self.kernels.get(tensor) or (self._outer.producer(tensor) if self._outer else None)

    def declare(self, shape: Iterable[Size], dtype: np.dtype) -> Tensor:
        """A tensor that can be read before `fill` defines it, for recurrences."""
        tensor = Tensor(self.name, dtype, tuple(size if isinstance(size, Symbolic) else int(size) for size in shape))
        check_shape(tensor.shape)
        return tensor

    def fill(self, tensor: Tensor, element: Callable[..., Expression]) -> None:
        kernel = define(tensor.name, tensor.shape, element, self.origin)
        self.kernels[tensor] = Kernel(tensor, kernel.variables, kernel.body, self.origin)

    def compute(self, shape: Iterable[Size], element: Callable[..., Expression]) -> Tensor:
        sizes = tuple(size if isinstance(size, Symbolic) else int(size) for size in shape)
        check_shape(sizes)
        kernel = define(self.name, sizes, element, self.origin)
        output = kernel.output
        if 0 in sizes and not any(isinstance(size, Symbolic) for size in sizes):
            return constant(np.zeros(sizes, output.dtype), name=self.name)
        if any(self._is_formula(tensor) for tensor in kernel.inputs):
            kernel = kernel.with_body(rewrite(kernel.body, replace=self._inline_formula))
        if _can_fold(kernel):
            try:
                return Tensor(
                    self.name, output.dtype, sizes, symbolic.settled(evaluate_kernel(kernel, {}), output.dtype)
                )
            except RingletError:
                if not any(counts_in(kernel)):
                    raise  # what cannot be done with a count now is done with its value when the program runs
        self.kernels[output] = kernel.with_body(rewrite(kernel.body))
        return output

    def _is_formula(self, tensor: Tensor) -> bool:
        """Whether the elements follow from their indices alone, as with a Range along time."""
        return (
            tensor in self.kernels
            and isinstance(body := self.kernels[tensor].body, Position | Literal)
            and not body.children
        )

    def _inline_formula(self, load: Load, place: Place) -> Expression:
        table = load.tensor.value
        if table is not None and table.dtype == INT64 and (formula := as_formula(table)):
            return position(formula(load.indices))
        return self.kernels[load.tensor].at(load.indices, place) if self._is_formula(load.tensor) else load

    def finish(
        self, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], pinned: frozenset[Tensor] = frozenset()
    ) -> Graph:
        """The graph has no `Count` left: an input whose shape has one is there at its capacity."""

        def copy(name: str, tensor: Tensor) -> Kernel:
            origin = self.kernels[tensor].origin if tensor in self.kernels else f"output {name!r}"
            return define(name, tensor.shape, lambda *indices: tensor[indices], origin)

        copies = {name: copy(name, tensor) for name, tensor in outputs.items()}
        results = {name: kernel.output for name, kernel in copies.items()}
        graph = Graph(dict(inputs), results, (*self.kernels.values(), *copies.values()), pinned)
        if self.unknowns or any(count for tensor in inputs.values() for count in counts_in_tensor(tensor)):
            graph = _without_counts(graph)
        return graph.with_kernels(graph.kernels)


def input_count(name: str, least: int, most: int) -> Size:
    """A size that inputs may have in their shapes."""
    return Count.of(Unknown(name, least, most, Tensor(name, INT64, ())[()]))


def _without_counts(graph: Graph) -> Graph:
    conversion = AtCapacity()
    axes: dict[Unknown, list[tuple[str, int]]] = defaultdict(list)
    for name, tensor in graph.inputs.items():
        for axis, size in enumerate(tensor.shape):
            if isinstance(size, Count):
                conversion.size(size)  # so that it is computed before any loop that it could end
                (unknown,) = size.unknowns
                axes[unknown] += [(name, axis)] if size == Count.of(unknown) else []
    for kernel in graph.kernels:
        conversion.add(kernel)
    counts: dict[str, dict[int, Tensor]] = defaultdict(dict)
    for name, tensor in graph.outputs.items():
        for axis, size in enumerate(tensor.shape):
            if isinstance(size, Count):
                counts[name][axis] = conversion.stored(size)
    conversion.add_assumptions()
    return Graph(
        {name: conversion.tensor(tensor) for name, tensor in graph.inputs.items()},
        {name: conversion.tensor(tensor) for name, tensor in graph.outputs.items()},
        conversion.ordered_kernels(),
        frozenset([*map(conversion.tensor, graph.pinned), *conversion.scalars]),
        dict(counts),
        conversion.real_extents,
        tuple(
            InputSize(symbol.name, symbol.least, symbol.most, symbol.value.tensor, tuple(axes[symbol]))
            for symbol in axes
        ),
        tuple(conversion.checks),
    )


def _can_fold(kernel: Kernel) -> bool:
    if any(tensor.value is None for tensor in kernel.inputs):
        return False
    reduced = [variable for node in kernel.body.walk() if isinstance(node, Reduce) for variable in node.over]
    if any(isinstance(variable.extent, Symbolic) for variable in (*kernel.variables, *reduced)):
        return False
    follows_an_iteration = not kernel.body.variables <= set(kernel.variables)
    if follows_an_iteration:
        return False
    limit = max([_LARGEST_FOLD, *(tensor.elements for tensor in kernel.inputs)])
    return all(
        evaluations(kernel.variables, place) <= limit and not any(index.uses_length for index in node.own_indices)
        for node, place in placed(kernel.body)
    )
