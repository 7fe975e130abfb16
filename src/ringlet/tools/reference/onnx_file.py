"""An ONNX file as the `onnx` package reads it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ringlet.errors import RingletError

OpenShape = tuple[int | None, ...]


class OnnxModel:
    def __init__(self, proto: onnx.ModelProto, label: str, folder: Path) -> None:
        self.proto, self.label, self._folder = proto, label, folder
        self.weights = {tensor.name: tensor for tensor in proto.graph.initializer}
        self.inputs = [value.name for value in proto.graph.input if value.name not in self.weights]
        self.outputs = [value.name for value in proto.graph.output]
        self._producers = {name: index for index, node in enumerate(proto.graph.node) for name in node.output if name}
        self._declared = {value.name: value.type.tensor_type for value in (*proto.graph.output, *proto.graph.input)}

    @classmethod
    def read(cls, path: Path) -> OnnxModel:
        try:
            proto = onnx.load(path, format="protobuf", load_external_data=False)
        except OSError as failure:
            raise RingletError(f"cannot read {path}: {failure.strerror}; check the path") from None
        except DecodeError:
            proto = onnx.ModelProto()
        if not proto.graph.output:
            raise RingletError(f"{path} is not an ONNX model, or is cut short; download or export it again")
        return cls(proto, str(path), path.parent)

    def __contains__(self, name: str) -> bool:
        return name in self._producers or name in self._declared or name in self.weights

    def dtype(self, name: str) -> np.dtype | None:
        """None where the file does not say."""
        declared = self._declared[name].elem_type if name in self._declared else onnx.TensorProto.UNDEFINED
        number = self.weights[name].data_type if name in self.weights else declared
        return onnx.helper.tensor_dtype_to_np_dtype(number) if number else None

    def shape(self, name: str) -> OpenShape | None:
        if name in self.weights:
            return tuple(self.weights[name].dims)
        if name not in self._declared or not self._declared[name].HasField("shape"):
            return None
        return tuple(size.dim_value if size.dim_value > 0 else None for size in self._declared[name].shape.dim)

    def needs(self, given: Collection[str], wanted: Sequence[str]) -> list[str]:
        """Those of the given tensors and of the file's inputs that the wanted ones are computed from."""
        return [name for name in self._between(given, wanted)[1] if name in given or name not in self.weights]

    def part(self, given: dict[str, np.dtype], wanted: Sequence[str]) -> onnx.ModelProto:
        """The nodes between some tensors and others, without the file's shape annotations, which are often stale."""
        nodes, sources = self._between(given, wanted)
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(given[name]), None)
            for name in sources
            if name in given
        ]
        weights = [self.weights[name] for name in sources if name not in given]
        outputs = [onnx.ValueInfoProto(name=name) for name in wanted]
        model = onnx.helper.make_model(
            onnx.helper.make_graph(nodes, "reference", inputs, outputs, weights),
            opset_imports=self.proto.opset_import,
            functions=self.proto.functions,
            ir_version=min(max(self.proto.ir_version, 4), 10),  # from 4 on, weights need not be inputs
        )
        for node in model.graph.node:
            node.output[:] = [f"{name} (computed)" if name in given else name for name in node.output]
            if node.op_type == "ZipMap":  # a program gives its tensor
                node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
        if not any(entry.domain in ("", "ai.onnx") for entry in model.opset_import):
            model.opset_import.append(onnx.helper.make_opsetid("", 13))
        onnx.load_external_data_for_model(model, str(self._folder))
        return model

    def _between(self, given: Collection[str], wanted: Sequence[str]) -> tuple[list[onnx.NodeProto], list[str]]:
        """The nodes in an order to run them in, whatever their order in the file, and the tensors they start from."""
        nodes = self.proto.graph.node
        ordered, sources, seen = dict[int, None](), [], set[str]()
        pending = [(name, False) for name in reversed(wanted)]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                ordered[self._producers[name]] = None
            elif name not in seen and name in self:
                seen.add(name)
                if name in given or name not in self._producers:
                    sources.append(name)
                else:
                    pending.append((name, True))
                    pending += [(read, False) for read in names_read(nodes[self._producers[name]])]
        return [nodes[index] for index in ordered], sources


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and what its subgraphs take from outside."""
    yield from filter(None, node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [*(name for inner in graph.node for name in names_read(inner)), *(value.name for value in graph.output)]
        yield from (name for name in read if name not in own)
