"""Halves the multiply-adds of large convolutions with three taps along an axis, by Winograd's method.

Four results come from six products rather than twelve. A block of six inputs and the three taps are each taken as
values at six points, multiplied there, and brought back. Only one axis is treated so, which keeps the rounding near
that of the plain sum, and the transformed tensors at one and a half times the size.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import constant, define
from ringlet.kernels.expression import FLOAT32, Expression, Load, Reduce, choose, reduce_over, reduction
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.length import Length, fixed
from ringlet.optimise.context import PassContext

_BLOCK, _TAPS = 4, 3
_POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # and infinity; these round little, and their products are exact in float32
_SPAN = len(_POINTS) + 1
_FEWEST_CHANNELS, _FEWEST_TERMS = 32, 96  # below these the transforms cost what is saved
_FEWEST_BLOCKS = 40  # that share a weight; below this the time goes into reading weights, and they double


@dataclass(frozen=True)
class _Convolution:
    """`kernel[..., place, ...] = sum(..., tap, ..., data[..., place + tap, ...] * weights[..., tap, ...])`"""

    kernel: Kernel
    body: Reduce
    data: Load
    weights: Load
    axis: int  # of the data
    place: Variable
    tap: Variable


def transform_convolutions(graph: Graph, context: PassContext) -> Graph:
    def parts(kernel: Kernel) -> list[Kernel]:
        found = (
            None
            if kernel.output in graph.recurrences or not context.is_on_cpu(kernel)
            else min(_ways(kernel), key=_waste, default=None)
        )
        return _transformed(found) if found else [kernel]

    return graph.with_kernels(part for kernel in graph.kernels for part in parts(kernel))


def _waste(convolution: _Convolution) -> float:
    size = fixed(convolution.place.extent)
    return -size % _BLOCK / size


def _count(variables: frozenset[Variable]) -> int:
    return math.prod(each.extent for each in variables if not isinstance(each.extent, Length))


def _ways(kernel: Kernel) -> Iterator[_Convolution]:
    body = kernel.body
    if not (isinstance(body, Reduce) and body.kind == "dot" and body.dtype == FLOAT32):
        return
    data, weights = body.operands
    if not (isinstance(data, Load) and isinstance(weights, Load)) or data.children or weights.children:
        return
    summed = frozenset(body.over)
    if (
        weights.tensor.value is None
        or _count(weights.variables - data.variables) < _FEWEST_CHANNELS
        or _count(summed) < _FEWEST_TERMS * _TAPS
        or _count(data.variables - weights.variables) < _FEWEST_BLOCKS * _BLOCK
        or not np.isfinite(weights.tensor.value).all()
    ):
        return
    for axis, index in reversed(list(enumerate(data.indices))):
        places, taps = index.variables - summed - weights.variables, index.variables & summed
        if len(places) == len(taps) == 1 and axis != data.tensor.time_axis:
            (place,), (tap,) = places, taps
            is_alone = not any(each.variables & index.variables for each in replaced(data.indices, axis))
            is_whole = [each for each in weights.indices if tap in each.variables] == [tap.index]
            slides = (index - place.index - tap.index).is_number and tap.extent == _TAPS
            if is_alone and is_whole and slides and place is not kernel.time and place.extent >= 3 * _BLOCK:
                yield _Convolution(kernel, body, data, weights, axis, place, tap)


def _matrices() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those for the inputs, the taps and the results, each with a row for every point."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])

    others = [np.poly(np.delete(_POINTS, point)) for point in range(len(_POINTS))]
    scales = [*(np.polyval(each, point) for each, point in zip(others, _POINTS)), 1]
    inputs = np.array([*(np.append(each[::-1], 0) for each in others), np.poly(_POINTS)[::-1]])
    return inputs, powers(_TAPS) / np.array(scales)[:, None], powers(_BLOCK)


def _transformed(convolution: _Convolution) -> list[Kernel]:
    kernel, data, weights, axis = convolution.kernel, convolution.data, convolution.weights, convolution.axis
    place, tap, name, origin = convolution.place, convolution.tap, kernel.output.name, kernel.origin
    size, start = fixed(place.extent), data.indices[axis].constant
    blocks, own_axis, tap_axis = -(-size // _BLOCK), kernel.variables.index(place), weights.indices.index(tap.index)
    for_inputs, for_taps, for_results = _matrices()
    forward, back = constant(for_inputs, FLOAT32), constant(for_results, FLOAT32)
    assert weights.tensor.value is not None
    taps = np.take(weights.tensor.value, range(_TAPS), tap_axis)
    table = constant(np.tensordot(for_taps, taps, (1, tap_axis)), FLOAT32, weights.tensor.name)

    def padded(*at: Index) -> Expression:
        return choose([size + _TAPS - 2 - at[axis]], data.tensor[replaced(at, axis, at[axis] + start)], 0)

    def value(point: Index, *at: Index) -> Expression:
        def term(step: Index) -> tuple[Expression, Expression]:
            return whole.output[replaced(at, axis, at[axis] * _BLOCK + step)], forward[point, step]

        return reduce_over("dot", [_SPAN], term)

    def product(point: Index, *at: Index) -> Expression:
        factors = (
            values.output[(point, *replaced(data.indices, axis, place.index))],
            table[(point, *replaced(weights.indices, tap_axis))],
        )
        summed = [each for each in convolution.body.over if each is not tap]
        return reduction("dot", summed, *factors).substitute(dict(zip(kernel.variables, at)))

    def share(point: Index) -> tuple[Expression, Expression]:
        at = replaced(kernel.indices, own_axis, place.index // _BLOCK)
        return products.output[(point, *at)], back[point, place.index % _BLOCK]

    whole = define(name, replaced(data.tensor.shape, axis, blocks * _BLOCK + _TAPS - 1), padded, origin)
    values = define(name, (_SPAN, *replaced(data.tensor.shape, axis, blocks)), value, origin)
    products = define(name, (_SPAN, *replaced(kernel.output.shape, own_axis, blocks)), product, origin)
    return [whole, values, products, kernel.with_body(reduce_over("dot", [_SPAN], share))]
