"""Numbers as CSV files spell them. Nothing that could mean two values is guessed."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from ringlet.errors import RingletError

_SPELLINGS = str.maketrans("\u2212\uff0d\uff0e\uff0c\u00a0\u202f\u2019", "--.,  '")
_OTHER = {".": ",", ",": "."}
_PLAIN = {mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?") for mark in _OTHER}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?P<separator>[{other} '])\d{{3}}((?P=separator)\d{{3}})*([{mark}]\d*)?")
    for mark, other in _OTHER.items()
}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or thousands
_MISSING = re.compile(r"[+-]?(nan|inf|infinity)|n/?a|null|none|-+|\?|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)


def is_value(cell: str) -> bool:
    """Whether the cell is a number in some spelling, or stands for a missing one."""
    return any(parse(cell, mark) is not None for mark in _OTHER) or bool(_MISSING.fullmatch(cell))


def parse(cell: str, mark: str, *, certain: bool = True) -> float | None:
    """None unless the cell is a finite number. `1,234` counts as thousands only if the decimal mark is `certain`."""
    if not cell.isascii():
        cell = cell.translate(_SPELLINGS)
    if not _PLAIN[mark].fullmatch(cell):
        grouped = _GROUPED[mark].fullmatch(cell)
        if not grouped or (not certain and _EITHER.fullmatch(cell)):
            return None
        cell = cell.replace(grouped["separator"], "")
    value = float(cell.replace(",", "."))
    return value if math.isfinite(value) else None


def decimal_mark(cells: Iterable[tuple[int, str]], usual: str, source: str) -> str:
    """The mark of the first (line, cell) that settles it. Failing that, doubtful cells must use the `usual` one."""
    doubtful = None
    for line, cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in _OTHER if parse(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            if marks and usual not in cell:
                doubtful = doubtful or (line, cell)
    if doubtful:
        raise RingletError(f"{source}, line {doubtful[0]}: {fault(doubtful[1], usual)}")
    return usual


def fault(cell: str, mark: str) -> str:
    """Why a cell was refused, and the remedy."""
    if not cell:
        return "the cell is empty; fill it in, remove the row, or leave the column out with --columns"
    if _EITHER.fullmatch(cell.translate(_SPELLINGS)):
        return f"{cell!r} is ambiguous, a fraction or thousands; name the decimal mark with --decimal . or --decimal ,"
    if parse(cell, _OTHER[mark]) is not None:
        return f"{cell!r} does not use the decimal mark {mark!r}; use one mark throughout, and name it with --decimal"
    return (
        f"{cell[:40]!r} is not a finite number; correct it, choose the columns to read with --columns, "
        "or say where the data starts with --first-line"
    )
