"""Scaled dot-product attention."""

from __future__ import annotations

import math

from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import BOOL, Tensor, apply, choose
from ringlet.kernels.length import fixed
from ringlet.operators import arithmetic
from ringlet.operators.checks import require, require_least_rank
from ringlet.operators.linear import matrix_product, transposed
from ringlet.operators.softmax import softmax


def attention(
    builder: Builder,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
) -> Tensor:
    """Queries, keys and values are [..., positions, features].

    A boolean mask says which keys each query sees, and any other is added to the scores. With `is_causal`, query i sees
    the keys up to i. The scale is `1 / sqrt(features)` unless it is given.
    """
    for role, tensor in (("queries", queries), ("keys", keys), ("values", values)):
        require_least_rank(tensor, 2, role)
    require(queries.shape[-1] != 0, "its queries have no features")
    if scale is None:
        scale = 1 / math.sqrt(fixed(queries.shape[-1]))
    scores = arithmetic.times(builder, matrix_product(builder, queries, transposed(builder, keys)), scale)
    if mask is not None and mask.dtype == BOOL:
        scores = elementwise(builder, lambda is_seen, score: apply("where", is_seen, score, -math.inf), mask, scores)
    else:
        scores = arithmetic.add(builder, scores, mask)
    if is_causal:
        unmasked = scores
        scores = builder.compute(scores.shape, lambda *at: choose([at[-2] - at[-1]], unmasked[at], -math.inf))
    return matrix_product(builder, softmax(builder, scores, [scores.rank - 1]), values)
