"""If and Loop. What a condition on data may skip is computed anyway, unable to fail, and then left unused."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ringlet.errors import RingletError
from ringlet.frontend.onnx.node import Node, Value, operator, undecided
from ringlet.kernels import arrays
from ringlet.kernels.bounded import Bounded
from ringlet.kernels.builder import Builder, NeedsConstantError, constant
from ringlet.kernels.expression import (
    INT64,
    Tensor,
    apply,
    literal,
    position,
    reduce_over,
)
from ringlet.kernels.length import Length, Size
from ringlet.kernels.scan import scan
from ringlet.limits import MAXIMUM_ITERATIONS
from ringlet.operators.arithmetic import converted
from ringlet.operators.checks import require
from ringlet.operators.predication import predicate

_ALWAYS_UNROLLED, _CONSTANTS_UNROLLED = 4, 64  # iterations
_ENDLESS = 2**31 - 1  # exporters give a while loop at least this trip count


def _select(builder: Builder, condition: Tensor, then: Any, otherwise: Any) -> Value:
    if then is otherwise:
        return then
    if isinstance(then, tuple) and isinstance(otherwise, tuple) and len(then) == len(otherwise):
        pairs: list[Any] = [_select(builder, condition, *pair) for pair in zip(then, otherwise)]
        return tuple(pairs)
    are_tensors = isinstance(then, Tensor) and isinstance(otherwise, Tensor)
    if not are_tensors or (then.shape, then.dtype) != (otherwise.shape, otherwise.dtype):
        raise NeedsConstantError(
            "its condition decides the shape of a result, so it must be known while compiling", condition
        )
    return arrays.elementwise(builder, functools.partial(apply, "where"), condition, then, otherwise)


def _scalar(builder: Builder, value: Any) -> Tensor:
    require(isinstance(value, Tensor) and value.elements == 1, "its condition must have exactly one element")
    return arrays.reshape(builder, value, ())


@operator("If")
def branch(node: Node) -> list[Value]:
    builder, condition = node.builder, _scalar(node.builder, node[0])
    graphs = node.attribute("then_branch"), node.attribute("else_branch")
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
    return [_select(builder, condition, *pair) for pair in zip(*results, strict=True)]


def _is_true(condition: Tensor) -> bool:
    return condition.value is not None and bool(condition.value.item())


@dataclass
class _Loop:
    node: Node
    body: onnx.GraphProto
    start: Tensor  # whether the first iteration runs
    may_end: bool = False  # whether data can end it early

    def step(
        self, builder: Builder, number: Tensor, active: Tensor, carried: Sequence[Any]
    ) -> tuple[Tensor, list[Any], list[Any]]:
        """Whether the next iteration runs, the carried values, and this iteration's results."""
        first = len(builder.kernels)
        goes_on, *rest = self.node.scope.subgraph(self.body, [number, constant(True), *carried], builder)
        goes_on = _scalar(builder, goes_on) if self.node.optional(1) else constant(True)
        updated, results = rest[: len(carried)], rest[len(carried) :]
        require(
            all(isinstance(each, Tensor) for each in results), "the results of its iterations must be of fixed size"
        )
        if _is_true(active) or (_is_true(self.start) and _is_true(goes_on) and not self.may_end):
            return goes_on, updated, results
        self.may_end = True
        predicate(builder, first, active[()])
        held = [_select(builder, active, new, old) for new, old in zip(updated, carried, strict=True)]
        return arrays.elementwise(builder, functools.partial(apply, "and"), active, goes_on), held, results

    def scanned(self, count: Size) -> list[Value]:
        def body(inner: Builder, carried: list[Tensor], slices: list[Tensor]) -> tuple[list[Any], list[Any]]:
            goes_on, updated, results = self.step(inner, slices[0], carried[0], carried[1:])
            require(all(isinstance(each, Tensor) for each in updated), "it carries a value of no fixed size")
            return [goes_on, *updated], [carried[0], *results]

        node = self.node
        numbers = node.compute([count], position)
        last, (ran, *stacked) = scan(node.builder, count, [self.start, *node.inputs[2:]], [numbers], body)
        return [*last[1:], *self._cut(stacked, ran)]

    def unrolled(self, count: int | None) -> list[Value]:
        node, active, carried = self.node, self.start, self.node.inputs[2:]
        ran, rows = list[Tensor](), list[list[Tensor]]()
        while len(rows) != count and (active.value is None or _is_true(active)):
            if count is None and active.value is None:
                problem = "it has no trip count, and its condition depends on data"
                raise undecided(node.builder, active, problem, "give the Loop a constant trip count as a bound")
            node.scope.count_iteration()
            ran.append(active)
            self.may_end |= active.value is None
            active, carried, results = self.step(node.builder, constant(len(rows), INT64), active, carried)
            rows.append(results)
        if rows:
            stacked = [arrays.stack(node.builder, each, 0) for each in zip(*rows)]
            return [*carried, *self._cut(stacked, arrays.stack(node.builder, ran, 0))]
        if node.output_count == len(carried):
            return carried
        samples = self.step(node.builder, constant(0, INT64), constant(True), carried)[2]
        return [*carried, *(node.compute((0, *each.shape), lambda *_: literal(0, each.dtype)) for each in samples)]

    def _cut(self, stacked: list[Tensor], ran: Tensor) -> Sequence[Value]:
        if not self.may_end or not stacked:
            return stacked
        require(ran.time_axis is None, "data can end it, so it cannot run along time")
        ones = converted(self.node.builder, ran, INT64)
        count = self.node.compute((), lambda: reduce_over("sum", ran.shape, lambda each: ones[each]))
        return [Bounded(each, 0, count) for each in stacked]


@operator("Loop")
def loop(node: Node) -> list[Value]:
    count = node.number(0) if node.optional(0) else None
    start, body = _scalar(node.builder, node.optional(1) or constant(True)), node.attribute("body")
    if isinstance(count, Length):
        return _Loop(node, body, start).scanned(count)
    if count is None or count >= _ENDLESS:
        require(node.optional(1), "it never ends; give it a smaller trip count or a condition")
        return _Loop(node, body, start).unrolled(None)
    require(count <= MAXIMUM_ITERATIONS, f"its trip count is {count}; the limit is {MAXIMUM_ITERATIONS}")
    # Unrolling keeps integers constant, as they may decide a shape, and gives each pass over a signal its delay.
    carried = node.inputs[2:]
    is_plain = all(isinstance(each, Tensor) and each.time_axis is None for each in carried)
    is_constant = is_plain and all(each.value is not None and each.dtype.kind == "i" for each in carried)
    if count > _ALWAYS_UNROLLED and is_plain and not (carried and is_constant and count <= _CONSTANTS_UNROLLED):
        stamp = node.builder.origin, node.builder.name
        try:
            return _Loop(node, body, start).scanned(count)
        except RingletError:  # its shapes change, or its body needs the iteration's number as a constant
            node.builder.origin, node.builder.name = stamp
    return _Loop(node, body, start).unrolled(max(count, 0))
