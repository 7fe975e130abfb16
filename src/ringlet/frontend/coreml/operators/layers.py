"""Products, convolution, pooling and attention."""

from __future__ import annotations

from dataclasses import replace

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels.expression import Tensor
from ringlet.operators import arithmetic, convolution, linear, pooling
from ringlet.operators.attention import attention
from ringlet.operators.checks import require, require_least_rank
from ringlet.operators.windows import Sliding, sliding_windows, transposed_windows

_PADDINGS = {
    "valid": Sliding(),
    "custom": Sliding(),
    "same": Sliding(pads="same_upper"),
    "same_lower": Sliding(pads="same_lower"),
}


@operator("linear")
def dense(node: Node) -> Tensor:
    product = linear.matrix_product(node.builder, node["x"], linear.transposed(node.builder, node["weight"]))
    return arithmetic.add(node.builder, product, node.optional("bias"))


@operator("matmul")
def matrix_product(node: Node) -> Tensor:
    left, right = (
        linear.transposed(node.builder, node[name]) if node.number(f"transpose_{name}", False) else node[name]
        for name in ("x", "y")
    )
    return linear.matrix_product(node.builder, left, right)


@operator("einsum")
def einsum(node: Node) -> Tensor:
    return linear.einsum(node.builder, node.text("equation"), node.tensors("values"))


@operator("scaled_dot_product_attention")
def attend(node: Node) -> Tensor:
    return attention(node.builder, node["query"], node["key"], node["value"], node.optional("attn_mask"))


def _sliding(node: Node) -> Sliding:
    sliding = node.choice("pad_type", _PADDINGS, "valid")
    if node.text("pad_type", "valid") == "custom" and "pad" in node:
        sliding = replace(sliding, pads=node.pairs("pad"))
    return replace(
        sliding,
        strides=node.sizes("strides", None),
        dilations=node.sizes("dilations", None),
        ceil_mode=bool(node.number("ceil_mode", False)),
    )


@operator("conv")
def convolve(node: Node) -> Tensor:
    groups = node.integer("groups", 1)
    return convolution.convolve(node.builder, node["x"], node["weight"], node.optional("bias"), _sliding(node), groups)


@operator("conv_transpose")
def convolve_transposed(node: Node) -> Tensor:
    """An `output_shape` adds to the end of what the padding leaves, unless that is "same"."""
    data, weights, sliding = node["x"], node["weight"], _sliding(node)
    operands = node.builder, data, weights, node.optional("bias"), sliding, node.integer("groups", 1)
    if "output_shape" not in node:
        return convolution.convolve_transposed(*operands)
    sizes = node.sizes("output_shape")[2:]
    require(len(sizes) == data.rank - 2, f"its output_shape must have an entry for each of {data.rank} axes")
    require(data.time_axis in (None, 0), "its output_shape freezes the signal's length; convert it with a RangeDim")
    if isinstance(sliding.pads, str):
        return convolution.convolve_transposed(*operands, output_sizes=sizes)
    windows = transposed_windows(sliding, data.shape[2:], weights.shape[2:])
    extras = [size - window.count for size, window in zip(sizes, windows, strict=True)]
    fits = all(0 <= extra < max(window.stride, window.dilation) for extra, window in zip(extras, windows))
    require(fits, f"its output_shape {sizes} does not fit an input of the shape {list(data.shape)}")
    return convolution.convolve_transposed(*operands, output_padding=extras)


@operator("avg_pool", "max_pool", "l2_pool")
def pool(node: Node) -> Tensor:
    data = node["x"]
    require_least_rank(data, 3)
    windows = sliding_windows(_sliding(node), data.shape[2:], node.sizes("kernel_sizes"))
    if node.kind == "max_pool":
        return pooling.pool(node.builder, "max", data, windows)
    if node.kind == "l2_pool":
        return pooling.norm_pool(node.builder, data, windows, 2)
    counts_padding = not node.number("exclude_padding_from_average", False)
    return pooling.average_pool(node.builder, data, windows, counts_padding=counts_padding)
