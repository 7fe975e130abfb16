"""The passes, in order. A new pass is a function in a file of its own, and a line in this list."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ringlet.kernels.graph import Graph
from ringlet.kernels.verify import verify
from ringlet.optimise.blocking import block_products
from ringlet.optimise.byte_products import group_byte_products
from ringlet.optimise.context import PassContext
from ringlet.optimise.cse import eliminate_common_kernels
from ringlet.optimise.embed import embed
from ringlet.optimise.fuse import fuse
from ringlet.optimise.halves import keep_halves
from ringlet.optimise.joins import read_joins_from_rings
from ringlet.optimise.long_filters import partition_long_filters
from ringlet.optimise.matrices import use_structure
from ringlet.optimise.reductions import split_reductions
from ringlet.optimise.trim import trim
from ringlet.optimise.views import inline_views
from ringlet.optimise.weight_precision import reduce_weight_precision
from ringlet.optimise.winograd import transform_convolutions

LOWERED = "lower"  # the name of the stage before the first pass


def simplify(graph: Graph) -> Graph:
    """Removes what only moves data, and what nothing reads. Each of the two makes more of the other possible."""
    return trim(inline_views(trim(inline_views(graph))))


def _prepare_for_devices(graph: Graph, context: PassContext) -> Graph:
    for device_pass in context.device_passes:
        graph = device_pass(graph, context)
    return graph


PASSES: dict[str, Callable[[Graph, PassContext], Graph]] = {
    "simplify": lambda graph, _: simplify(graph),
    "winograd": transform_convolutions,
    "filters": partition_long_filters,
    "structure": lambda graph, _: simplify(use_structure(graph)),
    "cse": lambda graph, _: eliminate_common_kernels(graph),
    "embed": lambda graph, context: embed(read_joins_from_rings(graph), context),
    "weights": reduce_weight_precision,
    "bytes": group_byte_products,
    "halves": keep_halves,
    "block": block_products,
    "devices": _prepare_for_devices,
    "split": split_reductions,
    "fuse": lambda graph, _: fuse(graph),
}


@dataclass(frozen=True)
class Optimisation:
    """A graph on its way through the passes."""

    lowered: Graph
    context: PassContext

    def stages(self) -> Iterator[tuple[str, Graph]]:
        """The graph as it was lowered, and after each pass. With $RINGLET_VERIFY set, each is verified."""
        graph = self.lowered
        for name in (LOWERED, *PASSES):
            if name in PASSES:
                graph = PASSES[name](graph, self.context)
            if os.environ.get("RINGLET_VERIFY"):
                verify(graph, f"after {name!r}")
            yield name, graph

    def after(self, name: str) -> Graph:
        return next(graph for stage, graph in self.stages() if stage == name)

    @cached_property
    def result(self) -> Graph:
        return self.after(list(PASSES)[-1])
