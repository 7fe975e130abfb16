import itertools
import random

import pytest

from ringlet.errors import NoPlanError, RingletError
from ringlet.model.operation import Operation
from ringlet.plan import choice
from ringlet.plan.planner import plan


def model(*steps):
    """Each step is (inputs, outputs, cost), with names apart by spaces."""
    return [
        Operation(f"f{number}", tuple(inputs.split()), tuple(outputs.split()), cost, None)
        for number, (inputs, outputs, cost) in enumerate(steps)
    ]


def names(found):
    return " ".join(operation.name for operation in found.operations)


def check_runs(found, given, wanted):
    known = set(given)
    for operation in found.operations:
        assert known >= set(operation.inputs)
        known |= set(operation.outputs)
    assert known >= set(wanted)


def exhaustive(operations, given, wanted):
    """The first cheapest subset, counting in binary, which is the rule for ties."""
    best, least = None, float("inf")
    for picks in itertools.product((False, True), repeat=len(operations)):
        subset = list(itertools.compress(operations, reversed(picks)))
        if (cost := sum(operation.cost for operation in subset)) < least:
            known, count = set(given), -1
            while count != len(known):
                count = len(known)
                known.update(name for each in subset if known.issuperset(each.inputs) for name in each.outputs)
            if known.issuperset(wanted):
                best, least = set(subset), cost
    return best, least


def random_model(seed, count, variable_count):
    chance = random.Random(seed)
    variables = [f"v{number}" for number in range(variable_count)]

    def some(counts):
        return " ".join(chance.choices(variables, k=chance.choice(counts)))

    steps = [
        (some([0, 1, 1, 1, 2, 2, 3]), some([1, 1, 1, 2, 3]), chance.choice([0, 1, 1, 2, 3, 5.5])) for _ in range(count)
    ]
    return model(*steps), some([1, 2]).split(), some([1, 2, 4]).split()


def test_plans_equal_exhaustive_search_on_random_cyclic_models():
    solvable = 0
    for seed in range(900):
        operations, given, wanted = random_model(seed, 5 + seed % 6, 4 + seed % 7)
        best, cost = exhaustive(operations, given, wanted)
        if best is None:
            with pytest.raises(NoPlanError):
                plan(operations, given, wanted)
            continue
        found = plan(operations, given, wanted)
        check_runs(found, given, wanted)
        assert (set(found.operations), found.cost, found.is_proven) == (best, cost, True), seed
        solvable += 1
    assert solvable > 400


def test_without_a_budget_plans_still_run_and_claim_no_more_than_is_true(monkeypatch):
    cases = [random_model(seed, 45, 14) for seed in range(150)]
    cases = [(model(*[("", name, 50) for name in wanted]) + rest, given, wanted) for rest, given, wanted in cases]
    exact = [plan(*case) for case in cases]
    monkeypatch.setattr(choice, "_MOST_SEARCHED", 0)
    rough = [plan(*case) for case in cases]
    for (_, given, wanted), best, found in zip(cases, exact, rough):
        check_runs(found, given, wanted)
        assert best.is_proven
        assert found.cost == best.cost if found.is_proven else found.cost >= best.cost
    assert {found.is_proven for found in rough} == {False, True}
    assert sum(found.cost for found in rough) < 1.2 * sum(best.cost for best in exact)


def test_shared_work_counts_once():
    operations = model(("a", "x", 3), ("a", "y", 3), ("a", "m", 4), ("m", "x", 0.5), ("m", "y", 0.5))
    assert names(plan(operations, ["a"], ["x"])) == "f0"
    assert names(plan(operations, ["a"], ["x", "y"])) == "f2 f3 f4"
    assert names(plan(operations, ["a", "m"], ["x"])) == "f3"


def test_decimal_costs_tie_as_written():
    assert names(plan(model(("a", "m", 0.1), ("m", "x", 0.2), ("a", "x", 0.3)), ["a"], ["x"])) == "f0 f1"


def test_single_producers_keep_their_order():
    operations = model(("b", "c", 1), ("a", "b", 1), ("a", "d", 1), ("a", "unused", 1), ("c d", "e", 1))
    assert names(plan(operations, ["a"], ["e"])) == "f1 f0 f2 f4"


def test_long_alternatives_with_few_choices_are_exact():
    ladder = [(f"m{i} m{max(i - 1, 0)}", f"m{i + 1}", 1) for i in range(3000)]
    operations = model(*ladder, ("m0", "x", 2000), ("m0", "y", 2000), ("m3000", "x", 1), ("m3000", "y", 1))
    found = plan(operations, ["m0"], ["x", "y"])
    assert (found.cost, found.is_proven) == (3002, True)


def test_a_long_cycle_of_alternatives_is_proven():
    steps = [(f"v{i + back}", f"v{i + 1 - back}", 1) for i in range(3000) for back in (0, 1)]
    found = plan(model(*steps, ("v0", "v2000", 7)), ["v0"], ["v1500"])
    assert (found.cost, found.is_proven) == (507, True)


def test_a_hard_model_gives_the_same_unproven_plan_each_time(monkeypatch):
    monkeypatch.setattr(choice, "_BUDGET", 0)
    chance, wanted = random.Random(0), [f"v{number}" for number in range(100)]
    operations = model(*[("a", " ".join(chance.sample(wanted, 8)), 1) for _ in range(200)])
    found = plan(operations, ["a"], wanted)
    check_runs(found, ["a"], wanted)
    assert not found.is_proven
    assert found == plan(operations, ["a"], wanted)


def test_errors_say_what_would_supply_a_variable():
    with pytest.raises(NoPlanError) as error:
        plan(model(("a b", "x", 1), ("c", "x", 1)), ["a"], ["x"])
    assert "nothing supplies 'b', 'c'" in str(error.value)
    assert "'f0' would supply 'x', given 'b'\n  'f1' would supply 'x', given 'c'" in str(error.value)
    with pytest.raises(NoPlanError, match="cycle"):
        plan(model(("y", "x", 1), ("x", "y", 1)), [], ["x"])


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf")])
def test_costs_that_cannot_be_compared_are_refused(cost):
    with pytest.raises(RingletError, match="'f1' costs"):
        plan(model(("a", "x", 1), ("a", "x", cost)), ["a"], ["x"])
