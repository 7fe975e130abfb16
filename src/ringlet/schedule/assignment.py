"""Picks one option for each of many choices whose costs depend on each other in pairs.

This is the partitioned Boolean quadratic problem. Choices with at most two neighbours are eliminated exactly, which
solves chains and most networks outright; when none is left, one is fixed at its locally best option.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable

import numpy as np


class Assignment:
    def __init__(self) -> None:
        self._costs: dict[Hashable, np.ndarray] = {}
        self._edges: dict[Hashable, dict[Hashable, np.ndarray]] = {}

    def add_choice(self, choice: Hashable, costs: list[float]) -> None:
        self._costs[choice], self._edges[choice] = np.array(costs, float), {}

    def add_pair(self, first: Hashable, second: Hashable, costs: np.ndarray) -> None:
        """`costs[i, j]` is paid if the first takes option i and the second option j."""
        total = self._edges[first].get(second, 0) + costs
        self._edges[first][second], self._edges[second][first] = total, total.T

    def solve(self) -> dict[Hashable, int]:
        """Uses the problem up."""
        removed: list[tuple[Hashable, np.ndarray, dict[Hashable, np.ndarray]]] = []
        pending = deque(self._costs)
        while self._costs:
            is_forced = not pending
            choice = pending.popleft() if pending else max(self._costs, key=lambda choice: len(self._edges[choice]))
            if choice not in self._costs or not (
                is_forced or len(self._edges[choice]) <= 2 or len(self._costs[choice]) == 1
            ):
                continue
            costs, edges = self._costs.pop(choice), self._edges.pop(choice)
            for neighbour in edges:
                del self._edges[neighbour][choice]
            pending += edges
            removed.append((choice, self._eliminate(costs, edges), edges))
        chosen: dict[Hashable, int] = {}
        for choice, costs, edges in reversed(removed):
            chosen[choice] = int(sum((pair[:, chosen[other]] for other, pair in edges.items()), costs).argmin())
        return chosen

    def _eliminate(self, costs: np.ndarray, edges: dict[Hashable, np.ndarray]) -> np.ndarray:
        """Moves a choice's costs over to its neighbours, and gives the costs to decide it by afterwards."""
        if len(edges) == 2:
            (first, left), (second, right) = edges.items()
            self.add_pair(first, second, (costs[:, None, None] + left[:, :, None] + right[:, None, :]).min(0))
            return costs
        if len(edges) > 2:
            outlook = sum(((pair + self._costs[other]).min(1) for other, pair in edges.items()), costs)
            options = np.where(np.arange(len(costs)) == outlook.argmin(), 0, np.inf)
        else:
            options = costs
        for other, pair in edges.items():
            self._costs[other] = self._costs[other] + (options[:, None] + pair).min(0)
        return costs
