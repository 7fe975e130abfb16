"""What the compiler needs of a model, whichever way it was written."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph, InputSize
from ringlet.model.operation import Declaration, Operation
from ringlet.plan.planner import Plan
from ringlet.stream.calls import StateRing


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


class Source(Protocol):
    label: str
    inputs: list[str]  # given and wanted by default
    outputs: list[str]
    operations: list[Operation]

    @property
    def names(self) -> Collection[str]: ...

    @property
    def states(self) -> Mapping[str, str]:
        """Those that the file declares, each with the output that updates it."""
        ...

    def declaration(self, name: str) -> Declaration: ...

    def plan(self, given: Sequence[str], wanted: Sequence[str]) -> Plan: ...

    def lower(self, builder: Builder, given: Mapping[str, Tensor], wanted: Sequence[str]) -> Lowered: ...

    def infer_states(self, candidates: Sequence[str], needs_a_signal: bool) -> dict[str, str]: ...

    def infer_time(self, candidates: Sequence[str], states: Mapping[str, str]) -> dict[str, int]:
        """The time axes that the model shows among inputs of fixed shapes. Without any, the shapes must tell."""
        ...

    def notices(self, plan: Plan) -> list[str]:
        """How a program of these operations differs in form from the model."""
        ...

    def external_digests(self) -> dict[str, str]:
        """A digest of each other file that has been read so far, by its path from the model's folder."""
        ...


@runtime_checkable
class NetworkSource(Source, Protocol):
    """One that was read from a file format."""

    @property
    def folder(self) -> Path | None: ...

    @property
    def weights(self) -> Mapping[str, object]: ...

    def all_external_digests(self) -> dict[str, str]:
        """As `external_digests`, for the files that have not been read yet too."""
