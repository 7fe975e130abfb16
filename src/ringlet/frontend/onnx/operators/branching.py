"""If. On data, both branches are lowered, unable to fail where they are not taken, and their results are selected.

`schedule.branches` then keeps the untaken one from running.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ringlet.errors import RingletError
from ringlet.frontend.onnx.node import Node, Value, gives_sizes, operator, unstacked
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, NeedsConstantError
from ringlet.kernels.count import Count, Unknown
from ringlet.kernels.expression import (
    INT64,
    Expression,
    Tensor,
    apply,
    choose,
)
from ringlet.kernels.index import Index
from ringlet.operators.arithmetic import converted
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


def _result(builder: Builder, condition: Tensor, then: Value, otherwise: Value) -> Value:
    """Where the sizes differ they are counts, unless `run` can as well compile for each condition."""
    if not (isinstance(then, Tensor) and isinstance(otherwise, Tensor)) or then.shape == otherwise.shape:
        return select(builder, condition, then, otherwise)
    is_alike = (then.rank, then.dtype) == (otherwise.rank, otherwise.dtype)
    is_streamed = then.time_axis is not None or otherwise.time_axis is not None
    flag = converted(builder, condition, INT64)
    if not is_alike or is_streamed or not gives_sizes(builder, flag):
        return select(builder, condition, then, otherwise)
    taken = Count.of(builder.unknowns.setdefault(condition, Unknown(f"branch of {builder.name!r}", 0, 1, flag[()])))

    def padded(side: Tensor, at: Sequence[Index]) -> Expression:
        return choose([-index + (size - 1) for index, size in zip(at, side.shape)], side[at], 0)

    shape = [other + taken * (own - other) for own, other in zip(then.shape, otherwise.shape)]
    return builder.compute(shape, lambda *at: apply("where", condition[()], padded(then, at), padded(otherwise, at)))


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
    return [_result(builder, condition, *pair) for pair in zip(*results, strict=True)]
