"""float16 is a type for storage: operators compute in float32, and each result is rounded once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ringlet.frontend.onnx.node import Lowering, Node, Value, results_of
from ringlet.frontend.onnx.standard import schema_of
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import FLOAT32, Tensor
from ringlet.operators.arithmetic import converted

FLOAT16 = np.dtype(np.float16)

# Operators that do no arithmetic, or that take the type of their result from an input.
_KEEP_TYPES = {
    *("BitCast", "Cast", "CastLike", "DequantizeLinear", "EyeLike", "QuantizeLinear", "Shape", "Size"),
    *("Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose"),
    *("Identity", "If", "Loop", "Optional", "OptionalGetElement", "Scan", "Unsqueeze"),
    *("Bernoulli", "RandomNormalLike", "RandomUniformLike"),
    *("ConcatFromSequence", "SequenceConstruct", "SequenceInsert", "SplitToSequence"),
}


def _changed(builder: Builder, value: Any, old: np.dtype, new: np.dtype) -> Any:
    return converted(builder, value, new) if isinstance(value, Tensor) and value.dtype == old else value


def _is_half(node: Node, halves: list[int], output: int) -> bool:
    """Whether an output has the type of one of these inputs."""
    schema = schema_of(node.kind, node.opset)
    if schema is None:
        return output == 0 or (node.kind.startswith("Skip") and output == 3) or node.kind.endswith("Attention")
    types = {schema.inputs[min(place, len(schema.inputs) - 1)].type_str for place in halves}
    return schema.outputs[min(output, len(schema.outputs) - 1)].type_str in types


def in_single_precision(lowering: Lowering, node: Node) -> list[Value]:
    halves = [place for place, each in enumerate(node.inputs) if isinstance(each, Tensor) and each.dtype == FLOAT16]
    if not halves or node.kind in _KEEP_TYPES:
        return results_of(lowering, node)
    widened = [_changed(node.builder, each, FLOAT16, FLOAT32) for each in node.inputs]
    return [
        _changed(node.builder, each, FLOAT32, FLOAT16) if _is_half(node, halves, number) else each
        for number, each in enumerate(results_of(lowering, replace(node, inputs=widened)))
    ]
