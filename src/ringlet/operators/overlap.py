"""Overlap-add: frames that start a hop apart are joined into one signal."""

from __future__ import annotations

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor, reduce_over
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, fixed, largest, slope
from ringlet.operators.checks import require


def overlap_add(builder: Builder, frames: Tensor, hop: int, start: int, length: Size, kind: str = "sum") -> Tensor:
    """From [..., frames, size] to `length` samples, from the sample `start` on. Frame f begins at sample `f * hop`.

    `kind` is how overlapping elements are joined. Where there are none, the result has its neutral value.
    """
    count, size = frames.shape[-2], fixed(frames.shape[-1])
    require(slope(length) == slope(count) * hop, "its frames and its result do not grow at the same rate")
    overlaps = -(-size // hop)
    lead = max(-(start // hop), 0)  # hops of the result that lie before the first frame
    margin = lead * hop + start
    after = max(largest((length - 1 + margin) // hop + 1 - lead - count), 0)
    widths = [(lead + overlaps - 1, after), (0, overlaps * hop - size)]
    padded = arrays.pad(builder, frames, widths, neutral_value(kind, frames.dtype))

    def element(*at: Index) -> Expression:
        block, offset = (at[-1] + margin) // hop, (at[-1] + margin) % hop
        return reduce_over(kind, [overlaps], lambda k: padded[(*at[:-1], block + k, offset + (overlaps - 1 - k) * hop)])

    return builder.compute((*frames.shape[:-2], length), element)
