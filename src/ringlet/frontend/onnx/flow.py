"""How values pass through an ONNX graph, as far as that tells which of them are states."""

from __future__ import annotations

import functools

import onnx

from ringlet.frontend.onnx.reading import OnnxFile, names_read
from ringlet.frontend.pairing import Effect, Flow, Link

_EFFECTS = {
    **dict.fromkeys(("Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Cast"), Effect.RESHAPES),
    **dict.fromkeys(("Gather", "Split"), Effect.SELECTS),
    "Slice": Effect.SLICES,
    "Concat": Effect.CONCATENATES,
    "ScatterND": Effect.SCATTERS,
}
_FIRST_INITIAL_STATE, _FIRST_FINAL_STATE = 5, 1  # among the inputs and the outputs of a recurrent layer


def _link(node: onnx.NodeProto) -> Link:
    carried = {}
    if node.op_type in ("RNN", "GRU", "LSTM"):
        carried = dict(zip(node.input[_FIRST_INITIAL_STATE:], node.output[_FIRST_FINAL_STATE:]))
    return Link(_EFFECTS.get(node.op_type, Effect.COMPUTES), names_read(node), list(filter(None, node.output)), carried)


def _may_have_same_shape(file: OnnxFile, source: str, update: str) -> bool:
    declared = file.declaration(source).shape
    sizes = next(value for value in file.proto.graph.output if value.name == update).type.tensor_type.shape.dim
    if declared is None or not sizes:
        return True
    return len(declared) == len(sizes) and all(
        isinstance(mine, str) or theirs.dim_value in (0, mine) for mine, theirs in zip(declared, sizes)
    )


def _may_have_same_type(file: OnnxFile, source: str, update: str) -> bool:
    output = next(value for value in file.proto.graph.output if value.name == update)
    dtype = file.declaration(source).dtype
    if declared := output.type.tensor_type.elem_type:
        return declared == onnx.helper.np_dtype_to_tensor_dtype(dtype)
    inferred = file.declaration(update)
    return inferred.shape is None or inferred.dtype == dtype


def flow_of(file: OnnxFile) -> Flow:
    links = [_link(node) for node in file.proto.graph.node if node.op_type != "Shape"]
    same_shape, same_type = functools.partial(_may_have_same_shape, file), functools.partial(_may_have_same_type, file)
    return Flow(file.label, links, file.outputs, same_shape, same_type)
