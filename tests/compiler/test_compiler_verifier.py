"""The verifier finds malformed graphs, and the evaluator and the printer cover the whole IR."""

from dataclasses import replace

import numpy as np
import pytest

from ringlet.kernels import routines
from ringlet.kernels.builder import Builder, define
from ringlet.kernels.evaluate import evaluate
from ringlet.kernels.expression import BOOL, FLOAT32, INT64, Apply, Routine, Tensor, choose, reduce_over
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Variable
from ringlet.kernels.length import Signal
from ringlet.kernels.printer import graph_text
from ringlet.kernels.verify import MalformedGraphError, verify

X, COUNTS = Tensor("x", FLOAT32, (8,)), Tensor("counts", INT64, (8,))
SIGNAL = Tensor("signal", FLOAT32, (Signal().length,))


def graph_of(shape, element):
    kernel = define("y", shape, element, "the kernel")
    return Graph({"x": X, "counts": COUNTS, "signal": SIGNAL}, {"y": kernel.output}, (kernel,))


@pytest.mark.parametrize(
    ("shape", "element", "problem"),
    [
        ([8], lambda i: X[i + 1], "reads outside axis 0 of 'x'"),
        ([8], lambda i: choose([i - 1], X[i - 2], 0), "reads outside"),
        ([8], lambda i: reduce_over("sum", [3], lambda k: choose([8 - i - k], X[i + k], 0)), "reads outside"),
        (SIGNAL.shape, lambda t: SIGNAL[t + 1], "reads outside axis 0 of 'signal'"),
        ([8], lambda i: X[Variable(8).index], "free variable"),
        ([8], lambda i: Apply("add", (X[i], COUNTS[i]), FLOAT32), r"add\(float32, int64\)"),
        ([8], lambda i: Tensor("ghost", FLOAT32, (8,))[i], "reads 'ghost' before"),
    ],
)
def test_faults_are_found(shape, element, problem):
    with pytest.raises(MalformedGraphError, match=problem):
        verify(graph_of(shape, element))


def test_a_guard_on_several_variables_keeps_a_read_in_bounds():
    graph = graph_of([8], lambda i: reduce_over("sum", [3], lambda k: choose([7 - i - k], X[i + k], 0)))
    verify(graph)
    inputs = {"x": np.ones(8, np.float32), "counts": np.zeros(8, int), "signal": np.zeros(0)}
    assert evaluate(graph, inputs)["y"].tolist() == [3] * 6 + [2, 1]


def test_the_evaluator_refuses_a_read_out_of_bounds():
    graph = replace(graph_of([8], lambda i: X[i + 1]), inputs={"x": X})
    with pytest.raises(IndexError, match="outside 'x'"):
        evaluate(graph, {"x": np.zeros(8, np.float32)})


def test_calls_are_evaluated_and_printed():
    builder, mask = Builder(), Tensor("mask", BOOL, (2, 5))
    results = [(INT64, [5]), (INT64, [])]
    positions, counts = routines.call(builder, Routine("true_positions"), [2], [(mask, 1)], results, [5])
    graph = builder.finish({"mask": mask}, {"positions": positions, "counts": counts})
    verify(graph)
    got = evaluate(graph, {"mask": np.array([[0, 1, 1, 0, 1], [1, 0, 0, 0, 0]], bool)})
    assert got["positions"].tolist() == [[1, 2, 4, 0, 0], [0] * 5]
    assert got["counts"].tolist() == [3, 1]
    assert "= call true_positions(" in graph_text(graph)
