"""A Loop whose number of iterations only the run can tell."""

from __future__ import annotations

from typing import Any

from ringlet.frontend.branches import as_condition
from ringlet.frontend.onnx.node import Node, Value
from ringlet.frontend.onnx.operators.counting import Body, Counter
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import INT64, Expression, Tensor, apply, cast, position
from ringlet.kernels.index import Index
from ringlet.kernels.repeat import Iteration, repeat
from ringlet.operators.checks import require


def repeated(
    node: Node, body: Body, trips: Expression, bound: int | None, counters: dict[int, Counter], may_vary: bool = True
) -> list[Value]:
    """Unless sizes `may_vary`, it refuses a loop whose results would need a capacity."""
    builder, initial = node.builder, node.inputs[2:]
    carried = [number for number in range(len(initial)) if not body.is_unchanged(number) and number not in counters]
    require(all(isinstance(initial[number], Tensor) for number in carried), "it changes a sequence")
    require(may_vary or not body.results, "it stacks results")

    def iterate(inner: Builder, index: Index, states: list[Tensor]) -> Iteration:
        values = list(initial)
        for number, state in zip(carried, states):
            values[number] = state
        for number, counter in counters.items():
            values[number] = counter.tensor(inner, index)
        arguments = [inner.compute((), lambda: position(index)), constant(True), *values]
        wanted = [body.condition, *(body.updates[number] for number in carried), *body.results]
        found: list[Any] = node.scope.subgraph(body.graph, arguments, inner, wanted)
        require(all(isinstance(value, Tensor) for value in found), "the results of its iterations must be tensors")
        goes_on = as_condition(inner, found[0]) if node.optional(1) else constant(True)
        return Iteration(goes_on, found[1:][: len(carried)], found[1 + len(carried) :])

    start = as_condition(builder, node.optional(1) or constant(True))
    trips = apply("where", start[()], cast(trips, INT64), 0)
    result = repeat(builder, trips, bound, [initial[number] for number in carried], iterate, may_vary)
    finals = list(initial)
    for number, state in zip(carried, result.states):
        finals[number] = state
    for number, counter in counters.items():
        finals[number] = counter.final(builder, result.iterations)
    return [*finals, *result.stacked]
