"""Skips the weights that would multiply a zero, in a product of a large constant with one vector from a ReLU.

Such a product waits for its weights, and a ReLU leaves half or more of a vector zero. The other terms keep their order.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np

from ringlet.devices.cpu.kernel import NestWriter, Point
from ringlet.kernels.expression import (
    FLOAT32,
    Apply,
    Expression,
    Load,
    Reduce,
    Tensor,
    leaves,
    literal,
    unconditional_reductions,
)
from ringlet.kernels.index import point_count
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Procedure

_FEWEST_RESULTS = 64  # for each term, to pay for testing it
_FEWEST_WEIGHTS = 1 << 14
_MOST_TERMS = 8192  # their list is on the stack


def rectified_tensors(procedure: Procedure) -> set[Tensor]:
    def is_rectified(value: Expression) -> bool:
        return isinstance(value, Apply) and value.function == "maximum" and literal(0, FLOAT32) in value.arguments

    return {nest.output for nest in procedure.nests if any(map(is_rectified, leaves(nest.body)))}


def _factors(nest: Nest, product: Reduce) -> list[Expression]:
    """The one that is the same for all results comes first."""
    return sorted(product.operands, key=lambda factor: len(factor.variables & set(nest.variables)))


def is_sparse(nest: Nest, rectified: Collection[Tensor]) -> bool:
    if len(products := unconditional_reductions(nest.body)) != 1 or (product := products[0]).kind != "dot":
        return False
    vector, weights = _factors(nest, product)
    results, terms = point_count(nest.variables), point_count(product.over)
    return (
        isinstance(vector, Load)
        and vector.tensor in rectified
        and vector.variables.isdisjoint(nest.variables)
        and results >= _FEWEST_RESULTS
        and _FEWEST_WEIGHTS / results <= terms <= _MOST_TERMS
        and all(load.tensor.value is not None and np.isfinite(load.tensor.value).all() for load in weights.loads)
        and not weights.has_reduction
        and all(node.function == "cast" for node in weights.walk() if isinstance(node, Apply))
    )


class SparseWriter(NestWriter):
    """For a nest that `is_sparse`."""

    def write_prologue(self) -> None:
        (product,) = unconditional_reductions(self.nest.body)
        self.code.line(f"u16 terms[{point_count(product.over)}];")
        self.code.line("intptr_t term = 0, term_count = 0;")
        with self.loops.nested(product.over):
            value = self.value(_factors(self.nest, product)[0], Point())
            self.code.line("terms[term_count] = (u16)term++;")
            self.code.line(f"term_count += {value.text} != 0;")

    @contextmanager
    def terms(self, reduce: Reduce, work: int) -> Iterator[None]:
        head = "for (term = 0; term < term_count; term++)"
        with self.code.nested(head), self.loops.unflattened(reduce.over, "terms[term]"):
            yield
            self.fetch_ahead(reduce)
