"""Operators that draw random numbers."""

from __future__ import annotations

import numpy as np

from ringlet.frontend.onnx.node import Node, Value, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import BOOL, FLOAT32, INT32, Expression, Tensor, apply, cast
from ringlet.kernels.length import Size
from ringlet.operators import movement, noise
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import only_element, require, require_positive, require_rank
from ringlet.operators.softmax import softmax


def _shape_and_type(node: Node) -> tuple[list[Size], np.dtype]:
    if node.kind.endswith("Like"):
        return list(node[0].shape), node.element_type("dtype", node[0].dtype)
    return node.attribute("shape"), node.element_type("dtype", FLOAT32)


@operator("RandomUniform", "RandomUniformLike")
def uniform(node: Node) -> Tensor:
    low, high = node.attribute("low", 0.0), node.attribute("high", 1.0)
    return noise.uniform(node.builder, *_shape_and_type(node), low, high, node.attribute("seed", None))


@operator("RandomNormal", "RandomNormalLike")
def normal(node: Node) -> Tensor:
    mean, deviation = node.attribute("mean", 0.0), node.attribute("scale", 1.0)
    return noise.normal(node.builder, *_shape_and_type(node), mean, deviation, node.attribute("seed", None))


@operator("Bernoulli")
def bernoulli(node: Node) -> Tensor:
    draws = noise.bernoulli(node.builder, node[0].shape, node[0], node.attribute("seed", None))
    return converted(node.builder, draws, node.element_type("dtype", node[0].dtype))


@operator("Multinomial")
def multinomial(node: Node) -> Tensor:
    count, dtype = node.attribute("sample_size", 1), node.element_type("dtype", INT32)
    require_rank(node[0], 2)
    require_positive(count, "sample_size")
    require(dtype.kind == "i" and dtype.itemsize >= 4, f"its dtype must be int32 or int64, not {dtype}")
    draws = noise.categorical(node.builder, softmax(node.builder, node[0], [1]), count, node.attribute("seed", None))
    return converted(node.builder, draws, dtype)


@operator("Dropout")
def dropout(node: Node) -> list[Value]:
    builder, data = node.builder, node[0]
    is_training = any(node.setting("training_mode", 2, [False]))
    ratio = node.optional(1) or constant(0.5, FLOAT32)
    if not is_training or (ratio.value is not None and not ratio.value.any()):
        return [data, movement.full(builder, data.shape, True, BOOL)]
    share = node.compute((), lambda: 1 - only_element(ratio, "ratio"))
    require(share.value is None or 0 < share.value <= 1, "its ratio must be from 0 to below 1")
    mask = noise.bernoulli(builder, data.shape, share, node.attribute("seed", None))

    def scaled(x: Expression, is_kept: Expression) -> Expression:
        return apply("where", is_kept, x / cast(share[()], x.dtype), 0)

    return [arrays.elementwise(builder, scaled, data, mask), mask]
