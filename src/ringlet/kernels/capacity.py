"""Removes the counts from kernels. Tensors get their capacity as their shape, and the program computes the counts.

Before, with T from 1 to 512:
    y[t] = x[t] / sum(k < T, x[k]) for t < T
After:
    y[t] = x[t] / sum(k < 512, select(k < count, x[k], 0.0)) for t < 512

What lies past a count is junk. No real element depends on it, it cannot fail the run, and no read leaves a tensor.
`schedule.limits` keeps most of it from being computed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ringlet.errors import VaryingSizeError
from ringlet.kernels.count import Count, Derived, Monomial, Unknown, monomial_range
from ringlet.kernels.expression import (
    EVERYWHERE,
    INT64,
    Apply,
    Call,
    Choice,
    Expression,
    Load,
    Place,
    Position,
    Reduce,
    Tensor,
    apply,
    can_fail,
    cast,
    choose,
    conditions_in,
    literal,
    lookup,
    position,
    reduction,
)
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.graph import Kernel
from ringlet.kernels.guards import guarded, guarded_reduction
from ringlet.kernels.index import (
    Atom,
    Index,
    Lookup,
    Quantity,
    Quotient,
    Remainder,
    Variable,
    as_index,
    combine,
    flatten,
    quantity,
    within,
)
from ringlet.kernels.length import Size
from ringlet.kernels.symbolic import Ratio
from ringlet.limits import MAXIMUM_ELEMENTS

_ORIGIN = "the sizes"


def counts_in_tensor(tensor: Tensor) -> Iterator[Count]:
    """In its shape, or among its elements."""
    elements = tensor.value.flat if tensor.value is not None and tensor.value.dtype == object else ()
    sizes = (element.numerator if isinstance(element, Ratio) else element for element in elements)
    return (size for size in (*tensor.shape, *sizes) if isinstance(size, Count))


def _sizes_in_index(index: Index) -> Iterator[Size]:
    yield index.constant
    for atom in index.atoms():
        yield atom.inner.constant if isinstance(atom, Quotient | Remainder) else atom.extent


def counts_in(kernel: Kernel) -> Iterator[Count]:
    for tensor in (kernel.output, *kernel.inputs):
        yield from counts_in_tensor(tensor)
    for node in kernel.body.walk():
        sizes = [size for index in node.own_indices for size in _sizes_in_index(index)]
        sizes += [variable.extent for variable in node.over] if isinstance(node, Reduce) else []
        yield from (size for size in sizes if isinstance(size, Count))


def _is_counted(index: Index) -> bool:
    return any(isinstance(atom, Quantity) for atom in index.atoms())


class AtCapacity:
    """Converts kernels one after another. `is_own` picks the counts to remove; others stay for a later conversion."""

    def __init__(self, is_own: Callable[[Count], bool] = lambda _: True) -> None:
        self.kernels: list[Kernel] = []
        self.scalars: list[Tensor] = []  # that hold counts; they must stay stored, for loops to end at them
        self.checks: list[tuple[Tensor, str]] = []
        self.real_extents: dict[Tensor, dict[int, Index]] = {}  # of the kernels' results, by axis
        self._is_own = is_own
        self._tensors: dict[Tensor, Tensor] = {}
        self._variables: dict[Variable, Variable] = {}
        self._monomials: dict[Monomial, Index] = {}
        self._stored: dict[Count, Tensor] = {}
        self._unknowns: list[Unknown] = []

    def _owns(self, size: object) -> bool:
        return isinstance(size, Count) and self._is_own(size)

    def _capacity(self, size: Any) -> Size:
        return max(size.most, 1) if self._owns(size) else size

    def add(self, kernel: Kernel) -> None:
        if not any(map(self._is_own, counts_in(kernel))):
            self.kernels.append(kernel)
            return
        inside = self._inside(kernel.variables)
        body = self._expression(kernel.body, EVERYWHERE)
        if can_fail(body):
            body = choose(inside, body, 0)
        variables = tuple(map(self._variable, kernel.variables))
        self.kernels.append(Kernel(self.tensor(kernel.output), variables, body, kernel.origin))
        if extents := {axis: self.size(size) for axis, size in enumerate(kernel.output.shape) if self._owns(size)}:
            self.real_extents[self.tensor(kernel.output)] = extents

    def add_assumptions(self) -> None:
        """The checks of all that was assumed about the unknowns in use."""
        for unknown in self._unknowns:  # which grows meanwhile
            for count, message in unknown.assumptions.items():
                self._check(apply("less_equal", 0, position(self.size(count))), message)

    def tensor(self, tensor: Tensor) -> Tensor:
        if not any(map(self._is_own, counts_in_tensor(tensor))):
            return tensor
        if tensor not in self._tensors:
            self._tensors[tensor] = Tensor(tensor.name, tensor.dtype, tuple(map(self._capacity, tensor.shape)))
            sizes = [size for size in self._tensors[tensor].shape if isinstance(size, int)]
            if math.prod(sizes) > MAXIMUM_ELEMENTS:
                raise VaryingSizeError(
                    f"{tensor.name!r}, of the shape {list(tensor.shape)}, could pass the limit of {MAXIMUM_ELEMENTS} "
                    "elements; use narrower ranges in `shapes`, or a smaller `capacity`"
                )
            if tensor.value is not None:
                self._define_elements(self._tensors[tensor], tensor.value)
        return self._tensors[tensor]

    def original(self, converted: Tensor) -> Tensor:
        return next((tensor for tensor, own in self._tensors.items() if own is converted), converted)

    def _define_elements(self, output: Tensor, values: np.ndarray) -> None:
        """A constant whose elements are counts, as the result of Shape is."""
        variables = tuple(map(Variable, output.shape))
        flat = flatten([variable.index for variable in variables], output.shape)
        body: Expression = literal(0, output.dtype)
        for number, value in enumerate(values.flat):
            body = choose([flat - number], self._number(value, output.dtype), body)
        self.kernels.append(Kernel(output, variables, body, _ORIGIN))

    def _number(self, value: Any, dtype: np.dtype) -> Expression:
        if isinstance(value, Ratio):
            return self._number(value.numerator, dtype) / value.denominator
        return cast(position(self.size(value)), dtype) if isinstance(value, Count) else literal(value, dtype)

    def stored(self, count: Count) -> Tensor:
        """A scalar that holds a count. Even where a check fails, it stays within the capacity."""
        if count not in self._stored:
            value = apply("minimum", apply("maximum", position(self.size(count)), 0), count.most)
            self._stored[count] = self._scalar("count", value)
        return self._stored[count]

    def ordered_kernels(self) -> tuple[Kernel, ...]:
        """The counts come first, and so are computed as early as what they depend on allows."""
        scalars = set(self.scalars)
        return tuple(sorted(self.kernels, key=lambda kernel: kernel.output not in scalars))

    def _scalar(self, name: str, value: Expression) -> Tensor:
        self.kernels.append(Kernel(Tensor(name, value.dtype, ()), (), value, _ORIGIN))
        self.scalars.append(self.kernels[-1].output)
        return self.scalars[-1]

    def _check(self, holds: Expression, message: str) -> None:
        self.checks.append((self._scalar("check", holds), message))

    def size(self, size: Any) -> Index:
        if not self._owns(size):
            return as_index(size)
        terms = sorted(size.terms, key=repr)
        return combine((self._monomial(monomial), factor) for monomial, factor in terms)

    def _monomial(self, monomial: Monomial) -> Index:
        if monomial not in self._monomials:
            symbols = [symbol for symbol, power in sorted(monomial, key=repr) for _ in range(power)]
            first = symbols[0] if len(symbols) == 1 else None
            if not symbols:
                return as_index(1)
            if isinstance(first, Derived) and first.function == "quotient":
                return self.size(first.left) // first.right
            if isinstance(first, Derived):
                value = apply("maximum", position(self.size(first.left)), position(self.size(first.right)))
            elif first and first.counts_calls:
                return quantity(first.value, first.most)
            elif first:
                value = self._unknown(first)
            else:
                value = functools.reduce(
                    Expression.__mul__, (position(self.size(Count.of(symbol))) for symbol in symbols)
                )
            least, most = monomial_range(monomial)
            self._monomials[monomial] = quantity(self._scalar("count", value - least)[()], most - least) + least
        return self._monomials[monomial]

    def _unknown(self, unknown: Unknown) -> Expression:
        self._unknowns.append(unknown)
        value = self._expression(unknown.value, EVERYWHERE)
        if not unknown.overflow:
            return value
        held = apply("minimum", apply("maximum", value, unknown.least), unknown.most)
        self._check(apply("equal", value, held), unknown.overflow)
        return held

    def _variable(self, variable: Variable) -> Variable:
        if self._owns(variable.extent) and variable not in self._variables:
            self._variables[variable] = Variable(self._capacity(variable.extent))
        return self._variables.get(variable, variable)

    def _inside(self, variables: Iterable[Variable]) -> list[Index]:
        """The conditions for these variables to lie within their counts."""
        counted = [variable for variable in variables if self._owns(variable.extent)]
        return [self.size(variable.extent) - 1 - self._variable(variable).index for variable in counted]

    def _index(self, index: Index, place: Place) -> Index:
        parts = [(self._atom(atom, place), factor) for atom, factor in index.terms]
        return combine([*parts, (self.size(index.constant), 1)])

    def _atom(self, atom: Atom, place: Place) -> Index:
        if isinstance(atom, Variable):
            return self._variable(atom).index
        if not isinstance(atom, Lookup):
            inner = self._index(atom.inner, place)
            return inner // atom.divisor if isinstance(atom, Quotient) else inner % atom.divisor
        value = self._expression(atom.value, place)
        if isinstance(atom, Quantity):
            return atom.with_value(value)
        room = self._capacity(atom.extent)
        if self._owns(atom.extent):  # an index outside the count is moved outside the capacity, where it fails the run
            count = position(self.size(atom.extent))
            value = cast(value, INT64)
            value = apply("where", apply("less", value, 0), value + count, value)
            is_inside = apply("and", apply("less_equal", 0, value), apply("less", value, count))
            value = apply("where", is_inside, value, position(room))
        return lookup(value, room)

    def _expression(self, node: Expression, place: Place) -> Expression:
        if isinstance(node, Load):
            return self._load(node, place)
        if isinstance(node, Position):
            return position(self._index(node.index, place))
        if isinstance(node, Apply):
            arguments = [self._expression(argument, place) for argument in node.arguments]
            return cast(arguments[0], node.dtype) if node.function == "cast" else apply(node.function, *arguments)
        if isinstance(node, Choice):
            return self._choice(node, place)
        if isinstance(node, Reduce):
            return self._reduction(node, place)
        if isinstance(node, Call):
            loads = [Load(self.tensor(load.tensor), self._indices(load, place), load.dtype) for load in node.loads]
            return replace(node, operands=tuple(loads))
        return node

    def _indices(self, load: Load, place: Place) -> tuple[Index, ...]:
        return tuple(self._index(index, place) for index in load.indices)

    def _load(self, load: Load, place: Place) -> Expression:
        if 0 in load.tensor.shape:
            return literal(0, load.dtype)  # it can stand only where a count is 0
        tensor = self.tensor(load.tensor)
        indices = self._indices(load, place)
        bounds = []
        for old, new, size, room in zip(load.indices, indices, load.tensor.shape, tensor.shape):
            if any(map(self._owns, (size, *_sizes_in_index(old)))):
                bounds += [bound for bound in within(new, 0, room) if bound not in place.conditions]
        return choose(bounds, tensor[indices], 0, place.ranges)

    def _choice(self, choice: Choice, place: Place) -> Expression:
        """A branch on a count keeps loops from being tiled, so both sides are computed wherever that is safe."""
        conditions = [self._index(condition, place) for condition in choice.conditions]
        counted = list(filter(_is_counted, conditions))
        static = [condition for condition in conditions if condition not in counted]
        inside_place, outside_place = place.branches(static) if static else (place, place)
        inside = self._expression(choice.inside, inside_place)
        outside = self._expression(choice.outside, place if counted else outside_place)
        sides = (inside, outside)
        branches_anyway = any(_is_counted(condition) for side in sides for condition in conditions_in(side))
        if branches_anyway or any(map(can_fail, sides)):
            return choose(conditions, inside, outside, place.ranges)
        return choose(static, guarded(counted, inside, outside), outside, place.ranges)

    def _reduction(self, reduce: Reduce, place: Place) -> Expression:
        over = list(map(self._variable, reduce.over))
        inside = self._inside(reduce.over)
        operands: Sequence[Expression] = [self._expression(operand, place) for operand in reduce.operands]
        if inside and any(map(can_fail, operands)):
            neutral = neutral_value(reduce.kind, reduce.dtype)
            operands = [choose(inside, operand, neutral) for operand in operands]
        return (
            guarded_reduction(reduce.kind, over, operands, inside)
            if inside
            else reduction(reduce.kind, over, *operands)
        )
