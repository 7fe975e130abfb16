"""Kernels, and graphs of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ringlet.kernels.expression import (
    EVERYWHERE,
    Call,
    Expression,
    Literal,
    Load,
    Place,
    Reduce,
    Tensor,
    conditions_in,
    is_byte_product,
    leaves,
    placed,
    rewrite,
)
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import nominal
from ringlet.ordering import strong_components


@dataclass(frozen=True, eq=False)
class Kernel:
    """`output[variables] = body`. Kernels may read each other's earlier elements, which makes a recurrence."""

    output: Tensor
    variables: tuple[Variable, ...]
    body: Expression
    origin: str  # the node or operation that this came from, for messages

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(load.tensor for load in self.body.loads))

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(variable.index for variable in self.variables)

    @property
    def time(self) -> Variable | None:
        return None if self.output.time_axis is None else self.variables[self.output.time_axis]

    @cached_property
    def is_view(self) -> bool:
        """Whether this only moves elements."""
        return all(isinstance(leaf, Load | Literal) and not leaf.children for leaf in leaves(self.body))

    def follows_time(self, index: Index) -> bool:
        """Whether an index depends on how far the signal has come, or on where it ends."""
        return index.uses_length or (self.time is not None and index.rate(self.time) != 0)

    @cached_property
    def has_time_guard(self) -> bool:
        return any(map(self.follows_time, conditions_in(self.body)))

    def at(self, indices: Sequence[Index], place: Place = EVERYWHERE) -> Expression:
        """The expression for one element."""
        return rewrite(self.body, dict(zip(self.variables, indices)), place=place)

    def with_body(self, body: Expression) -> Kernel:
        return replace(self, body=body)


@dataclass(frozen=True)
class InputSize:
    """A size that the caller's arrays decide."""

    name: str
    least: int
    most: int
    tensor: Tensor  # an int64 scalar, which the runtime fills in
    axes: tuple[tuple[str, int], ...]  # the inputs and their axes that have this size


@dataclass(frozen=True)
class Graph:
    """Every output is the result of a kernel of its own. Kernels follow what they read, except in recurrences."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    kernels: tuple[Kernel, ...]
    pinned: frozenset[Tensor] = field(default_factory=frozenset)  # must be stored just as they are
    # Where sizes vary, every shape is a capacity, and these say how much of it is real.
    counts: dict[str, dict[int, Tensor]] = field(default_factory=dict)  # by output and axis: pinned int64 scalars
    # The same for any tensor, by axis. It only saves work, so a pass that cannot keep an entry true drops it.
    real_extents: dict[Tensor, dict[int, Index]] = field(default_factory=dict)
    sizes: tuple[InputSize, ...] = ()
    checks: tuple[tuple[Tensor, str], ...] = ()  # pinned booleans; the first that is false fails the run

    @cached_property
    def producers(self) -> dict[Tensor, Kernel]:
        return {kernel.output: kernel for kernel in self.kernels}

    @cached_property
    def positions(self) -> dict[Kernel, int]:
        return {kernel: position for position, kernel in enumerate(self.kernels)}

    @cached_property
    def readers(self) -> dict[Tensor, list[Kernel]]:
        readers = defaultdict(list)
        for kernel in self.kernels:
            for tensor in kernel.inputs:
                readers[tensor].append(kernel)
        return readers

    @cached_property
    def protected(self) -> frozenset[Tensor]:
        """The results that no pass may remove or reshape."""
        calls = [kernel for kernel in self.kernels if any(isinstance(leaf, Call) for leaf in leaves(kernel.body))]
        return self.pinned.union(self.outputs.values(), *((kernel.output, *kernel.inputs) for kernel in calls))

    def sources(self, kernel: Kernel) -> list[Kernel]:
        return [self.producers[tensor] for tensor in kernel.inputs if tensor in self.producers]

    @cached_property
    def components(self) -> list[list[Kernel]]:
        """The kernels in an order for running them, those of one recurrence together."""
        return strong_components(self.kernels, self.sources)

    @property
    def groups(self) -> list[list[Kernel]]:
        """The name that the first release gave to `components`, which a plugin's pass may use."""
        return self.components

    @cached_property
    def recurrences(self) -> dict[Tensor, int]:
        """A number for each recurrence, by the tensors in it."""
        cycles = [
            component
            for component in self.components
            if len(component) > 1 or component[0].output in component[0].inputs
        ]
        return {kernel.output: number for number, component in enumerate(cycles) for kernel in component}

    def with_kernels(self, kernels: Iterable[Kernel]) -> Graph:
        """The same interface over other kernels, put in order and less those that nothing needs."""
        graph = replace(self, kernels=tuple(kernels))
        needed = graph.upstream([*self.pinned, *self.outputs.values()])
        graph = replace(self, kernels=tuple(kernel for kernel in graph.kernels if kernel.output in needed))
        return replace(self, kernels=tuple(kernel for component in graph.components for kernel in component))

    def with_parts(self, parts: Callable[[Kernel], Iterable[Kernel]]) -> Graph:
        """Replaces each kernel by the ones that a function gives for it."""
        return self.with_kernels(part for kernel in self.kernels for part in parts(kernel))

    def without_real_extents(self, tensors: Iterable[Tensor]) -> Graph:
        """For tensors that get new readers, which may need more of them."""
        dropped = set(tensors)
        kept = {tensor: extents for tensor, extents in self.real_extents.items() if tensor not in dropped}
        return replace(self, real_extents=kept)

    def upstream(self, tensors: Iterable[Tensor]) -> set[Tensor]:
        """These tensors and all that they are computed from."""
        found, pending = set(), list(tensors)
        while pending:
            if (tensor := pending.pop()) not in found:
                found.add(tensor)
                pending += self.producers[tensor].inputs if tensor in self.producers else ()
        return found

    def downstream(self, tensors: Iterable[Tensor]) -> set[Tensor]:
        """These tensors and all that is computed from them."""
        found, pending = set(), list(tensors)
        while pending:
            if (tensor := pending.pop()) not in found:
                found.add(tensor)
                pending += [kernel.output for kernel in self.readers.get(tensor, ())]
        return found


def evaluations(variables: Iterable[Variable], place: Place) -> int:
    """How often something at this place in a body is evaluated."""
    spans = (place.ranges.get(variable, (0, variable.extent - 1)) for variable in (*variables, *place.reduced))
    return math.prod(max(0, nominal(high - low + 1)) for low, high in spans)


def multiply_adds(variables: Sequence[Variable], body: Expression) -> int:
    dots = {node: place for node, place in placed(body) if isinstance(node, Reduce) and node.kind == "dot"}
    groups = {node: place for node, place in placed(body) if is_byte_product(node)}
    singles = sum(evaluations(variables, place.under(node)) for node, place in dots.items())
    return singles + sum(
        node.children[1].dtype.itemsize * evaluations(variables, place) for node, place in groups.items()
    )
