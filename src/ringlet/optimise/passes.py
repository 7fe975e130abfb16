"""The order of the passes."""

from __future__ import annotations

from ringlet.kernels.graph import Graph
from ringlet.optimise.blocking import block_products
from ringlet.optimise.cse import eliminate_common_kernels
from ringlet.optimise.embed import embed
from ringlet.optimise.fuse import fuse
from ringlet.optimise.matrices import use_structure
from ringlet.optimise.pairs import pair_products
from ringlet.optimise.reductions import split_reductions
from ringlet.optimise.trim import trim
from ringlet.optimise.views import inline_views
from ringlet.optimise.weight_precision import narrow_weights
from ringlet.optimise.winograd import transform_convolutions
from ringlet.options import Options


def simplify(graph: Graph) -> Graph:
    """Removes what only moves data, and what nothing reads."""
    return trim(inline_views(trim(inline_views(graph))))


def optimise(graph: Graph, options: Options, hop: int | None = None) -> Graph:
    """`hop` is given for a stream, whose outputs may have any layout."""
    graph = simplify(graph)
    own_tensors = set(graph.readers)  # without the tables that passes add, which must stay exact
    if not options.execution.accelerators:  # some of which take a convolution whole
        graph = transform_convolutions(graph)
    graph = eliminate_common_kernels(simplify(use_structure(graph)))
    graph = embed(graph, into_outputs=hop is not None)
    if options.weights != "float32":
        graph = narrow_weights(graph, options.weights, own_tensors)
    if not options.execution.accelerators:
        graph = block_products(graph)
    return fuse(split_reductions(pair_products(graph), hop or 1))
