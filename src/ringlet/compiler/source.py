"""A model as the compiler sees it, whichever way it was written.

A source has its digest at once, and is parsed only when something is asked of it. A program that is in the cache thus
needs no front end and no kernels, provided that the modules which define sources import those inside their methods.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ringlet.errors import RingletError
from ringlet.model.operation import Declaration, Operation
from ringlet.options import Options
from ringlet.plan.planner import Plan

if TYPE_CHECKING:
    from ringlet.kernels.builder import Builder
    from ringlet.kernels.expression import Tensor
    from ringlet.kernels.graph import Graph, InputSize
    from ringlet.stream.calls import StateRing

MAIN = "main"  # the function of a model that has only one


@dataclass(frozen=True)
class Lowered:
    """The tensors wanted, and the states of any per-call models on the way to them."""

    outputs: Mapping[str, Tensor]
    states: dict[str, Tensor] = field(default_factory=dict)
    rings: tuple[StateRing, ...] = ()
    pinned: frozenset[Tensor] = frozenset()  # besides the rings
    warnings: tuple[str, ...] = ()
    sizes: tuple[InputSize, ...] = ()  # of a per-call model's controls, which are given at their capacity
    checks: tuple[tuple[Tensor, str], ...] = ()  # of those sizes
    # The inputs that the stream makes itself, and what they hold.
    supplied: dict[str, str] = field(default_factory=dict)

    def finish(self, builder: Builder, inputs: Mapping[str, Tensor]) -> Graph:
        graph = builder.finish(inputs, self.outputs, self.pinned.union(ring.tensor for ring in self.rings))
        return replace(graph, sizes=(*graph.sizes, *self.sizes), checks=(*graph.checks, *self.checks))


class Source(ABC):
    folder: Path | None = None  # that of its external files

    @property
    @abstractmethod
    def digest(self) -> str:
        """Of all that decides what it computes, except its external files."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What messages call it."""

    @property
    @abstractmethod
    def inputs(self) -> list[str]:
        """The variables that are given by default."""

    @property
    @abstractmethod
    def outputs(self) -> list[str]:
        """The variables that are wanted by default."""

    @property
    @abstractmethod
    def names(self) -> Collection[str]:
        """Of all its variables."""

    @property
    @abstractmethod
    def operations(self) -> list[Operation]: ...

    @abstractmethod
    def declaration(self, name: str) -> Declaration: ...

    @abstractmethod
    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan: ...

    @abstractmethod
    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered: ...

    @property
    def weights(self) -> Collection[str]:
        """The variables whose values it stores."""
        return ()

    @property
    def states(self) -> Mapping[str, str]:
        """Those that the file declares, each with the output that updates it."""
        return {}

    def completed(self, options: Options) -> Options:
        """With what the model itself asks for."""
        return options

    def with_accelerators(self, accelerators: Sequence[str]) -> Source:
        """The same model, with the code that it has for these."""
        return self

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]:
        """The inputs that look like states, each with the output that updates it."""
        return {}

    def infer_time(self, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
        """The time axes that the model shows among inputs of fixed shapes. Without any, the shapes must tell."""
        return {}

    def notices(self, plan: Plan) -> list[str]:
        """How a program of these operations differs in form from the model."""
        return []

    def external_digests(self) -> dict[str, str]:
        """A digest of each other file that has been read so far, by its path from `folder`."""
        return {}

    def all_external_digests(self) -> dict[str, str]:
        """As `external_digests`, for the files that have not been read yet too."""
        return self.external_digests()


class Network(Protocol):
    """What a front end makes of a file. The members mean what those of a `Source` do."""

    inputs: list[str]
    outputs: list[str]
    operations: list[Operation]

    @property
    def names(self) -> Collection[str]: ...

    @property
    def weights(self) -> Collection[str]: ...

    def declaration(self, name: str) -> Declaration: ...


class NetworkSource(Source):
    """One function of a file. Each file format is a subclass."""

    has_named_functions = False

    @classmethod
    @abstractmethod
    def open(cls, path: str | os.PathLike[str], function: str | None) -> Mapping[str, NetworkSource]:
        """The function named, or all of a file's functions with the default one first."""

    @property
    @abstractmethod
    def network(self) -> Network:
        """A `cached_property` that parses the file."""

    def __getstate__(self) -> dict[str, Any]:
        """The receiver parses it again, if it has to."""
        return {name: value for name, value in vars(self).items() if name != "network"}

    @property
    def inputs(self) -> list[str]:
        return self.network.inputs

    @property
    def outputs(self) -> list[str]:
        return self.network.outputs

    @property
    def names(self) -> Collection[str]:
        return self.network.names

    @property
    def operations(self) -> list[Operation]:
        return self.network.operations

    @property
    def weights(self) -> Collection[str]:
        return self.network.weights

    def declaration(self, name: str) -> Declaration:
        return self.network.declaration(name)


AnySource = TypeVar("AnySource", bound=Source)


def only_function(source: AnySource, function: str | None) -> dict[str, AnySource]:
    """The functions of a model that has only one."""
    if function not in (None, MAIN):
        raise RingletError(f"the model has one function, and not {function!r}; leave out `function` (--function)")
    return {MAIN: source}
