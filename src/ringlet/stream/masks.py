"""Brings the masks of attention, which are tensors in a model, back to conditions on indices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ringlet.kernels.expression import (
    BOOL,
    Apply,
    Expression,
    Load,
    Place,
    Tensor,
    apply,
    cast,
    literal,
    lookup,
    position,
    rewrite,
)
from ringlet.kernels.formulas import index_of
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import (
    Index,
    Lookup,
)
from ringlet.kernels.length import Length
from ringlet.stream.assuming import Assuming
from ringlet.stream.conditions import conditions_of
from ringlet.stream.shifts import as_shift


def time_axes(tensor: Tensor) -> list[int]:
    return [axis for axis, size in enumerate(tensor.shape) if isinstance(size, Length)]


def is_square(tensor: Tensor) -> bool:
    """Whether a tensor relates every frame to every other."""
    return len(time_axes(tensor)) > 1


class Masks:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._from_signal = graph.downstream(tensor for tensor in graph.inputs.values() if tensor.time_axis is not None)

    def _is_formula(self, tensor: Tensor) -> bool:
        """Whether a tensor along time is cut from a table or is arithmetic on indices, as a mask's parts are."""
        kernel = self._graph.producers.get(tensor)
        if (
            kernel is None
            or tensor.time_axis is None
            or tensor in self._from_signal
            or tensor in self._graph.recurrences
        ):
            return False
        if isinstance(kernel.body, Load):
            return True
        has_one_value_a_frame = math.prod(size for size in tensor.shape if isinstance(size, int)) == 1
        return not kernel.body.has_reduction and (tensor.dtype.kind != "f" or has_one_value_a_frame)

    def inlined(self, value: Expression) -> Expression:
        """With all that a mask is made of, and all that is done to the scores behind it."""
        return rewrite(value, replace=self._inlined_load)

    def _inlined_load(self, load: Load, _: Place) -> Expression:
        kernel = self._graph.producers.get(load.tensor)
        if kernel is None or kernel.body.has_reduction or load.lookups:
            return load
        if not (is_square(load.tensor) or self._is_formula(load.tensor)):
            return load
        return self.inlined(kernel.at(load.indices))

    def inputs_beside_scores(self, inlined: Expression) -> set[str]:
        """The inputs that a term depends on other than through its products of queries and keys."""
        sources = self._graph.upstream(load.tensor for load in inlined.loads if not is_square(load.tensor))
        return {name for name, tensor in self._graph.inputs.items() if tensor in sources}

    def plain(self, value: Expression, known: Sequence[Index] = ()) -> Expression:
        """With views and masks inlined, and their arithmetic as indices.

        That is done on the whole square, where no index is negative yet and reshapes are easy to see through.
        The result need only be right where the `known` conditions hold.
        """

        def resolved(atom: Lookup) -> Index:
            return as_shift(atom, known) or lookup(atom.value, atom.extent)

        def read(load: Load, _: Place) -> Expression:
            indices = tuple(index.substitute({}, resolved) for index in load.indices)
            tensor = load.tensor
            kernel = self._graph.producers.get(tensor)
            if kernel is None or kernel.body.has_reduction:
                return load
            only_moves = kernel.is_view or isinstance(kernel.body, Load)
            is_data = tensor in self._from_signal and tensor.dtype.kind == "f" and not only_moves
            if self._is_formula(tensor) or (is_square(tensor) and not is_data):
                return rewrite(kernel.at(indices), replace=read)
            return Load(tensor, indices, load.dtype)

        return rewrite(rewrite(value, replace=read), replace=_as_indices, kind=Apply)


def _as_indices(node: Apply, _: Place) -> Expression:
    """A comparison becomes one of a difference with zero. In a band, that no longer depends on the frame's number."""
    if comparison := conditions_of(node):
        conditions, needs_all = comparison
        tests = (apply("less_equal", 0, position(condition)) for condition in conditions)
        return functools.reduce(functools.partial(apply, "and" if needs_all else "or"), tests)
    index = index_of(node) if node.dtype.kind == "i" else None
    return node if index is None else cast(position(index), node.dtype)


def settled(value: Expression, known: Sequence[Index] = ()) -> Expression:
    """Without the tests whose answer follows from some conditions."""

    def answer(node: Apply, _: Place) -> Expression:
        verdict = Assuming(known).value(node) if node.dtype == BOOL else None
        return node if verdict is None else literal(verdict, BOOL)

    return rewrite(value, replace=answer, kind=Apply)


def with_lengths_compared(graph: Graph) -> Graph:
    """Settles comparisons with the signal's length, such as `t < T` in a padding mask."""

    def with_formulas(load: Load, _: Place) -> Expression:
        kernel = graph.producers.get(load.tensor)
        if kernel is None or kernel.body.has_reduction or load.tensor in from_inputs or load.lookups:
            return load
        return rewrite(kernel.at(load.indices), replace=with_formulas)

    def compared(kernel: Kernel) -> Kernel:
        if kernel.output.dtype != BOOL or kernel.output not in from_lengths:
            return kernel
        return kernel.with_body(settled(rewrite(kernel.body, replace=with_formulas)))

    from_lengths = graph.downstream(
        each for each in graph.readers if each.value is not None and each.value.dtype == object
    )
    from_inputs = graph.downstream([*graph.inputs.values(), *graph.recurrences])
    return graph.with_kernels(map(compared, graph.kernels)) if from_lengths else graph
