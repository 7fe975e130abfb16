"""Finds the frames that a sum along time really takes in, from the indices of its mask.

In `y[t] = sum(s < T, p[t, s] * v[s])` the mask may be written in many ways, so none is matched. Every comparison of
indices on the way to `p` is a candidate. If assuming that it fails makes the term zero, it bounds the region.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import (
    Choice,
    Expression,
    Load,
    Reduce,
)
from ringlet.kernels.index import (
    Index,
    Variable,
    as_index,
    negated,
)
from ringlet.kernels.length import largest, slope
from ringlet.stream.assuming import MASKED_SCORE, is_masked, is_neutral, table_elements, table_grids
from ringlet.stream.conditions import bound_of, conditions_of, period_of

_MOST_ROWS = 64  # that are looked at one by one


@dataclass(frozen=True)
class Region:
    """The first and the last value of the summed variable that matter, as indices over the reader's time."""

    oldest: Index | None
    newest: Index | None
    has_other_pace: bool = False  # a bound was left out, since it drifts away from the reader


def _candidates(term: Expression, time: Variable, summed: Variable) -> Iterator[Index]:
    for node in term.walk():
        if isinstance(node, Choice):
            yield from node.conditions
        elif comparison := conditions_of(node):
            yield from comparison[0]
        elif isinstance(node, Load) and (grids := table_grids(node)) and {time, summed} <= grids.keys():
            axes = [list(grids).index(variable) for variable in (time, summed)]
            table = np.moveaxis(table_elements(node, grids), axes, [0, 1])
            rows, columns = grids[time].reshape(-1, 1), grids[summed].reshape(1, -1)
            for corner in (table[0, -1].flat[0], table[-1, 0].flat[0]):
                differs = table > MASKED_SCORE if is_masked(corner) else table != corner
                differs = differs.reshape(rows.size, columns.size, -1).max(2)
                for chunk in _chunk_sizes(differs):
                    ahead = (columns // chunk - rows // chunk)[differs]
                    distance = summed.index // chunk - time.index // chunk
                    yield from (distance - int(ahead.min()), int(ahead.max()) - distance) if ahead.size else ()


def _chunk_sizes(mask: np.ndarray) -> set[int]:
    """1, and the number of rows that are alike at the start of a table."""
    return {1, int((mask != mask[0]).any(1).argmax()) or 1}


def region_of(reduce: Reduce, time: Variable, summed: Variable) -> Region:
    """The reduction's operands must have all that their mask is made of inlined."""
    pace = slope(summed.extent) / slope(time.extent)
    bounds: dict[bool, list[Index]] = {True: [], False: []}
    has_other_pace = False
    for candidate in dict.fromkeys(each for term in reduce.operands for each in _candidates(term, time, summed)):
        for condition in (candidate, negated(candidate)):
            found = bound_of(condition, time, summed)
            if found is None or not is_neutral(reduce.kind, reduce.operands, [negated(condition)]):
                continue
            is_upper, bound = found
            if bound.rate(time) == pace:
                bounds[is_upper].append(bound)
            else:
                has_other_pace = True

    def average(bound: Index) -> float:
        return float(np.mean(bound.values({time: np.arange(period)})))

    period = period_of(*bounds[True], *bounds[False])
    oldest, newest = max(bounds[False], key=average, default=None), min(bounds[True], key=average, default=None)
    return Region(oldest, newest, has_other_pace)


def has_empty_row(reduce: Reduce, time: Variable, summed: Variable, region: Region) -> bool:
    """Whether the mask hides everything from some frame. A softmax would then spread over the whole signal."""
    assert region.newest is not None
    oldest, newest = region.oldest or as_index(0), region.newest

    def is_hidden(row: int, column: int) -> bool:
        at = {time: as_index(row), summed: as_index(column)}
        return is_neutral(reduce.kind, [term.substitute(at) for term in reduce.operands], [])

    def is_empty(row: int) -> bool:
        columns = range(max(oldest.values({time: row}), 0), newest.values({time: row}) + 1)
        return not columns or (reduce.kind == "max" and all(is_hidden(row, column) for column in columns[::-1]))

    starts_past_the_end = region.oldest is not None and largest(oldest.bounds()[1] - summed.extent) >= 0
    period = period_of(*(each for term in reduce.operands for each in _candidates(term, time, summed)))
    return (reduce.kind == "max" and starts_past_the_end) or any(map(is_empty, range(min(period, _MOST_ROWS))))
