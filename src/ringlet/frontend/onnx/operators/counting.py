"""Finds what a Loop does with each value that it carries, and how often it runs."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from ringlet.errors import MisfitError
from ringlet.frontend.decisions import causes_of
from ringlet.frontend.onnx.node import Node
from ringlet.frontend.onnx.reading import names_read
from ringlet.kernels.arrays import elementwise
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Apply, Expression, Literal, Tensor, cast, position
from ringlet.kernels.formulas import Formulas
from ringlet.kernels.index import Index, Variable, negated
from ringlet.kernels.length import Length, Size, fixed, larger, smaller
from ringlet.limits import MAXIMUM_ITERATIONS

_CARRIED_INPUTS, _CARRIED_OUTPUTS = 2, 1  # where they start in the body: after the number and the condition


def _is_copy(node: onnx.NodeProto) -> bool:
    return node.op_type == "Identity" and node.domain in ("", "ai.onnx") and len(node.input) == 1


class Body:
    """A Loop's graph. Its carried values are numbered from 0."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.carried = [value.name for value in graph.input[_CARRIED_INPUTS:]]
        outputs = [value.name for value in graph.output]
        self.condition = outputs[0]
        self.updates = outputs[_CARRIED_OUTPUTS:][: len(self.carried)]
        self.results = outputs[_CARRIED_OUTPUTS + len(self.carried) :]
        self._producers = {name: node for node in graph.node for name in node.output}

    def _original(self, name: str) -> str:
        """The value that this one is a copy of."""
        for _ in self.graph.node:
            node = self._producers.get(name)
            if node is None or not _is_copy(node):
                break
            name = node.input[0]
        return name

    @cached_property
    def _uses(self) -> collections.Counter[str]:
        read = [name for node in self.graph.node if not _is_copy(node) for name in names_read(node)]
        return collections.Counter(map(self._original, [*read, self.condition, *self.updates, *self.results]))

    def is_unchanged(self, number: int) -> bool:
        return self._original(self.updates[number]) == self.carried[number]

    def accumulator(self, number: int) -> onnx.NodeProto | None:
        """The node that only adds to a carried value: it appends to a sequence or a tensor, or scatters into one."""
        name, update = self.carried[number], self._original(self.updates[number])
        node = self._producers.get(update)
        if node is None or node.domain not in ("", "ai.onnx") or self._uses[update] != 1:
            return None
        if any(attribute.ref_attr_name for attribute in node.attribute):  # only the calling node has its value
            return None
        inputs = [self._original(each) for each in node.input if each]
        if inputs[:1] != [name] or name in inputs[1:]:
            return None
        appends = node.op_type in ("SequenceInsert", "Concat") and len(inputs) == 2 and self._uses[name] == 1
        return node if appends or (node.op_type == "ScatterND" and len(inputs) == 3) else None


@dataclass(frozen=True)
class Counter:
    """A carried integer that each iteration raises by the same step."""

    initial: Tensor
    step: int

    def after(self, iterations: Index) -> Index:
        assert self.initial.value is not None
        return iterations * self.step + self.initial.value.item()

    def tensor(self, builder: Builder, iterations: Index) -> Tensor:
        return _holding(builder, self.initial, self.after(iterations))

    def final(self, builder: Builder, iterations: Tensor) -> Tensor:
        """After a number of iterations that only the run can tell."""
        return elementwise(builder, lambda x, ran: x + cast(ran * self.step, x.dtype), self.initial, iterations)

    def fits(self, iterations: Size) -> bool:
        """Whether its type holds it for so long. A count of a signal's frames is taken to."""
        last, limits = self.after(Index((), iterations)).constant, np.iinfo(self.initial.dtype)
        return isinstance(last, Length) or limits.min <= last <= limits.max


@dataclass(frozen=True)
class Counting:
    counters: dict[int, Counter]  # by their number among the carried values
    limit: Size | None  # the most iterations that the condition allows
    is_exact: bool  # whether nothing else in the condition can end the loop
    reads_length: bool  # whether the condition depends on the signal's length

    def counters_for(self, iterations: Size) -> dict[int, Counter]:
        """Those whose type holds them for so long."""
        return {number: counter for number, counter in self.counters.items() if counter.fits(iterations)}


def find_counting(node: Node, body: Body) -> Counting:
    """Lowers the updates of the integers, and then the condition, with the other carried values unknown."""
    iteration = Variable(MAXIMUM_ITERATIONS)
    initial: list[Any] = node.inputs[_CARRIED_INPUTS:]

    def lowered(name: str, integers: dict[int, Index]) -> tuple[Builder, Tensor | None]:
        probe = Builder(node.builder)
        values = [probe.declare(each.shape, each.dtype) if isinstance(each, Tensor) else each for each in initial]
        for number, value in enumerate(initial):
            if body.is_unchanged(number):
                values[number] = value
            elif number in integers:
                values[number] = _holding(probe, value, integers[number])
        arguments = [probe.compute((), lambda: position(iteration.index)), constant(True), *values]
        try:
            (result,) = node.scope.subgraph(body.graph, arguments, probe, [name])
        except MisfitError:  # it needs a value as a constant, which unrolling may give it
            return probe, None
        return probe, result if isinstance(result, Tensor) and result.elements == 1 else None

    counters = {}
    for number, value in enumerate(initial):
        if _is_known_integer(value) and not body.is_unchanged(number):
            current = Variable(MAXIMUM_ITERATIONS).index  # stands for any value, whatever the iteration
            probe, update = lowered(body.updates[number], {number: current})
            if update is not None and (update.shape, update.dtype) == (value.shape, value.dtype):
                following = Formulas(probe).index(update[[0] * update.rank])
                if following is not None and (following - current).is_number:
                    counters[number] = Counter(value, fixed((following - current).constant))
    if node.optional(1) is None:
        return Counting(counters, None, is_exact=True, reads_length=False)
    probe, condition = lowered(body.condition, {number: counters[number].after(iteration.index) for number in counters})
    if condition is None:
        return Counting(counters, None, is_exact=False, reads_length=False)
    formulas = Formulas(probe)
    terms = [_allowed(formulas, term, iteration) for term in _conjuncts(formulas, condition[[0] * condition.rank])]
    limit: Size | None = None
    for term in (term for term in terms if term is not None):
        limit = term if limit is None else smaller(limit, term)
    is_exact = None not in terms
    if limit is not None and not all(counter.fits(limit) for counter in counters.values()):
        limit, is_exact = None, False
    causes = causes_of(probe, condition)
    reads_length = any(cause.value is not None and cause.value.dtype == object for cause in causes)
    return Counting(counters, limit, is_exact, reads_length)


def _holding(builder: Builder, like: Tensor, index: Index) -> Tensor:
    return builder.compute(like.shape, lambda *_: cast(position(index), like.dtype))


def _is_known_integer(value: object) -> bool:
    return isinstance(value, Tensor) and value.value is not None and value.elements == 1 and value.dtype.kind == "i"


def _conjuncts(formulas: Formulas, condition: Expression) -> Sequence[Expression]:
    """The conditions that must all hold, less those that always do."""
    condition = formulas.definition(condition)
    if isinstance(condition, Apply) and condition.function == "and":
        return [term for argument in condition.arguments for term in _conjuncts(formulas, argument)]
    return [] if isinstance(condition, Literal) and condition.value else [condition]


def _margin(formulas: Formulas, condition: Expression) -> Index | None:
    """An index that is negative exactly where a comparison fails."""
    condition = formulas.definition(condition)
    if not isinstance(condition, Apply):
        return None
    if condition.function == "not":
        opposite = _margin(formulas, condition.arguments[0])
        return None if opposite is None else negated(opposite)
    if condition.function not in ("less", "less_equal"):
        return None
    left, right = map(formulas.index, condition.arguments)
    if left is None or right is None:
        return None
    return right - left - 1 if condition.function == "less" else right - left


def _allowed(formulas: Formulas, condition: Expression, iteration: Variable) -> Size | None:
    """How many iterations run, if each is followed by another as long as a condition holds at its end."""
    margin = _margin(formulas, condition)
    if margin is None or not margin.is_affine or margin.variables != {iteration}:
        return None
    fall = -margin.constant_stride(iteration)
    return larger(margin.constant // fall + 1, 0) + 1 if fall > 0 else None
