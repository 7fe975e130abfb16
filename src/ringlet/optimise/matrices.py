"""Cheaper forms of products with constant matrices that have structure: Fourier bases, and bands among zeros.

Before, where rows 0 to 31 of a filterbank are zero from column 40 on, and the others before column 36:
    y[i] = sum(k < 257, x[k] * w[i, k])
After:
    y[i] = select(i - 32 >= 0, sum(k < 221, x[k + 36] * w[i, k + 36]), sum(k < 40, x[k] * w[i, k]))

A product with a windowed Fourier basis becomes the few small products of an FFT.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels import fourier
from ringlet.kernels.arrays import replaced
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, Expression, Load, Reduce, choose, literal, reduce_over
from ringlet.kernels.graph import Graph, Kernel
from ringlet.kernels.index import Index, Variable, as_index
from ringlet.kernels.length import Length, fixed

_SHORTEST = 64  # of the sum, for either form to pay
_ROUNDING = 4e-7  # of the largest weight: how far a stored basis may be from the true one
_BLOCK, _MOST_BLOCKS = 32, 16


@dataclass(frozen=True)
class _Product:
    """`kernel[..., row, ...] = sum(column, vector * matrix[row, column])`"""

    kernel: Kernel
    vector: Load
    weights: Load
    row: Variable
    column: Variable

    def matrix(self, rows: slice = slice(None)) -> np.ndarray:
        assert self.weights.tensor.value is not None
        grids = {
            self.row: np.arange(fixed(self.row.extent))[rows, None],
            self.column: np.arange(fixed(self.column.extent)),
        }
        return self.weights.tensor.value[tuple(index.values(grids) for index in self.weights.indices)]


def use_structure(graph: Graph) -> Graph:
    return graph.with_parts(_cheaper)


def _cheaper(kernel: Kernel) -> Iterator[Kernel]:
    product = _as_product(kernel)
    yield from (product and (_as_transform(product) or _as_bands(product))) or [kernel]


def _as_product(kernel: Kernel) -> _Product | None:
    body = kernel.body
    if not (isinstance(body, Reduce) and body.kind == "dot" and body.dtype == FLOAT32 and len(body.over) == 1):
        return None
    for vector, weights in (body.operands, body.operands[::-1]):
        if (
            isinstance(vector, Load)
            and isinstance(weights, Load)
            and weights.tensor.value is not None
            and not weights.children
        ):
            (column,), rows = body.over, weights.variables - set(body.over)
            sizes = [variable.extent for variable in weights.variables]
            is_large = not any(isinstance(size, Length) for size in sizes) and column.extent >= _SHORTEST
            if is_large and len(sizes) == 2 and len(rows) == 1 and rows.isdisjoint(vector.variables):
                return _Product(kernel, vector, weights, next(iter(rows)), column)
    return None


def _orders(rows: int) -> Iterator[Callable[[Index], tuple[Index, Index]]]:
    """The usual ways of listing (bin, part): real parts only, one after the other, or in pairs."""
    yield lambda row: (row, as_index(0))
    if rows % 2 == 0:
        yield lambda row: (row % (rows // 2), row // (rows // 2))
        yield lambda row: (row // 2, row % 2)


def _as_transform(product: _Product) -> list[Kernel] | None:
    """Where each row is one window times a cosine or a sine, to rounding, and the first row is that window."""
    rows, size, kernel = fixed(product.row.extent), fixed(product.column.extent), product.kernel
    window = product.matrix(slice(1))[0].astype(np.float64)
    if rows < _SHORTEST or (window < 0).any() or not window.any() or not fourier.is_fast(size):
        return None
    matrix, numbers = product.matrix(), {product.row: np.arange(rows)}
    for order in _orders(rows):
        bins, parts = (np.broadcast_to(index.values(numbers), rows)[:, None] for index in order(product.row.index))
        angles = 2 * np.pi / size * (bins * np.arange(size) % size)
        basis = window * np.where(parts, -np.sin(angles), np.cos(angles))
        signs = np.where((basis * matrix).sum(1) < 0, -1, 1)
        if bins.max() < size and np.abs(signs[:, None] * basis - matrix).max() <= _ROUNDING * window.max():
            break
    else:
        return None
    builder, axis = Builder(), kernel.variables.index(product.row)
    builder.name, builder.origin = kernel.output.name, kernel.origin
    others, taper, factors = replaced(kernel.variables, axis), constant(window, FLOAT32), constant(signs, FLOAT32)

    def sample(*at: Index) -> Expression:
        return product.vector.substitute(dict(zip((*others, product.column), at))) * taper[at[-2]]

    frames = builder.compute((*(variable.extent for variable in others), size, 1), sample)
    spectrum, row = fourier.transform(builder, frames, int(bins.max()) + 1), product.row.index
    return [
        *builder.kernels.values(),
        kernel.with_body(spectrum[(*replaced(kernel.indices, axis), *order(row))] * factors[row]),
    ]


def _as_bands(product: _Product) -> list[Kernel] | None:
    """Where blocks of rows are zero outside a range of columns, as in a filterbank."""
    rows, size = fixed(product.row.extent), fixed(product.column.extent)
    if np.count_nonzero(product.matrix(slice(None, None, max(rows // 8, 1)))) > size * 4:
        return None
    block, used = _BLOCK * math.ceil(rows / _BLOCK / _MOST_BLOCKS), product.matrix() != 0
    spans = [np.flatnonzero(used[start : start + block].any(0)) for start in range(0, rows, block)]
    if sum(np.ptp(span) + 1 for span in spans if len(span)) > len(spans) * size // 2:
        return None

    def band(span: Sequence[int]) -> Expression:
        def term(column: Index) -> list[Expression]:
            return [
                factor.substitute({product.column: column + span[0]}) for factor in (product.vector, product.weights)
            ]

        return reduce_over("dot", [int(span[-1] - span[0]) + 1], term) if len(span) else literal(0, FLOAT32)

    body = band(spans[0].tolist())
    for number, span in enumerate(spans[1:], 1):
        body = choose([product.row.index - number * block], band(span.tolist()), body)
    return [product.kernel.with_body(body)]
