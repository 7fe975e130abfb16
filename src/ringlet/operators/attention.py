"""Scaled dot-product attention, whole and in parts, and rotary position embedding."""

from __future__ import annotations

import math

from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import BOOL, Expression, Tensor, apply, choose
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, fixed
from ringlet.operators import arithmetic
from ringlet.operators.checks import bounded, require, require_least_rank, require_same_type
from ringlet.operators.linear import matrix_product, transposed
from ringlet.operators.scalars import strict_lookup
from ringlet.operators.softmax import softmax


def attention(builder: Builder, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Queries, keys and values are [..., positions, features].

    A boolean mask says which keys each query sees, and any other is added to the scores.
    """
    scores = scaled_scores(builder, queries, keys)
    if mask is not None and mask.dtype == BOOL:
        scores = elementwise(builder, lambda is_seen, score: apply("where", is_seen, score, -math.inf), mask, scores)
    else:
        scores = arithmetic.add(builder, scores, mask)
    return weighted_values(builder, scores, values)


def scaled_scores(builder: Builder, queries: Tensor, keys: Tensor, scale: float | None = None) -> Tensor:
    """The scale is `1 / sqrt(features)` unless it is given."""
    require_least_rank(queries, 2, "queries")
    require_least_rank(keys, 2, "keys")
    require(queries.shape[-1] != 0, "its queries have no features")
    if scale is None:
        scale = 1 / math.sqrt(fixed(queries.shape[-1]))
    return arithmetic.times(builder, matrix_product(builder, queries, transposed(builder, keys)), scale)


def causal(builder: Builder, scores: Tensor, past: Size = 0) -> Tensor:
    """Query i sees the keys up to `past + i`."""
    return builder.compute(scores.shape, lambda *at: choose([at[-2] + past - at[-1]], scores[at], -math.inf))


def weighted_values(builder: Builder, scores: Tensor, values: Tensor, sinks: Tensor | None = None) -> Tensor:
    """A sink is one more score for each head, whose share of the softmax goes to no value."""
    require_least_rank(values, 2, "values")
    last = scores.rank - 1
    if sinks is None:
        return matrix_product(builder, softmax(builder, scores, [last]), values)
    require(sinks.shape == scores.shape[-3:-2], "it needs one sink for each head")
    column = builder.compute((*scores.shape[:-1], 1), lambda *at: sinks[at[-3]])
    shares = softmax(builder, arrays.concatenate(builder, [scores, column], last), [last])
    return matrix_product(builder, arrays.take(builder, shares, last, 0, scores.shape[-1]), values)


def repeat_heads(builder: Builder, data: Tensor, heads: Size) -> Tensor:
    """Gives each of so many heads the keys or values of its group. Data is [batch, groups, positions, features]."""
    members = fixed(heads) // fixed(data.shape[1])
    shape = arrays.replaced(data.shape, 1, heads)
    return builder.compute(shape, lambda batch, head, *rest: data[(batch, head // members, *rest)])


def rotate(
    builder: Builder, data: Tensor, places: Tensor, cosines: Tensor, sines: Tensor, size: int, *, is_interleaved: bool
) -> Tensor:
    """Rotary position embedding of the first `size` features of [batch, heads, positions, features].

    `places` is [batch, positions], and names rows of the tables. A pair of features is two neighbours if
    `is_interleaved`, and else one from each half.
    """
    half = size // 2
    require_same_type(data, cosines, sines)
    require(size % 2 == 0 and 0 < size <= fixed(data.shape[3]), f"it cannot rotate {size} features of each head")
    require(cosines.shape == sines.shape and fixed(cosines.shape[1]) >= half, "its tables have the wrong shape")
    rows = bounded(cosines.shape[0])

    def element(batch: Index, head: Index, at: Index, feature: Index) -> Expression:
        row = strict_lookup(places[batch, at], rows)
        pair, side = (feature // 2, feature % 2) if is_interleaved else (feature % half, feature // half)
        first, second = (pair * 2, pair * 2 + 1) if is_interleaved else (pair, pair + half)
        real, imaginary = data[batch, head, at, first], data[batch, head, at, second]
        cosine, sine = cosines[row, pair], sines[row, pair]
        turned = choose([side - 1], imaginary * cosine + real * sine, real * cosine - imaginary * sine)
        return choose([size - 1 - feature], turned, data[batch, head, at, feature])

    return builder.compute(data.shape, element)
