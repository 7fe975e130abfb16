"""Saves multiply-adds in large convolutions with three taps along an axis, by Winograd's F(2, 3).

Before, six products for two results:
    y[i] = sum(k < 3, d[i + k] * g[k]) for i < 2
After, four:
    m0 = (d[0] - d[2]) * g[0]
    m1 = (d[1] - d[3]) * -g[2]
    m2 = (d[2] + d[1]) * (g[0] + g[1] + g[2]) / 2
    m3 = (d[2] - d[1]) * (g[0] - g[1] + g[2]) / 2
    y[0] = m0 + m2 + m3
    y[1] = m1 + m2 - m3

The sum over the channels is taken of the products, so the additions are shared by all channels. Along two axes
there are 16 products in place of 36. Each result is made only of the inputs under its own taps, and the only factor is
a half. So silence stays zero, and sums of small integers stay exact. Larger blocks have neither property.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import constant, define
from ringlet.kernels.expression import FLOAT32, Expression, Load, Reduce, choose, reduction
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, as_index, flatten, unflatten
from ringlet.kernels.length import fixed
from ringlet.optimise.context import PassContext

_BLOCK, _TAPS, _PRODUCTS = 2, 3, 4
_FOR_TAPS = np.array([[1, 0, 0], [0, 0, -1], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5]])
_SIGNS = constant([1, -1], FLOAT32)
_FEWEST_CHANNELS, _FEWEST_TERMS = 32, 288  # below these the transforms cost what is saved
# Of a weight. Below these the time goes into reading weights, which grow. A stream would have kept them in a cache.
_FEWEST_USES, _FEWEST_STREAMED_USES = 48, 160
_SHORTEST_AXIS = 7


@dataclass(frozen=True)
class _Window:
    """`data[..., place + tap, ...] * weights[..., tap, ...]`"""

    axis: int  # of the data
    place: Variable
    tap: Variable

    @property
    def blocks(self) -> int:
        return math.ceil(fixed(self.place.extent) / _BLOCK)


def transform_convolutions(graph: Graph, context: PassContext) -> Graph:
    def parts(kernel: Kernel) -> list[Kernel]:
        product = kernel.body
        if kernel.output in graph.recurrences or not context.is_on_cpu(kernel) or not isinstance(product, Reduce):
            return [kernel]
        data, weights = product.operands[0], product.operands[-1]
        if not (isinstance(data, Load) and isinstance(weights, Load) and _is_large_product(product, data, weights)):
            return [kernel]
        windows = list(_windows(kernel, product, data, weights))[-2:]
        return _transformed(kernel, product, data, weights, windows) if windows else [kernel]

    return graph.with_parts(parts)


def _fixed_points(variables: frozenset[Variable]) -> int:
    return math.prod(variable.extent for variable in variables if isinstance(variable.extent, int))


def _is_large_product(product: Reduce, data: Load, weights: Load) -> bool:
    fewest_uses = _FEWEST_USES if data.tensor.time_axis is None else _FEWEST_STREAMED_USES
    return (
        product.kind == "dot"
        and product.dtype == FLOAT32
        and not (data.lookups or weights.lookups)
        and weights.tensor.value is not None
        and _fixed_points(weights.variables - data.variables) >= _FEWEST_CHANNELS
        and _fixed_points(frozenset(product.over)) >= _FEWEST_TERMS
        and _fixed_points(data.variables - weights.variables) >= fewest_uses
        and bool(np.isfinite(weights.tensor.value).all())
    )


def _windows(kernel: Kernel, product: Reduce, data: Load, weights: Load) -> Iterator[_Window]:
    summed = frozenset(product.over)
    for axis, index in enumerate(data.indices):
        places = index.variables - summed - weights.variables
        taps = index.variables & summed
        if len(places) != 1 or len(taps) != 1 or axis == data.tensor.time_axis:
            continue
        (place,), (tap,) = places, taps
        is_alone = not any(other.variables & index.variables for other in replaced(data.indices, axis))
        has_own_axis = [other for other in weights.indices if tap in other.variables] == [tap.index]
        slides = (index - place.index - tap.index).is_number and tap.extent == _TAPS
        if is_alone and has_own_axis and slides and place is not kernel.time and place.extent >= _SHORTEST_AXIS:
            yield _Window(axis, place, tap)


_Element = Callable[[Sequence[Index]], Expression]  # of one index for each window


def _input_terms(points: Sequence[Index], element: _Element) -> Expression:
    """The factors of m0 to m3 along each axis, from the elements of a block."""
    if not points:
        return element(())
    point, *rest = points

    def at(offset: Index | int) -> Expression:
        return _input_terms(rest, lambda others: element((as_index(offset), *others)))

    return choose([1 - point], at(point) - at(point + 2), at(2) + _SIGNS[point - 2] * at(1))


def _result_terms(places: Sequence[Index], product: _Element) -> Expression:
    """y[0] or y[1] along each axis, from the products of a block."""
    if not places:
        return product(())
    place, *rest = places

    def at(point: Index | int) -> Expression:
        return _result_terms(rest, lambda others: product((as_index(point), *others)))

    return at(place) + at(2) + _SIGNS[place] * at(3)


def _with(items: Sequence[Any], positions: Sequence[int], values: Iterable[Any]) -> tuple[Any, ...]:
    new = dict(zip(positions, values))
    return tuple(new.get(position, item) for position, item in enumerate(items))


def _transformed(kernel: Kernel, product: Reduce, data: Load, weights: Load, windows: list[_Window]) -> list[Kernel]:
    name, origin, count = kernel.output.name, kernel.origin, len(windows)
    data_axes = [window.axis for window in windows]
    result_axes = [kernel.variables.index(window.place) for window in windows]
    tap_axes = [weights.indices.index(window.tap.index) for window in windows]
    blocks = [window.blocks for window in windows]
    # All blocks lie along one axis, so that tiles waste less at its end.
    merged_sizes = [math.prod(blocks)] + [1] * (count - 1)

    def merged(numbers: Iterable[Index]) -> list[Index]:
        return [flatten(list(numbers), blocks)] + [as_index(0)] * (count - 1)

    assert weights.tensor.value is not None
    taps = weights.tensor.value.astype(np.float64)
    for axis in tap_axes:
        taps = np.moveaxis(np.tensordot(_FOR_TAPS, taps.take(range(_TAPS), axis), (1, axis)), 0, axis)
    table = constant(taps, FLOAT32, weights.tensor.name)

    def padded(*at: Index) -> Expression:
        """An odd size leaves half a block, which reads zeros."""
        inside = [window.place.extent + _TAPS - 2 - at[window.axis] for window in windows]
        shifted = [at[axis] + data.indices[axis].constant for axis in data_axes]
        return choose(inside, data.tensor[_with(at, data_axes, shifted)], 0)

    def factor(*at: Index) -> Expression:
        points, rest = at[:count], at[count:]

        def element(offsets: Sequence[Index]) -> Expression:
            numbers = unflatten(rest[data_axes[0]], blocks)
            places = [number * _BLOCK + offset for number, offset in zip(numbers, offsets)]
            return whole.output[_with(rest, data_axes, places)]

        return _input_terms(points, element)

    def summed(*at: Index) -> Expression:
        points, rest = at[:count], at[count:]
        left = factors.output[(*points, *_with(data.indices, data_axes, (rest[axis] for axis in result_axes)))]
        right = table[_with(weights.indices, tap_axes, points)]
        channels = [variable for variable in product.over if all(variable is not window.tap for window in windows)]
        return reduction("dot", channels, left, right).substitute(dict(zip(kernel.variables, rest)))

    def of_block(points: Sequence[Index]) -> Expression:
        numbers = (window.place.index // _BLOCK for window in windows)
        return products.output[(*points, *_with(kernel.indices, result_axes, merged(numbers)))]

    points = (_PRODUCTS,) * count
    whole_sizes = [number * _BLOCK + _TAPS - 1 for number in blocks]
    whole = define(name, _with(data.tensor.shape, data_axes, whole_sizes), padded, origin)
    factors = define(name, points + _with(data.tensor.shape, data_axes, merged_sizes), factor, origin)
    products = define(name, points + _with(kernel.output.shape, result_axes, merged_sizes), summed, origin)
    result = _result_terms([window.place.index % _BLOCK for window in windows], of_block)
    return [whole, factors, products, kernel.with_body(result)]
