"""What the classical models share: rows of features, attributes as arrays, labels, and transforms of scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.expression import FLOAT32, INT64, Expression, Tensor, apply, cast, sign
from ringlet.operators import activations, arithmetic, features, movement, reductions, softmax
from ringlet.operators.checks import require
from ringlet.operators.scalars import where_less

DOMAIN = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_ZERO_SCORE = 1e-7  # SOFTMAX_ZERO leaves out anything up to this
_WINITZKI = 0.147


def ml_operator(*names: str) -> Any:
    return operator(*(f"{DOMAIN}.{name}" for name in names))


def numbers(node: Node, name: str, dtype: Any = np.float64) -> np.ndarray:
    """A list that may be left out, or given as a tensor."""
    return np.ravel(node.attribute(f"{name}_as_tensor", node.attribute(name, []))).astype(dtype)


def matrix(node: Node, name: str, rows: int) -> np.ndarray:
    values = numbers(node, name)
    require(rows > 0 and len(values) > 0 and len(values) % rows == 0, f"its {name} do not fill {rows} rows")
    return values.reshape(rows, -1)


def sized(node: Node, name: str, count: int, dtype: Any = np.float64) -> np.ndarray:
    values = numbers(node, name, dtype)
    require(len(values) == count, f"it has {len(values)} {name}, and needs {count}; export the model again")
    return values


def word(node: Node, name: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    value = node.attribute(name, choices[0])
    require(value in choices, f"its {name} is {value!r:.100}, which is not supported; choose from {', '.join(choices)}")
    return value


def rows_of(node: Node, dtype: np.dtype = FLOAT32) -> Tensor:
    """The input as [rows, features]."""
    data = arithmetic.converted(node.builder, node[0], dtype)
    require(data.rank in (1, 2), f"its input must be one row or several, not of the shape {list(data.shape)}")
    require(data.time_axis != data.rank - 1, "its features lie along time; make the axis of its rows the `time`")
    return data if data.rank == 2 else movement.unsqueeze(node.builder, data, [0])


def class_labels(node: Node) -> np.ndarray:
    """Labels of text are stood in for by their positions. A model that uses those has been refused by then."""
    labels = np.concatenate([numbers(node, name, np.int64) for name in ("classlabels_ints", "classlabels_int64s")])
    return labels if len(labels) else np.arange(len(node.attribute("classlabels_strings", [])))


def best_class(node: Node, scores: Tensor) -> Tensor:
    return movement.squeeze(node.builder, reductions.position_of_extreme(node.builder, "max", scores, 1), [1])


def exceeds(node: Node, score: Tensor, threshold: float) -> Tensor:
    """From [rows, 1] to [rows]: 1 or 0, as the position of one of two classes."""
    return node.compute(score.shape[:1], lambda row: cast(apply("less", threshold, score[row, 0]), INT64))


def labelled(node: Node, labels: np.ndarray, classes: Tensor) -> Tensor:
    return features.picked(node.builder, labels, classes)


def two_class_scores(node: Node, score: Tensor, transform: str, is_probability: bool) -> Tensor:
    """From the one score that speaks for the second class. Only LOGISTIC applies, and it takes that for a margin."""
    require(transform != "PROBIT", "PROBIT of a single score for two classes has no agreed meaning; export it without")
    is_margin = transform == "LOGISTIC" or not is_probability
    opposite = elementwise(node.builder, lambda second: -second if is_margin else 1 - second, score)
    both = arrays.concatenate(node.builder, [opposite, score], 1)
    return transformed(node, both, transform) if transform == "LOGISTIC" else both


def _probit(share: Expression) -> Expression:
    """By Winitzki's approximation of the inverse of erf, as in the standard's reference."""
    x = share * 2 - 1
    logarithm = apply("log", (1 - x) * (x + 1))
    middle = logarithm * 0.5 + 2 / (math.pi * _WINITZKI)
    return sign(x) * apply("sqrt", apply("sqrt", middle * middle - logarithm / _WINITZKI) - middle) * math.sqrt(2)


def transformed(node: Node, scores: Tensor, transform: str) -> Tensor:
    """As in ONNX Runtime, a single score takes no transform but PROBIT."""
    builder = node.builder
    if scores.shape[1] == 1 and transform != "PROBIT":
        return scores
    if transform in ("LOGISTIC", "PROBIT"):
        return elementwise(builder, activations.sigmoid if transform == "LOGISTIC" else _probit, scores)
    if transform == "SOFTMAX_ZERO":
        scores = elementwise(builder, lambda x: where_less(_ZERO_SCORE, apply("abs", x), x, -math.inf), scores)
    return scores if transform == "NONE" else softmax.softmax(builder, scores, [1])
