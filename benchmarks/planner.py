"""Times the planner on models of 100,000 operations, and on small ones that are hard.

Usage: python benchmarks/planner.py
"""

import random
import time

from ringlet.model.operation import Operation
from ringlet.plan.planner import plan

COUNT = 100_000


def chain(cost):
    return [([i], [i + 1], cost()) for i in range(COUNT)], [COUNT]


def parallel_alternatives(cost):
    return [([i // 4], [i // 4 + 1], cost()) for i in range(COUNT)], [COUNT // 4]


def detours(cost):
    stages = [(([i], [i + 1]), ([i], [-i - 1]), ([-i - 1], [i + 1])) for i in range(COUNT // 3)]
    return [(*ends, cost()) for stage in stages for ends in stage], [COUNT // 3]


def both_directions(cost):
    return [([i + back], [i + 1 - back], cost()) for i in range(COUNT // 2) for back in (0, 1)], [COUNT // 2]


def tangle(cost):
    pick = random.Random(1).randint
    steps = [([pick(max(0, i // 3 - 20), i // 3) for _ in "ab"], [i // 3 + 1], cost()) for i in range(COUNT)]
    return steps, [COUNT // 3]


def set_cover(_):
    sample = random.Random(1).sample
    return [([0], sample(range(1, 61), 9), 1) for _ in range(48)], range(1, 61)


def main():
    print(f"{'model':24}{'operations':>11}{'chosen':>8}{'cost':>10}{'proven':>8}{'seconds':>9}{'of CPU':>8}")
    for build in (chain, parallel_alternatives, detours, both_directions, tangle, set_cover):
        costs = random.Random(0)
        steps, wanted = build(lambda: costs.randint(1, 9))
        operations = [
            Operation(f"f{number}", tuple(map(str, inputs)), tuple(map(str, outputs)), cost, None)
            for number, (inputs, outputs, cost) in enumerate(steps)
        ]
        del steps
        wall, processor = time.perf_counter(), time.process_time()
        found = plan(operations, ["0"], list(map(str, wanted)))
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        print(
            f"{build.__name__:24}{len(operations):11}{len(found.operations):8}{found.cost:10g}"
            f"{found.is_proven!s:>8}{wall:9.2f}{processor:8.2f}"
        )


if __name__ == "__main__":
    main()
