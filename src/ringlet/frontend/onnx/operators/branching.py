"""If. What a condition on data may skip is computed anyway, unable to fail, and then left unused."""

from __future__ import annotations

import functools
from typing import Any

from ringlet.errors import RingletError
from ringlet.frontend.onnx.node import Node, Value, operator, unstacked
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, NeedsConstantError
from ringlet.kernels.expression import (
    Tensor,
    apply,
)
from ringlet.operators.checks import require
from ringlet.operators.predication import predicate


def select(builder: Builder, condition: Tensor, then: Any, otherwise: Any) -> Value:
    if then is otherwise:
        return then
    then, otherwise = unstacked(builder, then), unstacked(builder, otherwise)
    if isinstance(then, tuple) and isinstance(otherwise, tuple) and len(then) == len(otherwise):
        pairs: list[Any] = [select(builder, condition, *pair) for pair in zip(then, otherwise)]
        return tuple(pairs)
    are_tensors = isinstance(then, Tensor) and isinstance(otherwise, Tensor)
    if not are_tensors or (then.shape, then.dtype) != (otherwise.shape, otherwise.dtype):
        raise NeedsConstantError(
            "its condition decides the shape of a result, so it must be known while compiling", condition
        )
    return arrays.elementwise(builder, functools.partial(apply, "where"), condition, then, otherwise)


def as_condition(builder: Builder, value: Any) -> Tensor:
    require(isinstance(value, Tensor) and value.elements == 1, "its condition must have exactly one element")
    return arrays.reshape(builder, value, ())


@operator("If")
def branch(node: Node) -> list[Value]:
    builder, condition = node.builder, as_condition(node.builder, node[0])
    graphs = node.attribute("then_branch"), node.attribute("else_branch")
    require(len(graphs[0].output) == len(graphs[1].output), "its branches give different numbers of results")
    if condition.value is not None:
        return node.scope.subgraph(graphs[not condition.value.item()], [], builder)
    results = []
    for graph, active in zip(graphs, (condition[()], apply("not", condition[()]))):
        first = len(builder.kernels)
        try:
            results.append(node.scope.subgraph(graph, [], builder))
        except RingletError as failure:
            raise NeedsConstantError(
                f"one branch cannot be compiled ({failure}), so its condition must be known while compiling", condition
            ) from None
        predicate(builder, first, active)
    return [select(builder, condition, *pair) for pair in zip(*results, strict=True)]
