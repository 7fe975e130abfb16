"""Index arithmetic, lengths and the passes, against plain Python and the NumPy evaluator."""

import itertools
import operator
import sys
from pathlib import Path

import numpy as np
import pytest
from networks import assert_close, noise, reference

from ringlet.compiler.onnx_source import OnnxSource
from ringlet.kernels.builder import Builder
from ringlet.kernels.evaluate import evaluate
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.kernels.index import Variable, simplest_condition
from ringlet.kernels.length import Length, Signal, larger_for_any_length
from ringlet.native import targets
from ringlet.optimise.context import PassContext
from ringlet.optimise.passes import Optimisation
from ringlet.schedule.assignment import Assignment

sys.path.insert(0, str(Path(__file__).parents[1] / "stream"))
from random_signal_networks import RandomNetwork


def random_arithmetic(random, leaves, depth, extra=()):
    """A pair of the same expression, on our objects and on arrays."""
    if not depth:
        return leaves[random.integers(len(leaves))]
    left, number = random_arithmetic(random, leaves, depth - 1, extra), int(random.choice([1, 2, 3, 4, 6, 8, 12]))
    step = random.integers(6 + len(extra))
    if step < 4:
        function = (operator.floordiv, operator.mod, operator.mul, operator.sub)[step]
        return function(left[0], number), function(left[1], number)
    right = random_arithmetic(random, leaves, int(random.integers(depth)), extra)
    ours, theirs = [(operator.add,) * 2, (operator.sub,) * 2, *extra][step - 4]
    return ours(left[0], right[0]), theirs(left[1], right[1])


@pytest.mark.parametrize("seed", range(4))
def test_simplified_indices_keep_their_values_and_bounds(seed):
    random, variables = np.random.default_rng(seed), [Variable(size) for size in (2, 4, 7, 24)]
    grids = dict(zip(variables, np.indices([each.extent for each in variables])))
    for _ in range(400):
        index, expected = random_arithmetic(random, [(each.index, grids[each]) for each in variables], 5)
        assert (index.values(grids) == expected).all()
        assert index.bounds()[0] <= expected.min() and expected.max() <= index.bounds()[1]
        assert ((simplest_condition(index - 2).values(grids) >= 0) == (expected >= 2)).all()
        assert (index.within({variables[3]: (5, 7)}).values(grids) == expected)[..., 5:8].all()


@pytest.mark.parametrize("seed", range(4))
def test_lengths_equal_the_same_arithmetic_on_numbers(seed):
    random, lengths = np.random.default_rng(seed), np.arange(3000)
    for _ in range(100):
        signal = Signal(follows_short_signals=True)
        size, expected = random_arithmetic(random, [(signal.length, lengths)], 4, [(larger_for_any_length, np.maximum)])
        got = size.first(max(3000, len(size.early)))[:3000] if isinstance(size, Length) else np.full(3000, size)
        assert (got == expected)[signal.minimum :].all()
        if isinstance(size, Length) and (start := size.nonnegative_from()) is not None and start < 3000:
            assert (got[start:] >= 0).all() and (start == 0 or got[start - 1] < 0)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("seed", range(1000, 1025))
def test_each_pass_keeps_the_meaning(seed, is_streamed):
    network, signal, builder = RandomNetwork(seed), Signal(), Builder()
    model, inputs = network.model(), {"x": noise(1, network.channels, 150)}
    source = OnnxSource(model.SerializeToString(), "model", None)
    given = {"x": Tensor("x", FLOAT32, (1, network.channels, signal.length if is_streamed else 150))}
    graph, expected = source.lower(builder, given, source.outputs).finish(builder, given), reference(model, inputs)
    count = len(graph.kernels)
    for _, stage in Optimisation(graph, PassContext(targets.native(), hop=1 if is_streamed else None)).stages():
        assert_close(evaluate(stage, inputs, 150), expected, 1e-4)
    assert len(stage.kernels) <= count


@pytest.mark.parametrize("seed", range(10))
def test_layout_choices_on_a_ring_are_the_cheapest(seed):
    random, problem, count = np.random.default_rng(seed), Assignment(), 6
    own, pairs = random.random((count, 3)), random.random((count, 3, 3))
    for choice in range(count):
        problem.add_choice(choice, own[choice].tolist())
    for choice in range(count):
        problem.add_pair(choice, (choice + 1) % count, pairs[choice])

    def cost(chosen):
        return sum(
            own[each, chosen[each]] + pairs[each, chosen[each], chosen[(each + 1) % count]] for each in range(count)
        )

    assert cost(problem.solve()) == pytest.approx(min(map(cost, itertools.product(range(3), repeat=count))))
