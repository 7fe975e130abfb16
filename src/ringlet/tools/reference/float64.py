"""Evaluates an ONNX model node by node in float64.

Only what depends on the values of the inputs is widened. Weights, and arithmetic on shapes, keep the types that the
file gives them, since `ceil(10 * 0.1)` is another length in float64.

With a seed, every inexact result is disturbed a little and rounded to float32. How far that moves an output shows how
much of its error rounding can explain: a lot where large terms cancel, and nothing in silence.
"""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from ringlet.tools.reference import engines
from ringlet.tools.reference.expectation import Arrays
from ringlet.tools.reference.float64_operators import OPERATORS
from ringlet.tools.reference.onnx_file import names_read

DISTURBANCE = 2.0**-16  # relative; what float32 loses in a sum of many thousand terms
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_SHAPE_READERS = {"Shape", "Size"}
# Their terms may cancel, so their errors go by their operands and not by their results.
_SUMS = {
    *("Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "RNN", "GRU", "LSTM", "Attention", "DFT", "STFT"),
    *("AveragePool", "GlobalAveragePool", "ReduceSum", "ReduceMean", "CumSum", "Sum", "Mean", "Col2Im", "LogSoftmax"),
    *("BatchNormalization", "InstanceNormalization", "GroupNormalization", "LayerNormalization", "Resize"),
    *("Scaler", "LinearRegressor", "LinearClassifier", "SVMRegressor", "SVMClassifier"),
}
# onnx.reference takes these element by element, or not as the standard does. ONNX Runtime has them in float32 only.
_SLOW_IN_NUMPY = {"AveragePool", "MaxPool", "LpPool", "Resize", "Upsample", "GridSample", "RoiAlign", "Col2Im"}


@dataclass(frozen=True)
class _Value:
    array: Any  # a list for a sequence, and None for an optional that is empty
    is_data: bool


_Scope = MutableMapping[str, _Value]


class Float64Evaluator:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = onnx.inliner.inline_local_functions(model) if model.functions else model
        self._opsets = {entry.domain.removesuffix("ai.onnx"): entry.version for entry in self._model.opset_import}
        self._graph = _Graph(self._model.graph)
        self._has_onnxruntime = engines.default_engine() == "onnxruntime"

    def runner(self, seed: int | None) -> engines.Run:
        random = None if seed is None else np.random.default_rng(seed)

        def run(wanted: Sequence[str] | None, feeds: Arrays) -> list[Any]:
            scope = self._graph.weights | {name: _Value(_widened(array), True) for name, array in feeds.items()}
            with np.errstate(all="ignore"):
                self._run(self._graph, scope, random)
            return [scope[name].array for name in wanted or self._graph.outputs]

        return run

    def _run(self, graph: _Graph, scope: _Scope, random: np.random.Generator | None) -> None:
        for node in graph.nodes:
            is_data = node.kind not in _SHAPE_READERS and any(scope[name].is_data for name in node.reads)
            operands = [scope[name] if name else _Value(None, False) for name in node.proto.input]
            if node.kind in _CONTROL_FLOW:

                def call(attribute: str, arguments: Sequence[Any]) -> list[Any]:
                    body = node.attributes[attribute]
                    values = {name: _Value(array, is_data) for name, array in zip(body.inputs, arguments)}
                    inner = ChainMap(body.weights | values, scope)
                    self._run(body, inner, random)
                    return [inner[name].array for name in body.outputs]

                results = _CONTROL_FLOW[node.kind](node.attributes, [value.array for value in operands], call)
            elif is_data:
                results = self._on_data(node, operands, random)
            else:
                results = list(self._evaluate(node, [value.array for value in operands]))
            scope.update((name, _Value(array, is_data)) for name, array in zip(node.proto.output, results))

    def _on_data(self, node: _Node, operands: Sequence[_Value], random: np.random.Generator | None) -> list[Any]:
        arrays = [_widened(value.array) for value in operands]
        if random is not None and node.kind in _SUMS:
            arrays = [_disturbed(array, random) if value.is_data else array for array, value in zip(arrays, operands)]
        results = [_widened(array) for array in self._evaluate(node, arrays)]
        return results if random is None else [_rounded(array, random) for array in results]

    def _evaluate(self, node: _Node, arrays: Sequence[Any]) -> Sequence[Any]:
        if node.kind in OPERATORS and (own := OPERATORS[node.kind](node.attributes, self._opsets.get("", 0), *arrays)):
            return own
        if node.kind == "Constant" and "value" in node.attributes:
            return [node.attributes["value"]]
        is_for_numpy = node.kind not in _SLOW_IN_NUMPY and node.proto.domain in ("", "ai.onnx")
        engine = "onnx" if is_for_numpy or not self._has_onnxruntime else "onnxruntime"
        feeds = {name: array for name, array in zip(node.proto.input, arrays) if name}
        if engine == "onnxruntime":
            feeds = {name: np.asarray(_narrowed(array), order="C") for name, array in feeds.items()}
        if node.run is None:
            node.run = engines.load(engine, self._alone(node.proto, feeds))
        results = iter(node.run(None, feeds))
        return [next(results) if name else None for name in node.proto.output]

    def _alone(self, node: onnx.NodeProto, feeds: dict[str, Any]) -> onnx.ModelProto:
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), None)
            if hasattr(array, "dtype")
            else onnx.ValueInfoProto(name=name)
            for name, array in feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = onnx.helper.make_graph([node], "node", inputs, outputs)
        graph.node[0].domain = node.domain.removesuffix("ai.onnx")
        opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


class _Node:
    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto, self.kind, self.reads = proto, proto.op_type, list(names_read(proto))
        self.attributes = {field.name: _decoded(onnx.helper.get_attribute_value(field)) for field in proto.attribute}
        self.run: engines.Run | None = None  # of this node alone, loaded when its types are known


class _Graph:
    def __init__(self, proto: onnx.GraphProto) -> None:
        self.nodes = [_Node(node) for node in proto.node]
        self.inputs, self.outputs = [value.name for value in proto.input], [value.name for value in proto.output]
        self.weights = {tensor.name: _Value(_decoded(tensor), False) for tensor in proto.initializer}


def _decoded(value: Any) -> Any:
    if isinstance(value, onnx.GraphProto):
        return _Graph(value)
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _is_float(array: Any) -> bool:
    return hasattr(array, "dtype") and array.dtype.kind == "f"


def _widened(array: Any) -> Any:
    if isinstance(array, list):
        return [_widened(item) for item in array]
    return np.asarray(array, np.float64) if _is_float(array) else array


def _narrowed(array: Any) -> Any:
    return np.asarray(array, np.float32) if _is_float(array) else array


def _disturbed(array: Any, random: np.random.Generator) -> Any:
    if not _is_float(array):
        return array
    return np.asarray(array * random.uniform(1 - DISTURBANCE, 1 + DISTURBANCE, array.shape))


def _rounded(array: Any, random: np.random.Generator) -> Any:
    """What float32 holds exactly stays as it is, so that moving a value does not change it."""
    if not _is_float(array) or (is_exact := _narrowed(array) == array).all():
        return array
    rounded = _narrowed(_disturbed(array, random))
    return np.where(is_exact, array, np.where(np.abs(rounded) < _SMALLEST_NORMAL, 0, rounded))


_Call = Callable[[str, Sequence[Any]], list[Any]]  # runs the graph in the named attribute


def _if(_: dict[str, Any], operands: list[Any], call: _Call) -> list[Any]:
    return call("then_branch" if operands[0].item() else "else_branch", [])


def _loop(attributes: dict[str, Any], operands: list[Any], call: _Call) -> list[Any]:
    trips, condition, *carried = operands
    goes_on = np.array(True) if condition is None else condition
    entries = []
    for iteration in itertools.count() if trips is None else range(trips.item()):
        if not goes_on.item():
            break
        goes_on, *results = call("body", [np.array(iteration, np.int64), goes_on, *carried])
        carried, entry = results[: len(carried)], results[len(carried) :]
        entries.append(entry)
    return [*carried, *map(np.stack, zip(*entries))]


def _scan(attributes: dict[str, Any], operands: list[Any], call: _Call) -> list[Any]:
    def layouts(side: str) -> Any:
        return zip(*(attributes.get(f"scan_{side}_{name}", itertools.repeat(0)) for name in ("axes", "directions")))

    count = len(operands) - attributes["num_scan_inputs"]
    carried, entries = operands[:count], []
    scanned = [
        np.moveaxis(array, axis, 0)[:: -1 if is_backward else 1]
        for array, (axis, is_backward) in zip(operands[count:], layouts("input"))
    ]
    for frames in zip(*scanned):
        results = call("body", [*carried, *map(np.asarray, frames)])
        carried = results[:count]
        entries.append(results[count:])
    stacked = [
        np.stack(frames[:: -1 if is_backward else 1], axis)
        for frames, (axis, is_backward) in zip(zip(*entries), layouts("output"))
    ]
    return [*carried, *stacked]


_CONTROL_FLOW = {"If": _if, "Loop": _loop, "Scan": _scan}
