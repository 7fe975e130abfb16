"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.elementwise import same_type
from ringlet.frontend.onnx.operators.reductions import position_of_extreme
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor, apply, cast, literal, lookup, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, fixed


def weight_reader(data: Tensor, weights: Tensor, offset: Tensor | None) -> Callable[[Sequence[Index]], Expression]:
    """Quantised weights are widened, less their offset, as they are read, so that they are stored narrow."""
    if offset is None:
        same_type(data, weights)
        return lambda at: arrays.broadcast_read(weights, at)
    arrays.broadcast_shape(weights.shape, offset.shape)
    zero = offset if offset.elements > 1 else None

    def read(at: Sequence[Index]) -> Expression:
        shift = arrays.broadcast_read(zero, at) if zero else offset[[0] * offset.rank]
        return cast(arrays.broadcast_read(weights, at), data.dtype) - cast(shift, data.dtype)

    return read


def matrix_product(builder: Builder, left: Tensor, right: Tensor, offset: Tensor | None = None) -> Tensor:
    """As numpy.matmul. With an offset, `right` holds quantised weights."""
    read = weight_reader(left, right, offset)
    rows, columns = left.shape[-2:-1], right.shape[-1:] if right.rank > 1 else ()
    depth = left.shape[-1]
    require(depth == right.shape[-1 - len(columns)], f"it cannot multiply {list(left.shape)} by {list(right.shape)}")
    batch = arrays.broadcast_shape(left.shape[:-2], right.shape[:-2])

    def element(*at: Index) -> Expression:
        outer, row, column = at[: len(batch)], at[len(batch) :][: len(rows)], at[len(batch) + len(rows) :]
        return reduce_over(
            "dot",
            [depth],
            lambda k: (
                arrays.broadcast_read(left, (*outer, *row, k)),
                read((*outer, k, *column)),
            ),
        )

    return builder.compute(batch + rows + columns, element)


@operator("MatMul")
def matmul(node: Node) -> Tensor:
    return matrix_product(node.builder, node[0], node[1])


def transposed(builder: Builder, matrices: Tensor) -> Tensor:
    return arrays.move_axis(builder, matrices, matrices.rank - 1, matrices.rank - 2) if matrices.rank > 1 else matrices


@operator("Gemm")
def general_matmul(node: Node) -> Tensor:
    left, right = (
        transposed(node.builder, node[place]) if node.attribute(name, 0) else node[place]
        for place, name in enumerate(("transA", "transB"))
    )
    product, alpha, beta = (
        matrix_product(node.builder, left, right),
        node.attribute("alpha", 1),
        node.attribute("beta", 1),
    )
    if node.optional(2) is None or beta == 0:
        return arrays.elementwise(node.builder, lambda x: x * alpha, product)
    return arrays.elementwise(node.builder, lambda x, bias: x * alpha + bias * beta, product, node[2])


def _labels(term: str, rank: int) -> list[str]:
    """One label per axis. Those that an ellipsis stands for are numbered from the right."""
    before, dots, after = term.partition("...")
    return [*before, *map(str, range(rank - len(before + after) if dots else 0, 0, -1)), *after]


def _contract(
    builder: Builder, terms: Sequence[tuple[Tensor, list[str]]], kept: list[str], sizes: dict[str, Size]
) -> Tensor:
    summed = [label for label in dict.fromkeys(label for _, labels in terms for label in labels) if label not in kept]

    def element(*at: Index) -> Expression:
        def term(*inner: Index) -> list[Expression] | Expression:
            indices = dict(zip(kept + summed, at + inner))
            factors = [tensor[(indices[label] for label in labels)] for tensor, labels in terms]
            return factors if len(terms) == 2 else factors[0]

        return reduce_over("dot" if len(terms) == 2 else "sum", [sizes[label] for label in summed], term)

    return builder.compute([sizes[label] for label in kept], element)


@operator("Einsum")
def einsum(node: Node) -> Tensor:
    same_type(*node.inputs)
    given, arrow, wanted = node.attribute("equation").replace(" ", "").partition("->")
    terms = [(tensor, _labels(text, tensor.rank)) for tensor, text in zip(node.inputs, given.split(","), strict=True)]
    sizes: dict[str, Size] = {}
    for tensor, labels in terms:
        for label, size in zip(labels, tensor.shape, strict=True):
            (sizes[label],) = arrays.broadcast_shape([size], [sizes.get(label, 1)])
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in sizes if label.isalpha() and given.count(label) == 1))
    result = _labels(wanted, len(wanted.replace("...", "")) + sum(label.isdigit() for label in sizes))
    while len(terms) > 2:
        later = set(result).union(*(labels for _, labels in terms[2:]))
        kept = [label for label in dict.fromkeys(terms[0][1] + terms[1][1]) if label in later]
        terms[:2] = [(_contract(node.builder, terms[:2], kept, sizes), kept)]
    return _contract(node.builder, terms, result, sizes)


@operator("Det")
def determinant(node: Node) -> Tensor:
    """Gaussian elimination with partial pivoting. Each step takes one row and one column off the matrix."""
    matrix, builder = node[0], node.builder
    require(matrix.rank >= 2 and matrix.shape[-1] == matrix.shape[-2], "its matrices must be square")
    batch = matrix.shape[:-2]
    result = node.compute(batch, lambda *_: literal(1, matrix.dtype))
    for size in range(fixed(matrix.shape[-1]), 0, -1):
        node.scope.count_iteration()
        column = node.compute((*batch, size), lambda *at: apply("abs", matrix[(*at, 0)]))
        best = position_of_extreme(builder, "max", column, len(batch))

        def swapped(*at: Index) -> Expression:
            row, pivot = position(at[-2]), best[(*at[:-2], 0)]
            source = apply("where", apply("equal", row, 0), pivot, apply("where", apply("equal", row, pivot), 0, row))
            return matrix[(*at[:-2], lookup(source, size), at[-1])]

        def product(*at: Index) -> Expression:
            pivot = rows[(*at, 0, 0)]
            return result[at] * apply("where", apply("equal", best[(*at, 0)], 0), pivot, -pivot)

        def eliminated(*at: Index) -> Expression:
            outer, row, place = at[:-2], at[-2] + 1, at[-1] + 1
            pivot = rows[(*outer, 0, 0)]
            factor = apply("where", apply("equal", pivot, 0), 0, rows[(*outer, row, 0)] / pivot)
            return rows[(*outer, row, place)] - factor * rows[(*outer, 0, place)]

        rows = node.compute(matrix.shape, swapped)
        result, matrix = node.compute(batch, product), node.compute((*batch, size - 1, size - 1), eliminated)
    return result
