"""Operators that join the elements along some axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from ringlet.frontend.onnx.node import Node, normal_axis, operator, require
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import FLOAT64, Expression, Tensor, apply, cast, literal, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed
from ringlet.kernels.scan import scan


def reduce(builder: Builder, kind: str, data: Tensor, axes: Collection[int]) -> Tensor:
    """The reduced axes are kept, with size 1."""
    require(
        data.time_axis not in axes,
        "it joins all of time into one value, which is not known until the signal ends; use a running or windowed "
        "statistic in the model, or stream it per call with `window`",
    )
    ordered = sorted(axes)

    def element(*at: Index) -> Expression:
        def term(*inner: Index) -> Expression:
            return data[(inner[ordered.index(axis)] if axis in axes else index for axis, index in enumerate(at))]

        return reduce_over(kind, [data.shape[axis] for axis in ordered], term)

    return builder.compute([1 if axis in axes else size for axis, size in enumerate(data.shape)], element)


def mean(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    total = reduce(builder, "sum", data, axes)
    return arrays.elementwise(builder, lambda x: x / math.prod(fixed(data.shape[axis]) for axis in axes), total)


def _without(node: Node, result: Tensor, axes: Collection[int]) -> Tensor:
    if node.attribute("keepdims", 1):
        return result
    return arrays.reshape(node.builder, result, [size for axis, size in enumerate(result.shape) if axis not in axes])


def _real(function: str) -> Callable[[Expression], Expression]:
    return lambda x: apply(function, x) if x.dtype.kind == "f" else cast(apply(function, cast(x, FLOAT64)), x.dtype)


def _same(x: Expression) -> Expression:
    return x


# What is done to each element, how they are joined, and what is done to the result.
_RECIPES: dict[str, tuple[Callable[[Expression], Expression], str, Callable[[Expression], Expression]]] = {
    "ReduceSum": (_same, "sum", _same),
    "ReduceMax": (_same, "max", _same),
    "ReduceMin": (_same, "min", _same),
    "ReduceProd": (_same, "product", _same),
    "ReduceL1": (lambda x: apply("abs", x), "sum", _same),
    "ReduceL2": (lambda x: x * x, "sum", _real("sqrt")),
    "ReduceSumSquare": (lambda x: x * x, "sum", _same),
    "ReduceLogSum": (_same, "sum", _real("log")),
}


def _log_sum_exp(builder: Builder, data: Tensor, axes: Collection[int]) -> Tensor:
    def finite(x: Expression) -> Expression:
        return apply("where", apply("less", apply("abs", x), math.inf), x, 0)

    peak = arrays.elementwise(builder, finite, reduce(builder, "max", data, axes))
    total = reduce(builder, "sum", arrays.elementwise(builder, lambda x, top: apply("exp", x - top), data, peak), axes)
    return arrays.elementwise(builder, lambda x, top: apply("log", x) + top, total, peak)


@operator(*_RECIPES, "ReduceMean", "ReduceLogSumExp")
def reduction(node: Node) -> Tensor:
    data, builder = node[0], node.builder
    default = [] if node.attribute("noop_with_empty_axes", 0) else range(data.rank)
    axes = {normal_axis(axis, data.rank) for axis in node.setting("axes", 1, None) or default}
    if node.kind not in _RECIPES:
        return _without(node, (mean if node.kind == "ReduceMean" else _log_sum_exp)(builder, data, axes), axes)
    before, kind, after = _RECIPES[node.kind]
    joined = reduce(builder, kind, arrays.elementwise(builder, before, data), axes)
    return _without(node, arrays.elementwise(builder, after, joined), axes)


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node) -> Tensor:
    axes = range(2, node[0].rank)
    return reduce(node.builder, "max", node[0], axes) if "Max" in node.kind else mean(node.builder, node[0], axes)


def position_of_extreme(builder: Builder, kind: str, data: Tensor, axis: int, last: bool = False) -> Tensor:
    """NaN counts as the extreme, as in NumPy."""
    extreme = reduce(builder, kind, data, [axis])

    def candidate(*at: Index) -> Expression:
        matches = apply("or", apply("equal", data[at], extreme[at]), apply("not", apply("equal", data[at], data[at])))
        return apply("where", matches, position(at[axis]), 0 if last else fixed(data.shape[axis]) - 1)

    return reduce(builder, "max" if last else "min", builder.compute(data.shape, candidate), [axis])


@operator("ArgMax", "ArgMin")
def argument_of_extreme(node: Node) -> Tensor:
    axis, last = node.axis(node[0].rank, 0), node.attribute("select_last_index", 0)
    return _without(node, position_of_extreme(node.builder, node.kind[3:].lower(), node[0], axis, last), [axis])


@operator("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    builder, axis = node.builder, normal_axis(node.known(1).item(), node[0].rank)
    data, is_product = arrays.move_axis(builder, node[0], axis, 0), node.kind == "CumProd"
    count, backward = data.shape[0], node.attribute("reverse", 0)

    def step(inner: Builder, carried: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        total = arrays.elementwise(inner, lambda old, x: old * x if is_product else old + x, carried[0], slices[0])
        return [total], carried if node.attribute("exclusive", 0) else [total]

    def ordered(tensor: Tensor) -> Tensor:
        return arrays.take(builder, tensor, 0, count - 1, count, -1) if backward else tensor

    start = node.compute(data.shape[1:], lambda *_: literal(is_product, data.dtype))
    return arrays.move_axis(builder, ordered(scan(builder, count, [start], [ordered(data)], step)[1][0]), 0, axis)
