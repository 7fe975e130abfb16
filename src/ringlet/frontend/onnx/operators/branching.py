"""If."""

from __future__ import annotations

import functools
from typing import Any

from ringlet.frontend import branches
from ringlet.frontend.onnx.node import Node, Value, operator, unstacked
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.operators.checks import require


def select(builder: Builder, condition: Tensor, then: Value, otherwise: Value) -> Value:
    """As `branches.select`, for sequences and optionals too."""
    if then is otherwise:
        return then
    then, otherwise = unstacked(builder, then), unstacked(builder, otherwise)
    if isinstance(then, tuple) and isinstance(otherwise, tuple) and len(then) == len(otherwise):
        items: list[Any] = [select(builder, condition, *pair) for pair in zip(then, otherwise)]
        return tuple(items)
    return branches.select(builder, condition, then, otherwise)


@operator("If")
def branch(node: Node) -> list[Value]:
    builder, condition = node.builder, branches.as_condition(node.builder, node[0])
    graphs = node.attribute("then_branch"), node.attribute("else_branch")
    require(len(graphs[0].output) == len(graphs[1].output), "its branches give different numbers of results")
    then, otherwise = (functools.partial(node.scope.subgraph, graph, [], builder) for graph in graphs)
    if condition.value is not None:
        return then() if condition.value.item() else otherwise()
    return [
        (branches.merge if isinstance(first, Tensor) else select)(builder, condition, first, second)
        for first, second in branches.lower_both(builder, condition, then, otherwise)
    ]
