"""Random guarded reads, against Python running the same text one element at a time."""

import random

from notation_testing import X, run, unary
from numpy.testing import assert_allclose

from ringlet.errors import RingletError

ELEMENTS = dict(enumerate(X.tolist()))  # unlike a list, it has no negative indices


def index(chance, names):
    text = f"{chance.choice([1, 1, -1, 2])} * {chance.choice(names)} + {chance.choice(names)} + {chance.randint(-2, 3)}"
    return chance.choice([text, f"({text}) // 3", f"({text}) % 7", f"{chance.choice(names)} - {chance.randint(0, 1)}"])


def condition(chance, names, depth):
    if depth and chance.random() < 0.5:
        left, right = (condition(chance, names, depth - 1) for _ in "ab")
        return chance.choice([f"({left} and {right})", f"({left} or {right})", f"(not {left})"])
    side = chance.choice([index(chance, names)] * 5 + ["x[i]"])
    return f"{side} {chance.choice(['<', '<=', '>', '>=', '==', '!='])} {chance.randint(0, 4)}"


def value(chance, names, depth):
    """The same expression in the notation and in Python."""
    kind = chance.choice(["select", "select", "sum", "max", "add"]) if depth else "read"
    if kind == "read":
        at = index(chance, names)
        return chance.choice([(f"x[{at}]",) * 2, *[(f"select(0 <= {at} < N, x[{at}], 2)", f"x.get({at}, 2)")] * 2])
    if kind in ("sum", "max"):
        name, count = f"k{depth}", chance.randint(1, 3)
        ours, python = value(chance, [*names, name], depth - 1)
        return f"{kind}({name} < {count}, {ours})", f"{kind}({python} for {name} in range({count}))"
    (left, python_left), (right, python_right) = (value(chance, names, depth - 1) for _ in "ab")
    if kind == "add":
        return f"({left} + {right})", f"({python_left} + {python_right})"
    test = condition(chance, names, 2)
    return f"select({test}, {left}, {right})", f"({python_left} if {test} else {python_right})"


def test_what_is_accepted_stays_in_bounds_and_equals_python():
    chance, accepted = random.Random(0), 0
    for _ in range(300):
        ours, python = value(chance, ["i"], chance.randint(1, 3))
        try:
            (result,) = run(unary(f"y[i] = {ours}"), X)
        except RingletError as error:
            assert "this index" in str(error), ours
            continue
        assert_allclose(result, eval(f"[{python} for i in range(7)]", {"x": ELEMENTS}), atol=1e-5, err_msg=ours)
        accepted += 1
    assert 100 < accepted < 290
