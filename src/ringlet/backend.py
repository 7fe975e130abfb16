"""Ringlet behind the `onnx` package's backend interface, which its conformance tests drive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ringlet.api import program
from ringlet.errors import RingletError


class PreparedModel(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self.program = program.compile(model, **options)
        fixed = {tensor.name for tensor in model.graph.initializer}.union(options.get("constants") or ())
        self._inputs = options.get("inputs") or [value.name for value in model.graph.input if value.name not in fixed]
        self._outputs = options.get("outputs") or [value.name for value in model.graph.output]
        self._results = base.namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Inputs go by name or in the model's order. The result can be indexed either way."""
        results = self.program.run(_named(self._inputs, inputs))
        return self._results(*(results[name] for name in self._outputs))


def _named(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise RingletError(f"the model takes {len(names)} inputs ({', '.join(names)}), and {len(values)} were given")
    return dict(zip(names, values))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        """The options are those of `ringlet.compile`."""
        if not cls.supports_device(device):
            raise RingletError(f"the backend's device must be 'CPU', not {device!r}; name accelerators in `devices`")
        # ONNX's test runner passes a case's tolerances along with the options.
        return PreparedModel(model, **{name: each for name, each in options.items() if name not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        """Runs one node, at `opset_version` or else the newest."""
        helper, version = onnx.helper, options.pop("opset_version", onnx.defs.onnx_opset_version())
        given = _named([name for name in node.input if name], inputs)
        arrays = {name: np.asarray(value) for name, value in given.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        wanted = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = helper.make_graph([node], node.op_type, declared, wanted)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])
        return cls.prepare(model, device, **options).run(arrays)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
