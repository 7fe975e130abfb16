"""Writes results as CSV or JSON Lines, each number with the fewest digits that identify it."""

from __future__ import annotations

import csv
import itertools
import json
import re
from collections.abc import Mapping
from typing import IO

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats import table_numbers
from ringlet.formats.descriptions import Output, block_frames
from ringlet.formats.spool import Spool

# A spreadsheet may also start a cell after a semicolon, a tab or a line break.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


def check_same_rows(outputs: Mapping[str, Output]) -> None:
    """Refuses, before any work, outputs that cannot share the rows of a table."""
    if len({None if output.axis is None else (output.rate,) for output in outputs.values()}) > 1:
        raise _different_rows(", ".join(map(repr, outputs)))


def write_csv(file: IO[str], spools: Mapping[str, Spool]) -> None:
    lengths = {name: spool.length for name, spool in spools.items()}
    if len(set(lengths.values())) > 1:
        raise _different_rows(", ".join(f"{name!r} ({length} rows)" for name, length in lengths.items()))
    first = next(iter(spools.values())).output
    rate = None if first.axis is None or first.timestamps else first.rate
    stamps = map(_as_text, first.timestamps or ())
    names = [column for name, spool in spools.items() for column in _column_names(name, spool)]
    if rate or first.timestamps:
        names.insert(0, _unused(first.timestamps.name if first.timestamps else "time", names))
    writer = csv.writer(file, lineterminator="\n")
    csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(map(_as_text, names))
    start, step = 0, block_frames(4 * len(names))
    for blocks in zip(*(spool.blocks(step) for spool in spools.values())):
        count = len(blocks[0])
        columns = [block.reshape(count, block.size // count) for block in blocks]
        if rate:
            columns.insert(0, np.round(np.arange(start, start + count)[:, np.newaxis] / rate, 9))
        texts = [(column.view(np.uint8) if column.dtype == bool else column).astype(str) for column in columns]
        if first.timestamps:
            texts.insert(0, np.array(list(itertools.islice(stamps, count)), object)[:, np.newaxis])
        writer.writerows(np.hstack(texts).tolist())
        start += count


def write_jsonl(file: IO[str], spools: Mapping[str, Spool]) -> int:
    """Returns how many values were NaN or infinite, which JSON can only show as null."""
    nulls = 0
    for name, spool in spools.items():
        shape = [size for size in spool.entry_shape if size != 1 or spool.output.axis is None]
        index = 0
        stamps = iter(spool.output.timestamps or ())
        for block in spool.blocks(block_frames(4 * spool.width)):
            values = block.reshape(len(block), *shape)
            if values.dtype.kind == "f":
                finite = np.isfinite(values)
                nulls += int(np.count_nonzero(~finite))
                values = values.astype(str).astype(np.float64).astype(object)
                values[~finite] = None
            for value in values.tolist():
                record: dict[str, object] = {"output": name}
                if spool.output.axis is not None:
                    record["index"] = index
                    if spool.output.rate:
                        record["time"] = round(index / spool.output.rate, 9)
                if stamp := next(stamps, None):
                    record["timestamp"] = stamp
                file.write(json.dumps({**record, "value": value}) + "\n")
                index += 1
    return nulls


def _as_text(cell: str) -> str:
    """What a spreadsheet would not run as a formula."""
    return cell if table_numbers.parse(cell, ".") is not None else _FORMULA_START.sub(r"\1'", cell)


def _column_names(name: str, spool: Spool) -> list[str]:
    if spool.output.channel_names:
        return [f"{name}[{channel}]" for channel in spool.output.channel_names]
    indices = np.ndindex(*(size for size in spool.entry_shape if size != 1))
    return [name + "".join(f"[{position}]" for position in index) for index in indices]


def _unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _different_rows(names: str) -> RingletError:
    return RingletError(
        f"the outputs {names} do not advance together, so they cannot share the rows of a CSV file; "
        "choose among them with --output, or write .npz or .jsonl"
    )
