"""Lowers one statement to kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from ringlet.frontend.notation import bounds
from ringlet.frontend.notation.arithmetic import Value, as_expression, calculate, fits, settled
from ringlet.frontend.notation.sizes import evaluate_size
from ringlet.frontend.notation.source import Mistake, blaming
from ringlet.frontend.notation.terms import Declaration, Range, Statement, Term, check_count
from ringlet.kernels.builder import Builder
from ringlet.kernels.count import most_of
from ringlet.kernels.expression import (
    EVERYWHERE,
    INT64,
    Apply,
    Expression,
    Place,
    Reduce,
    Tensor,
    apply,
    choose,
    literal,
    lookup,
    reduction,
)
from ringlet.kernels.functions import COMPARISONS, neutral_value
from ringlet.kernels.index import Index, Lookup, Variable, as_index, decide
from ringlet.kernels.length import Length, Size, assume_nonnegative
from ringlet.kernels.printer import type_name

Branch: TypeAlias = Callable[[Place], Expression]


class Lowering:
    def __init__(
        self, builder: Builder, statement: Statement, tensors: Mapping[Declaration, Tensor], sizes: Mapping[str, Size]
    ) -> None:
        self._builder, self._statement, self._tensors, self._sizes = builder, statement, dict(tensors), sizes
        self._variables: dict[Range, Variable] = {}
        self._names: dict[Variable, str] = {}
        self._axes = tuple(map(self._variable, statement.ranges))
        self._sequential_axes = list(range(len(self._axes)))  # along which every read of the target is earlier
        self._hoisted: dict[Expression, Expression] = {}
        self._may_reduce = _outer_reductions(statement.value) == 1
        self.count = 0  # terms lowered so far

    def run(self) -> Tensor:
        target, value = self._statement.target, self._statement.value
        shape = tuple(variable.extent for variable in self._axes)
        declared = tuple(evaluate_size(size, self._sizes) for size in target.shape)
        if shape != declared:
            message = f"the ranges cover {list(shape)}, but {target.name!r} is {list(declared)}; make them agree"
            raise Mistake(self._statement.offset, message)
        with blaming(self._statement.offset):
            own = self._tensors[target] = self._builder.declare(shape, target.dtype)
            body = literal(0, target.dtype) if 0 in shape else self._expression(value, EVERYWHERE)

            def element(*at: Index) -> Expression:
                return body.substitute(dict(zip(self._axes, at)))

            if 0 in shape or all(term.subject is not target for term in value.walk()):
                return self._builder.compute(shape, element)
            self._builder.fill(own, element)
            return own

    def _variable(self, span: Range) -> Variable:
        if span not in self._variables:
            extent = evaluate_size(span.extent, self._sizes)
            if not assume_nonnegative(extent):
                message = f"{span.name!r} would run over {extent} values; check the shapes of the arguments"
                raise Mistake(span.extent.offset, message)
            self._variables[span] = Variable(extent)
            self._names[self._variables[span]] = span.name
        return self._variables[span]

    def _expression(self, term: Term, place: Place) -> Expression:
        with blaming(term.offset):
            return as_expression(self._value(term, place), term.dtype)

    def _value(self, term: Term, place: Place) -> Value:
        self.count += 1
        check_count(self.count, term.offset)
        if term.kind == "number":
            if term.dtype == INT64 and not -(1 << 63) <= term.subject < 1 << 63:
                raise Mistake(term.offset, f"{term.subject} does not fit in i64; write u64(...) around it")
            return settled(literal(term.subject, term.dtype))
        if term.kind == "size":
            return as_index(evaluate_size(term, self._sizes))
        if term.kind == "index":
            return self._variable(term.subject).index
        if term.kind == "read":
            return self._read(term, place)
        if term.kind == "reduce":
            return self._reduce(term, place)
        if term.kind == "select":
            test, yes, no = term.operands
            return self._select(test, lambda at: self._expression(yes, at), lambda at: self._expression(no, at), place)
        if term.kind == "lookup" or term.subject == "floor_divide":
            self._may_reduce = False  # an index holds no reduction, and rounding down repeats its operands
        operands = [self._value(operand, place) for operand in term.operands]
        with blaming(term.offset):
            if term.kind == "lookup":
                value = as_expression(operands[0], term.operands[0].dtype)
                return _looked_up(value, evaluate_size(term.operands[1], self._sizes), term)
            if term.kind != "apply":
                return _converted(term, operands[0], place)
            result = calculate(term.subject, operands, term.operands[0].dtype, place)
        check_count(0 if isinstance(result, Index) else result.size, term.offset)
        return result

    def _read(self, term: Term, place: Place) -> Value:
        tensor = self._tensors[term.subject]
        may_reduce, self._may_reduce = self._may_reduce, False
        indices = [self._subscript(term, axis, size, place) for axis, size in enumerate(tensor.shape)]
        self._may_reduce = may_reduce
        if term.subject is self._statement.target:
            self._sequential_axes = [
                axis
                for axis in self._sequential_axes
                if bounds.holds(self._axes[axis].index - indices[axis] - 1, place)
            ]
            if not self._sequential_axes:
                raise Mistake(
                    term.offset,
                    f"a statement may read only earlier elements of {term.subject.name!r}, all along the same axis; "
                    "subtract from that index, as in y[t - 1]",
                )
        return tensor[indices] if indices else settled(tensor[()])

    def _subscript(self, read: Term, axis: int, size: Size, place: Place) -> Index:
        term = read.operands[axis]
        value = self._value(term, place)
        with blaming(term.offset):
            if isinstance(value, Index):
                index, problem = value, bounds.escape(value, size, place, self._names)
            else:
                index, wide = _looked_up(value, size, term), as_expression(value, INT64)
                problem = bounds.trial(wide, size, place, self._names) if bounds.can_try(wide, size, place) else None
        if problem:
            raise Mistake(
                term.offset,
                f"this index {problem}, but axis {axis} of {read.subject.name!r} has size {size}; "
                "narrow the range, or guard the read with select",
            )
        return index

    def _select(self, test: Term, yes: Branch, no: Branch, place: Place) -> Expression:
        """Takes a test apart, so that each branch is lowered knowing exactly which comparisons of indices hold."""
        if test.kind == "apply" and test.subject == "not":
            return self._select(test.operands[0], no, yes, place)
        if test.kind == "apply" and test.subject in ("and", "or") and _compares_indices(test):
            left, right = test.operands
            if test.subject == "and":
                return self._select(left, lambda at: self._select(right, yes, no, at), no, place)
            return self._select(left, yes, lambda at: self._select(right, yes, no, at), place)
        if test.kind != "apply" or test.subject not in COMPARISONS:
            return apply("where", self._expression(test, place), yes(place), no(place))
        first, second = (self._value(operand, place) for operand in test.operands)
        if isinstance(first, Index) and isinstance(second, Index):
            gap = second - first
            if not any(isinstance(atom, Lookup) for atom in gap.atoms()):
                if test.subject == "equal":
                    return _branch(gap, lambda at: _branch(-gap, yes, no, at), no, place)
                return _branch(gap - (test.subject == "less"), yes, no, place)
        sides = (as_expression(side, test.operands[0].dtype) for side in (first, second))
        return apply("where", apply(test.subject, *sides), yes(place), no(place))

    def _reduce(self, term: Term, place: Place) -> Expression:
        kind, over = term.subject[0], tuple(map(self._variable, term.subject[1]))
        if any(variable.extent == 0 for variable in over):
            return literal(neutral_value(kind, term.dtype), term.dtype)
        may_reduce, self._may_reduce = self._may_reduce, False
        value = self._expression(term.operands[0], place)
        operands: tuple[Expression, ...] = (value,)
        if kind == "sum" and isinstance(value, Apply) and value.function == "multiply":
            kind, operands = "dot", value.arguments
        result = reduction(kind, over, *operands)
        is_repeated = any(axis.extent != 1 and axis not in result.variables for axis in self._axes)
        if not isinstance(result, Reduce) or (may_reduce and not place.conditions and not is_repeated):
            return result
        return self._hoist(result, place, term.offset)

    def _hoist(self, reduce: Reduce, place: Place, offset: int) -> Expression:
        """Gives a reduction a kernel of its own, which takes along the guards that keep its reads in bounds."""
        guards, involved = bounds.guards_of(reduce.variables, place)
        body = reduction(reduce.kind, reduce.over, *(choose(guards, operand, 0) for operand in reduce.operands))
        if body not in self._hoisted:
            axes = [variable for variable in self._names if variable in involved]
            with blaming(offset):
                tensor = self._builder.compute(
                    [axis.extent for axis in axes], lambda *at: body.substitute(dict(zip(axes, at)))
                )
            self._hoisted[body] = tensor[(axis.index for axis in axes)]
        return self._hoisted[body]


def _branch(condition: Index, yes: Branch, no: Branch, place: Place) -> Expression:
    verdict = decide(condition, place.ranges)
    if verdict is None:
        for known in place.conditions:
            if decide(condition - known, place.ranges) or decide(-condition - 1 - known, place.ranges):
                verdict = bool(decide(condition - known, place.ranges))
    if verdict is not None:
        return yes(place) if verdict else no(place)
    inside, outside = place.branches([condition])
    return choose([condition], yes(inside), no(outside))


def _converted(term: Term, value: Value, place: Place) -> Value:
    if isinstance(value, Index) and term.dtype.kind in "iu":
        if fits(value, term.dtype, place):
            return value
        if term.kind == "adapt":
            low, high = value.bounds(place.ranges)
            name = type_name(term.dtype)
            raise Mistake(term.offset, f"{name} cannot hold this, from {low} to {high}; cast the other side to i64")
    return settled(as_expression(value, term.dtype))


def _looked_up(value: Expression, size: Size, term: Term) -> Index:
    if isinstance(size, Length):
        raise Mistake(
            term.offset,
            "an index along the streamed axis must be a sum of multiples of indices, with // and % by constants; "
            "choose between such reads with select",
        )
    if most_of(size) <= 0:
        raise Mistake(term.offset, "this index names an element of an empty axis; check the shapes of the arguments")
    return lookup(value, size)


def _compares_indices(test: Term) -> bool:
    """Whether some part of a test may be known from the indices alone."""
    if test.kind != "apply" or test.subject not in (*COMPARISONS, "and", "or", "not"):
        return False
    if test.subject not in COMPARISONS:
        return any(map(_compares_indices, test.operands))
    reads_data = any(term.kind == "read" and term.operands for term in test.walk())
    return test.operands[0].dtype.kind in "iu" and not reads_data


def _outer_reductions(term: Term) -> int:
    return 1 if term.kind == "reduce" else sum(map(_outer_reductions, term.operands))
