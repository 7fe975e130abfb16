"""Linear models and support vector machines.

The standard leaves open what a single score means for two classes. These follow ONNX Runtime, as the exporters do.
"""

from __future__ import annotations

import numpy as np

from ringlet.frontend.onnx.node import Node
from ringlet.frontend.onnx.operators.ml import common
from ringlet.frontend.onnx.operators.ml.common import TRANSFORMS, matrix, ml_operator, numbers, sized, word
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, Tensor, literal
from ringlet.operators import arithmetic, support_vectors
from ringlet.operators.checks import require
from ringlet.operators.scalars import where_less
from ringlet.operators.support_vectors import Similarity


def _affine(node: Node, data: Tensor, count: int, biases: np.ndarray) -> Tensor:
    products = Similarity("linear").between(node.builder, data, matrix(node, "coefficients", count))
    return arithmetic.add(node.builder, products, constant(biases, FLOAT32) if len(biases) else None)


@ml_operator("LinearRegressor")
def linear_regressor(node: Node) -> Tensor:
    count, biases = node.attribute("targets", 1), numbers(node, "intercepts")
    require(len(biases) in (0, count), f"it has {len(biases)} intercepts for {count} targets; export the model again")
    scores = _affine(node, common.rows_of(node), count, biases)
    return common.transformed(node, scores, word(node, "post_transform", TRANSFORMS))


@ml_operator("LinearClassifier")
def linear_classifier(node: Node) -> list[Tensor]:
    labels, biases, transform = (
        common.class_labels(node),
        numbers(node, "intercepts"),
        word(node, "post_transform", TRANSFORMS),
    )
    count = len(biases) or len(labels)
    scores = _affine(node, common.rows_of(node), count, biases)
    if count > 1:
        require(len(labels) == count, f"it has {len(labels)} labels for {count} scores; export the model again")
        return [
            common.labelled(node, labels, common.best_class(node, scores)),
            common.transformed(node, scores, transform),
        ]
    is_second = common.exceeds(node, scores, 0)
    if len(labels) != 2:
        return [is_second, common.transformed(node, scores, transform)]
    return [common.labelled(node, labels, is_second), common.two_class_scores(node, scores, transform, True)]


def _similarities(node: Node, vector_count: int) -> Tensor:
    kind, parameters = word(node, "kernel_type", ("LINEAR", "POLY", "RBF", "SIGMOID")), numbers(node, "kernel_params")
    require(len(parameters) in (0, 3), "its kernel_params must be gamma, coef0 and degree")
    similarity = Similarity(kind.lower(), *parameters.tolist())
    return similarity.between(node.builder, common.rows_of(node), matrix(node, "support_vectors", vector_count))


@ml_operator("SVMRegressor")
def support_vector_regressor(node: Node) -> Tensor:
    count = node.attribute("n_supports", 0)
    scores = _affine(node, _similarities(node, count) if count else common.rows_of(node), 1, sized(node, "rho", 1))
    if node.attribute("one_class", 0):
        return elementwise(node.builder, lambda score: where_less(0, score, literal(1, FLOAT32), -1), scores)
    return scores


@ml_operator("SVMClassifier")
def support_vector_classifier(node: Node) -> list[Tensor]:
    labels, counts, builder = common.class_labels(node), numbers(node, "vectors_per_class", int), node.builder
    transform, pair_count = word(node, "post_transform", TRANSFORMS), len(labels) * (len(labels) - 1) // 2
    require(len(labels) > 1, "it needs two labels or more; export the model again")
    if not counts.any():
        require(len(numbers(node, "rho")) > 0, "its attribute 'rho' is missing")
        scores = _affine(node, common.rows_of(node), len(labels), numbers(node, "rho")[:1])
        return [
            common.labelled(node, labels, common.best_class(node, scores)),
            common.transformed(node, scores, transform),
        ]

    require(len(counts) == len(labels) and counts.min() >= 0, "it needs a count of vectors for each class")
    coefficients = sized(node, "coefficients", (len(labels) - 1) * int(counts.sum())).reshape(len(labels) - 1, -1)
    similarities, biases = _similarities(node, int(counts.sum())), sized(node, "rho", pair_count)
    scores = support_vectors.pairwise_scores(builder, similarities, counts.tolist(), coefficients, biases)
    label = common.labelled(node, labels, common.best_class(node, support_vectors.wins(builder, scores, len(labels))))
    if len(numbers(node, "prob_a")):
        slopes, offsets = (sized(node, name, pair_count) for name in ("prob_a", "prob_b"))
        scores = support_vectors.probabilities(builder, scores, slopes, offsets, len(labels))
    elif pair_count == 1:
        return [label, common.two_class_scores(node, scores, transform, transform != "NONE")]
    return [label, common.transformed(node, scores, transform)]
