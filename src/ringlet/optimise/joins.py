"""Reads a join of a state and its next entries from the state's ring, which holds just that already.

Before:
    ring[t] = select(t - 7 >= 0, value[t - 7], 0.0) for t < T + 7
    joined[t, j] = select(j < 7, ring[t + j], value[t]) for t < T, j < 8
After, and the readers of `joined` can look through it:
    joined[t, j] = ring[t + j] for t < T, j < 8
"""

from __future__ import annotations

from ringlet.kernels.expression import Choice, Expression, Load, Place, rewrite
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Variable, decide, within


def read_joins_from_rings(graph: Graph) -> Graph:
    order = {kernel.output: float(position) for kernel, position in graph.positions.items()}

    def simplified(kernel: Kernel) -> Kernel:
        def one_side(choice: Choice, place: Place) -> Expression:
            inside, outside = place.branches(choice.conditions)
            for side, other, others_place in (
                (choice.inside, choice.outside, outside),
                (choice.outside, choice.inside, inside),
            ):
                ring = graph.producers.get(side.tensor) if isinstance(side, Load) else None
                if ring is None or ring.output not in rings or ring is kernel:
                    continue
                ready = max((graph.positions[source] for source in graph.sources(ring)), default=-1)
                if ready < graph.positions[kernel] and _also_gives(ring, side.loads[0], other, others_place):
                    order[ring.output] = min(order[ring.output], ready + 0.5)  # ahead of its new reader
                    return side
            return choice

        if not kernel.is_view or rings.isdisjoint(kernel.inputs):
            return kernel
        return kernel.with_body(rewrite(kernel.body, replace=one_side, kind=Choice))

    rings = {
        kernel.output for kernel in graph.kernels if kernel.output in graph.pinned and kernel.time and kernel.is_view
    }
    kernels = list(map(simplified, graph.kernels))
    return graph.with_kernels(sorted(kernels, key=lambda kernel: order[kernel.output])) if rings else graph


def _also_gives(ring: Kernel, load: Load, other: Expression, place: Place) -> bool:
    """Whether a load from the ring has the value of another expression everywhere in a place."""
    narrowed = {
        variable: Variable(high - low + 1).index + low
        for variable, (low, high) in place.ranges.items()
        if isinstance(low, int) and isinstance(high, int) and low <= high
    }
    indices = [index.substitute(narrowed) for index in load.indices]
    bounds = (condition for index, size in zip(indices, ring.output.shape) for condition in within(index, 0, size))
    return bool(other.loads) and all(map(decide, bounds)) and ring.at(indices) == other.substitute(narrowed)
