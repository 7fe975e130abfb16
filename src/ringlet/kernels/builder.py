"""Collects kernels into a graph, folding those that read only constants."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ringlet.errors import RingletError
from ringlet.kernels import symbolic
from ringlet.kernels.bounded import Bounded
from ringlet.kernels.evaluate import evaluate_kernel
from ringlet.kernels.expression import (
    INT64,
    Expression,
    Literal,
    Load,
    Place,
    Position,
    Tensor,
    placed,
    position,
    rewrite,
)
from ringlet.kernels.graph import Graph, Kernel, evaluations
from ringlet.kernels.index import Variable
from ringlet.kernels.length import Length, Size, assume_nonnegative, slope
from ringlet.kernels.tables import as_formula
from ringlet.limits import MAXIMUM_ELEMENTS, MAXIMUM_RANK

_LARGEST_FOLD = 1 << 24  # evaluations; more than this and than the largest constant read is left for run time


class NeedsConstantError(RingletError):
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
    return Kernel(Tensor(name, body.dtype, tuple(each.extent for each in variables)), variables, body, origin)


def check_shape(shape: Sequence[Size]) -> None:
    fixed = [size for size in shape if not isinstance(size, Length)]
    if len(shape) > MAXIMUM_RANK:
        raise RingletError(f"a tensor has {len(shape)} axes; the limit is {MAXIMUM_RANK}")
    if len(fixed) < len(shape) - 1:
        raise RingletError(
            "its result relates every frame to every other, as unbounded attention does, so no stream can equal it; "
            "export the model with a fixed window or a cache, and stream it per call"
        )
    if any(abs(size.at(0)) + abs(slope(size)) > MAXIMUM_ELEMENTS for size in shape if isinstance(size, Length)):
        raise RingletError(f"a tensor's padding or rate along time is past the limit of {MAXIMUM_ELEMENTS} frames")
    if not all(assume_nonnegative(size - (slope(size) > 0)) for size in shape):
        raise RingletError(f"a tensor would have the shape {list(shape)}; check the shapes of the inputs")
    if math.prod(max(size, 1) for size in fixed) > MAXIMUM_ELEMENTS:
        raise RingletError(f"a tensor of shape {list(shape)} is past the limit of {MAXIMUM_ELEMENTS} elements")


class Builder:
    def __init__(self, outer: Builder | None = None) -> None:
        """The builder of a loop's body has an `outer` one."""
        self.kernels: dict[Tensor, Kernel] = {}
        self.origin: str = outer.origin if outer else ""  # stamped on the kernels that follow
        self.name: str = outer.name if outer else "value"
        self._outer = outer

    def producer(self, tensor: Tensor) -> Kernel | None:
        return self.kernels.get(tensor) or (self._outer.producer(tensor) if self._outer else None)

    def declare(self, shape: Iterable[Size], dtype: np.dtype) -> Tensor:
        """A tensor that can be read before `fill` defines it, for recurrences."""
        tensor = Tensor(self.name, dtype, tuple(size if isinstance(size, Length) else int(size) for size in shape))
        check_shape(tensor.shape)
        return tensor

    def fill(self, tensor: Tensor, element: Callable[..., Expression]) -> None:
        kernel = define(tensor.name, tensor.shape, element, self.origin)
        self.kernels[tensor] = Kernel(tensor, kernel.variables, kernel.body, self.origin)

    def compute(self, shape: Iterable[Size], element: Callable[..., Expression]) -> Tensor:
        sizes = tuple(size if isinstance(size, Length) else int(size) for size in shape)
        check_shape(sizes)
        kernel = define(self.name, sizes, element, self.origin)
        output = kernel.output
        if 0 in sizes and output.time_axis is None:
            return constant(np.zeros(sizes, output.dtype), name=self.name)
        if any(self._is_formula(tensor) for tensor in kernel.inputs):
            kernel = kernel.with_body(rewrite(kernel.body, replace=self._inline_formula))
        if _can_fold(kernel):
            value = symbolic.settled(evaluate_kernel(kernel, {}), output.dtype)
            return Tensor(self.name, output.dtype, sizes, value)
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
        self,
        inputs: Mapping[str, Tensor],
        outputs: Mapping[str, Tensor | Bounded],
        pinned: frozenset[Tensor] = frozenset(),
    ) -> Graph:
        kernels, results, counts = list(self.kernels.values()), {}, {}

        def copied(name: str, tensor: Tensor) -> Tensor:
            origin = self.kernels[tensor].origin if tensor in self.kernels else f"output {name!r}"
            copy = define(name, tensor.shape, lambda *indices: tensor[indices], origin)
            kernels.append(copy)
            return copy.output

        for name, value in outputs.items():
            results[name] = copied(name, value.tensor if isinstance(value, Bounded) else value)
            if isinstance(value, Bounded):
                counts[name] = value.axis, copied(f"count of {name}", value.count)
        pinned = pinned.union(count for _, count in counts.values())
        graph = Graph(dict(inputs), results, (), pinned, counts).with_kernels(kernels)
        _refuse_length_as_number(graph)
        return graph


def _refuse_length_as_number(graph: Graph) -> None:
    for tensor, readers in graph.readers.items():
        if tensor.value is not None and tensor.value.dtype == object:
            raise RingletError(
                f"{readers[0].origin}: it computes with the signal's total length, which a stream does not know until "
                "it ends; stream the model per call with `window`, or cut the graph before this node with `outputs`"
            )


def _can_fold(kernel: Kernel) -> bool:
    if kernel.output.time_axis is not None or any(tensor.value is None for tensor in kernel.inputs):
        return False
    follows_an_iteration = not kernel.body.variables <= set(kernel.variables)
    if follows_an_iteration:
        return False
    limit = max([_LARGEST_FOLD, *(tensor.elements for tensor in kernel.inputs)])
    return all(
        evaluations(kernel.variables, place) <= limit and not any(index.uses_length for index in node.own_indices)
        for node, place in placed(kernel.body)
    )
