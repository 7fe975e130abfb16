"""Reads sensor CSV files: a row per frame, a column per channel."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats import table_numbers
from ringlet.formats.descriptions import Input, Notify, Recording, Timestamps, block_frames
from ringlet.formats.table_layout import Layout, Row, TableOptions, find_layout, is_empty, rows, trimmed
from ringlet.formats.table_times import Cell, TimeColumn, holds_times

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
_RATE_TOLERANCE = 0.01
_MOST_LISTED = 20  # columns, in a message


def read_table(path: Path, target: Input, options: TableOptions, rate: int | None, notify: Notify) -> Recording:
    """Blocks are float64 [frames, channels]. `rate` is the model's, where known."""
    if options.decimal not in (None, ".", ","):
        raise RingletError(f"the decimal mark {options.decimal!r} is unknown; use --decimal . or --decimal ,")
    layout = find_layout(path, target.channels, options)
    columns, time_columns = _choose_columns(path, layout, target, options)
    if target.channels is not None and len(columns) != target.channels:
        raise RingletError(
            f"{path} gives {len(columns)} column(s), but the model takes {target.channels} per frame; "
            f"add what is missing, or choose with --columns from: {_listed(layout, range(layout.width))}"
        )
    if options.first_line is None and layout.first_line > 1 + bool(layout.headers):
        notify(f"{path}: the data starts on line {layout.first_line}; skipping the lines above it")
    if layout.headers and len(columns) > 1 and not options.columns:
        notify(f"{path}: the channels are columns {_listed(layout, columns)}, in that order; change it with --columns")
    usual_mark = "," if layout.separator == ";" else "."
    mark = options.decimal or table_numbers.decimal_mark(_cells(path, layout, columns), usual_mark, str(path))
    tables = _tables(path, layout, columns, mark, options.decimal is not None, notify)
    names = [layout.headers_of(column) for column in columns]
    recording = Recording(tables, rate=rate, channel_names=tuple(name[0] for name in names) if all(names) else ())
    if not time_columns:
        return recording

    candidates = [_time_column(path, layout, column, options.decimal, mark) for column in time_columns]
    paces = [(candidate, candidate.pace()) for candidate in candidates]
    times, pace = min(paces, key=lambda pair: pair[1].rate is None)
    remark = pace.remark
    if rate and pace.rate and not math.isclose(rate, pace.rate, rel_tol=_RATE_TOLERANCE):
        remark += f"; the model's rate is {rate} Hz, and tables are not resampled"
    elif not rate and not pace.rate:
        remark += "; set --rate if one is needed"
    notify(f"{path}: the time column {times.name!r} {remark}")
    return replace(recording, rate=rate or pace.rate, timestamps=Timestamps(times.name, times.every))


def _choose_columns(path: Path, layout: Layout, target: Input, options: TableOptions) -> tuple[list[int], list[int]]:
    """The channels, and the columns that hold times. Those are channels too if the model takes every column."""
    chosen = [_column(path, layout, name, "--columns") for name in options.columns]
    if options.time_column is not None:
        times = [_column(path, layout, options.time_column, "--time-column")]
    else:
        cells = enumerate(layout.first_row[: layout.width])
        times = [column for column, cell in cells if holds_times(layout.headers_of(column), cell)]
        times = [column for column in times if column not in chosen]
    others = [column for column in range(layout.width) if column not in times]
    if chosen:
        return chosen, times
    if others and (options.time_column or (_takes(target, len(others)) and not _takes(target, layout.width))):
        return others, times
    return list(range(layout.width)), []


def _takes(target: Input, channels: int) -> bool:
    if target.time_axis is not None:
        return channels == target.channels
    return channels == 1 or channels in target.shape or list(target.shape).count(None) > 1


def _time_column(path: Path, layout: Layout, column: int, given_mark: str | None, usual_mark: str) -> TimeColumn:
    cells = functools.partial(_cells, path, layout, [column])
    mark = given_mark or usual_mark
    if not given_mark and table_numbers.is_value(next(cells())[1]):
        with suppress(RingletError):  # an ambiguous time costs only the rate
            mark = table_numbers.decimal_mark(cells(), usual_mark, str(path))
    return TimeColumn(layout.headers_of(column), cells, mark, is_mark_certain=given_mark is not None)


def _cells(path: Path, layout: Layout, columns: list[int]) -> Iterator[Cell]:
    return ((line, cell) for line, row in _data(path, layout, columns, lambda _: None) for cell in row)


def _tables(
    path: Path, layout: Layout, columns: list[int], mark: str, certain: bool, notify: Notify
) -> Iterator[np.ndarray]:
    block, limit = [], block_frames(len(columns))
    for line, cells in _data(path, layout, columns, notify):
        values = [table_numbers.parse(cell, mark, certain=certain) for cell in cells]
        if None in values:
            index = values.index(None)
            raise RingletError(
                f"{path}, line {line}, column {_label(layout, columns[index])}: "
                f"{table_numbers.fault(cells[index], mark)}"
            )
        block.append(values)
        if len(block) == limit:
            yield np.array(block, np.float64)
            block = []
    if block:
        yield np.array(block, np.float64)


def _data(path: Path, layout: Layout, columns: list[int], notify: Notify) -> Iterator[Row]:
    """The chosen cells of every row of data."""
    gap, first_gap, previous = None, None, None
    for line, cells in rows(path, layout.separator):
        if line < layout.first_line:
            continue
        if is_empty(cells):
            gap = gap or line
            continue
        first_gap = gap
        if len(cells) < layout.width or any(cells[layout.width :]):
            raise RingletError(
                f"{path}, line {line}: {len(trimmed(cells))} cell(s) where the table has {layout.width}; correct the "
                "row, or use --first-line if it is not data, or --decimal , if commas are decimal marks"
            )
        if _SUMMARY.fullmatch(cells[0]) and not _SUMMARY.fullmatch(previous or cells[0]):
            raise RingletError(f"{path}, line {line}: {cells[0]!r} marks a summary, not a frame; remove the row")
        previous = cells[0]
        yield line, [cells[column] for column in columns]
    if first_gap:
        notify(f"{path}: skipped empty rows within the data, the first on line {first_gap}")


def _column(path: Path, layout: Layout, name: str, option: str) -> int:
    """A header name, exact or else in any letter case, or a number from 1."""
    choices = _listed(layout, range(layout.width))
    for spelling in str, str.casefold:
        found = {
            index
            for header in layout.headers
            for index, cell in enumerate(header[: layout.width])
            if spelling(cell) == spelling(name.strip())
        }
        if len(found) > 1:
            raise RingletError(f"{path} has several columns named {name!r}; give a number from: {choices}")
        if found:
            return found.pop()
    if name.strip().isdecimal() and 1 <= int(name) <= layout.width:
        return int(name) - 1
    raise RingletError(f"{path} has no column {name!r}; give {option} names or numbers from: {choices}")


def _label(layout: Layout, column: int) -> str:
    headers = layout.headers_of(column)
    return f"{column + 1} ({headers[0]!r})" if headers else str(column + 1)


def _listed(layout: Layout, columns: Sequence[int]) -> str:
    labels = [_label(layout, column) for column in columns[:_MOST_LISTED]]
    return ", ".join(labels) + (", ..." if len(columns) > _MOST_LISTED else "")
