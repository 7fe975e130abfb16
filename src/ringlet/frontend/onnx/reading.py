"""Opens ONNX files, and presents their graphs as operations on variables."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ringlet.errors import MisfitError, RingletError
from ringlet.frontend.onnx.standard import schema_of
from ringlet.frontend.onnx.wire import split_weights
from ringlet.kernels.builder import check_shape
from ringlet.limits import MAXIMUM_NODES
from ringlet.model.operation import Declaration, Operation
from ringlet.snapshots import Snapshot

OLDEST_OPSET = 7
_LFS_POINTER = b"version https://git-lfs"
_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_DTYPES: dict[int, np.dtype] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): np.dtype(name) for name in _TYPES.split()
}


def element_type(number: int) -> np.dtype:
    if number not in _DTYPES:
        known = number in onnx.TensorProto.DataType.values()
        name = onnx.TensorProto.DataType.Name(number).lower() if known else number
        raise MisfitError(f"the element type {name} is not supported; use one of {', '.join(_TYPES.split())}")
    return _DTYPES[number]


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def names_read(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and what its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)] + [value.name for value in graph.output]
        names += [name for name in read if name not in own]
    return list(dict.fromkeys(names))


def describe(node: onnx.NodeProto) -> str:
    return f"{node.op_type} node {node.name or next(iter(node.output), '')!r}"


def operations_of(nodes: list[onnx.NodeProto]) -> list[Operation]:
    return [
        Operation(describe(node), tuple(names_read(node)), tuple(filter(None, node.output)), 1.0, node)
        for node in nodes
    ]


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in owner.opset_import}


class OnnxFile:
    """A model that has passed the checks that need no shapes."""

    def __init__(self, data: Snapshot, label: str, folder: Path | None) -> None:
        self.label, self.folder = label, folder
        self.external_files: dict[Path, int] = {}  # the size of each one read so far
        self._data = data
        self.proto, self._large = _parse(data, label)
        self.opsets = opsets_of(self.proto)
        graph = self.proto.graph
        if len(graph.node) > MAXIMUM_NODES:
            raise MisfitError(f"{label} has {len(graph.node)} nodes; the limit is {MAXIMUM_NODES}")
        for sparse in graph.sparse_initializer:
            graph.node.insert(0, onnx.helper.make_node("Constant", [], [sparse.values.name], sparse_value=sparse))
        del graph.sparse_initializer[:]
        self.weights = {tensor.name: tensor for tensor in graph.initializer}  # read these with `array`
        self.inputs = [value.name for value in graph.input if value.name not in self.weights]
        self.outputs = list(dict.fromkeys(value.name for value in graph.output))
        self.operations = operations_of(list(graph.node))
        self.names = {*self.inputs, *self.weights}
        for operation in self.operations:
            for name in operation.outputs:
                if name in self.names:
                    raise RingletError(f"{label}: {name!r} is defined twice, last by {operation.name}; export it again")
                self.names.add(name)

    @property
    def size(self) -> int:
        """In bytes, with the external files that have been read."""
        return len(self._data) + sum(self.external_files.values())

    @cached_property
    def _inferred(self) -> dict[str, onnx.ValueInfoProto]:
        """Types of inner values, worked out afresh since a file's own annotations are often stale."""
        bare = onnx.ModelProto()
        bare.CopyFrom(self.proto)
        del bare.graph.value_info[:], bare.graph.output[:]
        try:
            return {
                value.name: value for value in onnx.shape_inference.infer_shapes(bare, data_prop=True).graph.value_info
            }
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return {}

    def declaration(self, name: str) -> Declaration:
        if name in self.weights:
            return Declaration(element_type(self.weights[name].data_type), tuple(self.weights[name].dims))
        value = next((value for value in self.proto.graph.input if value.name == name), None) or self._inferred.get(
            name
        )
        if value is None:
            return Declaration(np.dtype(np.float32), None)
        try:
            tensor = value.type.tensor_type
            sizes = tuple(size.dim_value if size.dim_value > 0 else size.dim_param for size in tensor.shape.dim)
            return Declaration(element_type(tensor.elem_type), sizes if tensor.HasField("shape") else None)
        except RingletError as refusal:
            raise MisfitError(f"{self.label}: input {name!r} must be a numeric tensor: {refusal}") from None

    def array(self, tensor: onnx.TensorProto) -> np.ndarray:
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        check_shape(shape)
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                return self._external(tensor, dtype, math.prod(shape)).reshape(shape)
            if self.weights.get(tensor.name) is tensor and tensor.name in self._large:
                return np.frombuffer(self._large[tensor.name], dtype).reshape(shape)
            return onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OverflowError):
            raise RingletError(f"the data of {tensor.name!r} does not fill its shape {list(shape)}") from None

    def dense_array(self, sparse: onnx.SparseTensorProto) -> np.ndarray:
        """Its indices are positions in the flattened tensor, or rows of coordinates."""
        shape, values, indices = tuple(sparse.dims), self.array(sparse.values), self.array(sparse.indices)
        check_shape(shape)
        sizes = shape if indices.ndim == 2 else (math.prod(shape),)
        fits = (
            values.ndim == 1
            and indices.dtype.kind == "i"
            and indices.shape in (values.shape, (values.size, len(shape)))
        )
        if not fits or not sizes or ((indices < 0) | (indices >= sizes)).any():
            raise RingletError(f"the indices of the sparse tensor {sparse.values.name!r} do not fit its shape")
        dense = np.zeros(sizes, values.dtype)
        dense[tuple(indices.reshape(values.size, len(sizes)).T)] = values
        return dense.reshape(shape)

    def read_external_data(self) -> None:
        """Finds the external files before anything is lowered."""
        for tensor in self.weights.values():
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                self._external(tensor, np.dtype(np.uint8), 0)

    def _external(self, tensor: onnx.TensorProto, dtype: np.dtype, count: int) -> np.ndarray:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        if self.folder is None:
            raise RingletError(f"{tensor.name!r} is stored in an external file; compile the model from its path")
        path = Path(os.path.realpath(self.folder / fields.get("location", "")))
        if not path.is_relative_to(os.path.realpath(self.folder)):
            raise RingletError(
                f"the external data of {tensor.name!r} is at {fields.get('location')!r}, outside the model's folder; "
                "put the file beside the model"
            )
        self.external_files[path] = path.stat().st_size if path.is_file() else 0
        if not path.is_file():
            raise RingletError(f"the external data of {tensor.name!r} is missing; put {path.name} beside the model")
        try:
            return np.fromfile(path, dtype, count, offset=int(fields.get("offset", 0)))
        except OSError as failure:
            raise RingletError(f"cannot read {tensor.name!r} from {path}: {failure}") from None


def _is_unchanged(model: onnx.ModelProto, version: int) -> bool:
    """Whether every operator of an old model still means the same in the oldest opset that is read."""
    schemas = (schema_of(node.op_type, OLDEST_OPSET) for node in model.graph.node if node.domain != "ai.onnx.ml")
    is_flat = not model.functions and not any(any(subgraphs(node)) for node in model.graph.node)
    return is_flat and all(schema and schema.since_version <= version for schema in schemas)


def _names_in(owner: onnx.GraphProto | onnx.FunctionProto) -> Iterator[str | bytes]:
    """The parser gives a name that is not UTF-8 as bytes."""
    if isinstance(owner, onnx.GraphProto):
        yield from (value.name for value in (*owner.input, *owner.output, *owner.initializer))
        yield from (size.dim_param for value in owner.input for size in value.type.tensor_type.shape.dim)
        yield from (text for each in owner.initializer for e in each.external_data for text in (e.key, e.value))
    else:
        yield from (owner.name, owner.domain, *owner.input, *owner.output)
    for node in owner.node:
        yield from (node.op_type, node.domain, *node.input, *node.output, *(each.name for each in node.attribute))
        for graph in subgraphs(node):
            yield from _names_in(graph)


def _parse(data: Snapshot, label: str) -> tuple[onnx.ModelProto, dict[str, memoryview]]:
    if not data:
        raise RingletError(f"{label} is empty; download or export the model again")
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise RingletError(f"{label} is a Git LFS pointer, not the model; fetch the model with `git lfs pull`")
    try:
        rest, large = split_weights(memoryview(data))
        model = onnx.ModelProto.FromString(rest)
    except (DecodeError, ValueError):
        model, large = onnx.ModelProto(), {}
    if not model.graph.output or not model.opset_import:
        raise RingletError(f"{label} is not an ONNX model, or is cut short; download or export it again")
    for name in (each for owner in (model.graph, *model.functions) for each in _names_in(owner)):
        if isinstance(name, bytes):
            raise RingletError(f"{label} is damaged: the name {name!r:.100} is not text; download or export it again")
    version, newest = opsets_of(model).get("", OLDEST_OPSET), onnx.defs.onnx_opset_version()
    for each in (version, *(opsets_of(function).get("", version) for function in model.functions)):
        if each > newest or (each < OLDEST_OPSET and not _is_unchanged(model, each)):
            raise RingletError(
                f"{label} uses opset {each}, and Ringlet reads {OLDEST_OPSET} to {newest}; "
                "export it with one of those, or convert it with onnx.version_converter"
            )
    return model, large
