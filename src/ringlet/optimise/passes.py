"""The order of the passes."""

from __future__ import annotations

from ringlet.kernels.graph import Graph
from ringlet.optimise.embed import embed
from ringlet.optimise.fuse import fuse
from ringlet.optimise.matrices import use_structure
from ringlet.optimise.narrow import narrow_weights
from ringlet.optimise.pairs import pair_products
from ringlet.optimise.reductions import split_reductions
from ringlet.optimise.share import share
from ringlet.optimise.trim import trim
from ringlet.optimise.views import inline_views


def simplify(graph: Graph) -> Graph:
    """Removes what only moves data, and what nothing reads."""
    return trim(inline_views(trim(inline_views(graph))))


def optimise(graph: Graph, hop: int | None = None, weights: str = "float32") -> Graph:
    """`hop` is given for a stream, whose outputs may have any layout."""
    graph = simplify(graph)
    own_tensors = set(graph.readers)  # without the tables that passes add, which must stay exact
    graph = share(simplify(use_structure(graph)))
    graph = inline_views(embed(graph, into_outputs=hop is not None))
    if weights != "float32":
        graph = narrow_weights(graph, weights, own_tensors)
    return fuse(split_reductions(pair_products(graph), hop or 1))
