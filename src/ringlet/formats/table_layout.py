"""Works out how a CSV file is laid out: its encoding, separator, header and first row of data."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ringlet.errors import RingletError
from ringlet.formats.table_numbers import is_value

Row = tuple[int, list[str]]  # a line number from 1, and the cells

_SAMPLE_ROWS = 400
_LONGEST_LINE = 1 << 24
_NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES = 1 << 16
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp1251", "cp932")


@dataclass(frozen=True)
class TableOptions:
    columns: tuple[str, ...] = ()  # header names, or numbers from 1, in the model's order; default: all
    decimal: str | None = None  # "." or ","
    first_line: int | None = None  # the line on which the data starts, from 1
    time_column: str | None = None  # a header name or a number from 1; default: one that looks like times


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    first_line: int
    headers: list[list[str]]  # the rows of names and units above the data
    first_row: list[str]

    def headers_of(self, column: int) -> list[str]:
        """Its name, and what stands below that, such as a unit."""
        return [header[column] for header in self.headers if any(header[column : column + 1])]


def find_layout(path: Path, channels: int | None, options: TableOptions) -> Layout:
    first_line = options.first_line
    separator = _separator(path, options)
    filled = (row for row in rows(path, separator) if not is_empty(row[1]))
    sample = list(itertools.islice(filled, _SAMPLE_ROWS))
    if first_line is not None:
        late = (row for row in filled if row[0] >= first_line)
        sample += itertools.islice(late, _SAMPLE_ROWS)
    candidates = [row for row in sample if row[0] >= (first_line or 0) and any(map(is_value, row[1]))]
    if not candidates:
        raise RingletError(
            f"{path} has no row of numbers near its start; give numbers separated by commas, semicolons, tabs or "
            "spaces, and say where they start with --first-line if the preamble is long"
        )
    typical = Counter(_pattern(cells) for _, cells in reversed(candidates[len(candidates) // 2 :])).most_common(1)[0][0]
    if first_line is None:
        first_line = _first_line(sample, typical)
    above = [row for row in sample if row[0] < first_line]
    data = sample[len(above) :]
    width = max(len(typical), len(trimmed(data[0][1])))
    headers: list[list[str]] = []
    while above and len(trimmed(above[-1][1])) >= width:
        headers.insert(0, trimmed(above.pop()[1]))
    if headers:
        width = len(headers[-1])
    elif options.first_line is None:
        _refuse_numbered_header(path, data)
    if separator == "," and not headers and options.decimal is None and not options.columns:
        _refuse_decimal_commas(path, data, channels)
    return Layout(separator, width, first_line, headers, data[0][1])


def rows(path: Path, separator: str) -> Iterator[Row]:
    """Every row, with its cells stripped. A blank line or a comment among the data has no cells."""
    lines = _lines(path)
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as failure:
        raise RingletError(f"{path}, line {line}: {failure}; check for a quote that is never closed") from None


def is_empty(cells: list[str]) -> bool:
    """A lone `""` is not an empty row: it is how a single column shows an empty cell."""
    return not any(cells) and len(cells) != 1


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing separators leave."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _lines(path: Path) -> Iterator[str]:
    """`#` comes off a comment before any data, which may be a header; a later comment becomes a blank line."""
    started = False
    with path.open(encoding=_encoding(path), errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            if "\0" in line or len(line) == _LONGEST_LINE:
                raise RingletError(f"{path}, line {number}: this is not a line of text; export the table as CSV")
            if line.startswith("# "):
                words = re.split(r"[\s,;|]+", line[2:].strip())
                line = "\n" if started or any(map(is_value, words)) else line[2:]
            elif not started:
                started = bool(re.match(r'[\s"+-]*\.?\d', line))
            yield "\n" if line.isspace() else line


def _encoding(path: Path) -> str | None:
    """Lines of plain numbers say nothing about it, and would drown out the header."""
    import chardet  # slow to import, and only tables need it

    with path.open("rb") as file:
        words = b"\n".join(line for line in file.read(_SAMPLE_BYTES).splitlines() if not line.isascii())
    return chardet.detect(words, include_encodings=_ENCODINGS)["encoding"]


def _separator(path: Path, options: TableOptions) -> str:
    """The first candidate that splits most of the later lines, the data, so that a number comes out."""
    lines = itertools.islice(_lines(path), max(0, (options.first_line or 1) - 1), None)
    sample = list(itertools.islice((line.strip() for line in lines if line.strip(" \t\n,;|")), _SAMPLE_ROWS))
    sample = sample[len(sample) // 2 :]
    for separator in "\t;|, ":
        if separator == options.decimal and not any('"' in line for line in sample):
            continue
        if 2 * sum(_splits(line, separator) for line in sample) >= len(sample):
            return separator
    return _NO_SEPARATOR


def _splits(line: str, separator: str) -> bool:
    cells = re.sub(r'"[^"]*"', "0", line).split(separator)
    if separator == "," and re.search(r"\d,\d+ +[+-]?\d+,\d", line):  # decimal commas between spaces
        return False
    return len(cells) > 1 and any(is_value(cell.strip()) for cell in cells)


def _pattern(cells: Iterable[str]) -> tuple[bool, ...]:
    return tuple(map(is_value, trimmed(list(cells))))


def _first_line(sample: list[Row], typical: tuple[bool, ...]) -> int:
    """A damaged first row counts as data, so that it is reported and not passed over as a title."""
    start = next(
        index
        for index, (_, cells) in enumerate(sample)
        if _pattern(cells) == typical or (is_value(cells[0]) and not _is_text(cells, typical))
    )
    while start and not _is_text(sample[start - 1][1], typical):
        start -= 1
    return sample[start][0]


def _is_text(cells: list[str], typical: tuple[bool, ...]) -> bool:
    """Whether a row just above the data is names, units, a title or a setting such as `Rate,100`."""
    if len(typical) == 1:
        return not is_value(cells[0]) and cells != [""] and not re.search(r"\d[.,]\d", cells[0])
    if cells[0][:1].isalpha() and len(trimmed(cells)) < len(typical):
        return True
    if "-" in cells:  # it stands for "no unit" beside other units, and for a missing value otherwise
        return any(numeric and cell != "-" for cell, numeric in zip(cells, typical)) and not any(
            is_value(cell) for cell in cells if cell != "-"
        )
    return not any(map(is_value, cells))


def _refuse_numbered_header(path: Path, data: list[Row]) -> None:
    """pandas names unnamed columns 0, 1, 2..."""
    line, cells = data[0]
    numbered = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]
    if numbered and len(data) > 1 and all("." in cell for cell in data[1][1]):
        raise RingletError(
            f"{path}, line {line}: this row is ambiguous, column numbers or data; "
            f"use --first-line {line + 1} to skip it or --first-line {line} to read it"
        )


def _refuse_decimal_commas(path: Path, data: list[Row], channels: int | None) -> None:
    """Rows such as `1,5` are two columns only if the model takes two and none is written like `1,05`."""
    texts = [",".join(cells) for _, cells in data]
    if not all(re.fullmatch(r"[+-]?\d+(,\d+)?", text) for text in texts) or "," not in "".join(texts):
        return
    if channels != 2 or any(re.search(r",0\d|^-0,", text) for text in texts):
        line, text = next((line, text) for (line, _), text in zip(data, texts) if "," in text)
        raise RingletError(
            f"{path}, line {line}: {text!r} is ambiguous, one number with a decimal comma or two columns; "
            "use --decimal , for the first or --decimal . for the second"
        )
