"""Work that a condition on data may skip is done anyway, unable to fail, and its result is then left unused."""

from __future__ import annotations

import itertools

from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import (
    Apply,
    Expression,
    Load,
    Place,
    Position,
    apply,
    can_fail,
    lookup,
    position,
    rewrite,
)
from ringlet.kernels.functions import DIVISIONS
from ringlet.kernels.index import Index, Lookup
from ringlet.kernels.loop_routine import loop_in


def predicate(builder: Builder, first: int, active: Expression) -> None:
    """Keeps the builder's kernels from number `first` on from failing the run, except where `active` holds."""

    def safe(index: Index) -> Index:
        def look(atom: Lookup) -> Index:
            return lookup(apply("where", active, atom.value, 0), atom.extent)

        return index.substitute({}, look)

    def predicated(node: Expression, _: Place) -> Expression:
        if isinstance(node, Load):
            return Load(node.tensor, tuple(map(safe, node.indices)), node.dtype)
        if isinstance(node, Position):
            return position(safe(node.index))
        if isinstance(node, Apply) and node.function in DIVISIONS and node.dtype.kind != "f":
            return apply(node.function, node.arguments[0], apply("where", active, node.arguments[1], 1))
        return node

    for tensor, kernel in list(itertools.islice(builder.kernels.items(), first, None)):
        if loop_in(kernel.body):  # its first operand is its trip count
            trips = builder.kernels[kernel.inputs[0]]
            builder.kernels[trips.output] = trips.with_body(apply("where", active, trips.body, 0))
        elif can_fail(kernel.body):
            builder.kernels[tensor] = kernel.with_body(rewrite(kernel.body, replace=predicated, kind=Expression))
