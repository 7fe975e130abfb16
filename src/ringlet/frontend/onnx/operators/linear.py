"""Matrix products and determinants."""

from __future__ import annotations

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import fixed
from ringlet.operators import dequantised, linear
from ringlet.operators.checks import require_least_rank


@operator("MatMul")
def matmul(node: Node) -> Tensor:
    return dequantised.matrix_product(node.builder, node[0], node[1])


def transposed_if(node: Node, flag: str, matrices: Tensor) -> Tensor:
    return dequantised.transposed(node.builder, matrices) if node.attribute(flag, 0) else matrices


@operator("Gemm")
def general_matmul(node: Node) -> Tensor:
    left, right = transposed_if(node, "transA", node[0]), transposed_if(node, "transB", node[1])
    alpha, beta = node.attribute("alpha", 1), node.attribute("beta", 1)
    return linear.scaled_sum(
        node.builder, dequantised.matrix_product(node.builder, left, right), node.optional(2), alpha, beta
    )


@operator("Einsum")
def einsum(node: Node) -> Tensor:
    return linear.einsum(node.builder, node.attribute("equation"), node.tensors())


@operator("Det")
def determinant(node: Node) -> Tensor:
    require_least_rank(node[0], 2)
    for _ in range(fixed(node[0].shape[-1])):
        node.scope.work.count_iteration()
    return linear.determinant(node.builder, node[0])
