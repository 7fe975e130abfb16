"""The fast Fourier transform as ordinary kernels, so that it fuses, streams and runs on any device.

It is a mixed-radix Stockham transform. Each stage is a small matrix product, which fills vector lanes far better than
butterflies do. A size with a large prime factor is turned into a convolution, by Bluestein's identity.
"""

from __future__ import annotations

import itertools

import numpy as np

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder, check_shape, constant
from ringlet.kernels.expression import Expression, Tensor, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import fixed

_DIRECT = 48  # up to this size one matrix product is faster
_FIRST_RADIX, _RADIX = 20, 10
_LARGEST_RADIX = 128  # a stage for a larger prime costs more than the convolution


def _radices(size: int) -> list[int]:
    radices: list[int] = []
    while size > 1:
        is_last = size <= (_FIRST_RADIX if radices else _DIRECT)
        limit = size if is_last else _RADIX if radices else _FIRST_RADIX
        small = range(2, min(size, _LARGEST_RADIX) + 1)
        divisors = [divisor for divisor in small if size % divisor == 0] or [size]
        radices.append(max((divisor for divisor in divisors if divisor <= limit), default=divisors[0]))
        size //= radices[-1]
    return radices or [1]


def is_fast(size: int) -> bool:
    """Whether the size has no large prime factor."""
    return max(_radices(size)) <= _FIRST_RADIX


def _rotations(rows: int, columns: int, size: int, sign: int, dtype: np.dtype) -> Tensor:
    """[row, part in, part out, column]: multiplication by exp(sign * 2 pi i * row * column / size) as a real matrix."""
    check_shape((rows, 2, 2, columns))
    angles = sign * 2 * np.pi / size * (np.outer(np.arange(rows), np.arange(columns)) % size)
    cosine, sine = (np.where(np.abs(wave) < 1e-15, 0, wave) for wave in (np.cos(angles), np.sin(angles)))
    return constant(np.array([[cosine, sine], [-sine, cosine]]).transpose(2, 0, 1, 3), dtype, "rotations")


def transform(builder: Builder, signal: Tensor, bins: int, inverse: bool = False) -> Tensor:
    """From [..., size, 1 or 2] (real or complex) to the first bins, [..., bins, 2]. The inverse is not scaled."""
    batch, size, sign = signal.shape[:-2], fixed(signal.shape[-2]), 1 if inverse else -1
    if max(_radices(size)) > _LARGEST_RADIX:
        return _by_convolution(builder, signal, bins, sign)
    # spectra[..., r, part, k] is bin k of the samples r, r + remaining, r + 2 * remaining, ...
    spectra = builder.compute((*signal.shape, 1), lambda *at: signal[at[:-1]])
    for radix in _radices(size):
        spectra = _stage(builder, spectra, radix, sign)
    return builder.compute((*batch, bins, 2), lambda *at: spectra[(*at[:-2], 0, at[-1], at[-2])])


def _by_convolution(builder: Builder, signal: Tensor, bins: int, sign: int) -> Tensor:
    """With c(n) = exp(sign * pi i n^2 / size), bin k is c(k) times the sum of x[n] * c(n) / c(k - n)."""
    size = fixed(signal.shape[-2])
    padded_size = next(filter(is_fast, itertools.count(size + bins - 1)))
    check_shape((*signal.shape[:-2], padded_size, 2, 2))
    chirp = np.exp(sign * 1j * np.pi / size * (np.arange(size) ** 2 % (2 * size)))
    taps = np.zeros(padded_size, complex)
    taps[:bins] = chirp[:bins].conj()
    taps[-(size - 1) :] = chirp[:0:-1].conj()
    chirped = arrays.pad(builder, _times(builder, signal, chirp), [(0, padded_size - size), (0, 0)], 0)
    filtered = _times(builder, transform(builder, chirped, padded_size), np.fft.fft(taps) / padded_size)
    return _times(builder, transform(builder, filtered, bins, inverse=True), chirp[:bins])


def _times(builder: Builder, signal: Tensor, factors: np.ndarray) -> Tensor:
    """Multiplies each of the samples [..., size, 1 or 2] by a complex number of its own."""
    matrices = np.array([[factors.real, factors.imag], [-factors.imag, factors.real]]).transpose(0, 2, 1)
    table = constant(matrices, signal.dtype, "chirp")

    def element(*at: Index) -> Expression:
        total = signal[(*at[:-1], 0)] * table[(0, *at[-2:])]
        return total if signal.shape[-1] == 1 else total + signal[(*at[:-1], 1)] * table[(1, *at[-2:])]

    return builder.compute((*signal.shape[:-1], 2), element)


def real_inverse(builder: Builder, spectrum: Tensor, size: int) -> Tensor:
    """From the bins [..., size // 2 + 1, 2] of a real signal to that signal, [..., size, 1]."""
    bins = np.arange(size // 2 + 1)
    weights = constant(np.where((bins == 0) | (2 * bins == size), 1, 2) / size, spectrum.dtype)
    weighted = builder.compute(spectrum.shape, lambda *at: spectrum[at] * weights[at[-2]])
    signal = transform(builder, arrays.pad(builder, weighted, [(0, size - len(bins)), (0, 0)], 0), size, inverse=True)
    return arrays.take(builder, signal, signal.rank - 1, 0, 1)


def _stage(builder: Builder, spectra: Tensor, radix: int, sign: int) -> Tensor:
    batch = spectra.shape[:-3]
    remaining, parts, done = (fixed(size) for size in spectra.shape[-3:])
    remaining //= radix
    twiddles = _rotations(radix, done, radix * done, sign, spectra.dtype)
    matrix = _rotations(radix, radix, radix, sign, spectra.dtype)

    def turned(*at: Index) -> Expression:
        *outer, row, branch, part, bin_ = at
        if done == 1:
            return spectra[(*outer, row + branch * remaining, part, 0)]
        sources = [spectra[(*outer, row + branch * remaining, component, bin_)] for component in range(2)]
        return sources[0] * twiddles[branch, 0, part, bin_] + sources[1] * twiddles[branch, 1, part, bin_]

    def mixed(*at: Index) -> Expression:
        *outer, row, part, high, low = at
        return reduce_over(
            "dot",
            (radix, parts),
            lambda branch, component: (
                branches[(*outer, row, branch, component, low)],
                matrix[branch, component, part, high],
            ),
        )

    branches = builder.compute((*batch, remaining, radix, parts, done), turned)
    joined = builder.compute((*batch, remaining, 2, radix, done), mixed)
    return builder.compute(
        (*batch, remaining, 2, radix * done), lambda *at: joined[(*at[:-1], at[-1] // done, at[-1] % done)]
    )
