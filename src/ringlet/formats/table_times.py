"""A table's column of times: how it is recognised, the rate that it gives, and the time between two of its rows."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from ringlet.formats import table_numbers

Cell = tuple[int, str]  # a line number, and the text

_NAMES = (
    r"(?-i:t)|ts|(elapsed[ _]?|unix[ _]?|epoch[ _]?)?time([ _]?stamp)?|date([ _/]?time)?|elapsed|epoch"
    r"|zeit(stempel)?|datum|temps|tiempo|время|дата|時刻|時間|日時"
)
_UNITS = {  # how many make a second, by spelling
    r"s|sec|secs|seconds?|с|сек|秒": Fraction(1),
    r"ms|msec|millis|milliseconds?|мс": Fraction(10**3),
    r"[uµμ]s|usec|micros|microseconds?|мкс": Fraction(10**6),
    r"ns|nanos|nanoseconds?": Fraction(10**9),
    r"(?<!\w)min|minutes?": Fraction(1, 60),
    r"(?<!\w)h|hours?": Fraction(1, 3600),
    r"days": Fraction(1, 86400),
}
_NAME_WITH_UNIT = rf"({_NAMES}|t(?=\W))[\s_,/(\[]*({'|'.join(_UNITS)})[)\]]?"
_UNIT_AS_NAME = r"seconds([ _]elapsed)?|(milli|micro)(second)?s"
_HEADER = re.compile(f"{_NAMES}|{_NAME_WITH_UNIT}|{_UNIT_AS_NAME}", re.IGNORECASE)
_WORD_START = r"(^|[\s_,/(\[]|(?-i:(?<=[a-z])(?=[A-Z])))"
_CLOCK = re.compile(r"\d\d?:\d\d:\d\d([.,]\d+)?")
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_CLOCK_DAY = date(1, 1, 2)  # stands in for the date that a time of day lacks
_DAY_SECONDS = 86400
_SHORTEST_STEP, _LONGEST_STEP = 1e-15, 1e15  # seconds; beyond these, the cells are not times
_UNIX_SECONDS = (1e9, 4e9)  # from 2001 to 2096
_SPREADSHEET_DAYS = (25569, 73051)  # how a spreadsheet counts the days from 1970 to 2100
_UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}


def holds_times(headers: Sequence[str], first_cell: str) -> bool:
    """Whether a column's name or its first cell says so."""
    return any(map(_HEADER.fullmatch, _plain(headers))) or bool(_CLOCK.search(first_cell) or _DATE.match(first_cell))


def _plain(headers: Sequence[str]) -> list[str]:
    """With full-width letters and brackets as ordinary ones."""
    return [unicodedata.normalize("NFKC", header) for header in headers]


@dataclass(frozen=True)
class Pace:
    rate: float | None  # rows per second, over the whole table
    remark: str  # completes a sentence that starts with the column's name


@dataclass(frozen=True)
class TimeColumn:
    """It is read again for each use, so that no memory grows with the table."""

    headers: Sequence[str]  # its name, and any unit below that
    cells: Callable[[], Iterator[Cell]]
    decimal_mark: str
    is_mark_certain: bool

    @property
    def name(self) -> str:
        return self.headers[0] if self.headers else "time"

    def pace(self) -> Pace:
        previous: Any = None
        first: Any = None
        steps, span, shortest = 0, 0.0, math.inf
        longest, longest_line = 0.0, 0
        has_fractions = False
        for line, cell in self.cells():
            moment = self._parse(cell)
            step = _step(moment if previous is None else previous, moment)
            if step is None:
                return Pace(None, f"gives no rate: {cell[:40]!r} on line {line} is not a number or an ISO 8601 time")
            if step < 0:
                return Pace(None, f"gives no rate: it goes back in time on line {line}")
            if previous is None:
                first = moment
            else:
                steps, span, shortest = steps + 1, span + step, min(shortest, step)
                if step > longest:
                    longest, longest_line = step, line
            has_fractions |= isinstance(moment, float) and not moment.is_integer()
            previous = moment
        if not span:
            return Pace(None, "gives no rate: no time passes in it")
        per_second, assumption = self._unit(first, has_fractions)
        if per_second is None:
            return Pace(None, f"gives no rate: it has no unit, as '{self.name} (ms)' would")
        seconds = span / per_second
        if not _SHORTEST_STEP <= seconds / steps <= _LONGEST_STEP:
            return Pace(None, f"gives no rate: its rows would be {seconds / steps:g} s apart")
        rate = _plainest_rate(steps, seconds, (longest - shortest) / per_second)
        remark = f"gives a rate of {rate:g} Hz{assumption}"
        if longest > 1.75 * span / steps:
            remark += f" on average, but jumps by {longest / per_second:g} s on line {longest_line}"
            remark += "; the model takes the rows as evenly spaced"
        return Pace(rate, remark)

    def _unit(self, first: float | datetime, has_fractions: bool) -> tuple[float | None, str]:
        """How many of the column's units make a second, and what was assumed to tell."""
        if isinstance(first, datetime):
            return 1, ""
        for spelling, per_second in _UNITS.items():
            unit = re.compile(rf"{_WORD_START}({spelling})([)\]]|[ _]elapsed)?$", re.IGNORECASE)
            if any(map(unit.search, _plain(self.headers))):
                return float(per_second), ""
        for name, count in _UNIX_UNITS.items():
            if _UNIX_SECONDS[0] <= first / count < _UNIX_SECONDS[1]:
                return count, f", taken as {name} since 1970"
        may_be_days = _SPREADSHEET_DAYS[0] <= first < _SPREADSHEET_DAYS[1]
        return (1, ", taken as seconds") if has_fractions and not may_be_days else (None, "")

    def every(self, rows: Fraction) -> Iterator[str]:
        """The time of row 0, `rows`, 2 * `rows` and so on without end. It is empty where it cannot be worked out."""
        cells = (cell for _, cell in self.cells())
        earlier = later = next(cells)
        later_row = 0
        position = Fraction(0)
        while True:
            while later_row < position and (cell := next(cells, None)) is not None:
                earlier, later, later_row = later, cell, later_row + 1
            if position != later_row:
                yield _moved(self._parse(earlier), self._parse(later), float(position - later_row))
            elif self.decimal_mark == "," and isinstance(number := self._parse(later), float):
                yield _written(number)
            else:
                yield later
            position += rows

    def _parse(self, cell: str) -> float | datetime | None:
        with suppress(ValueError):
            if _CLOCK.fullmatch(cell):
                return datetime.combine(_CLOCK_DAY, time.fromisoformat("0" * (cell[1] == ":") + cell))
            if _DATE.match(cell):
                return datetime.fromisoformat(cell.replace("/", "-"))
        return table_numbers.parse(cell, self.decimal_mark, certain=self.is_mark_certain)


def _is_time_of_day(moment: float | datetime) -> bool:
    return isinstance(moment, datetime) and moment.date() == _CLOCK_DAY


def _step(earlier: Any, later: Any) -> float | None:
    """In the column's unit, which for dates and clocks is the second. None unless both are times of one kind."""
    try:
        difference = later - earlier
    except TypeError:
        return None
    if isinstance(difference, float):
        return difference
    seconds = difference.total_seconds()
    has_passed_midnight = _is_time_of_day(later) and seconds < -_DAY_SECONDS / 2
    return seconds + _DAY_SECONDS if has_passed_midnight else seconds


def _moved(earlier: Any, later: Any, steps: float) -> str:
    """The time that lies this many steps after the later one."""
    step = _step(earlier, later)
    if not step:
        return ""
    if isinstance(later, float):
        return _written(later + steps * step)
    try:
        moment = later + timedelta(seconds=steps * step)
    except OverflowError:
        return ""
    return moment.time().isoformat() if _is_time_of_day(later) else moment.isoformat()


def _written(number: float) -> str:
    return np.format_float_positional(round(number, 9), trim="-")


def _plainest_rate(steps: int, seconds: float, jitter: float) -> float:
    """Times are rounded when they are written, so a whole number of hertz within their jitter is the true rate."""
    rate = steps / seconds
    whole = round(rate)
    is_whole = whole and abs(steps / whole - seconds) <= min(jitter, seconds / 100)
    return float(whole) if is_whole else float(f"{rate:.9g}")
