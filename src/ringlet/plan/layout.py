"""Places the nodes of a directed graph in rows, top to bottom, with few crossings."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

NODE_HEIGHT, ROW_PITCH, _GAP, _MARGIN = 30, 76, 18, 16
_SWEEPS = 6
_LONGEST_ROUTED = 40  # rows; a longer edge is one curve, so that the work stays linear


@dataclass(frozen=True)
class Layout:
    centres: list[tuple[float, float]]
    routes: list[list[tuple[float, float]]]  # for each edge, the centres that it passes, its ends included
    width: float
    height: float


def lay_out(widths: Sequence[float], edges: Sequence[tuple[int, int]]) -> Layout:
    """Nodes come in the order in which they should appear. An edge to an earlier node runs upwards."""
    levels, sizes = _levels(len(widths), edges), list(widths)
    paths = []
    for source, target in edges:
        between = range(levels[source], levels[target], 1 if source < target else -1)[1:]
        between = between if len(between) <= _LONGEST_ROUTED else range(0)
        paths.append([source, *range(len(sizes), len(sizes) + len(between)), target])
        levels += between
        sizes += [0] * len(between)
    rows: list[list[int]] = [[] for _ in range(max(levels, default=0) + 1)]
    for node, level in enumerate(levels):
        rows[level].append(node)
    above: list[list[int]] = [[] for _ in sizes]
    below: list[list[int]] = [[] for _ in sizes]
    for pair in (pair for path in paths for pair in itertools.pairwise(path)):
        upper, lower = sorted(pair, key=levels.__getitem__)
        above[lower].append(upper)
        below[upper].append(lower)

    across = [0.0] * len(sizes)
    both = [upper + lower for upper, lower in zip(above, below)]
    for order, neighbours in [(rows, above), (rows[::-1], below)] * _SWEEPS + [(rows, both)] * 2:
        for row in order:
            _place(row, neighbours, sizes, across)
    left = min((centre - size / 2 for centre, size in zip(across, sizes)), default=0) - _MARGIN
    right = max((centre + size / 2 for centre, size in zip(across, sizes)), default=0) + _MARGIN
    points = [(centre - left, _MARGIN + NODE_HEIGHT / 2 + ROW_PITCH * level) for centre, level in zip(across, levels)]
    height = 2 * _MARGIN + NODE_HEIGHT + ROW_PITCH * (len(rows) - 1)
    return Layout(points[: len(widths)], [[points[node] for node in path] for path in paths], right - left, height)


def _levels(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Each node stands just below its lowest source; one with no source, just above its highest target."""
    downward = sorted((min(edge), max(edge)) for edge in edges)
    levels = [0] * count
    for upper, lower in downward:
        levels[lower] = max(levels[lower], levels[upper] + 1)
    for upper, outgoing in itertools.groupby(downward, key=lambda edge: edge[0]):
        if not levels[upper]:
            levels[upper] = min(levels[lower] for _, lower in outgoing) - 1
    return levels


def _place(row: list[int], neighbours: list[list[int]], sizes: list[float], across: list[float]) -> None:
    """Moves each node as near to the mean of its neighbours as the others leave room for."""
    wishes = {
        node: sum(across[other] for other in neighbours[node]) / len(neighbours[node])
        if neighbours[node]
        else across[node]
        for node in row
    }
    row.sort(key=wishes.__getitem__)
    offsets, edge = [], 0.0
    blocks: list[
        tuple[float, int]
    ] = []  # runs of nodes that touch: the sum of the shifts they wish for, and their count
    for node in row:
        offsets.append(edge + sizes[node] / 2)
        edge += sizes[node] + _GAP
        total, count = wishes[node] - offsets[-1], 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            earlier = blocks.pop()
            total, count = total + earlier[0], count + earlier[1]
        blocks.append((total, count))
    shifts = (total / count for total, count in blocks for _ in range(count))
    for node, offset, shift in zip(row, offsets, shifts):
        across[node] = offset + shift
