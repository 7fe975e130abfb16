"""TfIdfVectorizer on integers."""

from __future__ import annotations

import itertools

import numpy as np

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.count import most_of
from ringlet.kernels.expression import FLOAT32, INT64, Expression, Tensor, apply, cast, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import larger
from ringlet.operators import arithmetic, movement, scattering
from ringlet.operators.checks import bounded, require


def _occurrences(builder: Builder, rows: Tensor, grams: np.ndarray, spacing: int) -> Tensor:
    """[grams, rows]: how often each n-gram is in each row, with its items so far apart."""
    pool, size = constant(grams), grams.shape[1]
    starts = larger(bounded(rows.shape[1]) - (size - 1) * spacing, 0)

    def is_match(gram: Index, row: Index, start: Index) -> Expression:
        def is_same(item: Index) -> Expression:
            return cast(apply("equal", rows[row, start + item * spacing], pool[gram, item]), FLOAT32)

        return reduce_over("min", [size], is_same)

    matches = builder.compute((len(grams), rows.shape[0], starts), is_match)
    return builder.compute(matches.shape[:2], lambda *at: reduce_over("sum", [starts], lambda k: matches[(*at, k)]))


@operator("TfIdfVectorizer")
def count_ngrams(node: Node) -> Tensor:
    builder, data, mode = node.builder, node[0], node.attribute("mode")
    pool, places = np.array(node.attribute("pool_int64s"), INT64), np.array(node.attribute("ngram_indexes"), INT64)
    bounds = [*node.attribute("ngram_counts"), len(pool)]
    require(data.rank in (1, 2) and mode in ("TF", "IDF", "TFIDF"), "it needs one or two axes, and a known mode")
    require(places.size and places.min() >= 0, "its ngram_indexes must not be negative")
    rows = arithmetic.converted(builder, movement.as_matrix(builder, data, data.rank - 1), INT64)
    weights = np.array(node.attribute("weights", [1.0] * len(places)), FLOAT32)
    require(len(weights) == len(places), "it needs a weight for each n-gram")
    width, first = int(places.max()) + 1, 0
    check_shape([width])
    counts = movement.full(builder, (width, rows.shape[0]), 0, FLOAT32)
    for size, (start, stop) in enumerate(itertools.pairwise(bounds), 1):
        require(0 <= start <= stop <= len(pool) and (stop - start) % size == 0, "its ngram_counts do not fit its pool")
        grams = pool[start:stop].reshape(-1, size)
        targets, first = places[first : first + len(grams), None], first + len(grams)
        require(len(targets) == len(grams), "it needs an index for each n-gram")
        if node.attribute("min_gram_length") <= size <= node.attribute("max_gram_length"):
            skips = min(node.attribute("max_skip_count"), most_of(bounded(rows.shape[1]))) if size > 1 else 0
            for skip in range(skips + 1):
                found = _occurrences(builder, rows, grams, skip + 1)
                counts = scattering.scatter_slices(builder, counts, constant(targets), found, "sum")
    if mode == "IDF":
        counts = arrays.elementwise(builder, lambda count: apply("minimum", count, 1), counts)
    counts = arrays.transpose(builder, counts, (1, 0))
    if mode != "TF" and "weights" in node.attributes:
        factors = np.ones(width, FLOAT32)
        factors[places] = weights
        counts = arithmetic.multiply(builder, counts, constant(factors))
    return arrays.reshape(builder, counts, (*data.shape[:-1], width))
