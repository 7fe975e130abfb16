"""Sizes that are known only at run time, each with a capacity that it never exceeds.

A front end computes with a `Count` as it would with an integer. A count is a polynomial in symbols, so that equal sizes
mostly compare equal however they were reached. What cannot be decided from the symbols' ranges raises
`VaryingSizeError`, or is assumed and checked when the program runs. `capacity.py` then removes all counts from a graph.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ringlet.errors import VaryingSizeError

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Unknown:
    """The size of an input, or one that the program computes from data."""

    name: str
    least: int
    most: int
    value: Any  # an int64 Expression without variables
    overflow: str = ""  # the message if the value lies outside the range; empty if it cannot
    counts_calls: bool = False  # of a stream, which ends where the model's tables do
    # Each count here must not be negative, or the run fails with its message.
    assumptions: dict[Count, str] = field(default_factory=dict)
    serial: int = field(default_factory=lambda: next(_serials))

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Derived:
    """A function of two sizes that is no polynomial: "maximum", or "quotient" by a positive number."""

    function: str
    left: Any
    right: Any

    @cached_property
    def least(self) -> int:
        return self._apply(least_of(self.left), least_of(self.right))

    @cached_property
    def most(self) -> int:
        return self._apply(most_of(self.left), most_of(self.right))

    def _apply(self, left: int, right: int) -> int:
        return max(left, right) if self.function == "maximum" else left // right

    def __repr__(self) -> str:
        return f"max({self.left}, {self.right})" if self.function == "maximum" else f"(({self.left}) // {self.right})"


Symbol = Unknown | Derived
Monomial = frozenset[tuple[Symbol, int]]  # each symbol with its power
_ONE: Monomial = frozenset()


@dataclass(frozen=True)
class Count:
    """A sum of multiples of monomials. Never a constant."""

    terms: frozenset[tuple[Monomial, int]]

    @staticmethod
    def of(symbol: Symbol) -> Any:
        return symbol.least if symbol.least == symbol.most else Count(frozenset([(frozenset([(symbol, 1)]), 1)]))

    @cached_property
    def unknowns(self) -> frozenset[Unknown]:
        found: set[Unknown] = set()
        for symbol in (symbol for monomial, _ in self.terms for symbol, _ in monomial):
            parts = [] if isinstance(symbol, Unknown) else [symbol.left, symbol.right]
            found.update(*(part.unknowns for part in parts if isinstance(part, Count)))
            found.update([symbol] if isinstance(symbol, Unknown) else [])
        return frozenset(found)

    @cached_property
    def least(self) -> int:
        by_ranges = sum(min(factor * end for end in monomial_range(monomial)) for monomial, factor in self.terms)
        return max([by_ranges, *self._relaxations()])

    @property
    def most(self) -> int:
        """The capacity."""
        return -least_of(-self)

    def _relaxations(self) -> Iterator[int]:
        """Lower bounds that see through one derived symbol, as `T - 2 * (T // 2) >= 0` needs."""
        if len(self.terms) - (_ONE in dict(self.terms)) < 2:
            return
        for monomial, factor in sorted(self.terms, key=repr):
            symbol, power = next(iter(monomial), (None, 0))
            if len(monomial) != 1 or power != 1 or not isinstance(symbol, Derived):
                continue
            rest = self - Count.of(symbol) * factor
            if symbol.function == "maximum":
                bounds = [least_of(rest + side * factor) for side in (symbol.left, symbol.right)]
                yield max(bounds) if factor > 0 else min(bounds)
            else:
                dividend = symbol.left - (symbol.right - 1) if factor > 0 else symbol.left
                yield -(-least_of(rest * symbol.right + dividend * factor) // symbol.right)
            return

    def possible_values(self) -> np.ndarray:
        """All that it can have, and perhaps more."""
        if len(self.unknowns) > 1:
            return np.arange(self.least, self.most + 1)
        (unknown,) = self.unknowns
        return value_of(self, {unknown: np.arange(unknown.least, unknown.most + 1)})

    def assume_nonnegative(self, message: str) -> bool:
        """False if it never is. If it only may be negative, the program will check."""
        if self.least < 0 <= self.most:
            max(self.unknowns, key=lambda unknown: unknown.serial).assumptions.setdefault(self, message)
        return self.most >= 0

    def refuse(self, problem: str = "it needs a fixed size") -> NoReturn:
        raise VaryingSizeError(f"{problem}, and {self} is known only at run time; fix that size with `shapes`", self)

    def __add__(self, other: Any) -> Any:
        return _polynomial([*self.terms, *self._terms_of(other)])

    def __mul__(self, other: Any) -> Any:
        pairs = itertools.product(self.terms, self._terms_of(other))
        return _polynomial((_product(first, second), a * b) for (first, a), (second, b) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, divisor: Any) -> Any:
        if isinstance(divisor, Count):
            return self._exact_quotient(divisor)
        ((_, divisor),) = self._terms_of(divisor)
        if divisor < 0:
            return -self // -divisor
        whole = _polynomial((monomial, factor // divisor) for monomial, factor in self.terms if factor % divisor == 0)
        rest = self - whole * divisor
        if not isinstance(rest, Count):
            return whole + rest // divisor
        carried = dict(rest.terms).get(_ONE, 0) // divisor
        rest -= carried * divisor
        common = math.gcd(divisor, *(factor for monomial, factor in rest.terms if monomial))
        reduced = _polynomial((monomial, factor // common) for monomial, factor in rest.terms)
        return whole + carried + Count.of(Derived("quotient", reduced, divisor // common))

    def _exact_quotient(self, divisor: Count) -> Any:
        leading, own = max(divisor.terms, key=lambda term: sum(power for _, power in term[0]))
        parts = [(_product(monomial, leading, -1), factor // own) for monomial, factor in self.terms]
        quotient = _polynomial(part for part in parts if all(power > 0 for _, power in part[0]))
        if quotient * divisor != self:
            divisor.refuse("it divides by a size")
        return quotient

    def __mod__(self, divisor: Any) -> Any:
        return self - self // divisor * divisor

    def __rfloordiv__(self, other: Any) -> NoReturn:
        self.refuse("it divides by a size")

    __rmod__ = __rtruediv__ = __truediv__ = __rfloordiv__

    def __ge__(self, other: Any) -> bool:
        difference = self - other
        if least_of(difference) < 0 <= most_of(difference):
            self.refuse(f"it takes a decision by comparing a size with {other}")
        return least_of(difference) >= 0

    def __gt__(self, other: Any) -> bool:
        return self >= other + 1

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __abs__(self) -> Any:
        return maximum(self, -self)

    def __index__(self) -> NoReturn:
        self.refuse()

    __int__ = __float__ = __index__

    def _terms_of(self, size: Any) -> Iterable[tuple[Monomial, int]]:
        if isinstance(size, Count):
            return size.terms
        if not isinstance(size, int | np.integer):
            self.refuse(f"it combines a size with {size}")
        return [(_ONE, int(size))]

    def __repr__(self) -> str:
        def term_text(monomial: Monomial, factor: int) -> str:
            names = sorted(repr(symbol) for symbol, power in monomial for _ in range(power))
            return "*".join(names if factor == 1 and names else [str(factor), *names])

        return " + ".join(sorted((term_text(*term) for term in self.terms), reverse=True)).replace("+ -", "- ")


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Any:
    factors: Counter[Monomial] = Counter()
    for monomial, factor in terms:
        factors[monomial] += factor
    nonzero = frozenset((monomial, factor) for monomial, factor in factors.items() if factor)
    return Count(nonzero) if any(monomial for monomial, _ in nonzero) else factors[_ONE]


def _product(first: Monomial, second: Monomial, sign: int = 1) -> Monomial:
    powers = Counter(dict(first))
    powers.update({symbol: sign * power for symbol, power in second})
    return frozenset((symbol, power) for symbol, power in powers.items() if power)


def monomial_range(monomial: Monomial) -> tuple[int, int]:
    ends = [(symbol.least, symbol.most) for symbol, power in monomial for _ in range(power)]
    corners = list(map(math.prod, itertools.product(*ends)))
    return min(corners), max(corners)


def value_of(size: Any, values: Mapping[Unknown, Any]) -> Any:
    """Where the unknowns have these values, which may be arrays."""

    def symbol_value(symbol: Symbol) -> Any:
        if isinstance(symbol, Unknown):
            return values[symbol]
        left, right = value_of(symbol.left, values), value_of(symbol.right, values)
        return np.maximum(left, right) if symbol.function == "maximum" else left // right

    if not isinstance(size, Count):
        return size
    return sum(
        factor * math.prod(symbol_value(symbol) ** power for symbol, power in term) for term, factor in size.terms
    )


def least_of(size: Any) -> int:
    return size.least if isinstance(size, Count) else int(size)


def most_of(size: Any) -> int:
    return size.most if isinstance(size, Count) else int(size)


def maximum(first: Any, second: Any) -> Any:
    if least_of(first - second) >= 0:
        return first
    if least_of(second - first) >= 0:
        return second
    return Count.of(Derived("maximum", *sorted((first, second), key=repr)))
