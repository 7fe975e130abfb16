"""Reads sensor CSV files: a row per frame, a column per channel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats import table_numbers
from ringlet.formats.descriptions import Notify, block_frames
from ringlet.formats.table_layout import Layout, Row, TableOptions, find_layout, is_empty, rows, trimmed

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)


def read_table(path: Path, channels: int | None, options: TableOptions, notify: Notify) -> Iterator[np.ndarray]:
    """Float64 [frames, channels] tables. `channels` is what the model takes, where known."""
    if options.decimal not in (None, ".", ","):
        raise RingletError(f"the decimal mark {options.decimal!r} is unknown; use --decimal . or --decimal ,")
    layout = find_layout(path, channels, options)
    columns = [_column(path, layout, name) for name in options.columns] or list(range(layout.width))
    if channels is not None and len(columns) != channels:
        raise RingletError(
            f"{path} gives {len(columns)} column(s), but the model takes {channels} per frame; "
            f"add what is missing, or choose with --columns from: {_listed(layout)}"
        )
    if options.first_line is None and layout.first_line > 1 + bool(layout.headers):
        notify(f"{path}: the data starts on line {layout.first_line}; skipping the lines above it")
    if layout.headers and len(columns) > 1 and not options.columns:
        notify(f"{path}: the channels are columns {_listed(layout)}, in that order; change it with --columns")
    cells = ((line, cell) for line, row in _data(path, layout, columns, lambda _: None) for cell in row)
    mark = options.decimal or table_numbers.decimal_mark(cells, "," if layout.separator == ";" else ".", str(path))
    return _tables(path, layout, columns, mark, options.decimal is not None, notify)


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


def _column(path: Path, layout: Layout, name: str) -> int:
    """A header name, exact or else in any letter case, or a number from 1."""
    for spelling in str, str.casefold:
        found = {
            index
            for header in layout.headers
            for index, cell in enumerate(header[: layout.width])
            if spelling(cell) == spelling(name.strip())
        }
        if len(found) > 1:
            raise RingletError(f"{path} has several columns named {name!r}; give a number from: {_listed(layout)}")
        if found:
            return found.pop()
    if name.strip().isdecimal() and 1 <= int(name) <= layout.width:
        return int(name) - 1
    raise RingletError(f"{path} has no column {name!r}; give --columns names or numbers from: {_listed(layout)}")


def _label(layout: Layout, column: int) -> str:
    name = next((header[column] for header in layout.headers if any(header[column : column + 1])), None)
    return f"{column + 1} ({name!r})" if name else str(column + 1)


def _listed(layout: Layout) -> str:
    shown = min(layout.width, 20)
    return ", ".join(_label(layout, column) for column in range(shown)) + (", ..." if shown < layout.width else "")
