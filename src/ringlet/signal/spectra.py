"""Frames, and their Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ringlet.kernels import arrays, fourier
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import (
    FLOAT32,
    Tensor,
)
from ringlet.operators import spectra
from ringlet.operators.checks import require
from ringlet.signal.block import Block, block, check_counts, vector

_WINDOWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "hann": lambda angles: 0.5 - 0.5 * np.cos(angles),
    "sqrt-hann": lambda angles: np.sin(angles / 2),
    "hamming": lambda angles: 0.54 - 0.46 * np.cos(angles),
    "rectangular": np.ones_like,
}


def _framing(size: int, hop: int, window: str | Sequence[float], center: bool) -> spectra.Framing:
    check_counts(size=size, hop=hop)
    if isinstance(window, str):
        require(
            window in _WINDOWS, f"there is no window {window!r}; choose from {', '.join(_WINDOWS)}, or pass its values"
        )
        return spectra.Framing(_WINDOWS[window](2 * np.pi * np.arange(size) / size), hop, center)
    values = vector("window", window, size)
    return spectra.Framing(np.pad(values, ((size - len(values)) // 2, (size - len(values) + 1) // 2)), hop, center)


@block
def stft(
    size: int, hop: int, window: str | Sequence[float] = "hann", *, center: bool = True, padding: str = "reflect"
) -> Block:
    """From [..., samples] to a spectrum. Named windows are periodic, and shorter ones are centred in the frame.

    `center` pads the signal by half a frame: by "reflect" as in PyTorch, "constant" as in librosa, or "edge".
    """
    framing = _framing(size, hop, window, center)
    require(
        padding in ("reflect", "constant", "edge"),
        f"`padding` must be 'reflect', 'constant' or 'edge', not {padding!r}",
    )
    settings = framing.window, hop, center, padding
    return Block(
        "stft", settings, size * math.log2(size), [1], lambda builder, x: spectra.stft(builder, x, framing, padding)
    )


@block
def istft(size: int, hop: int, window: str | Sequence[float] = "hann", *, center: bool = True) -> Block:
    """From a spectrum to [..., samples]. Given the original signal as a second input, the result has its length."""
    framing = _framing(size, hop, window, center)
    require(hop <= size, f"a hop of {hop} leaves gaps between frames of {size}; use a smaller one")

    def lower(builder: Builder, spectrum: Tensor, like: Tensor | None = None) -> Tensor:
        return spectra.inverse_stft(builder, spectrum, framing, like.shape[-1] if like else None)

    return Block("istft", (framing.window, hop, center), size * math.log2(size), [3, 1], lower)


@block
def frame(size: int, hop: int, window: str | Sequence[float] = "rectangular", *, lead: int = 0, tail: int = 0) -> Block:
    """From [..., samples] to whole frames, [..., frames, size], with `lead` zeros before the signal and `tail` after.

    With `lead=size - hop` each frame ends with the newest hop, as in a live buffer.
    """
    framing = _framing(size, hop, window, center=False)
    check_counts(0, lead=lead, tail=tail)

    def lower(builder: Builder, x: Tensor) -> Tensor:
        return spectra.whole_frames(builder, arrays.pad(builder, x, [(lead, tail)], 0), framing)

    return Block("frame", (framing.window, hop, lead, tail), size, [1], lower)


@block
def overlap_add(size: int, hop: int, window: str | Sequence[float] = "rectangular", *, lead: int = 0) -> Block:
    """From [..., frames, size] to the sum of the windowed frames, less its first `lead` samples.

    Given a signal as a second input, the result has its length.
    """
    framing = _framing(size, hop, window, center=False)
    check_counts(0, lead=lead)

    def lower(builder: Builder, frames: Tensor, like: Tensor | None = None) -> Tensor:
        require(frames.shape[-1] == size, f"its input must be [..., frames, {size}], not {list(frames.shape)}")
        weights = constant(framing.window, FLOAT32)
        shaped = builder.compute(frames.shape, lambda *at: frames[at] * weights[at[-1]])
        length = like.shape[-1] if like else (frames.shape[-2] - 1) * hop + size - lead
        return spectra.overlap_add(builder, shaped, hop, lead, length)

    return Block("overlap_add", (framing.window, hop, lead), size, [2, 1], lower)


@block
def fft(size: int) -> Block:
    """From real [..., samples], cut or padded to `size`, to [..., size // 2 + 1, 2], as `numpy.fft.rfft`."""
    check_counts(size=size)

    def lower(builder: Builder, x: Tensor) -> Tensor:
        real = builder.compute((*x.shape, 1), lambda *at: x[at[:-1]])
        return spectra.dft(builder, real, x.rank - 1, size, onesided=True)

    return Block("fft", [size], size * math.log2(size), [1], lower)


@block
def ifft(size: int) -> Block:
    """From [..., size // 2 + 1, 2] to real [..., size], as `numpy.fft.irfft`."""
    check_counts(size=size)

    def lower(builder: Builder, bins: Tensor) -> Tensor:
        expected = (size // 2 + 1, 2)
        require(bins.shape[-2:] == expected, f"its input must be [..., {expected[0]}, 2], not {list(bins.shape)}")
        return arrays.pick(builder, fourier.real_inverse(builder, bins, size), bins.rank - 1, 0)

    return Block("ifft", [size], size * math.log2(size), [2], lower)
