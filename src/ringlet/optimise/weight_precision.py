"""Stores the weights of products in fewer bits, and widens them as they are read. Sums stay float32.

Before:
    y[i] = sum(k < 512, x[k] * w[i, k])
After:
    y[i] = sum(k < 512, x[k] * f32(small[i, k])) * scale[i]
"""

from __future__ import annotations

import functools

import numpy as np

from ringlet.kernels.builder import constant
from ringlet.kernels.expression import FLOAT32, INT32, Expression, Load, Place, Reduce, Tensor, cast, reduction, rewrite
from ringlet.kernels.graph import Graph
from ringlet.optimise.context import PassContext

_FEWEST_WEIGHTS = 1024  # smaller tensors save next to nothing, and are often the most sensitive
_PEAKS = {"float16": 1 << 14, "int8": 127}  # what the largest weight of each sum is stored as


def reduce_weight_precision(graph: Graph, context: PassContext) -> Graph:
    """Each sum gets a scale of its own, as far as the axes of its weights allow. Other constants stay as they are."""
    kind = context.weight_type
    if kind == "float32":
        return graph

    @functools.cache
    def stored(tensor: Tensor, summed: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        assert tensor.value is not None
        peaks = np.abs(tensor.value).max(summed, keepdims=True)
        scales = np.maximum(peaks / np.float32(_PEAKS[kind]), np.finfo(FLOAT32).tiny)
        scaled = tensor.value / scales
        return constant(scaled.round() if kind == "int8" else scaled, kind, tensor.name), constant(scales)

    def is_weight(operand: Expression) -> bool:
        if not (
            isinstance(operand, Load) and operand.tensor in context.model_constants and operand.tensor.value is not None
        ):
            return False
        return operand.tensor.elements >= _FEWEST_WEIGHTS and bool(np.isfinite(operand.tensor.value).all())

    def with_small_weights(reduce: Reduce, _: Place) -> Expression:
        if reduce.kind != "dot" or reduce.dtype != FLOAT32 or not any(map(is_weight, reduce.operands)):
            return reduce
        data, load = sorted(reduce.operands, key=is_weight)
        if data.has_reduction:  # these are the scales of weights that are narrow already
            return reduce
        assert isinstance(load, Load)
        summed = tuple(axis for axis, index in enumerate(load.indices) if index.variables & set(reduce.over))
        small, scales = stored(load.tensor, summed)
        value = small[load.indices]
        widened = cast(cast(value, INT32) if kind == "int8" else value, FLOAT32)
        scale = scales[(0 if axis in summed else index for axis, index in enumerate(load.indices))]
        return reduction("dot", reduce.over, data, widened) * scale

    return graph.with_kernels(
        kernel.with_body(rewrite(kernel.body, replace=with_small_weights, kind=Reduce)) for kernel in graph.kernels
    )
