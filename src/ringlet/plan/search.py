"""Branch and bound for the lightest set of actions that reaches the goals.

A *cut* is a set of actions of which every plan has one. Paying for cuts out of their actions' weights, until the
actions that are paid off reach the goals, gives a lower bound and a plan. The search branches on the
smallest cut.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ringlet.plan.condense import Condensed, bits


class Search:
    """Sets of actions are bit masks. `work` counts actions looked at, so a budget means the same on any machine."""

    def __init__(self, problem: Condensed, incumbent: set[int]) -> None:
        self._problem, self.work = problem, 0
        self._producers: dict[int, list[int]] = defaultdict(list)
        for action, made in enumerate(problem.outputs):
            for variable in bits(made):
                self._producers[variable].append(action)
        self._goals = sorted(bits(problem.goals), key=lambda variable: len(self._producers[variable]))
        self._best = [action for action, group in enumerate(problem.members) if not incumbent.isdisjoint(group)]
        self._best_weight = self._weight(self._best)

    @property
    def operations(self) -> set[int]:
        return {number for action in self._best for number in self._problem.members[action]}

    def run(self, budget: float) -> bool:
        """Whether the search came to its end."""
        pending = [(0, 0)]
        while pending and self.work < budget:
            pending += reversed(self._branches(*pending.pop()))
        return not pending

    def _weight(self, actions: Iterable[int]) -> int:
        return sum(map(self._problem.weights.__getitem__, actions))

    def _branches(self, included: int, excluded: int) -> list[tuple[int, int]]:
        unpaid, idle = list(self._problem.weights), list(bits(included))
        bound = self._weight(idle)
        for action in idle:
            unpaid[action] = 0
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
                for action in cut:
                    unpaid[action] -= payment
                idle += [action for action in cut if not unpaid[action]]
                reached = self._advance(reached, idle, fired)
                smallest = cut if not smallest or len(cut) < len(smallest) else smallest
        self._consider(fired)
        slack = self._best_weight - bound
        excluded |= sum(1 << action for action, rest in enumerate(unpaid) if rest >= slack)
        branches = []
        for action in sorted(smallest, key=unpaid.__getitem__):
            if not excluded >> action & 1:
                branches.append((included | 1 << action, excluded))
                excluded |= 1 << action
        return branches

    def _advance(self, reached: int, idle: list[int], fired: list[tuple[int, int]]) -> int:
        """Moves the idle actions that can run to `fired`, each with the variables that it is the first to yield."""
        inputs, outputs = self._problem.inputs, self._problem.outputs
        while True:
            self.work += 1 + len(idle)
            if not (ready := [action for action in idle if inputs[action] & reached == inputs[action]]):
                return reached
            for action in ready:
                idle.remove(action)
                fired.append((action, outputs[action] & ~reached))
                reached |= outputs[action]

    def _cut(self, goal: int, reached: int, unpaid: list[int], excluded: int) -> list[int]:
        """The ways into a zone of variables around a goal, widened until no action that is paid off leads into it."""
        inputs = self._problem.inputs
        zone, variables, candidates = 1 << goal, [goal], set()
        for variable in variables:
            self.work += 1 + len(self._producers[variable])
            for action in self._producers[variable]:
                if excluded >> action & 1 or inputs[action] & zone:
                    continue
                if unpaid[action]:
                    candidates.add(action)
                else:
                    variables.append((inputs[action] & ~reached).bit_length() - 1)
                    zone |= 1 << variables[-1]
        return [action for action in sorted(candidates) if not inputs[action] & zone]

    def _consider(self, fired: list[tuple[int, int]]) -> None:
        needed, actions = self._problem.goals, []
        for action, supplied in reversed(fired):
            if supplied & needed:
                actions.append(action)
                needed |= self._problem.inputs[action]
        if (weight := self._weight(actions)) < self._best_weight:
            self._best, self._best_weight = actions, weight
