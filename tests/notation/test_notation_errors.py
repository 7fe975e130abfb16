import random
import re

import numpy as np
import pytest
from notation_testing import CASES, X, graph_of, noise, unary

from ringlet.errors import RingletError
from ringlet.frontend.notation import parse
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.kernels.length import Signal


def check_refusal(marked, message, action):
    """`marked` is a body with $ where the caret belongs."""
    with pytest.raises(RingletError, match=message) as error:
        action(unary(marked.replace("$", "")))
    heading, line, caret = str(error.value).split("\n")
    assert f"line 2, column {marked.index('$') + 1}:" in heading
    assert line[caret.index("^") :] == marked.partition("$")[2]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("y[i] = x[i] + $* 2", "expected a value"),
        ("y[i] = x[i] $− 2", "not part of the notation"),
        ("y[i] = $z[i]", "unknown name 'z'"),
        ("y[i] = $sqr(x[i])", "did you mean 'sqrt'"),
        ("y[i] = $x[i, i]", "rank 1"),
        ("y[i] = x[i $/ 2]", "an index is an integer"),
        ("y[i] = x[i] $+ i32(i)", "needs one type, not f32 and i32"),
        ("y[i] = x[i] $& 1", "takes integers"),
        ("y[i] = f32(i32(i) $/ 2)", "write //"),
        ("y[i] = f32(u8(i) + $300)", "does not fit in u8"),
        ("y[i] = x[i] $> 0", "is f32, but this is bool"),
        ("y[i] = select($x[i], 1, 0)", "takes bool"),
        ("y[i] = sum($i < N, x[i])", "already has a meaning"),
        ("y[i] = sum(k < $i, x[k])", "cannot depend on an index"),
        ("d[$i] = x[i]", "needs a range"),
        ("$x[i] = 1", "already defined"),
        ("d[i] = $d[i - 1] for i < N", "needs a type"),
    ],
)
def test_mistakes_found_by_parsing(marked, message):
    check_refusal(marked, message, parse)


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("y[i] = x[i $+ 1]", "is 7 at i = 6"),
        ("y[i] = select(x[i] > 0, x[i $- 1], 0)", "is -1 at i = 0"),
        ("y[i] = select(i > 0, x[i $- 2], 0)", "is -1 at i = 1"),
        ("y[i] = select(i > 0 and i < 5, 0, x[i $- 1])", "is -1 at i = 0"),
        ("y[i] = x[i $* i]", "is 9 at i = 3"),
        ("d[i] = 1 for i < 1; y[i] = f32(d[$i])", "has size 1"),
        ("y[i] = $y[i]", "only earlier"),
        ("y[i] = select(i < N - 1, $y[i + 1], 0)", "only earlier"),
        ("$y[i] = x[i] for i < 3", "the ranges cover"),
        ("y[i] = x[i $// (N - 7)]", "divided by zero"),
        ("y[i] = f32(u8(x[i]) + 100 $* i)", "u8 cannot hold"),
        ("y[i] = sum(k < N $- 9, 1)", "would run over -2"),
    ],
)
def test_mistakes_found_by_lowering(marked, message):
    check_refusal(marked, message, lambda text: graph_of(text, X))


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("y[i] = x[i $+ 1]", "may reach T"),
        ("y[i] = x[i] / $N", "total length"),
        ("y[i] = x[$i32(x[i])]", "along the streamed axis"),
    ],
)
def test_mistakes_in_a_stream(marked, message):
    check_refusal(marked, message, lambda text: graph_of(text, Tensor("x", FLOAT32, (Signal().length,))))


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ("a: f32[N], b: f32[N]", [X, noise(3)], r"axis 0 needs 7 \(N = 7\)"),
        ("a: f32[2 * N]", [X], "axis 0 needs 6"),
        ("a: f32[N + 9]", [X], "negative size"),
        ("a: f32[N // 2]", [X], "do not settle 'N'"),
        ("a: f64[N]", [X], r"is given f32\[7\]"),
        ("a: f32[n], n: i64", [X, np.array(7)], "must be a constant"),
        ("a: f32[N], b: f32", [X], "takes 2 argument"),
    ],
)
def test_arguments_that_do_not_match(parameters, arguments, message):
    with pytest.raises(RingletError, match=message):
        graph_of(f"fragment f({parameters}) -> (y: f32) {{ y = 1 }}", *arguments)


EXCESSES = {
    "never defined": "",
    "operations deep": "y[i] = " + "-" * 5000 + "x[i]",
    "characters": "y[i] = " + "(" * 200_000,
    "too large": "y[i] = " + "9" * 5000,
    "terms": "y[i] = let a0 = x[i]" + "".join(f", a{n + 1} = a{n} * a{n}" for n in range(60)) + " in a60",
    "written out": "y[i] = f32(i32(x[i])" + " // 3" * 60 + ")",
}


@pytest.mark.parametrize("message", EXCESSES)
def test_limits(message):
    with pytest.raises(RingletError, match=message):
        graph_of(unary(EXCESSES[message]), X)


def mutation(chance):
    tokens, others = (re.findall(r"[\w.]+|[*/<>=!-]+|\S", unary(chance.choice(list(CASES)))) for _ in "ab")
    others += ["0", "-1", "1e30", "4294967296", "18446744073709551615", "bool", "u64", "true", "lookup", "\0", "é"]
    for _ in range(chance.choice([1, 1, 2])):
        at = chance.randrange(len(tokens))
        alike = [each for each in others if each[0].isalnum() == tokens[at][0].isalnum()]
        tokens[at : at + 1] = chance.choice([[], [chance.choice(others), tokens[at]], *[[chance.choice(alike)]] * 6])
    return " ".join(tokens)


def test_mutated_fragments_lower_or_give_a_located_error():
    chance, lowered = random.Random(0), 0
    for _ in range(2500):
        text = mutation(chance)
        try:
            graph_of(text, X)
            lowered += 1
        except RingletError as error:
            assert re.fullmatch(r"fragment.*, line 1, column \d+: .+\n.*\n *\^", str(error)), text
    assert lowered > 30
