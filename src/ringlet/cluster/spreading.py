"""Chooses how a model's work is spread. Dask is imported only once there is a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from ringlet.api.functions import Arrays
from ringlet.cluster.connection import connected
from ringlet.cluster.cutting import CutStream, refusal_to_cut
from ringlet.cluster.messages import ModelOutline
from ringlet.cluster.workers import Threads, Workers
from ringlet.formats.descriptions import Notify
from ringlet.tools.model import OpenModel
from ringlet.tools.running import Engine


def workers_for(model: OpenModel, client: Any, jobs: int | None = None) -> AbstractContextManager[Workers]:
    """Those of the client's cluster, or with no client threads."""
    if client is None:
        return Threads(model, jobs)
    from ringlet.cluster.division import Division
    from ringlet.cluster.session import Session

    division = Division(model.program, streams=model.streams)
    stages = None if model.streams else [stage for stage, _ in division.stages]
    known = model.pretrained.name if model.pretrained else None
    outline = ModelOutline(model.label, model.rate, known, model.inputs, model.output_names, stages, division.constants)
    return Session(client, division, outline)


@dataclass(frozen=True)
class Spread:
    """An engine that spreads one recording: a call as a graph, and a stream as pieces."""

    model: OpenModel
    client: Any
    jobs: int | None = None

    def run(self, inputs: Mapping[str, Any]) -> Arrays:
        from ringlet.cluster.graphs import run_graph

        return run_graph(self.model.program, inputs, self.client)

    @contextmanager
    def stream(self, initial_states: Mapping[str, Any]) -> Iterator[CutStream]:
        with (
            workers_for(self.model, self.client, self.jobs) as workers,
            CutStream(self.model, workers, initial_states) as stream,
        ):
            yield stream


@contextmanager
def engine_for(model: OpenModel, address: str | None, jobs: int | None, notify: Notify) -> Iterator[Engine]:
    """What computes a single recording, given the values of --cluster and --jobs."""
    with ExitStack() as stack:
        client = None if address is None else stack.enter_context(connected(address, model, jobs))
        is_spread = client is not None or (model.streams and (jobs or 1) > 1)
        if is_spread and model.streams and (refusal := refusal_to_cut(model)):
            notify(f"{refusal}; it runs here, as one stream")
            stack.close()
            is_spread = False
        yield Spread(model, client, jobs) if is_spread else model.program
