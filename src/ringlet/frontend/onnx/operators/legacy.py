"""Operators that left the standard before opset 10, which old exporters wrote and ONNX Runtime still runs."""

from __future__ import annotations

from ringlet.frontend.onnx.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.builder import constant
from ringlet.kernels.expression import Tensor
from ringlet.operators import arithmetic
from ringlet.operators.checks import require, require_rank


@operator("Scale")
def scale(node: Node) -> Tensor:
    return arithmetic.times(node.builder, node[0], node.attribute("scale", 1.0))


@operator("ImageScaler")
def scale_image(node: Node) -> Tensor:
    require_rank(node[0], 4)
    biases = constant(node.attribute("bias", [0.0]), node[0].dtype)
    return arithmetic.add(node.builder, scale(node), arrays.reshape(node.builder, biases, (biases.elements, 1, 1)))


@operator("Crop")
def crop(node: Node) -> Tensor:
    """The border is left, top, right and bottom. A `scale` is the height and the width that remain."""
    data, border, sizes = node[0], node.attribute("border"), node.attribute("scale", None)
    require_rank(data, 4)
    require(len(border) == 4 and (sizes is None or len(sizes) == 2), "it needs four borders, and two sizes or none")
    left, top, right, bottom = border
    if sizes is not None:
        bottom, right = data.shape[2] - top - sizes[0], data.shape[3] - left - sizes[1]
    return arrays.pad(node.builder, data, [(-top, -bottom), (-left, -right)], 0)


@operator("DynamicSlice")
def dynamic_slice(node: Node) -> Tensor:
    return node.call("Slice", *node.inputs)
