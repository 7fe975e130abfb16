"""Integer index arithmetic: sums of multiples of variables, with division and remainder by constants."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

from ringlet.kernels.length import Size, Symbolic, fixed, is_nonnegative, size_at, sum_text

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Variable:
    """Runs over [0, extent)."""

    extent: Size
    order: tuple[Any, ...] = field(default_factory=lambda: (0, next(_serials)))

    @property
    def index(self) -> Index:
        return Index((), 0) if self.extent == 1 else Index(((self, 1),), 0)


def point_count(variables: Iterable[Variable]) -> int:
    """How many values some variables take together. Their extents must be fixed."""
    return math.prod(fixed(variable.extent) for variable in variables)


@dataclass(frozen=True)
class Quotient:
    """Rounds down."""

    inner: Index
    divisor: int

    @property
    def order(self) -> tuple[Any, ...]:
        return (1, self.divisor, self.inner.order)


@dataclass(frozen=True)
class Remainder:
    """Never negative."""

    inner: Index
    divisor: int

    @property
    def order(self) -> tuple[Any, ...]:
        return (2, self.divisor, self.inner.order)


@dataclass(frozen=True)
class Lookup:
    """An index read from data. Negative values count from the end; any other outside the extent fails the run."""

    value: Any  # an integer Expression
    extent: Size
    order: tuple[Any, ...] = field(default_factory=lambda: (3, next(_serials)), compare=False)


@dataclass(frozen=True)
class Quantity(Lookup):
    """An index that the program computes, such as a count. It is trusted to lie inside its extent, and never fails."""

    is_usually_zero: bool = False  # code is then tuned for that

    def with_value(self, value: Any) -> Index:
        return _single(replace(self, value=value))


Atom: TypeAlias = Variable | Quotient | Remainder | Lookup
Ranges: TypeAlias = "Mapping[Variable, tuple[Size, Size]]"
IndexLike: TypeAlias = "Index | Size"


@dataclass(frozen=True)
class Index:
    """`constant + sum(factor * atom)`, kept in a simplest form so that equal indices mostly compare equal."""

    terms: tuple[tuple[Atom, int], ...]
    constant: Size

    @property
    def order(self) -> tuple[Any, ...]:
        return (tuple((atom.order, factor) for atom, factor in self.terms), hash(self.constant))

    @cached_property
    def variables(self) -> frozenset[Variable]:
        found: set[Variable] = set()
        for atom, _ in self.terms:
            found |= atom_variables(atom)
        return frozenset(found)

    @cached_property
    def is_affine(self) -> bool:
        return all(isinstance(atom, Variable) for atom, _ in self.terms)

    @property
    def is_number(self) -> bool:
        return not self.terms and not isinstance(self.constant, Symbolic)

    @property
    def uses_length(self) -> bool:
        return isinstance(self.constant, Symbolic) or any(
            atom.inner.uses_length for atom, _ in self.terms if isinstance(atom, Quotient | Remainder)
        )

    def atoms(self) -> Iterator[Atom]:
        """All atoms, the innermost first."""
        for atom, _ in self.terms:
            if isinstance(atom, Quotient | Remainder):
                yield from atom.inner.atoms()
            yield atom

    def stride(self, variable: Variable) -> int | None:
        """How far this moves when the variable rises by one, or None if that varies."""
        stride = 0
        for atom, factor in self.terms:
            if atom is variable:
                stride = factor
            elif variable in atom_variables(atom):
                return None
        return stride

    def constant_stride(self, variable: Variable) -> int:
        """The stride along a variable that is known to stand in no division or lookup."""
        stride = self.stride(variable)
        assert stride is not None, "the stride varies"
        return stride

    @property
    def has_lookup(self) -> bool:
        """Whether a part of this is read from data."""
        return any(isinstance(atom, Lookup) for atom in self.atoms())

    @property
    def can_fail(self) -> bool:
        """Whether data could put a part of this outside its extent."""
        lookups = () if self.is_affine else (atom for atom in self.atoms() if isinstance(atom, Lookup))
        return any(not isinstance(lookup, Quantity) for lookup in lookups)

    @property
    def loads(self) -> list[Any]:
        """The loads in the parts that are read from data."""
        return [load for atom in self.atoms() if isinstance(atom, Lookup) for load in atom.value.loads]

    def rate(self, variable: Variable) -> Fraction:
        """How far this moves on average when the variable rises by one."""
        total = Fraction(0)
        for atom, factor in self.terms:
            total += factor * (
                atom.inner.rate(variable) / atom.divisor if isinstance(atom, Quotient) else atom is variable
            )
        return total

    def bounds(self, ranges: Ranges | None = None) -> tuple[Size, Size]:
        """The least and greatest value, or wider limits. `ranges` narrows variables, both ends included."""
        low = high = self.constant
        for atom, factor in self.terms:
            first, last = _atom_bounds(atom, ranges)
            first, last = (first, last) if factor > 0 else (last, first)
            low, high = low + factor * first, high + factor * last
        return low, high

    def values(self, variables: Mapping[Variable, Any], length: int = 0) -> Any:
        """The value for numbers, or arrays of them, in place of the variables. There must be no lookup."""
        total: Any = size_at(self.constant, length)
        for atom, factor in self.terms:
            if isinstance(atom, Variable):
                total = total + factor * variables[atom]
            else:
                assert not isinstance(atom, Lookup)
                inner = atom.inner.values(variables, length)
                total = total + factor * (inner // atom.divisor if isinstance(atom, Quotient) else inner % atom.divisor)
        return total

    def substitute(self, mapping: Mapping[Variable, Index], look: Callable[[Lookup], Index] | None = None) -> Index:
        """Replaces variables, and lookups by what `look` makes of them."""
        if self.is_affine and self.variables.isdisjoint(mapping):
            return self
        parts: list[tuple[Index, int]] = []
        for atom, factor in self.terms:
            if isinstance(atom, Variable):
                part = mapping.get(atom) or _single(atom)
            elif isinstance(atom, Lookup):
                part = look(atom) if look else _single(replace(atom, value=atom.value.substitute(mapping)))
            else:
                inner = atom.inner.substitute(mapping, look)
                part = inner // atom.divisor if isinstance(atom, Quotient) else inner % atom.divisor
            parts.append((part, factor))
        return combine(parts, self.constant)

    def within(self, ranges: Ranges) -> Index:
        """A form that may be simpler, and is equal wherever the variables are in these ranges."""
        if not ranges or self.is_affine:
            return self
        spans = {
            variable: ranges[variable]
            for variable in self.variables
            if variable in ranges and not isinstance(variable.extent, Symbolic)
        }
        if not spans or self.has_lookup:
            return self
        narrower = {variable: Variable(max(high - low + 1, 2)) for variable, (low, high) in spans.items()}
        simplified = self.substitute({variable: narrower[variable].index + low for variable, (low, _) in spans.items()})
        return simplified.substitute({narrower[variable]: variable.index - low for variable, (low, _) in spans.items()})

    def text(self, atom_text: Callable[[Atom], str], length_text: Callable[[Size], str] = repr) -> str:
        terms = [(factor, atom_text(atom)) for atom, factor in self.terms]
        if isinstance(self.constant, Symbolic):
            return sum_text([*terms, (1, f"({length_text(self.constant)})")], 0)
        return sum_text(terms, self.constant)

    def __add__(self, other: IndexLike) -> Index:
        if isinstance(other, Index):
            return combine([(self, 1), (other, 1)])
        return Index(self.terms, self.constant + _plain(other))

    def __mul__(self, factor: int) -> Index:
        factor = int(factor)
        if factor == 1:
            return self
        return Index(tuple((atom, own * factor) for atom, own in self.terms if factor), self.constant * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: IndexLike) -> Index:
        return self + -other

    def __rsub__(self, other: IndexLike) -> Index:
        return -self + other

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = _take_multiples(self, int(divisor))
        if (block := _only_block(rest, divisor)) is not None:
            return whole + block
        if factored := _factor_out(rest, divisor):
            return whole + factored[1] // (divisor // factored[0])
        if len(rest.terms) == 1 and rest.terms[0][1] == 1 and isinstance(atom := rest.terms[0][0], Quotient):
            return whole + (atom.inner + rest.constant * atom.divisor) // (atom.divisor * divisor)
        return whole + _single(Quotient(rest, int(divisor)))

    def __mod__(self, divisor: int) -> Index:
        rest = _take_multiples(self, int(divisor))[1]
        if (block := _only_block(rest, divisor)) is not None:
            return rest - block * divisor
        for atom, factor in rest.terms:
            if isinstance(atom, Remainder) and atom.divisor * factor % divisor == 0:
                return _sum([(rest, 1), (_single(atom), -factor), (atom.inner, factor)]) % divisor
        if factored := _factor_out(rest, divisor):
            common, high, low = factored
            return high % (divisor // common) * common + low
        return _single(Remainder(rest, int(divisor)))


def _plain(size: Size) -> Size:
    return size if isinstance(size, Symbolic) else int(size)


def as_index(value: IndexLike) -> Index:
    return value if isinstance(value, Index) else Index((), _plain(value))


def _single(atom: Atom) -> Index:
    return Index(((atom, 1),), 0)


def quantity(value: Any, greatest: int, is_usually_zero: bool = False) -> Index:
    """The index that an integer expression gives, which is known to lie between 0 and `greatest`."""
    return _single(Quantity(value, greatest + 1, is_usually_zero=is_usually_zero))


def atom_variables(atom: Atom) -> frozenset[Variable]:
    if isinstance(atom, Variable):
        return frozenset((atom,))
    return atom.value.variables if isinstance(atom, Lookup) else atom.inner.variables


def _atom_bounds(atom: Atom, ranges: Ranges | None) -> tuple[Size, Size]:
    if isinstance(atom, Variable):
        return ranges[atom] if ranges and atom in ranges else (0, atom.extent - 1)
    if isinstance(atom, Lookup):
        return 0, atom.extent - 1
    low, high = atom.inner.bounds(ranges)
    first, last = low // atom.divisor, high // atom.divisor
    if isinstance(atom, Quotient):
        return first, last
    return (low % atom.divisor, high % atom.divisor) if first == last else (0, atom.divisor - 1)


def _sum(parts: Iterable[tuple[Index, int]], constant: Size = 0) -> Index:
    factors: dict[Atom, int] = {}
    for part, scale in parts:
        constant = constant + part.constant * scale
        for atom, factor in part.terms:
            factors[atom] = factors.get(atom, 0) + factor * scale
    return Index(tuple(sorted((term for term in factors.items() if term[1]), key=lambda term: term[0].order)), constant)


def combine(parts: Iterable[tuple[Index, int]], constant: Size = 0) -> Index:
    """The sum of multiples of indices, with `n * (x // n) + x % n` turned back into x."""
    total = _sum(parts, constant)
    divided = [term for term in total.terms if not isinstance(term[0], Variable)]
    for atom, factor in divided if len(divided) > 1 else ():
        if isinstance(atom, Remainder):
            quotient = atom.inner // atom.divisor
            other = _sum(
                [(total, 1), (_single(atom), -factor), (atom.inner, factor), (quotient, -factor * atom.divisor)]
            )
            if sum(not isinstance(atom, Variable) for atom, _ in other.terms) < len(divided):
                return combine([(other, 1)])
    return total


def _take_multiples(index: Index, divisor: int) -> tuple[Index, Index]:
    """(whole, rest) with `index == whole * divisor + rest`."""
    whole = tuple((atom, factor // divisor) for atom, factor in index.terms if factor % divisor == 0)
    rest = tuple(term for term in index.terms if term[1] % divisor)
    return Index(whole, index.constant // divisor), Index(rest, index.constant % divisor)


def _only_block(index: Index, divisor: int) -> Size | None:
    """The quotient, if it is the same for all values of the variables."""
    low, high = index.bounds()
    return low // divisor if low // divisor == high // divisor else None


def _factor_out(index: Index, divisor: int) -> tuple[int, Index, Index] | None:
    """(common, high, low) with `index == common * high + low`, low in [0, common), and common dividing the divisor."""
    for common in sorted({math.gcd(factor, divisor) for _, factor in index.terms} - {1}, reverse=True):
        high, low = _take_multiples(index, common)
        if (block := _only_block(low, common)) is not None:
            return common, high + block, low - block * common
    return None


def blocks_apart(indices: Iterable[Index]) -> dict[Variable, Index]:
    """For each variable that these divide into whole blocks, `block * size + place` in two new variables."""
    mapping = {}
    for atom in (atom for index in indices for atom in index.atoms()):
        if isinstance(atom, Quotient | Remainder) and len(atom.inner.variables) == 1:
            (variable,) = atom.inner.variables
            if atom.inner == variable.index and variable.extent % atom.divisor == 0:
                block, place = Variable(variable.extent // atom.divisor), Variable(atom.divisor)
                mapping[variable] = block.index * atom.divisor + place.index
    return mapping


def flatten(indices: Sequence[Index], shape: Sequence[Size]) -> Index:
    """The row-major position. Only the first size may depend on the signal."""
    position = as_index(0)
    for axis, (index, size) in enumerate(zip(indices, shape)):
        position = index if axis == 0 else position * size + index  # type: ignore[operator]
    return position


def unflatten(position: Index, shape: Sequence[Size]) -> list[Index]:
    """The inverse of `flatten`."""
    indices = []
    for size in reversed(shape[1:]):
        assert not isinstance(size, Symbolic)
        indices.append(position % size)
        position = position // size
    return [position, *reversed(indices)] if shape else []


def within(index: Index, start: Size, stop: Size) -> list[Index]:
    """The conditions for `start <= index < stop`. A condition is an index that must not be negative."""
    return [index - start, -index + (stop - 1)]


def negated(condition: Index) -> Index:
    """The condition that holds exactly where the given one does not."""
    return -condition - 1


def simplest_condition(condition: Index) -> Index:
    """The same condition with a lone factor or quotient moved over to the constant."""
    while len(condition.terms) == 1:
        atom, factor = condition.terms[0]
        sign, constant = (1 if factor > 0 else -1), condition.constant // abs(factor)
        if not isinstance(atom, Quotient):
            return Index(((atom, sign),), constant)
        condition = atom.inner * sign + (constant * atom.divisor + (atom.divisor - 1) * (sign < 0))
    return condition


def decide(condition: Index, ranges: Ranges | None = None) -> bool | None:
    """Whether a condition always holds, never does, or (None) varies."""
    low, high = condition.bounds(ranges)
    return True if is_nonnegative(low) else False if is_nonnegative(-high - 1) else None


def digits(position: Index, strides: Sequence[int]) -> list[Index]:
    """The multiples of falling strides that make up a position, and what is left."""
    found = []
    for stride in strides:
        found.append(position // stride)
        position = position % stride
    return [*found, position]


def narrow_ranges(ranges: Ranges, conditions: Iterable[Index]) -> dict[Variable, tuple[Size, Size]]:
    """The ranges of variables wherever all the conditions hold."""
    narrowed = dict(ranges)
    for condition in conditions:
        for atom, factor in condition.terms:
            if not isinstance(atom, Variable) or condition.stride(atom) is None:
                continue
            slack = Index(tuple(term for term in condition.terms if term[0] is not atom), condition.constant)
            limit = slack.bounds(narrowed)[1] // abs(factor)
            if isinstance(limit, Symbolic) and not isinstance(atom.extent, Symbolic):
                continue
            low, high = _atom_bounds(atom, narrowed)
            if factor > 0 and is_nonnegative(-limit - low):
                narrowed[atom] = (-limit, high)
            elif factor < 0 and is_nonnegative(high - limit):
                narrowed[atom] = (low, limit)
    return narrowed


def bounds_given(index: Index, conditions: Iterable[Index], ranges: Ranges) -> tuple[int, int]:
    """Bounds that a condition on several variables, such as `k < t`, may tighten. Nothing may depend on the signal."""
    slacks = [as_index(0), *conditions]
    low = max(fixed((index - slack).bounds(ranges)[0]) for slack in slacks)
    return low, min(fixed((index + slack).bounds(ranges)[1]) for slack in slacks)
