"""Prices every variable by its cheapest producer, which gives plans and bounds in about linear time."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from typing import Literal

from ringlet.plan.problem import Part, Problem

_FINENESS = 1 << 20  # so that shares of a whole cost stay whole


class Estimate:
    """An operation's price is its cost and something for its inputs.

    "sum" takes all their prices, which is exact where nothing is shared. "share" divides each among its readers.
    "dearest" takes the highest, so no plan for a variable costs less than its price.
    """

    def __init__(self, problem: Problem, parts: Iterable[Part], rule: Literal["sum", "share", "dearest"]) -> None:
        self._inputs = inputs = problem.inputs
        self.prices: dict[int, int] = {}
        self._suppliers: dict[int, int] = {}
        costs = [cost * _FINENESS for cost in problem.costs] if rule == "share" else problem.costs
        ceiling = sum(costs) << 64  # sums double with every layer that shares its inputs
        waiting, paid = list(map(len, inputs)), [0] * len(inputs)
        latest = list(range(len(inputs)))  # the last-added operation that each one needs, to break ties
        for part in parts:
            ready = [(costs[number], number, number) for number in part.operations if not waiting[number]]
            heapq.heapify(ready)
            while ready:
                price, last, number = heapq.heappop(ready)
                for variable in problem.outputs[number]:
                    if variable in self.prices:
                        continue
                    self.prices[variable], self._suppliers[variable] = price, number
                    readers = problem.readers[variable]
                    charge = price // len(readers) if rule == "share" and readers else min(price, ceiling)
                    for reader in readers:
                        paid[reader] = charge if rule == "dearest" else paid[reader] + charge
                        if last > latest[reader]:
                            latest[reader] = last
                        waiting[reader] -= 1
                        if not waiting[reader]:
                            heapq.heappush(ready, (costs[reader] + paid[reader], latest[reader], reader))

    def choose(self, part: Part) -> set[int]:
        chosen, pending = set(), list(part.goals)
        while pending:
            if (number := self._suppliers[pending.pop()]) not in chosen:
                chosen.add(number)
                pending += self._inputs[number]
        return chosen
