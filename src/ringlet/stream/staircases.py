"""Rising functions of an integer that repeat, such as the frames of a tensor that so many input frames settle."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ringlet.errors import MisfitError
from ringlet.limits import MAXIMUM_PERIOD


@dataclass(frozen=True, eq=False)
class Staircase:
    """The function `values[n % period] + rise * (n // period)` of any integer n. It never falls."""

    values: np.ndarray
    rise: int

    @staticmethod
    def above(values: np.ndarray, rise: int) -> Staircase:
        """The lowest staircase that is nowhere below a function of this form."""
        carried_over = values.max() - rise
        return Staircase(np.maximum(np.maximum.accumulate(values), carried_over), rise)

    @staticmethod
    def below(values: np.ndarray, rise: int) -> Staircase:
        """The highest staircase that is nowhere above a function of this form."""
        carried_back = values.min() + rise
        return Staircase(np.minimum(np.minimum.accumulate(values[::-1])[::-1], carried_back), rise)

    @property
    def period(self) -> int:
        return len(self.values)

    def at(self, points: np.ndarray | int) -> np.ndarray:
        return self.values[points % self.period] + self.rise * (points // self.period)

    def first_reaching(self, heights: np.ndarray | int) -> np.ndarray:
        """The least n at which this is no lower than each height."""
        periods = -((self.values[-1] - heights) // self.rise)
        return periods * self.period + np.searchsorted(self.values, heights - periods * self.rise)

    def inverse(self) -> Staircase:
        return Staircase(self.first_reaching(np.arange(self.rise)), self.period)

    def after(self, inner: Staircase) -> Staircase:
        """This function of the other's value."""
        repeats = self.period // math.gcd(self.period, inner.rise)
        values = self.at(inner._over(inner.period * repeats))
        return Staircase(values, inner.rise * repeats // self.period * self.rise)._shortest()

    def minimum(self, other: Staircase) -> Staircase:
        """Both must rise at the same rate."""
        period = math.lcm(self.period, other.period)
        values = np.minimum(self._over(period), other._over(period))
        return Staircase(values, self.rise * period // self.period)._shortest()

    def __add__(self, height: int) -> Staircase:
        return Staircase(self.values + height, self.rise)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Staircase) and self.rise == other.rise and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash((self.rise, self.values.tobytes()))

    def _over(self, period: int) -> np.ndarray:
        if period > MAXIMUM_PERIOD:
            raise MisfitError(
                f"with `eager`, the strides along time multiply to {period} frames; the limit is {MAXIMUM_PERIOD}"
            )
        return self.at(np.arange(period))

    def _shortest(self) -> Staircase:
        """The same function, stored over its least period."""
        common = math.gcd(self.period, self.rise)
        small = [divisor for divisor in range(1, math.isqrt(common) + 1) if common % divisor == 0]
        for repeats in sorted({*small, *(common // divisor for divisor in small)} - {1}, reverse=True):
            shorter = Staircase(self.values[: self.period // repeats], self.rise // repeats)
            if np.array_equal(shorter._over(self.period), self.values):
                return shorter
        return self
