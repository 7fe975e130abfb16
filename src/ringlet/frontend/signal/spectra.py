"""The short-time Fourier transform and its inverse. Spectra are [..., bins, frames, 2], as in PyTorch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ringlet.errors import RingletError
from ringlet.kernels import arrays, fourier
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import Expression, Tensor, apply, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, largest

_SILENT = 1e-11  # where the windows' squares add up to less, the inverse is left unscaled


@dataclass(frozen=True)
class Framing:
    window: np.ndarray  # as long as the transform
    hop: int
    is_centred: bool

    @property
    def size(self) -> int:
        return len(self.window)

    @property
    def margin(self) -> int:
        return self.size // 2 if self.is_centred else 0


def forward(builder: Builder, signal: Tensor, framing: Framing, padding: str) -> Tensor:
    size, margin, batch = framing.size, framing.margin, signal.shape[:-1]
    if signal.shape[-1] < (margin + 1 if padding == "reflect" and margin else size - 2 * margin):
        raise RingletError(f"a signal of {signal.shape[-1]} samples is too short for frames of {size}")
    if padding == "constant":
        padded = arrays.pad(builder, signal, [(margin, margin)], 0)
    else:
        padded = arrays.extend(builder, signal, len(batch), margin, margin, padding)
    window, count = constant(framing.window, signal.dtype), (padded.shape[-1] - size) // framing.hop + 1

    def element(*at: Index) -> Expression:
        *outer, frame, sample, _ = at
        return padded[(*outer, frame * framing.hop + sample)] * window[sample]

    bins = fourier.transform(builder, builder.compute((*batch, count, size, 1), element), size // 2 + 1)
    return arrays.move_axis(builder, bins, len(batch), len(batch) + 1)


def inverse(builder: Builder, spectrum: Tensor, framing: Framing, length: Size | None) -> Tensor:
    size, batch, count = framing.size, spectrum.shape[:-3], spectrum.shape[-2]
    if (spectrum.shape[-3], spectrum.shape[-1]) != (size // 2 + 1, 2):
        raise RingletError(f"its spectrum must be [..., {size // 2 + 1}, frames, 2], not {list(spectrum.shape)}")
    frames = fourier.real_inverse(builder, arrays.move_axis(builder, spectrum, len(batch), len(batch) + 1), size)
    window = constant(framing.window, spectrum.dtype)
    if length is None:
        length = (count - 1) * framing.hop + size - 2 * framing.margin
    shaped = builder.compute(frames.shape[:-1], lambda *at: frames[(*at, 0)] * window[at[-1]])
    squares = builder.compute((count, size), lambda _, sample: window[sample] * window[sample])
    total, weights = (_overlap_add(builder, each, framing, length) for each in (shaped, squares))
    return arrays.elementwise(
        builder, lambda x, weight: apply("where", apply("less", weight, _SILENT), x, x / weight), total, weights
    )


def _overlap_add(builder: Builder, frames: Tensor, framing: Framing, length: Size) -> Tensor:
    hop, overlaps = framing.hop, -(-framing.size // framing.hop)
    after = max(largest((length - 1 + framing.margin) // hop + 1 - frames.shape[-2]), 0)
    padded = arrays.pad(builder, frames, [(overlaps - 1, after), (0, overlaps * hop - framing.size)], 0)

    def element(*at: Index) -> Expression:
        block, offset = (at[-1] + framing.margin) // hop, (at[-1] + framing.margin) % hop
        return reduce_over(
            "sum", [overlaps], lambda k: padded[(*at[:-1], block + k, offset + (overlaps - 1 - k) * hop)]
        )

    return builder.compute((*frames.shape[:-2], length), element)
