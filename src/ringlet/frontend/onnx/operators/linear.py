"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.elementwise import same_type
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size


def matrix_product(builder: Builder, left: Tensor, right: Tensor) -> Tensor:
    """As numpy.matmul."""
    same_type(left, right)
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
                arrays.broadcast_read(right, (*outer, k, *column)),
            ),
        )

    return builder.compute(batch + rows + columns, element, "matmul")


@operator("MatMul")
def matmul(node: Node) -> Tensor:
    return matrix_product(node.builder, node[0], node[1])


@operator("Gemm")
def general_matmul(node: Node) -> Tensor:
    left, right = (
        arrays.transpose(node.builder, node[place], (1, 0)) if node.attribute(name, 0) else node[place]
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
