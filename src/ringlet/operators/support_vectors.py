"""Support vector machines: kernels, contests between pairs of classes, and probabilities from those."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels import arrays, routines
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import (
    Expression,
    Routine,
    Tensor,
    apply,
    cast,
    choose,
    literal,
    reduce_over,
)
from ringlet.kernels.index import Index, within
from ringlet.kernels.length import fixed
from ringlet.operators import activations, linear, movement, reductions
from ringlet.operators.checks import require
from ringlet.operators.scalars import clamp, power

_LEAST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Similarity:
    """The machine's kernel function."""

    kind: str  # "linear", "poly", "rbf" or "sigmoid"
    gamma: float = 0
    offset: float = 0
    degree: float = 0

    def between(self, builder: Builder, data: Tensor, vectors: np.ndarray) -> Tensor:
        """From [rows, features] and [vectors, features] to [rows, vectors]."""
        require(vectors.shape[1] == data.shape[1], f"it expects {vectors.shape[1]} features, not {data.shape[1]}")
        support = constant(np.ascontiguousarray(vectors.T), data.dtype)
        if self.kind == "rbf":

            def distance(row: Index, vector: Index) -> Expression:
                return reduce_over("dot", data.shape[1:], lambda k: (data[row, k] - support[k, vector],) * 2)

            distances = builder.compute((data.shape[0], len(vectors)), distance)
            return elementwise(builder, lambda squared: apply("exp", squared * -self.gamma), distances)
        products = linear.matrix_product(builder, data, support)
        if self.kind == "linear":
            return products
        scaled = elementwise(builder, lambda product: product * self.gamma + self.offset, products)
        if self.kind == "poly":
            return elementwise(builder, lambda x: power(x, literal(self.degree, x.dtype)), scaled)
        return elementwise(builder, activations.tanh, scaled)


def _pairs(class_count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(class_count), 2))


def pairwise_scores(
    builder: Builder, similarities: Tensor, counts: Sequence[int], coefficients: np.ndarray, biases: np.ndarray
) -> Tensor:
    """[rows, pairs]. A positive score speaks for the first class of its pair.

    The vectors are ordered by class, with these counts. Each has a coefficient for every class but its own.
    """
    rows, starts, sums = similarities.shape[0], np.cumsum([0, *counts]).tolist(), []
    for start, stop in itertools.pairwise(starts):
        own = arrays.take(builder, similarities, 1, start, stop - start)
        sums.append(linear.matrix_product(builder, own, constant(coefficients[:, start:stop].T, similarities.dtype)))
    joined, others, pairs = arrays.concatenate(builder, sums, 1), len(counts) - 1, _pairs(len(counts))
    of_first = arrays.gather(builder, joined, constant([first * others + second - 1 for first, second in pairs]), 1)
    of_second = arrays.gather(builder, joined, constant([second * others + first for first, second in pairs]), 1)
    bias = constant(biases, similarities.dtype)
    return builder.compute((rows, len(pairs)), lambda *at: of_first[at] + of_second[at] + bias[at[1]])


def _against_each_other(builder: Builder, of_first: Tensor, class_count: int) -> Tensor:
    """[rows, classes, classes]: each class's share of its contest with each other one, and 0 with itself."""
    pair_count = fixed(of_first.shape[1])
    places = np.full((class_count, class_count), 2 * pair_count)
    for number, (first, second) in enumerate(_pairs(class_count)):
        places[first, second], places[second, first] = number, pair_count + number
    shares = arrays.concatenate(builder, [of_first, elementwise(builder, lambda share: 1 - share, of_first)], 1)
    return arrays.gather(builder, arrays.pad(builder, shares, [(0, 1)], 0), constant(places), 1)


def wins(builder: Builder, scores: Tensor, class_count: int) -> Tensor:
    """[rows, classes]: how many contests each class wins."""
    first_wins = elementwise(builder, lambda score: cast(apply("less", 0, score), score.dtype), scores)
    contests = _against_each_other(builder, first_wins, class_count)
    return movement.squeeze(builder, reductions.reduce(builder, "sum", contests, [2]), [2])


def probabilities(builder: Builder, scores: Tensor, slopes: np.ndarray, offsets: np.ndarray, count: int) -> Tensor:
    """[rows, classes] in float32, by Platt's scaling of each pair's score. The routine is in coupling.h."""

    def platt(score: Expression, slope: Expression, offset: Expression) -> Expression:
        return clamp(activations.sigmoid(-(score * slope + offset)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)

    rows, dtype = scores.shape[0], scores.dtype
    of_first = elementwise(builder, platt, scores, constant(slopes, dtype), constant(offsets, dtype))
    beats = _against_each_other(builder, of_first, count)
    diagonal = builder.compute(
        (rows, count), lambda row, i: reduce_over("dot", [count], lambda j: (beats[row, j, i],) * 2)
    )
    form = builder.compute(
        beats.shape,
        lambda row, i, j: choose(within(i - j, 0, 1), diagonal[row, i], -(beats[row, i, j] * beats[row, j, i])),
    )
    return routines.call(builder, Routine("couple_classes"), [rows], [(form, 2)], [(dtype, [count])], [count])[0]
