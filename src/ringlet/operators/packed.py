"""Products with weights of 2, 4 or 8 bits, which stay packed in memory and are unpacked as they are read.

A weight stays where it is in its 32-bit word. A mask and a conversion give its integer times a power of two, and the
data has been divided by that power. The zero point and the scale are applied to the sum of each block.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import INT32, Expression, Tensor, apply, cast, reduce_over, word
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
        require(self.block % self.per_word == 0, f"its blocks of {self.block} weights do not fill whole 32-bit words")

    @property
    def per_byte(self) -> int:
        return 8 // self.bits

    @property
    def per_word(self) -> int:
        return 32 // self.bits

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


def _words(builder: Builder, weights: Tensor, layout: Layout) -> Tensor:
    """[outputs, blocks, words]. The top bit is flipped, so the last weight of a word is less half its range."""
    shape = (layout.outputs, layout.blocks, layout.block // layout.per_word)
    parts = arrays.reshape(builder, weights, (*shape, 4))
    return builder.compute(shape, lambda *at: apply("xor", word([parts[(*at, byte)] for byte in range(4)]), -(2**31)))


def packed_product(
    builder: Builder, data: Tensor, weights: Tensor, scales: Tensor, zeros: Tensor | None, layout: Layout
) -> Tensor:
    """From [..., depth] to [..., outputs]. A weight is `(integer - zero point) * scale`."""
    require_least_rank(data, 1)
    require_same_type(data, scales)
    require(data.shape[-1] == layout.depth, f"its weights expect {layout.depth} features, not {data.shape[-1]}")
    require(weights.dtype == np.uint8 and data.dtype.kind == "f", "it needs real inputs, and weights packed in uint8")
    words = _words(builder, weights, layout)
    scales = arrays.reshape(builder, scales, (layout.outputs, layout.blocks))
    offsets = _zero_points(builder, zeros, layout, data.dtype)

    shifts = np.arange(0, 32, layout.bits)
    masks = constant((((1 << layout.bits) - 1) << shifts).astype(INT32))
    powers = constant(0.5**shifts, data.dtype)
    rows, inside_block = data.shape[:-1], (words.shape[-1], layout.per_word)
    padded = arrays.pad(builder, data, [(0, layout.blocks * layout.block - layout.depth)], 0)

    def sample(row: Sequence[Index], block: Index, number: Index, field: Index | int) -> Expression:
        return padded[(*row, block * layout.block + number * layout.per_word + field)]

    def block_sum(*at: Index) -> Expression:
        return reduce_over("sum", inside_block, lambda number, field: sample(at[:-1], at[-1], number, field))

    def flipped_part(*at: Index) -> Expression:
        total = reduce_over(
            "sum", inside_block[:1], lambda number: sample(at[:-1], at[-1], number, layout.per_word - 1)
        )
        return total * (1 << (layout.bits - 1))

    divided = builder.compute(
        (*rows, layout.blocks, *inside_block), lambda *at: sample(at[:-3], *at[-3:]) * powers[at[-1]]
    )
    sums, restored = (builder.compute((*rows, layout.blocks), part) for part in (block_sum, flipped_part))

    def element(*at: Index) -> Expression:
        *row, output = at

        def of_block(block: Index) -> tuple[Expression, Expression]:
            def term(number: Index, field: Index) -> tuple[Expression, Expression]:
                integer = apply("and", words[output, block, number], masks[field])
                return divided[(*row, block, number, field)], cast(integer, data.dtype)

            shift = restored[(*row, block)] - offsets[output, block] * sums[(*row, block)]
            return reduce_over("dot", inside_block, term) + shift, scales[output, block]

        return reduce_over("dot", [layout.blocks], of_block)

    return builder.compute((*rows, layout.outputs), element)
