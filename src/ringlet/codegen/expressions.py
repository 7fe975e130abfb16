"""Writes expressions as statements of C. A device's dialect fills in the hooks.

A device may compute several elements of a result together, as the CPU does with a register tile. A *point* names one
of them, or one vector of them. This writer only passes points on, so each dialect has its own type for them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

import numpy as np

from ringlet.codegen.arithmetic import Value, apply_text, saturated_text, wrapping_text
from ringlet.codegen.block import CodeBlock
from ringlet.codegen.c_text import c_number, c_type
from ringlet.codegen.ranges import fits, without_narrowing
from ringlet.kernels.expression import (
    BOOL,
    FLOAT32,
    INT64,
    Apply,
    Choice,
    Expression,
    Literal,
    Load,
    Position,
    Reduce,
    Unchanged,
    unconditional_reductions,
)
from ringlet.kernels.functions import REDUCTIONS, SCRAMBLING_ROUNDS, convertible_range, neutral_value
from ringlet.kernels.index import Index, Lookup, Quantity

Point = TypeVar("Point", bound=Hashable)


class ExpressionWriter(ABC, Generic[Point]):
    def __init__(self, code: CodeBlock) -> None:
        self.code = code

    # The hooks

    @abstractmethod
    def index_text(self, index: Index, point: Point) -> str:
        """C for an index. `lookup_text` gives that of a part which is read from data."""

    @abstractmethod
    def load_text(self, load: Load, point: Point) -> str:
        """C for the element, or the vector of elements, that a load reads."""

    @abstractmethod
    def write_result(self, body: Expression, point: Point) -> None:
        """Writes the statements that store a body, which is no choice, in the nest's result."""

    @abstractmethod
    def terms(self, reduce: Reduce, work: int) -> AbstractContextManager[None]:
        """Opens the loops over a reduction's terms, in their order. `work` is the size of the loops' body."""

    @abstractmethod
    def representative(self, node: Expression, point: Point) -> Point:
        """The first of all the points at which a node has the same value as at this one."""

    def lanes(self, node: Expression, point: Point) -> int:
        """The width of the vector that holds a node's value."""
        return 1

    def function_text(self, function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
        """C for one of the functions of `kernels.functions`."""
        return apply_text(function, arguments, dtype)

    def position_text(self, position: Position, point: Point) -> str:
        return f"({c_type(position.dtype)})({self.index_text(position.index, point)})"

    def operands(self, reduce: Reduce) -> Sequence[Expression]:
        """Those of a reduction, less any guards that the loops of `terms` make needless."""
        return reduce.operands

    def reduction_value(self, reduce: Reduce, point: Point) -> Value:
        """The value of a reduction that has not been written for this point."""
        return self.write_reduction(reduce, [point])[0]

    # What all dialects share

    def value(self, node: Expression, point: Point) -> Value:
        """Writes the statements that compute a node, unless its value is in scope already."""
        point = self.representative(node, point)
        key = (node if isinstance(node, Reduce) else id(node), point)  # equal nodes share a value through its text
        if key not in self.code.values:
            self.code.values[key] = self._computed(node, point)
        return self.code.values[key]

    def lookup_text(self, lookup: Lookup, point: Point) -> str:
        position = self.value(lookup.value, point)
        if isinstance(lookup, Quantity):
            return position.text
        return self.code.named(f"checked_index(call, {position.text}, {lookup.extent})", INT64).text

    def write_reduction(self, reduce: Reduce, points: Sequence[Point]) -> list[Value]:
        """Writes one loop that computes a reduction for all these points."""
        totals = self.start_totals(reduce, points)
        with self.terms(reduce, len(totals) * (reduce.size - len(reduce.operands))):
            for inner in (found for operand in self.operands(reduce) for found in unconditional_reductions(operand)):
                self.write_reduction(inner, list(totals))
            for point, total in totals.items():
                self.write_term(reduce, total, point)
        return list(totals.values())

    def write_term(self, reduce: Reduce, total: Value, point: Point) -> None:
        self.join_term(reduce, total, [self.value(operand, point) for operand in self.operands(reduce)])

    def start_totals(self, reduce: Reduce, points: Sequence[Point]) -> dict[Point, Value]:
        """Declares the totals of a reduction. From here on they are its values."""
        totals = {}
        start = Value(c_number(neutral_value(reduce.kind, reduce.dtype)), reduce.dtype)
        for point in dict.fromkeys(self.representative(reduce, point) for point in points):
            total = Value(self.code.fresh_name("total"), reduce.dtype, self.lanes(reduce, point))
            self.code.line(f"{c_type(total.dtype, total.lanes)} {total.text} = {start.spread(total.lanes)};")
            self.code.values[reduce, point] = total
            totals[point] = total
        return totals

    def join_term(self, reduce: Reduce, total: Value, operands: Sequence[Value]) -> None:
        if reduce.kind == "dot":
            form = "multiply_add({}, {}, {})" if reduce.dtype.kind == "f" else "{} * {} + {}"
            texts = [value.spread(total.lanes) for value in (*operands, total)]
            text = wrapping_text(form, texts, reduce.dtype, total.lanes)
        else:
            text = self.function_text(REDUCTIONS[reduce.kind], [total, *operands], reduce.dtype)
        self.code.line(f"{total.text} = {text};")

    def store(self, body: Expression, point: Point) -> None:
        """Writes a nest's body for one point."""
        if isinstance(body, Choice):
            for head, branch in self._branches(body, point):
                with self.code.nested(head):
                    self.store(branch, point)
        elif not isinstance(body, Unchanged):
            self.write_result(body, point)

    def _computed(self, node: Expression, point: Point) -> Value:
        lanes = self.lanes(node, point)
        if isinstance(node, Literal):
            return _number(node.value)
        if isinstance(node, Load):
            return self.code.named(self.load_text(node, point), node.dtype, lanes)
        if isinstance(node, Apply) and node.function == "cast":
            source = without_narrowing(node.arguments[0])
            if source.dtype.kind == "f" and node.dtype.kind in "iu" and not fits(source, node.dtype):
                return self._as_integer(self.value(source, point), node.dtype)
            return self._applied("cast", [self.value(source, point)], node.dtype, lanes)
        if isinstance(node, Apply) and node.function == "scramble":
            return self._scrambled(self.value(node.arguments[0], point))
        if isinstance(node, Apply):
            arguments = [self.value(argument, point) for argument in node.arguments]
            return self._applied(node.function, arguments, node.dtype, lanes)
        if isinstance(node, Position):
            return self.code.named(self.position_text(node, point), node.dtype, lanes)
        if isinstance(node, Reduce):
            return self.reduction_value(node, point)
        assert isinstance(node, Choice)
        result = Value(self.code.fresh_name("v"), node.dtype, lanes)
        self.code.line(f"{c_type(node.dtype, lanes)} {result.text};")
        for head, branch in self._branches(node, point):
            with self.code.nested(head):
                self.code.line(f"{result.text} = {self.value(branch, point).spread(lanes)};")
        return result

    def _applied(self, function: str, arguments: Sequence[Value], dtype: np.dtype, lanes: int) -> Value:
        return self.code.named(self.function_text(function, arguments, dtype), dtype, lanes)

    def _scrambled(self, bits: Value) -> Value:
        dtype, lanes = bits.dtype, bits.lanes
        for shift, factor in SCRAMBLING_ROUNDS:
            high = self._applied("shift_right", [bits, _number(dtype.type(shift))], dtype, lanes)
            folded = self._applied("xor", [bits, high], dtype, lanes)
            bits = self._applied("multiply", [folded, _number(dtype.type(factor))], dtype, lanes)
        return bits

    def _as_integer(self, value: Value, dtype: np.dtype) -> Value:
        """As `functions.convert`. C leaves a conversion from outside the range undefined, so there is none."""
        lanes = value.lanes
        if value.dtype.itemsize < 4:
            value = self._applied("cast", [value], FLOAT32, lanes)
        low, high = convertible_range(value.dtype, dtype)
        inside = self.code.named(saturated_text(value, _number(low), _number(high)), value.dtype, lanes)
        result = self._applied("cast", [inside], dtype, lanes)
        largest = dtype.type(np.iinfo(dtype).max)
        if int(high) == largest:
            return result
        is_above = self._applied("less", [_number(high), value], BOOL, lanes)
        return self._applied("where", [is_above, _number(largest), result], dtype, lanes)

    def _branches(self, choice: Choice, point: Point) -> list[tuple[str, Expression]]:
        test = " && ".join(f"{self.index_text(condition, point)} >= 0" for condition in choice.conditions)
        return [(f"if ({test})", choice.inside), ("else", choice.outside)]


def _number(value: Any) -> Value:
    return Value(f"({c_number(value)})", value.dtype, is_number=bool(value == value))
