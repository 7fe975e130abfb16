"""Products with weights of 2, 4 or 8 bits, which stay packed in memory and are unpacked as they are read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import INT32, Expression, Tensor, apply, cast, position, reduce_over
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

    def field(self, byte: Expression, number: Index) -> Expression:
        """One of the integers in a byte, as an int32."""
        if self.per_byte == 1:
            return cast(byte, INT32)
        shifted = apply("shift_right", cast(byte, INT32), cast(position(number * self.bits), INT32))
        return apply("and", shifted, (1 << self.bits) - 1)


def _zero_points(builder: Builder, zeros: Tensor | None, layout: Layout, dtype: np.dtype) -> Tensor:
    """[outputs, blocks]. Bytes are packed like the weights, and the default is the middle of the range."""
    shape, per_byte = (layout.outputs, layout.blocks), layout.per_byte
    if zeros is None:
        return movement.full(builder, shape, 1 << (layout.bits - 1), dtype)
    if zeros.dtype.kind == "f":
        return arithmetic.converted(builder, arrays.reshape(builder, zeros, shape), dtype)
    rows = arrays.reshape(builder, zeros, (layout.outputs, -(-layout.blocks // per_byte)))
    return builder.compute(
        shape, lambda row, block: cast(layout.field(rows[row, block // per_byte], block % per_byte), dtype)
    )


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
    data = arrays.pad(builder, data, [(0, blocks * layout.block - layout.depth)], 0)

    def element(*at: Index) -> Expression:
        *rows, output = at

        def term(block: Index, byte: Index, number: Index) -> tuple[Expression, Expression]:
            integer = cast(layout.field(weights[output, block, byte], number), data.dtype)
            weight = (integer - offsets[output, block]) * scales[output, block]
            return data[(*rows, block * layout.block + byte * per_byte + number)], weight

        return reduce_over("dot", (blocks, block_bytes, per_byte), term)

    return builder.compute((*data.shape[:-1], layout.outputs), element)
