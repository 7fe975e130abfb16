"""Products with weights of 2, 4 or 8 bits, which stay packed in memory and are unpacked as they are read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import INT32, Expression, Tensor, apply, cast, reduce_over
from ringlet.kernels.index import Index
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import require, require_least_rank, require_same_type


@dataclass(frozen=True)
class Layout:
    """Each output's weights come in blocks with a scale and a zero point each. A byte's low bits come first."""

    depth: int
    outputs: int
    block: int
    bits: int

    def __post_init__(self) -> None:
        require(self.bits in (2, 4, 8), f"its weights have {self.bits} bits, and can have 2, 4 or 8")
        require(min(self.depth, self.outputs, self.block) > 0, "its sizes must be positive")
        require(self.block % self.per_byte == 0, f"its blocks of {self.block} weights do not fill whole bytes")

    @property
    def per_byte(self) -> int:
        return 8 // self.bits

    @property
    def blocks(self) -> int:
        return -(-self.depth // self.block)

    @property
    def masks(self) -> Tensor:
        """The bits of each integer in a byte."""
        return constant(((1 << self.bits) - 1) << self.bits * np.arange(self.per_byte), INT32)

    def places(self, dtype: np.dtype) -> Tensor:
        """What the lowest bit of each integer in a byte is worth."""
        return constant(1 << self.bits * np.arange(self.per_byte), dtype)


def _zero_points(builder: Builder, zeros: Tensor | None, layout: Layout, dtype: np.dtype) -> Tensor:
    """[outputs, blocks]. Bytes are packed like the weights, and the default is the middle of the range."""
    shape, per_byte = (layout.outputs, layout.blocks), layout.per_byte
    if zeros is None:
        return movement.full(builder, shape, 1 << (layout.bits - 1), dtype)
    if zeros.dtype.kind == "f":
        return arithmetic.converted(builder, arrays.reshape(builder, zeros, shape), dtype)
    rows = arrays.reshape(builder, zeros, (layout.outputs, -(-layout.blocks // per_byte)))
    masks, places = layout.masks, layout.places(dtype)

    def element(row: Index, block: Index) -> Expression:
        masked = apply("and", cast(rows[row, block // per_byte], INT32), masks[block % per_byte])
        return cast(masked, dtype) / places[block % per_byte]

    return builder.compute(shape, element)


def packed_product(
    builder: Builder, data: Tensor, weights: Tensor, scales: Tensor, zeros: Tensor | None, layout: Layout
) -> Tensor:
    """From [..., depth] to [..., outputs]. A weight is `(integer - zero point) * scale`."""
    require_least_rank(data, 1)
    require_same_type(data, scales)
    require(data.shape[-1] == layout.depth, f"its weights expect {layout.depth} features, not {data.shape[-1]}")
    require(weights.dtype == np.uint8 and data.dtype.kind == "f", "it needs real inputs, and weights packed in uint8")
    blocks, per_byte = layout.blocks, layout.per_byte
    block_bytes = layout.block // per_byte
    weights = arrays.reshape(builder, weights, (layout.outputs, blocks, block_bytes))
    scales = arrays.reshape(builder, scales, (layout.outputs, blocks))
    offsets = _zero_points(builder, zeros, layout, data.dtype)
    # An integer is masked and not shifted. It then counts a power of two too much, by which its input is divided.
    masks, places = layout.masks, layout.places(data.dtype)
    padded = arrays.pad(builder, data, [(0, blocks * layout.block - layout.depth)], 0)
    grouped = arrays.reshape(builder, padded, (*data.shape[:-1], blocks, block_bytes, per_byte))
    divided = arithmetic.combine(builder, "divide", grouped, places)

    def element(*at: Index) -> Expression:
        *rows, output = at

        def term(block: Index, number: Index, byte: Index) -> tuple[Expression, Expression]:
            masked = cast(apply("and", cast(weights[output, block, byte], INT32), masks[number]), data.dtype)
            weight = (masked - offsets[output, block] * places[number]) * scales[output, block]
            return divided[(*rows, block, byte, number)], weight

        return reduce_over("dot", (blocks, per_byte, block_bytes), term)

    return builder.compute((*data.shape[:-1], layout.outputs), element)
