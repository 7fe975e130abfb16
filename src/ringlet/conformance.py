"""The suite that every device plugin must pass: `python -m ringlet.conformance DEVICE`, or `check` from a test.

Each case runs on the device alone and shared with the CPU, and must give what the `onnx` package's evaluator gives.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.reference

import ringlet
from ringlet.devices import plugin
from ringlet.errors import RingletError

__all__ = ["CASES", "check"]

_TOLERANCE = 2e-4


@dataclass(frozen=True)
class Case:
    """A graph in ONNX's text form. Inputs whose names start with `w` become random weights."""

    graph: str
    options: dict[str, Any] = field(default_factory=dict)  # with `time`, the case is streamed

    def model(self) -> onnx.ModelProto:
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> case {self.graph}')
        for value in [each for each in model.graph.input if each.name.startswith("w")]:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(_random(value, 0) * np.float32(0.3), value.name)
            )
            model.graph.input.remove(value)
        return model


_STREAMED = {"stream": {"time": {"x": 2}, "hop": 4}, "stream with a recurrence": {"time": {"x": 0}, "hop": 2}}
_GRAPHS = {
    "elementwise": """(float[5, 37] x, float[37] y) => (float z) {
        a = Mul(x, y)  b = Tanh(a)  c = Sigmoid(x)  d = Sub(b, c)  e = Exp(d)  f = Relu(x)  g = Div(f, e)
        z = Add(g, y) }""",
    "same shapes": "(float[6, 9] x, float[6, 9] y) => (float z) { a = Mul(x, y)  z = Add(a, x) }",
    "matmul": """(float[2, 133, 50] x, float[2, 21, 7] y, float[50, 21] w, float[21] wb) => (float z) {
        a = MatMul(x, w)  b = Add(a, wb)  c = Relu(b)  z = MatMul(c, y) }""",
    "convolution": """(float[1, 3, 45, 47] x, float[8, 3, 3, 3] w, float[8] wb, float[8, 1, 3, 3] wd,
        float[8, 2, 3, 3] wt) => (float z) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w, wb)  b = Relu(a)
        c = Conv<group = 8, pads = [1, 1, 1, 1]>(b, wd)  d = MaxPool<kernel_shape = [2, 2], strides = [4, 4]>(c)
        z = ConvTranspose<strides = [2, 2]>(d, wt) }""",
    "reductions": """(float[3, 3000] x, float[3000, 9] w) => (float total, float shares, int64 best, float mixed) {
        one = Constant<value_ints = [1]>()  total = ReduceMean(x, one)  shares = Softmax(x)
        best = ArgMax<axis = 1>(x)  mixed = MatMul(x, w) }""",
    "recurrence": """(float[9, 2, 5] x, float[1, 24, 5] w, float[1, 24, 6] wr, float[1, 48] wb) => (float y) {
        y = LSTM<hidden_size = 6>(x, w, wr, wb) }""",
    "indices": """(float[10, 4] x, int64[6] rows) => (float y, int64 z) {
        a = Gather(x, rows)  b = Abs(a)  y = Sqrt(b)  three = Constant<value = int64 {3}>()  z = Mod(rows, three) }""",
    "stream": """(float[1, 4, T] x, float[6, 4, 3] w, float[6] wb, float[4, 6, 3] wl) => (float y) {
        pads = Constant<value_ints = [0, 0, 2, 0, 0, 1]>()  a = Pad<mode = "reflect">(x, pads)  b = Conv(a, w, wb)
        c = Tanh(b)  y = Conv<dilations = [7], pads = [10, 4]>(c, wl) }""",
    "stream with a recurrence": """(float[T, 1, 5] x, float[1, 18, 5] w, float[1, 18, 6] wr, float[1, 36] wb)
        => (float y) { y = GRU<hidden_size = 6, linear_before_reset = 1>(x, w, wr, wb) }""",
}
CASES = {name: Case(graph, _STREAMED.get(name, {})) for name, graph in _GRAPHS.items()}


def _random(value: onnx.ValueInfoProto, seed: int) -> np.ndarray:
    random, tensor = np.random.default_rng([seed, *value.name.encode()]), value.type.tensor_type
    shape = [size.dim_value or 41 for size in tensor.shape.dim]
    return (
        random.integers(-10, 10, shape)
        if tensor.elem_type == onnx.TensorProto.INT64
        else random.standard_normal(shape, np.float32)
    )


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


def _compare(model: onnx.ModelProto, inputs: dict[str, np.ndarray], got: dict[str, np.ndarray]) -> None:
    expected: Any = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    for value, wanted in zip(model.graph.output, expected):
        tolerance = _TOLERANCE * np.abs(wanted).max()
        np.testing.assert_allclose(got[value.name], wanted, rtol=0, atol=tolerance, err_msg=value.name, strict=True)


def _streamed(program: ringlet.Program, signal: np.ndarray, axis: int, cut: int) -> np.ndarray:
    """The second part goes through another stream, restored from the first."""
    first, second = np.split(signal, [cut], axis)
    with program.stream() as stream, program.stream() as heir:
        stream.push({"x": second})
        stream.reset()
        pieces = [stream.push({"x": first})]
        heir.restore(stream.save())
        pieces += [heir.push({"x": second}), heir.flush()]
    return np.concatenate([piece["y"] for piece in pieces], axis)


def _exercise(case: Case, model: onnx.ModelProto, program: ringlet.Program, seed: int) -> None:
    inputs = {value.name: _random(value, seed) for value in model.graph.input}
    if case.options:
        results = [_streamed(program, inputs["x"], case.options["time"]["x"], cut) for cut in (1, 23)]
        _require(np.array_equal(results[0], results[1]), "the way in which the signal is cut changes the result")
    _compare(model, inputs, {"y": results[0]} if case.options else program.run(inputs))
    if "rows" in inputs:
        try:
            program.run(inputs | {"rows": inputs["rows"] + 1000})
        except RingletError:
            return
        _require(False, "an index out of range did not fail the run")


def check(device: str, name: str) -> int:
    """Raises if the device fails a case. Gives the number of tasks that the device took, which may be none."""
    case = CASES[name]
    model, taken = case.model(), 0
    for devices in ([device], ["cpu", device]):
        with tempfile.TemporaryDirectory() as folder:
            ringlet.compile(model, devices=devices, **case.options).save(Path(folder) / "case.ringlet")
            program = ringlet.load(Path(folder) / "case.ringlet")
        _exercise(case, model, program, seed=1)
        with ThreadPoolExecutor(2) as threads:  # contexts are made in one thread and used in another
            list(threads.map(lambda seed: _exercise(case, model, program, seed), range(2, 5)))
        function = program.implementation
        binary, signature = function.streaming() if function.is_streamed else function.plain({})
        report = binary.report_of(signature)
        taken = sum(device in task["places"] for task in report["tasks"])
    return taken


def main(arguments: Sequence[str]) -> int:
    command = "python -m ringlet.conformance"
    parser = argparse.ArgumentParser(command, description="Test a device plugin.", epilog=f"Example: {command} opencl")
    parser.add_argument("device", choices=["cpu", *plugin.installed()])
    device, failures = parser.parse_args(arguments).device, 0
    for name in CASES:
        try:
            print(f"{name}: passed, with {check(device, name)} tasks on the device")
        except (RingletError, AssertionError) as failure:
            failures += 1
            print(f"{name}: FAILED: {failure}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
