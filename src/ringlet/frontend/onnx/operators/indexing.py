"""Operators that read or write at indices given as tensors."""

from __future__ import annotations

import math

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.expression import INT64, Tensor
from ringlet.kernels.symbolic import Ratio
from ringlet.operators import gathering, movement, scattering
from ringlet.operators.checks import bounded, normal_axis, require

_SCATTER_REDUCTIONS = {"none": None, "add": "sum", "mul": "product", "max": "max", "min": "min", "mean": "mean"}


@operator("Gather")
def gather(node: Node) -> Tensor:
    return arrays.gather(node.builder, node[0], node[1], node.axis(node[0].rank, 0))


@operator("GatherElements")
def gather_elements(node: Node) -> Tensor:
    return gathering.gather_elements(node.builder, node[0], node[1], node.axis(node[0].rank, 0))


@operator("GatherND")
def gather_slices(node: Node) -> Tensor:
    return gathering.gather_slices(node.builder, node[0], node[1], node.attribute("batch_dims", 0))


def _reduction(node: Node) -> str | None:
    name = node.attribute("reduction", "none")
    require(name in _SCATTER_REDUCTIONS, f"its reduction {name!r:.100} is not supported")
    return _SCATTER_REDUCTIONS[name]


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Tensor:
    axis = node.axis(node[0].rank, 0)
    return scattering.scatter_elements(node.builder, node[0], node[1], node[2], axis, _reduction(node))


@operator("ScatterND")
def scatter_slices(node: Node) -> Tensor:
    return scattering.scatter_slices(node.builder, node[0], node[1], node[2], _reduction(node))


@operator("OneHot")
def one_hot(node: Node) -> Tensor:
    depth, values = node.number(1), node[2]
    require(not isinstance(depth, Ratio), "its depth is a floating-point number that is not fixed; cast it to int64")
    if isinstance(depth, float):
        require(math.isfinite(depth), f"its depth is {depth}")
        depth = int(depth)
    require(values.shape == (2,), "its values must be a pair")
    axis = node.axis(node[0].rank + 1, -1)
    return gathering.one_hot(node.builder, node[0], bounded(depth), axis, values[1], values[0], counts_from_end=True)


@operator("ReverseSequence")
def reverse_sequences(node: Node) -> Tensor:
    axis = normal_axis(node.attribute("time_axis", 0), node[0].rank)
    batch_axis = normal_axis(node.attribute("batch_axis", 1), node[0].rank)
    return gathering.reverse_sequences(node.builder, node[0], node[1], axis, batch_axis)


@operator("TensorScatter")
def update_cache(node: Node) -> Tensor:
    cache, axis = node[0], node.axis(node[0].rank, -2)
    starts = node.optional(2) or movement.full(node.builder, cache.shape[:1], 0, INT64)
    is_circular = node.attribute("mode", "linear") == "circular"
    return scattering.update_cache(node.builder, cache, node[1], starts, axis, is_circular=is_circular)
