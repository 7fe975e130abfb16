"""What a model must give: by ONNX Runtime, by the evaluator of the `onnx` package, or by one `run`."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ringlet.api.functions import CompiledFunction
from ringlet.api.job import Job
from ringlet.api.origins import ModelOrigin
from ringlet.compiler.interface import Interface
from ringlet.compiler.onnx_source import OnnxSource
from ringlet.errors import NoPlanError, RingletError
from ringlet.tools.signals import Arrays, cut

ENGINES = {"onnxruntime": "ONNX Runtime", "onnx": "onnx.reference", "run": "`run`"}


class ReferenceFailedError(RingletError):
    """The reference cannot load the model, or cannot run it on these inputs."""


def default_engine() -> str:
    return "onnxruntime" if importlib.util.find_spec("onnxruntime") else "onnx"


class Reference:
    """`settings` are those of a stream's report, or None for one call. The engine "run" is for computational models."""

    def __init__(
        self, engine: str, interface: Interface, outputs: Sequence[str], settings: Mapping[str, Any] | None
    ) -> None:
        self._engine, self._interface, self._outputs, self._settings = engine, interface, list(outputs), settings
        self._states: Mapping[str, str] = settings["states"] if settings else {}
        self._wanted = list(dict.fromkeys([*outputs, *self._states.values()]))
        self._constants = {name: np.asarray(tensor.value) for name, tensor in interface.constants.items()}
        with self._reporting():
            if engine == "run":
                self._given, self._run = interface.inputs, _unstreamed(interface)
            else:
                model = self._extract()
                self._given = [value.name for value in model.graph.input]
                self._run = _onnxruntime(model) if engine == "onnxruntime" else _evaluator(model)

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        feeds = {name: self._zeros(name) for name in self._states} | dict(arrays) | self._constants
        if self._settings and self._settings["window"]:
            return self._per_call(feeds, self._settings)
        results = self._call(feeds)
        return {name: results[name] for name in self._outputs}

    def _zeros(self, name: str) -> np.ndarray:
        shape = [1 if isinstance(size, str) else size for size in self._interface.ranked_shape(name)]
        return np.zeros(shape, self._interface.source.declaration(name).dtype)

    def _call(self, feeds: Arrays) -> Arrays:
        with self._reporting(), np.errstate(all="ignore"):
            values = self._run(self._wanted, {name: np.asarray(feeds[name], order="C") for name in self._given})
        return dict(zip(self._wanted, map(np.asarray, values)))

    def _per_call(self, feeds: Arrays, settings: Mapping[str, Any]) -> Arrays:
        time, hops, windows = settings["time"], settings["hop"], settings["window"]
        steps = max(-(-feeds[name].shape[axis] // hops[name]) for name, axis in time.items())
        padded, calls = {}, []
        for name, axis in time.items():
            widths = [(0, 0)] * feeds[name].ndim
            widths[axis] = (windows[name] - hops[name], steps * hops[name] - feeds[name].shape[axis])
            padded[name] = np.pad(feeds[name], widths)
        for step in range(steps):
            for name, axis in time.items():
                feeds[name] = cut(padded[name], axis, step * hops[name], step * hops[name] + windows[name])
            results = self._call(feeds)
            calls.append({name: results[name] for name in self._outputs})
            for name, update in self._states.items():  # an update that has grown keeps its tail
                feeds[name] = results[update][tuple(slice(-size, None) for size in feeds[name].shape)]
        with self._reporting():
            return {name: np.stack([call[name] for call in calls]) for name in self._outputs}

    def _extract(self) -> onnx.ModelProto:
        """The planned nodes alone, without the file's shape annotations, which are often stale."""
        interface, file = self._interface, self._interface.source
        assert isinstance(file, OnnxSource)
        try:
            operations = interface.plan(self._wanted).operations
        except NoPlanError as refusal:
            raise RingletError(f"{refusal}, or give it with --constant") from None
        read = {*self._wanted, *(name for operation in operations for name in operation.inputs)}
        given = [name for name in (*interface.offered, *self._constants) if name in read]
        inputs = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(file.declaration(name).dtype), None
            )
            for name in given
        ]
        weights = [tensor for name, tensor in file.initializers.items() if name in read and name not in given]
        outputs = [onnx.ValueInfoProto(name=name) for name in self._wanted]
        graph = onnx.helper.make_graph([each.code for each in operations], "reference", inputs, outputs, weights)
        model = onnx.helper.make_model(
            graph,
            opset_imports=file.proto.opset_import,
            functions=file.proto.functions,
            ir_version=min(max(file.proto.ir_version, 4), 10),  # from 4 on, weights need not be inputs
        )
        onnx.load_external_data_for_model(model, str(file.folder))
        return model

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except RingletError:
            raise
        except Exception as failure:  # the engines' errors share no other base
            cause = " ".join(str(failure).split())[:400]
            raise ReferenceFailedError(
                f"{ENGINES[self._engine]} cannot run {self._interface.source.label} "
                f"({cause}); give inputs that the model accepts, or try another --reference"
            ) from None


def _unstreamed(interface: Interface) -> Callable[..., Any]:
    """Compiled apart from the stream, which would otherwise answer `run` itself."""
    options = replace(interface.options, time=None, hop=None, window=None, mode=None)
    function = CompiledFunction(Job(ModelOrigin(interface.source.operations), options))

    def run(wanted: Sequence[str], feeds: Arrays) -> list[np.ndarray]:
        try:
            results = function.run(feeds)
        except RingletError as refusal:
            raise ReferenceFailedError(f"the stream cannot be compared with one `run`: {refusal}") from None
        return [results[name] for name in wanted]

    return run


def _onnxruntime(model: onnx.ModelProto) -> Callable[..., Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")  # else its 8-bit products may saturate
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run


def _evaluator(model: onnx.ModelProto) -> Callable[..., Any]:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model).run
