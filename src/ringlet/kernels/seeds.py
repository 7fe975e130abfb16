"""Random bits without a state: a hash of the seed, the node, the iteration or call, and the element's indices.

Kernels that draw read `SEED`, which nothing computes. Whatever repeats kernels gives each repetition a seed of its own
in place of it, and `seeded` at last puts in the user's number.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ringlet.kernels.expression import Expression, Load, Place, Tensor, apply, cast, literal, position, rewrite
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Index

UINT64 = np.dtype(np.uint64)
SEED = Tensor("seed", UINT64, ())


def _number_for(text: str) -> Expression:
    """An odd one."""
    return literal(np.uint64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") | 1), UINT64)


def random_bits(seed: Expression, purpose: str, indices: Sequence[Index]) -> Expression:
    """A uint64, which may serve as a seed in its turn. No size enters it, so neither does a capacity."""
    counter = apply("scramble", seed + _number_for(purpose))
    for axis, index in enumerate(indices):
        counter += cast(position(index), UINT64) * _number_for(f"axis {axis}")
    return apply("scramble", counter)


def seeded(graph: Graph, seed: Expression) -> Graph:
    def replaced(load: Load, _: Place) -> Expression:
        return seed if load.tensor is SEED else load

    if SEED not in graph.readers:
        return graph
    kernels = [
        kernel.with_body(rewrite(kernel.body, replace=replaced)) if SEED in kernel.inputs else kernel
        for kernel in graph.kernels
    ]
    return replace(graph, kernels=tuple(kernels))
