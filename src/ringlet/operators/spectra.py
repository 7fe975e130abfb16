"""Fourier transforms of whole axes and of frames. A last axis of 2 holds the real and the imaginary part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels import arrays, fourier
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.expression import Expression, Tensor, apply
from ringlet.kernels.index import Index
from ringlet.kernels.length import Size, assume_nonnegative, fixed
from ringlet.operators import arithmetic
from ringlet.operators.checks import require, require_least_rank, require_positive
from ringlet.operators.overlap import overlap_add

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


def cosine_window(size: int, weights: Sequence[float], *, is_periodic: bool) -> np.ndarray:
    """`weights[0] - weights[1] * cos(x) + weights[2] * cos(2 * x) - ...` over one turn of x."""
    check_shape([size])
    angles = 2 * np.pi * np.arange(size) / max(size if is_periodic else size - 1, 1)
    return np.sum([(-1) ** order * weight * np.cos(order * angles) for order, weight in enumerate(weights)], axis=0)


def _require_parts(signal: Tensor) -> None:
    require_least_rank(signal, 2)
    require(signal.shape[-1] in (1, 2), f"the last axis of its input must be 1 or 2, not {signal.shape[-1]}")


def dft(
    builder: Builder, signal: Tensor, axis: int, size: int | None, *, inverse: bool = False, onesided: bool = False
) -> Tensor:
    """The signal is real or complex, with a last axis of 1 or 2. It is cut or padded to `size`.

    A `onesided` spectrum has the first `size // 2 + 1` bins, and its inverse is real.
    """
    _require_parts(signal)
    last = signal.rank - 2
    require(axis <= last, "it cannot transform along the axis of the real and imaginary parts")
    require(axis != signal.time_axis, "it transforms all of time at once; cut the signal into frames first")
    signal = arrays.move_axis(builder, signal, axis, last)
    given = signal.shape[last]
    if size is None:
        size = 2 * (fixed(given) - 1) if inverse and onesided else fixed(given)
    require_positive(size, "length")
    if inverse and onesided:
        half = arrays.pad(builder, signal, [(0, size // 2 + 1 - given), (0, 0)], 0)
        return arrays.move_axis(builder, fourier.real_inverse(builder, half, size), last, axis)
    signal = arrays.pad(builder, signal, [(0, size - given), (0, 0)], 0)
    result = fourier.transform(builder, signal, size // 2 + 1 if onesided else size, inverse)
    if inverse:
        result = arithmetic.times(builder, result, 1 / size)
    return arrays.move_axis(builder, result, last, axis)


def transform_frames(
    builder: Builder, signal: Tensor, size: int, hop: int, window: Tensor | None, *, onesided: bool = True
) -> Tensor:
    """From [..., samples, 1 or 2] to [..., frames, bins, 2]. Only whole frames count."""
    _require_parts(signal)
    require_positive(size, "frame length")
    require_positive(hop, "frame step")
    require(window is None or window.shape == (size,), f"its window does not have {size} samples")
    *batch, samples, parts = signal.shape

    def element(*at: Index) -> Expression:
        *outer, frame, sample, part = at
        value = signal[(*outer, frame * hop + sample, part)]
        return value * window[sample] if window else value

    frames = builder.compute((*batch, (samples - size) // hop + 1, size, parts), element)
    return fourier.transform(builder, frames, size // 2 + 1 if onesided else size)


def stft(builder: Builder, signal: Tensor, framing: Framing, padding: str) -> Tensor:
    """From [..., samples] to [..., bins, frames, 2], as in PyTorch."""
    size, margin, axis = framing.size, framing.margin, signal.rank - 1
    shortest = margin + 1 if padding == "reflect" and margin else size - 2 * margin
    require(
        assume_nonnegative(signal.shape[axis] - shortest),
        f"a signal of {signal.shape[axis]} samples is too short for frames of {size}",
    )
    if padding == "constant":
        padded = arrays.pad(builder, signal, [(margin, margin)], 0)
    else:
        padded = arrays.extend(builder, signal, axis, margin, margin, padding)
    real = builder.compute((*padded.shape, 1), lambda *at: padded[at[:-1]])
    bins = transform_frames(builder, real, size, framing.hop, constant(framing.window, signal.dtype))
    return arrays.move_axis(builder, bins, axis, axis + 1)


def inverse_stft(builder: Builder, spectrum: Tensor, framing: Framing, length: Size | None) -> Tensor:
    size, batch, count = framing.size, spectrum.shape[:-3], spectrum.shape[-2]
    require(
        (spectrum.shape[-3], spectrum.shape[-1]) == (size // 2 + 1, 2),
        f"its spectrum must be [..., {size // 2 + 1}, frames, 2], not {list(spectrum.shape)}",
    )
    frames = fourier.real_inverse(builder, arrays.move_axis(builder, spectrum, len(batch), len(batch) + 1), size)
    window = constant(framing.window, spectrum.dtype)
    if length is None:
        length = (count - 1) * framing.hop + size - 2 * framing.margin
    shaped = builder.compute(frames.shape[:-1], lambda *at: frames[(*at, 0)] * window[at[-1]])
    squares = builder.compute((count, size), lambda _, sample: window[sample] * window[sample])
    total = overlap_add(builder, shaped, framing.hop, framing.margin, length)
    weights = overlap_add(builder, squares, framing.hop, framing.margin, length)
    return arrays.elementwise(
        builder, lambda x, weight: apply("where", apply("less", weight, _SILENT), x, x / weight), total, weights
    )


def whole_frames(builder: Builder, signal: Tensor, framing: Framing) -> Tensor:
    """From [..., samples] to [..., frames, size], windowed."""
    size, hop, window = framing.size, framing.hop, constant(framing.window, signal.dtype)
    count = (signal.shape[-1] - size) // hop + 1
    return builder.compute(
        (*signal.shape[:-1], count, size), lambda *at: signal[(*at[:-2], at[-2] * hop + at[-1])] * window[at[-1]]
    )
