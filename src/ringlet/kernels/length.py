"""Sizes that depend on the length of the signal, which a stream does not know until it ends.

Sums, floor divisions and remainders of that length all repeat with some period while growing steadily. Such a
function is stored as its values over one period, so every question about it is settled exactly by evaluation.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from ringlet.errors import CannotStreamError, MisfitError, RefusalError
from ringlet.kernels import count
from ringlet.kernels.count import Count
from ringlet.limits import MAXIMUM_PERIOD

Size: TypeAlias = "int | Length | Count"
OPEN_END = 10**9  # exporters write "to the end" as this, or as the largest 32- or 64-bit integer
_NONE = np.zeros(0, np.int64)
_ALL = np.ones(1, bool)
_LARGEST_OPERAND = 1 << 62
_LONGEST_EARLY = 1 << 16


class SomeLengthsError(CannotStreamError):
    """Something works only for some lengths of the signal. A `Signal` that accepts just those gets past it."""

    def __init__(self, message: str, accepted: np.ndarray = _ALL) -> None:
        super().__init__(message)
        self.accepted = accepted


class Signal:
    """The signal whose length is unknown. Only this module's functions that say so raise its `minimum`.

    It may end only at a length T for which `accepted[T % len(accepted)]` holds. A model is lowered with inputs of
    `accepted_length`, the next such length from T on, so that sizes which agree at all those lengths are equal.
    """

    def __init__(self, follows_short_signals: bool = False, accepted: np.ndarray = _ALL) -> None:
        self.minimum = 1
        self.maximum: int | None = None  # the longest signal, if the model sets a bound
        self.follows_short_signals = follows_short_signals  # through a model's own Max and Min of lengths
        self.accepted = accepted
        self.length = Length(self, np.zeros(1, np.int64), 1)
        period = len(accepted)
        ends = np.flatnonzero(np.tile(accepted, 2))
        rounded_up = _shortest(self, ends[np.searchsorted(ends, np.arange(period))], period)
        assert isinstance(rounded_up, Length)
        self.accepted_length = rounded_up


class Length:
    """The function `values[T % period] + gain * (T // period)` of the signal's length T. Never a constant.

    For the shortest signals `early[T]` is added, which is how `max(T, 256)` is held.

    An ordering comparison assumes nothing: it answers only if the answer is the same for every signal that is accepted
    so far. `is_less_assuming_long` answers for long signals, and rules out the others.
    """

    __slots__ = ("early", "gain", "signal", "values")

    def __init__(self, signal: Signal, values: np.ndarray, gain: int, early: np.ndarray = _NONE) -> None:
        self.signal, self.values, self.gain, self.early = signal, values, gain, early

    @property
    def period(self) -> int:
        return len(self.values)

    def at(self, length: int) -> int:
        extra = int(self.early[length]) if length < len(self.early) else 0
        return int(self.values[length % self.period]) + self.gain * (length // self.period) + extra

    def first(self, count: int) -> np.ndarray:
        """The values for the signals shorter than some length, which must cover `early`."""
        lengths = np.arange(count)
        return self.values[lengths % self.period] + self.gain * (lengths // self.period) + _padded(self.early, count)

    def over(self, period: int) -> tuple[np.ndarray, int]:
        """The values and the gain over a multiple of the period."""
        if period > MAXIMUM_PERIOD:
            raise CannotStreamError(f"the strides along time multiply to {period}; the limit is {MAXIMUM_PERIOD}")
        repeats = period // self.period
        return (self.values + self.gain * np.arange(repeats)[:, None]).ravel(), self.gain * repeats

    def nonnegative_from(self) -> int | None:
        """The signal length from which this is never negative, if there is one."""
        if self.gain < 0 or (self.gain == 0 and self.values.min() < 0):
            return None
        start = 0
        if self.gain:
            start = max(0, int(((-(self.values // self.gain) - 1) * self.period + np.arange(self.period)).max()) + 1)
        if start > len(self.early) or not len(self.early):
            return start
        return int(np.flatnonzero(self.first(len(self.early)) < 0).max(initial=-1)) + 1

    def formula(self) -> tuple[int, int, list[tuple[int, int]]]:
        """(a, b, jumps) such that this is `a + b*T + sum(height * ((T + shift) // period))`."""
        rises = np.diff(self.values, append=self.values[0] + self.gain)
        heights, counts = np.unique(rises, return_counts=True)
        usual = int(heights[counts.argmax()])
        jumps = [(int(rises[at]) - usual, self.period - 1 - int(at)) for at in np.flatnonzero(rises != usual)]
        return int(self.values[0]), usual, jumps

    def __add__(self, other: Size) -> Size:
        if isinstance(other, Length):
            period = math.lcm(self.period, other.period)
            (mine, my_gain), (theirs, their_gain) = self.over(period), other.over(period)
            count = max(len(self.early), len(other.early))
            early = _padded(self.early, count) + _padded(other.early, count)
            return _shortest(self.signal, mine + theirs, my_gain + their_gain, early)
        if not isinstance(other, int | np.integer):
            return NotImplemented
        return Length(self.signal, self.values + _checked(other), self.gain, self.early)

    def __mul__(self, factor: Size) -> Size:
        if isinstance(factor, Length):
            raise CannotStreamError("it multiplies the signal's length by itself, as attention over all of time does")
        if not isinstance(factor, int | np.integer):
            return NotImplemented
        factor = _checked(factor)
        return Length(self.signal, self.values * factor, self.gain * factor, self.early * factor) if factor else 0

    def __floordiv__(self, divisor: Size) -> Size:
        if isinstance(divisor, Length):
            ratio = slope(self) / slope(divisor) if divisor.gain else Fraction(1, 2)
            if ratio.denominator != 1 or divisor * int(ratio) != self:
                raise CannotStreamError("it divides by the signal's length")
            return int(ratio)
        values, gain = self.over(self.period * abs(divisor) // math.gcd(self.gain, divisor))
        late, count = Length(self.signal, values // divisor, gain // divisor), len(self.early)
        return _shortest(self.signal, late.values, late.gain, self.first(count) // divisor - late.first(count))

    def __mod__(self, divisor: Size) -> Size:
        return self - self // divisor * divisor

    def __rfloordiv__(self, other: int) -> Size:
        raise CannotStreamError("it divides by the signal's length")

    __radd__, __rmul__, __rmod__ = __add__, __mul__, __rfloordiv__

    def __neg__(self) -> Length:
        return Length(self.signal, -self.values, -self.gain, -self.early)

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __ge__(self, other: Size) -> bool:
        if is_nonnegative(self - other):
            return True
        if is_nonnegative(other - self - 1):
            return False
        raise ValueError(f"whether {self} >= {other} depends on T; use `is_less_assuming_long` or `is_nonnegative`")

    def __gt__(self, other: Size) -> bool:
        return self >= other + 1

    def __lt__(self, other: Size) -> bool:
        return not self >= other

    def __le__(self, other: Size) -> bool:
        return not self > other

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Length) and self.gain == other.gain and np.array_equal(self.values, other.values)
        return is_alike and np.array_equal(self.early, other.early)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.gain, self.period, int(self.values[0])))

    def __repr__(self) -> str:
        return self.text("T", "({}) // {}".format)

    def text(self, name: str, divide: Callable[[str, int], str]) -> str:
        """Leaves `early` out."""
        start, rise, jumps = self.formula()
        terms = [(rise, name)] if rise else []
        terms += [(height, f"({divide(f'{name} + {shift}', self.period)})") for height, shift in jumps]
        return sum_text(terms, start)


Symbolic: TypeAlias = Length | Count  # a size that is no number


def sum_text(terms: list[tuple[int, str]], constant: int) -> str:
    """A sum of multiples, written the way both Python and C read it."""
    parts = [text if factor == 1 else f"-{text}" if factor == -1 else f"{factor}*{text}" for factor, text in terms]
    return " + ".join(parts + [str(constant)] * (bool(constant) or not parts)).replace("+ -", "- ")


def _checked(number: int | np.integer) -> int:
    if abs(int(number)) > _LARGEST_OPERAND:
        raise CannotStreamError(f"it combines the signal's length with {number}, which is past the limit of 2**62")
    return int(number)


def _padded(early: np.ndarray, count: int) -> np.ndarray:
    return early if len(early) == count else np.pad(early, (0, count - len(early)))


def _shortest(signal: Signal, values: np.ndarray, gain: int, early: np.ndarray = _NONE) -> Size:
    """The same function with its shortest period, so that equal functions are stored alike."""
    rises = np.diff(values, append=values[0] + gain)
    early = np.trim_zeros(early, "b") if len(early) else early
    if not rises.any() and not len(early):
        return int(values[0])
    period = remaining = len(values)
    prime = 2
    while remaining > 1:
        prime = prime if prime * prime <= remaining else remaining
        if remaining % prime:
            prime += 1
            continue
        remaining //= prime
        shorter = period // prime
        if np.array_equal(rises[shorter:period], rises[: period - shorter]):
            period = shorter
    return Length(signal, values[:period], int(rises[:period].sum()), early)


def slope(size: Size) -> Fraction:
    """How much a size grows per frame of the signal."""
    return Fraction(size.gain, size.period) if isinstance(size, Length) else Fraction(0)


def is_nonnegative(size: Size) -> bool:
    """Whether this holds for every signal that is accepted so far, or for every value of a count."""
    if isinstance(size, Count):
        return size.least >= 0
    if not isinstance(size, Length):
        return size >= 0
    start = size.nonnegative_from()
    return start is not None and start <= size.signal.minimum


def assume_equal(first: Size, second: Size) -> bool:
    """Whether two sizes are equal, or are counts that may be. The program then checks that they are."""
    if first == second or isinstance(first, Length) or isinstance(second, Length):
        return first == second
    message = f"the sizes {first} and {second} must be equal; check the shapes of the inputs"
    differences = first - second, second - first
    return all(isinstance(difference, Count) and difference.most >= 0 for difference in differences) and all(
        difference.assume_nonnegative(message) for difference in differences if isinstance(difference, Count)
    )


def assume_nonnegative(size: Size) -> bool:
    """Whether this holds for all long signals. If so, shorter ones for which it fails are no longer accepted.

    For a count, whether it may hold. The program then checks that it does.
    """
    if isinstance(size, Count):
        return size.assume_nonnegative(f"the model needs {size} >= 0; check the shapes of the inputs")
    if not isinstance(size, Length):
        return size >= 0
    start = size.nonnegative_from()
    if start is not None:
        size.signal.minimum = max(size.signal.minimum, start)
    return start is not None


def assume_short(size: Size, bound: int) -> bool:
    """Whether a growing size stays within a bound for some signals. If so, longer ones are no longer accepted."""
    if isinstance(size, Count):
        is_of_stream = all(unknown.counts_calls for unknown in size.unknowns)
        return is_of_stream and assume_nonnegative(bound - size)
    if not isinstance(size, Length) or size.gain <= 0:
        return False
    too_long = (size - bound - 1).nonnegative_from()  # type: ignore[union-attr]
    signal = size.signal
    if too_long is None or too_long <= signal.minimum:
        return False
    within_bound = np.flatnonzero(size.first(max(too_long + 1, len(size.early))) > bound)[0] - 1
    signal.maximum = int(within_bound if signal.maximum is None else min(signal.maximum, within_bound))
    return True


def is_less_assuming_long(left: Size, right: Size) -> bool:
    """Whether `left < right` for long signals. Those too short to give that answer are no longer accepted."""
    if isinstance(left - right, Count):
        return left < right
    if assume_nonnegative(left - right):
        return False
    if assume_nonnegative(right - left - 1):
        return True
    raise undecided(left - right, lambda difference: difference < 0)


def undecided(size: Size, test: Callable[[np.ndarray], np.ndarray]) -> CannotStreamError:
    """The refusal of a test whose answer comes and goes. It is steady for lengths that answer as whole hops do."""
    problem = "it takes a decision that depends on the exact length of the signal"
    return _only_where(problem, [size], lambda values: test(values) == test(values[:1]))


def unsteady(problem: str, sizes: Iterable[Size]) -> CannotStreamError:
    """The refusal of sizes that come and go. They hold steady for the lengths that give them what whole hops do."""
    return _only_where(problem, sizes, lambda values: values == values[0])


def unequal(problem: str, pairs: Sequence[tuple[Size, Size]]) -> RefusalError:
    """The refusal of sizes that must be equal, and may be for some lengths, as around a U-Net's skip connection."""
    if not any(isinstance(size, Length) for pair in pairs for size in pair):
        return MisfitError(problem)
    return _only_where(problem, [first - second for first, second in pairs], lambda values: values == 0)


def _only_where(problem: str, sizes: Iterable[Size], test: Callable[[np.ndarray], np.ndarray]) -> CannotStreamError:
    """A `SomeLengthsError` if the values of all the sizes pass a test for some accepted lengths, but not for all."""
    sizes = list(sizes)
    lengths = [size for size in sizes if isinstance(size, Length)]
    constants = [size for size in sizes if not isinstance(size, Length)]
    if (
        not lengths
        or any(length.gain for length in lengths)
        or not all(test(np.array([constant])) for constant in constants)
    ):
        return CannotStreamError(problem)
    before = lengths[0].signal.accepted
    period = math.lcm(len(before), *(length.period for length in lengths))
    passed = [test(length.over(period)[0]) for length in lengths]
    before = np.tile(before, period // len(before))
    accepted = np.logical_and.reduce([before, *passed])
    is_narrower = accepted.any() and (accepted != before).any()
    return SomeLengthsError(problem, accepted) if is_narrower else CannotStreamError(problem)


def larger_for_any_length(first: Size, second: Size) -> Size:
    """As `larger`, but where the signal allows it this keeps accepting the short signals for which the other wins."""
    for winner, loser in ((first, second), (second, first)):
        lead = winner - loser
        if isinstance(lead, Length) and lead.signal.follows_short_signals and not is_nonnegative(lead):
            start = lead.nonnegative_from()
            if start is not None and start <= _LONGEST_EARLY:
                shortfall = np.maximum(-lead.first(max(start, len(lead.early))), 0)
                return winner + _shortest(lead.signal, np.zeros(1, np.int64), 0, shortfall)
    return larger(first, second)


def larger(first: Size, second: Size) -> Size:
    """The larger for long signals. Those so short that the other one wins are no longer accepted."""
    difference = first - second
    if isinstance(difference, Count):
        return count.maximum(first, second)
    if assume_nonnegative(difference):
        return first
    if assume_nonnegative(-difference):
        return second
    assert isinstance(difference, Length)
    difference.signal.minimum = max(difference.signal.minimum, len(difference.early))
    return second + _shortest(difference.signal, np.maximum(difference.values, 0), 0)


def smaller(first: Size, second: Size) -> Size:
    """Assumes a long signal, as `larger` does."""
    return -larger(-first, -second)


def largest(size: Size) -> int:
    """The largest value of a size that does not grow."""
    if not isinstance(size, Length):
        return count.most_of(size)
    assert size.gain <= 0
    return int(size.first(len(size.early) + size.period).max())


def size_at(size: Size, length: int) -> int:
    """The size for a signal of some length. A count gives its capacity."""
    return size.at(length) if isinstance(size, Length) else count.most_of(size)


def nominal(size: Size) -> int:
    """The size for a very long signal, for comparing amounts of work."""
    return size_at(size, 1 << 36)


def fixed(size: Size) -> int:
    """A size that must be a number."""
    if isinstance(size, Count):
        size.refuse()
    if isinstance(size, Length):
        raise CannotStreamError("it needs a fixed size where there is one that depends on the signal's length")
    return size
