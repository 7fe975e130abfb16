"""Tensors, and the immutable expressions that define their elements.

Build expressions with the lower-case functions, which simplify as they go, rather than with the classes.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ringlet.kernels.functions import BYTE_PRODUCTS, COMPARISONS, DIVISIONS, FUNCTIONS, convert, neutral_value
from ringlet.kernels.index import (
    Index,
    IndexLike,
    Lookup,
    Quantity,
    Ranges,
    Variable,
    as_index,
    blocks_apart,
    decide,
    narrow_ranges,
    simplest_condition,
)
from ringlet.kernels.length import Length, Size, Symbolic, is_nonnegative, nominal

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

_FIRST = as_index(0)

Operand: TypeAlias = "Expression | float"


@dataclass(frozen=True, eq=False)
class Tensor:
    """An input, a constant (which has a value) or the result of a kernel. Its time axis has a `Length`."""

    name: str
    dtype: np.dtype
    shape: tuple[Size, ...]
    value: np.ndarray | None = None  # holds objects where the elements are sizes that depend on the signal

    @property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def time_axis(self) -> int | None:
        return next((axis for axis, size in enumerate(self.shape) if isinstance(size, Length)), None)

    @property
    def streamed_axis(self) -> int:
        """The time axis of a tensor that is known to have one."""
        assert self.time_axis is not None, f"{self.name} has no time axis"
        return self.time_axis

    @property
    def frame_count(self) -> Size:
        """The size along the time axis, which the tensor must have."""
        return self.shape[self.streamed_axis]

    @cached_property
    def elements(self) -> int:
        return math.prod(map(nominal, self.shape))

    @property
    def dense_bytes(self) -> int:
        return self.elements * self.dtype.itemsize

    @cached_property
    def is_uniform(self) -> bool:
        """Whether this is a constant whose elements are all the same number."""
        if self.value is None or self.value.dtype == object or not self.value.size:
            return False
        bits = self.value.view(f"u{self.value.itemsize}")
        return bool((bits.flat[:16] == bits.flat[0]).all() and (bits == bits.flat[0]).all())

    def __getitem__(self, indices: IndexLike | Iterable[IndexLike]) -> Expression:
        return load(self, [indices] if isinstance(indices, Index | int | Symbolic) else indices)


class Expression:
    dtype: np.dtype

    @property
    def children(self) -> tuple[Expression, ...]:
        """The expressions directly inside this one, those in its indices included."""
        return self.lookups

    @cached_property
    def lookups(self) -> tuple[Expression, ...]:
        """The expressions whose values this one's own indices use."""
        atoms = (atom for index in self.own_indices if not index.is_affine for atom in index.atoms())
        return tuple(atom.value for atom in atoms if isinstance(atom, Lookup))

    @property
    def own_indices(self) -> tuple[Index, ...]:
        return ()

    @cached_property
    def variables(self) -> frozenset[Variable]:
        """The variables that this depends on."""
        parts: list[Index | Expression] = [*self.own_indices, *self.children]
        found = frozenset().union(*(part.variables for part in parts))
        return found - set(self.over) if isinstance(self, Ranging) else found

    @cached_property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    def walk(self) -> Iterator[Expression]:
        """This and everything inside it, outermost first."""
        pending = [self]
        while pending:
            yield (current := pending.pop())
            pending += reversed(current.children)

    @cached_property
    def loads(self) -> tuple[Load, ...]:
        return tuple(node for node in self.walk() if isinstance(node, Load))

    @cached_property
    def has_reduction(self) -> bool:
        return isinstance(self, Reduce) or any(child.has_reduction for child in self.children)

    def substitute(self, mapping: Mapping[Variable, Index]) -> Expression:
        return rewrite(self, mapping)

    def __add__(self, other: Operand) -> Expression:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expression:
        return apply("subtract", self, other)

    def __mul__(self, other: Operand) -> Expression:
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return apply("divide", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Operand) -> Expression:
        return apply("subtract", other, self)

    def __rtruediv__(self, other: Operand) -> Expression:
        return apply("divide", other, self)

    def __neg__(self) -> Expression:
        return apply("negate", self)


@dataclass(frozen=True)
class Literal(Expression):
    bits: bytes
    dtype: np.dtype

    @property
    def value(self) -> Any:
        return np.frombuffer(self.bits, self.dtype)[0]


@dataclass(frozen=True)
class Position(Expression):
    """An index used as a number."""

    index: Index
    dtype: np.dtype = INT64

    @property
    def own_indices(self) -> tuple[Index, ...]:
        return (self.index,)


@dataclass(frozen=True)
class Load(Expression):
    tensor: Tensor
    indices: tuple[Index, ...]
    dtype: np.dtype

    @property
    def own_indices(self) -> tuple[Index, ...]:
        return self.indices


@dataclass(frozen=True)
class Apply(Expression):
    function: str
    arguments: tuple[Expression, ...]
    dtype: np.dtype

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.arguments


@dataclass(frozen=True)
class Choice(Expression):
    """`inside` where no condition is negative, else `outside`. The other one is not evaluated."""

    conditions: tuple[Index, ...]
    inside: Expression
    outside: Expression
    dtype: np.dtype

    @property
    def children(self) -> tuple[Expression, ...]:
        return (*self.lookups, self.inside, self.outside)

    @property
    def own_indices(self) -> tuple[Index, ...]:
        return self.conditions


@dataclass(frozen=True)
class Ranging(Expression):
    """Uses its operands for all values of some variables of its own."""

    over: tuple[Variable, ...]
    operands: tuple[Expression, ...]
    dtype: np.dtype

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.operands


@dataclass(frozen=True)
class Reduce(Ranging):
    """Joins its terms strictly in order, the last variable running fastest. No code generator may reorder them."""

    kind: str


@dataclass(frozen=True)
class Routine:
    """A C function. One with a prototype returns an int, which fails the run unless it is 0."""

    name: str
    prototype: str = ""  # its parameters
    source: str = ""
    library: str = ""  # the path of one that defines it
    device: str = "cpu"  # any other device has its own notation in `source`


@dataclass(frozen=True)
class Call(Ranging):
    """A kernel's whole body. The routine writes the last `rank` axes of the result at once."""

    routine: Routine
    arguments: tuple[str, ...]  # C, in which {0}, {1}, ... and {result} stand for addresses
    rank: int


@dataclass(frozen=True)
class Unchanged(Expression):
    """As a branch of a body: nothing is stored."""

    dtype: np.dtype


def literal(value: Any, dtype: np.dtype) -> Literal:
    with np.errstate(all="ignore"):
        return Literal(np.asarray(value).astype(dtype).tobytes(), dtype)


def is_number(expression: Expression, value: float) -> bool:
    return isinstance(expression, Literal) and bool(expression.value == value)


def is_byte_product(expression: Expression) -> TypeGuard[Apply]:
    return isinstance(expression, Apply) and expression.function in BYTE_PRODUCTS


def word(parts: Sequence[Expression]) -> Expression:
    """The int32 that two 16-bit or four 8-bit integers make, the first lowest."""
    return _applied("word", tuple(parts), INT32)


def is_word(expression: Expression) -> TypeGuard[Apply]:
    return isinstance(expression, Apply) and expression.function == "word"


def position(index: IndexLike) -> Expression:
    index = as_index(index)
    return literal(index.constant, INT64) if index.is_number else Position(index)


def load(tensor: Tensor, indices: Iterable[IndexLike]) -> Expression:
    given = [as_index(index) for index in indices]
    checked = [index.can_fail for index in given]
    own = tuple(
        index if size != 1 or is_checked else _FIRST
        for index, size, is_checked in zip(given, tensor.shape, checked, strict=True)
    )
    if tensor.value is not None and tensor.value.dtype != object and not any(checked):
        if tensor.is_uniform:
            return literal(tensor.value.flat[0], tensor.dtype)
        if all(index.is_number and decide(index) and index.constant < size for index, size in zip(own, tensor.shape)):
            return literal(tensor.value[tuple(nominal(index.constant) for index in own)], tensor.dtype)
    return Load(tensor, own, tensor.dtype)


def _as_position(expression: Expression) -> Index | None:
    if isinstance(expression, Literal) and expression.dtype.kind == "i":
        return as_index(expression.value)
    return expression.index if isinstance(expression, Position) else None


def lookup(value: Expression, extent: Size) -> Index:
    """The index that an integer expression names along an axis."""
    if (index := _as_position(value)) is not None:
        for candidate in (index, index + extent):
            low, high = candidate.substitute(blocks_apart([candidate])).bounds()
            if is_nonnegative(low) and is_nonnegative(extent - 1 - high):
                return candidate
    return Index(((Lookup(value, extent), 1),), 0)


def apply(function: str, *operands: Operand) -> Expression:
    """Plain numbers take the type of the other operands."""
    values = operands[1:] if function == "where" else operands  # the type of a condition says nothing of them
    typed = [value for value in values if isinstance(value, Expression)]
    arguments = tuple(
        operand if isinstance(operand, Expression) else literal(operand, typed[0].dtype) for operand in operands
    )
    return _applied(function, arguments, BOOL if function in COMPARISONS else typed[0].dtype)


def sign(value: Expression) -> Expression:
    """NaN stays NaN."""
    return apply("where", apply("less", value, 0), -1, apply("where", apply("less", 0, value), 1, value))


def cast(value: Expression, dtype: np.dtype) -> Expression:
    return value if value.dtype == dtype else _applied("cast", (value,), dtype)


def _applied(function: str, arguments: tuple[Expression, ...], dtype: np.dtype) -> Expression:
    first, last = arguments[0], arguments[-1]
    values = [np.asarray(argument.value) for argument in arguments if isinstance(argument, Literal)]
    divides_by_zero = function in DIVISIONS and dtype.kind != "f" and is_number(last, 0)
    if len(values) == len(arguments) and not divides_by_zero:
        with np.errstate(all="ignore"):
            return literal(convert(np.asarray(FUNCTIONS[function](*values)), dtype), dtype)
    if function == "where" and isinstance(first, Literal):
        return arguments[1] if first.value else last
    if function in ("add", "multiply") and is_number(first, function == "multiply"):
        return last
    if function in ("add", "subtract", "multiply", "divide") and is_number(last, function in ("multiply", "divide")):
        return first
    is_integer_product = function in ("multiply", "and") and dtype.kind != "f"
    is_zero_product = is_integer_product and any(is_number(argument, 0) for argument in arguments)
    if is_zero_product and not any(map(can_fail, arguments)):
        return literal(0, dtype)
    if function in ("less", "less_equal") and (low := _as_position(first)) and (high := _as_position(last)):
        verdict = None if low.can_fail or high.can_fail else decide(high - low - int(function == "less"))
        if verdict is not None:
            return literal(verdict, BOOL)
    if dtype == INT64 and (left := _as_position(first)) and (right := _as_position(last)):
        if function in ("add", "subtract"):
            return position(left + right if function == "add" else left - right)
        if function == "multiply" and (left.is_number or right.is_number):
            return position(left * nominal(right.constant) if right.is_number else right * nominal(left.constant))
    return Apply(function, arguments, dtype)


def choose(
    conditions: Iterable[Index], inside: Expression, outside: Operand, ranges: Ranges | None = None
) -> Expression:
    outside = outside if isinstance(outside, Expression) else literal(outside, inside.dtype)
    open_conditions = _undecided(conditions, ranges)
    if open_conditions is None:
        return outside
    if not open_conditions or inside == outside:
        return inside
    if isinstance(inside, Load) and isinstance(outside, Load) and inside.tensor is outside.tensor:
        # One load may do for both, if it reads the same as the other wherever that one is chosen.
        for common, theirs in zip((outside, inside), branch_ranges(open_conditions, ranges or {})):
            if all((mine - other).bounds(theirs) == (0, 0) for mine, other in zip(inside.indices, outside.indices)):
                return common
    if isinstance(inside, Choice) and inside.outside == outside:
        open_conditions, inside = [*open_conditions, *inside.conditions], inside.inside
    return Choice(tuple(dict.fromkeys(open_conditions)), inside, outside, inside.dtype)


def _undecided(conditions: Iterable[Index], ranges: Ranges | None) -> list[Index] | None:
    """The conditions that vary, or None if one never holds."""
    verdicts = [(condition, decide(condition, ranges)) for condition in map(simplest_condition, conditions)]
    if any(verdict is False for _, verdict in verdicts):
        return None
    return [condition for condition, verdict in verdicts if verdict is None]


def reduction(kind: str, over: Iterable[Variable], *operands: Expression) -> Expression:
    over = tuple(variable for variable in over if variable.extent != 1)
    if any(variable.extent == 0 for variable in over):
        return literal(neutral_value(kind, operands[0].dtype), operands[0].dtype)
    if not over:
        return operands[0] * operands[1] if kind == "dot" else operands[0]
    return Reduce(over, operands, operands[0].dtype, kind)


def reduce_over(kind: str, extents: Sequence[Size], term: Callable[..., Any]) -> Expression:
    """The reduction of `term(*indices)`, which gives a pair of factors for a "dot"."""
    over = [Variable(extent) for extent in extents]
    operands = term(*(variable.index for variable in over))
    return reduction(kind, over, *(operands if kind == "dot" else [operands]))


def branch_ranges(conditions: Sequence[Index], ranges: Ranges) -> tuple[Ranges, Ranges]:
    """The ranges of variables inside and outside a choice."""
    return narrow_ranges(ranges, conditions), narrow_ranges(ranges, [-conditions[0] - 1]) if len(
        conditions
    ) == 1 else ranges


@dataclass(frozen=True)
class Place:
    """Where in a kernel's body something stands."""

    ranges: Ranges
    reduced: tuple[Variable, ...] = ()
    conditions: tuple[Index, ...] = ()  # those known to hold

    def branches(self, conditions: Sequence[Index]) -> tuple[Place, Place]:
        inside, outside = branch_ranges(conditions, self.ranges)
        opposite = (-conditions[0] - 1,) if len(conditions) == 1 else ()
        return (
            Place(inside, self.reduced, (*self.conditions, *conditions)),
            Place(outside, self.reduced, self.conditions + opposite),
        )

    def under(self, node: Ranging) -> Place:
        return Place(self.ranges, self.reduced + node.over, self.conditions)


EVERYWHERE = Place({})


def placed(expression: Expression, place: Place = EVERYWHERE) -> Iterator[tuple[Expression, Place]]:
    """Everything in an expression, each with its place."""
    yield expression, place
    children = expression.children
    places = [place.under(expression) if isinstance(expression, Ranging) else place] * len(children)
    if isinstance(expression, Choice):
        places[-2:] = place.branches(expression.conditions)
    for child, child_place in zip(children, places):
        yield from placed(child, child_place)


def leaves(expression: Expression) -> list[Expression]:
    """What the outermost choices choose between."""
    return leaves(expression.inside) + leaves(expression.outside) if isinstance(expression, Choice) else [expression]


def unconditional_nodes(node: Expression) -> Iterator[Expression]:
    """What is evaluated exactly once for every element, the innermost first."""
    if isinstance(node, Apply):
        for argument in node.arguments:
            yield from unconditional_nodes(argument)
    yield node


def unconditional_reductions(body: Expression) -> list[Reduce]:
    """Those that every element needs, and that can therefore be computed for a whole tile at once."""
    return list(dict.fromkeys(node for node in unconditional_nodes(body) if isinstance(node, Reduce)))


def conditions_in(expression: Expression) -> list[Index]:
    return [condition for node in expression.walk() if isinstance(node, Choice) for condition in node.conditions]


def can_fail(expression: Expression) -> bool:
    """Whether some data would make the run fail, by an index out of range, a division by zero or in a routine."""
    for node in expression.walk():
        if isinstance(node, Call) or any(index.can_fail for index in node.own_indices):
            return True
        divides = isinstance(node, Apply) and node.function in DIVISIONS and node.dtype.kind != "f"
        if divides and not (isinstance(node.children[1], Literal) and node.children[1].value):
            return True
    return False


def placed_loads(expression: Expression) -> list[tuple[Load, Place]]:
    return [(node, place) for node, place in placed(expression) if isinstance(node, Load)]


def rewrite(
    expression: Expression,
    mapping: Mapping[Variable, Index] | None = None,
    replace: Callable[[Any, Place], Expression] | None = None,
    kind: type[Expression] = Load,
    place: Place = EVERYWHERE,
    opens_quantities: bool = False,
) -> Expression:
    """Substitutes variables, simplifies, and passes each rebuilt node of one kind through `replace`.

    With `opens_quantities`, a quantity that only wraps an index becomes that index.
    """

    def visit(node: Expression, place: Place) -> Expression:
        result = rebuild(node, place)
        return replace(result, place) if replace and isinstance(node, kind) and isinstance(result, kind) else result

    def indices(node: Expression, place: Place) -> list[Index]:
        def look(atom: Lookup) -> Index:
            value = visit(atom.value, place)
            if not isinstance(atom, Quantity):
                return lookup(value, atom.extent)
            wrapped = _as_position(value) if opens_quantities else None
            return atom.with_value(value) if wrapped is None else wrapped

        return [index.substitute(mapping or {}, look).within(place.ranges) for index in node.own_indices]

    def moved(constant: Expression, place: Place) -> Expression:
        """A routine needs an address, so its constants never turn into literals."""
        return Load(constant.loads[0].tensor, tuple(indices(constant, place)), constant.dtype)

    def rebuild(node: Expression, place: Place) -> Expression:
        if isinstance(node, Load):
            return load(node.tensor, indices(node, place))
        if isinstance(node, Apply):
            return _applied(node.function, tuple(visit(argument, place) for argument in node.arguments), node.dtype)
        if isinstance(node, Reduce):
            return reduction(node.kind, node.over, *(visit(operand, place.under(node)) for operand in node.operands))
        if isinstance(node, Call):
            inner = place.under(node)
            operands = tuple(
                visit(operand, inner) if operand.loads[0].tensor.value is None else moved(operand, inner)
                for operand in node.operands
            )
            return dataclasses.replace(node, operands=operands)
        if isinstance(node, Choice):
            conditions = _undecided(indices(node, place), place.ranges)
            if not conditions:
                return visit(node.outside if conditions is None else node.inside, place)
            inside, outside = place.branches(conditions)
            return choose(conditions, visit(node.inside, inside), visit(node.outside, outside), place.ranges)
        return position(indices(node, place)[0]) if isinstance(node, Position) else node

    return visit(expression, place)
