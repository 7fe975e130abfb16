"""Branch and bound for the lightest set of steps that reaches the goals.

A *cut* is a set of steps of which every plan has one. Paying for cuts out of their steps' weights, until the steps
that are paid off reach the goals, gives a lower bound and a plan. The search branches on the smallest cut.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ringlet.plan.condense import Condensed, bits


class Search:
    """Sets of steps are bit masks. `work` counts steps looked at, so that a budget means the same on any machine."""

    def __init__(self, problem: Condensed, incumbent: set[int]) -> None:
        self._problem, self.work = problem, 0
        self._producers: dict[int, list[int]] = defaultdict(list)
        for step, made in enumerate(problem.outputs):
            for variable in bits(made):
                self._producers[variable].append(step)
        self._goals = sorted(bits(problem.goals), key=lambda variable: len(self._producers[variable]))
        self._best = [step for step, group in enumerate(problem.members) if not incumbent.isdisjoint(group)]
        self._best_weight = self._weight(self._best)

    @property
    def operations(self) -> set[int]:
        return {number for step in self._best for number in self._problem.members[step]}

    def run(self, budget: float) -> bool:
        """Whether the search came to its end."""
        pending = [(0, 0)]
        while pending and self.work < budget:
            pending += reversed(self._branches(*pending.pop()))
        return not pending

    def _weight(self, steps: Iterable[int]) -> int:
        return sum(map(self._problem.weights.__getitem__, steps))

    def _branches(self, included: int, excluded: int) -> list[tuple[int, int]]:
        unpaid, idle = list(self._problem.weights), list(bits(included))
        bound = self._weight(idle)
        for step in idle:
            unpaid[step] = 0
        self.work += len(unpaid)
        fired: list[tuple[int, int]] = []
        reached = self._advance(0, idle, fired)
        smallest: list[int] = []
        while reached & self._problem.goals != self._problem.goals:
            for goal in self._goals:
                if reached >> goal & 1:
                    continue
                if not (cut := self._cut(goal, reached, unpaid, excluded)):
                    return []
                bound += (payment := min(map(unpaid.__getitem__, cut)))
                if bound >= self._best_weight:
                    return []
                for step in cut:
                    unpaid[step] -= payment
                idle += [step for step in cut if not unpaid[step]]
                reached = self._advance(reached, idle, fired)
                smallest = cut if not smallest or len(cut) < len(smallest) else smallest
        self._consider(fired)
        slack = self._best_weight - bound
        excluded |= sum(1 << step for step, rest in enumerate(unpaid) if rest >= slack)
        branches = []
        for step in sorted(smallest, key=unpaid.__getitem__):
            if not excluded >> step & 1:
                branches.append((included | 1 << step, excluded))
                excluded |= 1 << step
        return branches

    def _advance(self, reached: int, idle: list[int], fired: list[tuple[int, int]]) -> int:
        """Moves the idle steps that can run to `fired`, each with the variables that it is the first to yield."""
        inputs, outputs = self._problem.inputs, self._problem.outputs
        while True:
            self.work += 1 + len(idle)
            if not (ready := [step for step in idle if inputs[step] & reached == inputs[step]]):
                return reached
            for step in ready:
                idle.remove(step)
                fired.append((step, outputs[step] & ~reached))
                reached |= outputs[step]

    def _cut(self, goal: int, reached: int, unpaid: list[int], excluded: int) -> list[int]:
        """The ways into a zone of variables around a goal, widened until no step that is paid off leads into it."""
        inputs = self._problem.inputs
        zone, variables, candidates = 1 << goal, [goal], set()
        for variable in variables:
            self.work += 1 + len(self._producers[variable])
            for step in self._producers[variable]:
                if excluded >> step & 1 or inputs[step] & zone:
                    continue
                if unpaid[step]:
                    candidates.add(step)
                else:
                    variables.append((inputs[step] & ~reached).bit_length() - 1)
                    zone |= 1 << variables[-1]
        return [step for step in sorted(candidates) if not inputs[step] & zone]

    def _consider(self, fired: list[tuple[int, int]]) -> None:
        needed, steps = self._problem.goals, []
        for step, supplied in reversed(fired):
            if supplied & needed:
                steps.append(step)
                needed |= self._problem.inputs[step]
        if (weight := self._weight(steps)) < self._best_weight:
            self._best, self._best_weight = steps, weight
