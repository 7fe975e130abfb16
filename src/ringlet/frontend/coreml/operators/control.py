"""cond and while_loop."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ringlet.errors import MisfitError
from ringlet.frontend import branches
from ringlet.frontend.coreml import mil
from ringlet.frontend.coreml.node import Node, Value, operator
from ringlet.frontend.coreml.operators.counted_loop import CountedLoop
from ringlet.kernels.builder import Builder, NeedsConstantError
from ringlet.kernels.expression import INT64, Tensor, apply, literal
from ringlet.kernels.index import Index
from ringlet.kernels.repeat import ENDLESS, Iteration, repeat
from ringlet.limits import MAXIMUM_ITERATIONS
from ringlet.operators.checks import require

_WHY_UNROLLED = "; a loop is not unrolled if it counts up by one to a fixed bound, and its shapes stay the same"


def _two_blocks(node: Node) -> Sequence[mil.Block]:
    require(len(node.statement.blocks) == 2, "it must have two blocks")
    for statement in node.statement.walk():
        require(statement.outputs, f"a {statement.label} in it has no output")
    return node.statement.blocks


@operator("cond")
def branch(node: Node) -> Sequence[Value]:
    builder, condition = node.builder, branches.as_condition(node.builder, node["pred"])
    blocks = _two_blocks(node)
    require(len(blocks[0].outputs) == len(blocks[1].outputs), "its branches must have equally many outputs")
    then, otherwise = (functools.partial(node.scope.run, block, {}, builder) for block in blocks)
    if condition.value is not None:
        return then() if condition.value.item() else otherwise()
    pairs = branches.lower_both(builder, condition, then, otherwise)
    return [branches.merge(builder, condition, *pair) for pair in pairs]


def _applied(node: Node, block: mil.Block, values: Sequence[Value], builder: Builder) -> list[Value]:
    return node.scope.run(block, dict(zip(block.input_names, values)), builder)


def _goes_on(node: Node, test: mil.Block, values: Sequence[Value], builder: Builder) -> Tensor:
    return branches.as_condition(builder, _applied(node, test, values, builder)[0])


def _unrolled(node: Node, test: mil.Block, body: mil.Block, values: list[Value]) -> list[Value]:
    while True:
        goes_on = _goes_on(node, test, values, node.builder)
        if goes_on.value is None:
            raise NeedsConstantError("how often it runs must be known while compiling", goes_on)
        if not goes_on.value.item():
            return values
        node.scope.work.count_iteration(_WHY_UNROLLED)
        values = _applied(node, body, values, node.builder)


def _repeated(node: Node, test: mil.Block, body: mil.Block, initial: list[Value], invariants: list[int]) -> list[Value]:
    """Until data ends it."""
    carried = [place for place in range(len(initial)) if place not in invariants]

    def changing(values: Sequence[Value]) -> list[Any]:
        require(all(isinstance(values[place], Tensor) for place in carried), "it changes a list")
        return [values[place] for place in carried]

    def with_invariants(states: Sequence[Tensor]) -> list[Value]:
        return list((dict(enumerate(initial)) | dict(zip(carried, states))).values())

    def iterate(inner: Builder, _: Index, states: list[Tensor]) -> Iteration:
        values = _applied(node, body, with_invariants(states), inner)
        return Iteration(_goes_on(node, test, values, inner), changing(values))

    starts = _goes_on(node, test, initial, node.builder)
    trips = apply("where", starts[()], literal(ENDLESS, INT64), 0)
    return with_invariants(repeat(node.builder, trips, None, changing(initial), iterate).states)


@operator("while_loop")
def loop(node: Node) -> list[Value]:
    (test, body), initial = _two_blocks(node), node.values("loop_vars")
    require(
        len(initial) == len(test.inputs) == len(body.inputs) == len(body.outputs), "its blocks do not fit its values"
    )
    require(len(test.outputs) == 1, "its condition must have one output")
    counted = CountedLoop(node, test, body, initial)
    count = counted.count()
    if count is not None and not isinstance(count, int):  # it follows time, or a size that varies
        return counted.results(count)
    if count:
        require(count <= MAXIMUM_ITERATIONS, f"it runs {count} times; the limit is {MAXIMUM_ITERATIONS}")
        with suppress(MisfitError):  # its shapes change, or its body needs a counter as a constant
            return counted.results(count)
    try:
        return _unrolled(node, test, body, initial)
    except NeedsConstantError:
        with suppress(MisfitError):  # then `run` may compile for each value that decides it
            return _repeated(node, test, body, initial, counted.invariants)
        raise
