"""Matrix products and determinants."""

from __future__ import annotations

import string
from collections.abc import Sequence

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import FLOAT64, INT32, Expression, Tensor, apply, cast, lookup, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, assume_equal, fixed
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import require, require_least_rank, require_same_type
from ringlet.operators.reductions import position_of_extreme
from ringlet.operators.scalars import where_equal


def total_type(left: Tensor, right: Tensor, widens: bool) -> np.dtype:
    """That of a product's sum. Bytes may be widened as they are read, so that they are stored narrow."""
    if widens:
        return INT32
    require_same_type(left, right)
    return left.dtype


def matrix_product(builder: Builder, left: Tensor, right: Tensor, widens: bool = False) -> Tensor:
    """As numpy.matmul."""
    mismatch = f"it cannot multiply {list(left.shape)} by {list(right.shape)}"
    require(left.rank and right.rank, mismatch)
    dtype = total_type(left, right, widens)
    rows = left.shape[-2:-1]
    columns = right.shape[-1:] if right.rank > 1 else ()
    depth = left.shape[-1]
    require(assume_equal(depth, right.shape[-1 - len(columns)]), mismatch)
    batch = arrays.broadcast_shape(left.shape[:-2], right.shape[:-2])

    def element(*at: Index) -> Expression:
        outer, inner = at[: len(batch)], at[len(batch) :]
        row, column = inner[: len(rows)], inner[len(rows) :]

        def term(k: Index) -> tuple[Expression, Expression]:
            first = arrays.broadcast_read(left, (*outer, *row, k))
            second = arrays.broadcast_read(right, (*outer, k, *column))
            return cast(first, dtype), cast(second, dtype)

        return reduce_over("dot", [depth], term)

    return builder.compute(batch + rows + columns, element)


def transposed(builder: Builder, matrices: Tensor) -> Tensor:
    """A vector stays as it is."""
    return arrays.move_axis(builder, matrices, matrices.rank - 1, matrices.rank - 2) if matrices.rank > 1 else matrices


def scaled_sum(builder: Builder, product: Tensor, bias: Tensor | None, alpha: float, beta: float) -> Tensor:
    """`alpha * product + beta * bias`. Integers with a fractional factor are summed in float64, and then truncated."""
    if product.dtype.kind != "f" and not (float(alpha).is_integer() and float(beta).is_integer()):
        wide = arithmetic.converted(builder, product, FLOAT64)
        wide_bias = None if bias is None else arithmetic.converted(builder, bias, FLOAT64)
        return arithmetic.converted(builder, scaled_sum(builder, wide, wide_bias, alpha, beta), product.dtype)
    if bias is None or beta == 0:
        return arithmetic.times(builder, product, alpha)
    require_same_type(product, bias)
    return arrays.elementwise(builder, lambda x, offset: x * alpha + offset * beta, product, bias)


def _labels(term: str, rank: int) -> list[str]:
    """One label per axis. Those that an ellipsis stands for are numbered from the right."""
    before, dots, after = term.partition("...")
    require(set(before + after) <= set(string.ascii_letters), f"{term!r:.100} is not a term of an equation")
    unnamed = rank - len(before + after) if dots else 0
    labels = [*before, *map(str, range(unnamed, 0, -1)), *after]
    require(len(labels) == rank, f"its term {term!r:.100} does not fit a tensor of rank {rank}")
    return labels


def _contract(
    builder: Builder, terms: Sequence[tuple[Tensor, list[str]]], result: list[str], sizes: dict[str, Size]
) -> Tensor:
    """Multiplies one or two terms, and sums over the labels that the result lacks."""
    used = dict.fromkeys(label for _, labels in terms for label in labels)
    summed = [label for label in used if label not in result]

    def element(*at: Index) -> Expression:
        def term(*inner: Index) -> list[Expression] | Expression:
            indices = dict(zip(result + summed, at + inner))
            factors = [tensor[(indices[label] for label in labels)] for tensor, labels in terms]
            return factors if len(terms) == 2 else factors[0]

        return reduce_over("dot" if len(terms) == 2 else "sum", [sizes[label] for label in summed], term)

    return builder.compute([sizes[label] for label in result], element)


def einsum(builder: Builder, equation: str, operands: Sequence[Tensor]) -> Tensor:
    """As numpy.einsum. Operands are multiplied in pairs, from the left."""
    require_same_type(*operands)
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    texts = given.split(",")
    require(len(texts) == len(operands), f"its equation has {len(texts)} terms for {len(operands)} inputs")
    terms = [(tensor, _labels(text, tensor.rank)) for tensor, text in zip(operands, texts)]
    sizes: dict[str, Size] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape):
            (sizes[label],) = arrays.broadcast_shape([size], [sizes.get(label, 1)])
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in sizes if label.isalpha() and given.count(label) == 1))
    unnamed = sum(label.isdigit() for label in sizes) if "..." in wanted else 0
    result = _labels(wanted, len(wanted.replace("...", "")) + unnamed)
    require(
        len(set(result)) == len(result) and set(result) <= set(sizes),
        "each label of its result must come from an input, and appear once",
    )
    while len(terms) > 2:
        later = set(result).union(*(labels for _, labels in terms[2:]))
        needed = [label for label in dict.fromkeys(terms[0][1] + terms[1][1]) if label in later]
        terms[:2] = [(_contract(builder, terms[:2], needed, sizes), needed)]
    return _contract(builder, terms, result, sizes)


def determinant(builder: Builder, matrices: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting. It adds kernels for each row."""
    require_least_rank(matrices, 2)
    require(matrices.shape[-1] == matrices.shape[-2], "its matrices must be square")
    result = movement.full(builder, matrices.shape[:-2], 1, matrices.dtype)
    for _ in range(fixed(matrices.shape[-1])):
        result, matrices = _eliminate(builder, result, matrices)
    return result


def _eliminate(builder: Builder, product: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Takes one row and one column off the matrices, and multiplies the product so far by the pivot."""
    batch, size = matrices.shape[:-2], matrices.shape[-1]
    column = builder.compute((*batch, size), lambda *at: apply("abs", matrices[(*at, 0)]))
    best = position_of_extreme(builder, "max", column, len(batch))

    def swapped(*at: Index) -> Expression:
        row, pivot_row = position(at[-2]), best[(*at[:-2], 0)]
        source = where_equal(row, 0, pivot_row, where_equal(row, pivot_row, 0, row))
        return matrices[(*at[:-2], lookup(source, size), at[-1])]

    def multiplied(*at: Index) -> Expression:
        pivot = rows[(*at, 0, 0)]
        return product[at] * where_equal(best[(*at, 0)], 0, pivot, -pivot)

    def eliminated(*at: Index) -> Expression:
        outer, row, place = at[:-2], at[-2] + 1, at[-1] + 1
        pivot = rows[(*outer, 0, 0)]
        factor = where_equal(pivot, 0, 0, rows[(*outer, row, 0)] / pivot)
        return rows[(*outer, row, place)] - factor * rows[(*outer, 0, place)]

    rows = builder.compute(matrices.shape, swapped)
    return builder.compute(batch, multiplied), builder.compute((*batch, size - 1, size - 1), eliminated)
