"""Chooses between alternatives: exactly where that is affordable, and by estimates elsewhere."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ringlet.model.operation import Operation
from ringlet.plan.condense import condense
from ringlet.plan.estimate import Estimate
from ringlet.plan.problem import Part, Problem
from ringlet.plan.search import Search

ALWAYS_EXACT = 48  # competing operations in all
_MOST_SEARCHED = 1000  # competing operations in one part
_BUDGET = 3_000_000  # of `Search.work`, less what a large model takes anyway
_LEAST_BUDGET = 200_000
_WORK_PER_OPERATION = 40


def choose_operations(
    operations: Sequence[Operation], known: set[str], wanted: Sequence[str]
) -> tuple[list[Operation], bool]:
    """The operations of a plan, in the given order, and whether none is cheaper. All operations must be able to run."""
    problem = Problem(operations, known, wanted)
    parts = problem.parts()
    estimate = Estimate(problem, parts, "sum")
    chosen, tangled = set(problem.forced), []
    for part in parts:
        if _is_tree(problem, part):
            chosen |= estimate.choose(part)
        else:
            tangled.append(part)
    tangled.sort(key=lambda part: len(part.operations))
    rivals = [problem.competing(part) for part in tangled]
    budget: float = max(_LEAST_BUDGET, _BUDGET - _WORK_PER_OPERATION * len(operations))
    budget = math.inf if sum(map(len, rivals)) <= ALWAYS_EXACT else budget
    unfinished = []
    for part, competing in zip(tangled, rivals):
        found, is_best = estimate.choose(part), False
        if budget > 0 and len(competing) <= _MOST_SEARCHED:
            search = Search(condense(problem, part, competing), found)
            is_best, found = search.run(budget), search.operations
            budget -= search.work + _WORK_PER_OPERATION * len(part.operations)
        if is_best:
            chosen |= found
        else:
            unfinished.append((part, found))
    rest, is_proven = _reconsidered(problem, unfinished) if unfinished else ([], True)
    return [operations[number] for number in sorted(chosen.union(*rest))], is_proven


def _is_tree(problem: Problem, part: Part) -> bool:
    """Whether nothing in it can be shared, so that the sum of prices is exact."""
    return (
        len(part.goals) == 1
        and all(len(problem.readers[variable]) == (variable not in problem.goals) for variable in part.variables)
        and all(len(problem.outputs[number]) == 1 for number in part.operations)
    )


def _reconsidered(problem: Problem, unfinished: list[tuple[Part, set[int]]]) -> tuple[list[set[int]], bool]:
    """The plans, or cheaper ones by other estimates, and whether a quick bound proves them all."""
    floor = Estimate(problem, (part for part, _ in unfinished), "dearest")
    plans, doubtful = [], []
    for part, found in unfinished:
        if problem.cost(found) > max(map(floor.prices.__getitem__, part.goals)):
            doubtful.append((part, found))
        else:
            plans.append(found)
    shared = Estimate(problem, (part for part, _ in doubtful), "share")
    plans += [min(found, shared.choose(part), floor.choose(part), key=problem.cost) for part, found in doubtful]
    return plans, not doubtful
