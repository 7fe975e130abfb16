"""Operators that draw random numbers."""

from __future__ import annotations

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.operators import noise
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require_least_rank, require_positive
from ringlet.operators.softmax import softmax


@operator("random_uniform")
def uniform(node: Node) -> Tensor:
    low, high = node.number("low", 0.0), node.number("high", 1.0)
    return noise.uniform(node.builder, node.sizes("shape"), FLOAT32, low, high, node.integer("seed", -1))


@operator("random_normal")
def normal(node: Node) -> Tensor:
    mean, deviation = node.number("mean", 0.0), node.number("stddev", 1.0)
    return noise.normal(node.builder, node.sizes("shape"), FLOAT32, mean, deviation, node.integer("seed", -1))


@operator("random_bernoulli")
def bernoulli(node: Node) -> Tensor:
    probability = node.optional("prob") or constant(0.5, FLOAT32)
    draws = noise.bernoulli(node.builder, node.sizes("shape"), probability, node.integer("seed", -1))
    return converted(node.builder, draws, FLOAT32)


@operator("random_categorical")
def categorical(node: Node) -> Tensor:
    builder, weights, count = node.builder, node["x"], node.integer("size", 1)
    require_least_rank(weights, 1)
    require_positive(count, "size")
    if node.choice("mode", {"logits": True, "probs": False}, "logits"):
        weights = softmax(builder, weights, [weights.rank - 1])
    return converted(builder, noise.categorical(builder, weights, count, node.integer("seed", -1)), weights.dtype)
