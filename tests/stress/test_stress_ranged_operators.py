"""The node tests of the `onnx` package with ranges in place of their sizes, and junk in the room that is left."""

import collections
import warnings

import numpy as np
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_operators.test_operators_conformance import DISPUTED, arrays, in_scope

import ringlet
from ringlet.api.program import unbuilt
from ringlet.kernels.evaluate import evaluate

SPARE = 3
LARGEST_INPUT = 2000


def is_setting(array):
    return array.ndim == 0 or (array.dtype.kind != "f" and array.ndim == 1)


def verdict(case, inputs, expected, ranged):
    """`ranged` tells from an input's number and an axis whether that axis gets a range."""
    names = [value.name for value in case.model.graph.input]
    constants = {name: array for name, array in zip(names, inputs) if name != names[0] and is_setting(array)}
    given = {name: array for name, array in zip(names, inputs) if name not in constants}
    shapes = {
        name: [
            range(1, size + SPARE + 1) if size and ranged(number, axis) else size
            for axis, size in enumerate(each.shape)
        ]
        for number, (name, each) in enumerate(given.items())
    }
    try:
        job = unbuilt(case.model, shapes=shapes, constants=constants).implementation.job
        results = evaluate(job.plain_entry("main", job.interface.required_shapes(), {}).graph, given)
    except ringlet.RingletError:
        return "refused"

    def agrees(got, wanted):
        slack = case.atol + 2 * float(np.finfo(wanted.dtype).eps) if wanted.dtype.kind == "f" else 0
        is_close = got.shape == wanted.shape and np.allclose(
            got, wanted, case.rtol * bool(slack), slack, equal_nan=True
        )
        return is_close

    return "passed" if all(map(agrees, results.values(), expected)) else "wrong"


def trials(case):
    inputs, expected = map(arrays, case.data_sets[0])
    if not inputs or max(array.size for array in inputs) > LARGEST_INPUT:
        return
    yield verdict(case, inputs, expected, lambda number, axis: True)
    for last in range(max(inputs[0].ndim - 2, 0), inputs[0].ndim):
        yield verdict(case, inputs, expected, lambda number, axis, last=last: (number, axis) == (0, last))


@pytest.mark.slow
def test_node_tests_with_ranges_pass_or_are_refused():
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if in_scope(case) and "expanded" not in case.name]
        names = collections.defaultdict(list)
        for case in cases:
            for outcome in trials(case):
                names[outcome].append(case.name)
    assert set(names["wrong"]) <= {DISPUTED}
    assert len(names["passed"]) > 3 * len(names["refused"])
