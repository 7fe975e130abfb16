"""Filters along time, and the mel filterbank."""

from __future__ import annotations

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT64, Expression, Tensor, cast, choose, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import largest

_LOBES, _KAISER_BETA = 10, 5.0


def polyphase(builder: Builder, signal: Tensor, taps: np.ndarray, up: int = 1, down: int = 1, lead: int = 0) -> Tensor:
    """Puts `up - 1` zeros after each sample, filters, drops the first `lead` results, and keeps one in `down`."""
    depth, length = -(-len(taps) // up), -(-signal.shape[-1] * up // down)
    phases = constant(np.pad(taps, (0, depth * up - len(taps))).reshape(depth, up)[::-1], signal.dtype)
    after = max(largest(((length - 1) * down + lead) // up + 1 - signal.shape[-1]), 0)
    padded = arrays.pad(builder, signal, [(depth - 1, after)], 0)

    def element(*at: Index) -> Expression:
        place = at[-1] * down + lead
        return reduce_over("dot", [depth], lambda k: (padded[(*at[:-1], place // up + k)], phases[k, place % up]))

    return builder.compute((*signal.shape[:-1], length), element)


def resample(builder: Builder, signal: Tensor, up: int, down: int) -> Tensor:
    """Through a Kaiser-windowed sinc that cuts off at the lower of the two Nyquist frequencies."""
    if up == down:
        return signal
    half = _LOBES * max(up, down)
    taps = np.sinc(np.arange(-half, half + 1) / max(up, down)) * np.kaiser(2 * half + 1, _KAISER_BETA)
    return polyphase(builder, signal, taps * up / taps.sum(), up, down, half)


def biquads(builder: Builder, signal: Tensor, sections: np.ndarray) -> Tensor:
    """Sections [b0, b1, b2, 1, a1, a2] in a row. Poles near the unit circle need float64, so it works in that."""
    filtered = arrays.elementwise(builder, lambda sample: cast(sample, FLOAT64), signal)
    for section in sections:
        filtered = _biquad(builder, filtered, section)
    return arrays.elementwise(builder, lambda sample: cast(sample, signal.dtype), filtered)


def _biquad(builder: Builder, signal: Tensor, section: np.ndarray) -> Tensor:
    b0, b1, b2, _, a1, a2 = section.tolist()
    result = builder.declare(signal.shape, signal.dtype)

    def element(*at: Index) -> Expression:
        def earlier(tensor: Tensor, delay: int) -> Expression:
            return choose([at[-1] - delay], tensor[(*at[:-1], at[-1] - delay)], 0)

        forward = signal[at] * b0 + earlier(signal, 1) * b1 + earlier(signal, 2) * b2
        return forward - earlier(result, 2) * a2 - earlier(result, 1) * a1

    builder.fill(result, element)
    return result


def _to_mel(hertz: np.ndarray, scale: str) -> np.ndarray:
    """Slaney's scale is linear up to 1 kHz, which is 15, and then rises by 27 for each factor of 6.4."""
    if scale == "htk":
        return 2595 * np.log10(1 + hertz / 700)
    return np.where(hertz < 1000, hertz * 0.015, 15 + 27 * np.log(np.maximum(hertz, 1000) / 1000) / np.log(6.4))


def _to_hertz(mel: np.ndarray, scale: str) -> np.ndarray:
    if scale == "htk":
        return 700 * (10 ** (mel / 2595) - 1)
    return np.where(mel < 15, mel / 0.015, 1000 * 6.4 ** ((mel - 15) / 27))


def mel_weights(
    rate: float, size: int, bands: int, limits: tuple[float, float], scale: str, has_unit_area: bool
) -> np.ndarray:
    """[bands, bins]: triangles whose corners are evenly spaced in mels."""
    low, high = _to_mel(np.array(limits, float), scale)
    corners = _to_hertz(np.linspace(low, high, bands + 2), scale)
    frequencies = np.arange(size // 2 + 1) * rate / size
    triangles = np.array([np.interp(frequencies, corners[band : band + 3], (0, 1, 0)) for band in range(bands)])
    return triangles * (2 / (corners[2:] - corners[:-2])[:, None] if has_unit_area else 1)
