"""Keeps the lowering of a damaged or oversized model from going on for long."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import Tensor
from ringlet.limits import MAXIMUM_FOLDED_BYTES, MAXIMUM_FOLDED_GROWTH, MAXIMUM_NODES, MAXIMUM_UNROLLED
from ringlet.operators.checks import require


@dataclass
class Work:
    """What lowering one model has taken so far."""

    nodes: int = 0
    iterations: int = 0
    folded_bytes: int = 0

    def count_node(self, inputs: Iterable[object], results: Iterable[object], file_bytes: int) -> None:
        old, new = (
            [each.value for each in side if isinstance(each, Tensor) and each.value is not None]
            for side in (inputs, results)
        )
        self.nodes += 1
        self.folded_bytes += sum(
            each.nbytes
            for each in new
            if 0 not in each.strides and not any(np.may_share_memory(each, other) for other in old)
        )
        require(
            self.nodes <= MAXIMUM_NODES, f"the model unrolls to more than {MAXIMUM_NODES} nodes, which is the limit"
        )
        limit = MAXIMUM_FOLDED_BYTES + MAXIMUM_FOLDED_GROWTH * file_bytes
        require(
            self.folded_bytes <= limit,
            f"the model computes more than {limit} bytes of constants, which is the limit for its size",
        )

    def count_iteration(self, advice: str = "") -> None:
        """Of a loop that is unrolled."""
        self.iterations += 1
        require(
            self.iterations <= MAXIMUM_UNROLLED,
            f"the model's loops unroll to more than {MAXIMUM_UNROLLED} iterations, which is the limit{advice}",
        )
