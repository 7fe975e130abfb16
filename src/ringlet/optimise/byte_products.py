"""Takes the terms of an 8-bit product two or four at a time, as the target's instructions do.

Before:
    y[i] = sum(k < 64, i32(x[k]) * i32(w[i, k]))
After, where `words` holds four weights in each element:
    y[i] = sum(k < 16, quad_product(word(x[4*k], x[4*k + 1], x[4*k + 2], x[4*k + 3]), words[i, k]))

Integer sums have no order, so the result is the same on every target.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import constant, define
from ringlet.kernels.evaluate import tabulate
from ringlet.kernels.expression import INT32, Apply, Expression, Load, Reduce, Tensor, cast, choose, reduction, word
from ringlet.kernels.functions import BYTE_PRODUCTS
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.length import Length, fixed
from ringlet.optimise.context import PassContext

_FEWEST_TERMS = 8
_FEWEST_COLUMNS = 4  # results that share their data, and so can fill a vector


@dataclass(frozen=True)
class _Product:
    """The last variable of `over` runs along one axis of the data."""

    over: tuple[Variable, ...]
    data: Load
    axis: int
    weights: Load
    columns: tuple[Variable, ...]  # the weights' other variables

    @cached_property
    def table(self) -> np.ndarray:
        """The weights with an axis for each column and each variable of the sum."""
        return tabulate(self.weights, (*self.columns, *self.over))


def group_byte_products(graph: Graph, context: PassContext) -> Graph:
    copies: dict[Tensor, dict[Hashable, Kernel]] = defaultdict(dict)

    def copied(product: _Product, operand_type: np.dtype, origin: str) -> Tensor:
        tensor = product.data.tensor
        form = operand_type, product.axis, -fixed(product.over[-1].extent) % _group(operand_type)
        if form not in copies[tensor]:
            copies[tensor][form] = _copy(tensor, *form, origin)
        return copies[tensor][form].output

    def grouped(kernel: Kernel) -> Kernel:
        product = _as_product(kernel) if context.is_on_cpu(kernel) else None
        for function in context.target.byte_products:
            if product and _can_use(function, product):
                copy = copied(product, BYTE_PRODUCTS[function], kernel.origin)
                return kernel.with_body(_grouped(product, copy, function))
        return kernel

    kernels = list(map(grouped, graph.kernels))
    # A copy follows its source at once, which keeps the order inside a recurrence.
    ordered = [copy for tensor in graph.inputs.values() for copy in copies[tensor].values()]
    for kernel in kernels:
        ordered += [kernel, *copies[kernel.output].values()]
    return graph.with_kernels(ordered)


def _widened_byte(factor: Expression) -> Load | None:
    is_cast = isinstance(factor, Apply) and factor.function == "cast"
    source = factor.children[0] if is_cast else None
    return source if isinstance(source, Load) and source.dtype in (np.int8, np.uint8) and not source.lookups else None


def _as_product(kernel: Kernel) -> _Product | None:
    body = kernel.body
    if not isinstance(body, Reduce) or body.kind != "dot" or body.dtype != INT32:
        return None
    data, weights = map(_widened_byte, body.operands)
    if data is None or data.tensor.value is not None or weights is None or weights.tensor.value is None:
        return None
    if weights.dtype != np.int8 or any(isinstance(variable.extent, Length) for variable in weights.variables):
        return None
    last = body.over[-1]
    axes = [axis for axis, index in enumerate(data.indices) if last in index.variables]
    if len(axes) != 1 or data.indices[axes[0]].stride(last) != 1:
        return None
    columns = tuple(variable for variable in kernel.variables if variable in weights.variables)
    sharing = [column for column in columns if all(abs(index.rate(column)) < 1 for index in data.indices)]
    is_small = point_count(body.over) < _FEWEST_TERMS or point_count(sharing) < _FEWEST_COLUMNS
    would_grow = point_count((*columns, *body.over)) > weights.tensor.elements
    return None if is_small or would_grow else _Product(body.over, data, axes[0], weights, columns)


def _group(operand_type: np.dtype) -> int:
    """The terms in a word."""
    return INT32.itemsize // operand_type.itemsize


def _can_use(function: str, product: _Product) -> bool:
    is_padded = product.over[-1].extent % _group(BYTE_PRODUCTS[function]) != 0
    if is_padded and product.axis == product.data.tensor.time_axis:  # it would wait for frames that it does not need
        return False
    if function != "small_quad_product":
        return True
    # Two weights of one sign are the worst case. A weight by itself is always small enough.
    pair_sums = product.table[..., :-1:2].astype(np.int16) + product.table[..., 1::2]
    return bool(np.abs(pair_sums).max() <= np.iinfo(np.int16).max // 255)


def _shift(source: np.dtype, operand_type: np.dtype) -> int:
    """What is added to a byte so that the instruction's type holds it."""
    return 0 if np.can_cast(source, operand_type) else np.iinfo(operand_type).min - np.iinfo(source).min


def _copy(data: Tensor, operand_type: np.dtype, axis: int, extra: int, origin: str) -> Kernel:
    """The data in the instruction's type, and long enough along an axis for the last word to be whole."""

    def element(*at: Index) -> Expression:
        value = cast(cast(data[at], INT32) + _shift(data.dtype, operand_type), operand_type)
        return choose([data.shape[axis] - 1 - at[axis]], value, 0) if extra else value

    return define(data.name, replaced(data.shape, axis, data.shape[axis] + extra), element, origin)


def _grouped(product: _Product, copy: Tensor, function: str) -> Expression:
    *outer, last = product.over
    table, group = product.table, _group(copy.dtype)
    padded = np.pad(table, [(0, 0)] * (table.ndim - 1) + [(0, -table.shape[-1] % group)])
    words = constant(np.ascontiguousarray(padded).view(f"<i{group}"), name=product.weights.tensor.name)

    number = Variable(words.shape[-1])
    first = [index.substitute({last: number.index * group}) for index in product.data.indices]
    parts = [copy[replaced(first, product.axis, first[product.axis] + place)] for place in range(group)]
    weight = words[(variable.index for variable in (*product.columns, *outer, number))]
    term = Apply(function, (word(parts), weight), INT32)
    total = reduction("sum", (*outer, number), term)

    shift = _shift(product.data.dtype, copy.dtype)
    if not shift:
        return total
    sums = table.sum(tuple(range(len(product.columns), table.ndim)), INT32)
    return total - constant(sums * shift)[(column.index for column in product.columns)]
