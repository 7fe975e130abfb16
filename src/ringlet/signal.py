"""Signal processing operations for `ringlet.Model`. They stream, and follow PyTorch's and librosa's conventions.

Signals are float32 with time on the last axis. Spectra are [..., bins, frames, 2], the real part first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ringlet import cache
from ringlet.errors import RingletError
from ringlet.kernels.builder import Builder, constant
from ringlet.kernels.expression import FLOAT32, Expression, Tensor, apply, reduce_over
from ringlet.kernels.index import Index
from ringlet.model.code import Code, NativeCode
from ringlet.model.operation import Declaration
from ringlet.operators import filters, spectra

__all__ = ["fir", "istft", "magnitude", "mel", "resample", "stft"]

_LARGEST = 1 << 16  # of a transform, a hop, a filter or a resampling factor
_WINDOWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "hann": lambda angles: 0.5 - 0.5 * np.cos(angles),
    "sqrt-hann": lambda angles: np.sin(angles / 2),
    "hamming": lambda angles: 0.54 - 0.46 * np.cos(angles),
    "rectangular": np.ones_like,
}


class _SignalCode(NativeCode):
    def __init__(
        self, name: str, settings: Sequence[Any], cost: float, ranks: Sequence[int], lower: Callable[..., Tensor]
    ) -> None:
        """`ranks` has the fewest axes of each input. Only the first input is required."""
        self.name, self.cost, self._lower = name, cost, lower
        self.digest = cache.key(name, *(np.asarray(each).tobytes() for each in settings))
        self.parameters = [
            Declaration(FLOAT32, ("",) * (rank - 1) + ("time" * (rank == 1),), is_hint=True) for rank in ranks
        ]
        self.optional_parameters = len(ranks) - 1

    def lower(self, builder: Builder, arguments: Sequence[Tensor]) -> Sequence[Tensor]:
        for argument, parameter in zip(arguments, self.parameters):
            if argument.dtype != FLOAT32 or argument.rank < len(parameter.shape or ()):
                raise RingletError(f"it takes float32 with enough axes, not {argument.dtype}{list(argument.shape)}")
        return [self._lower(builder, *arguments)]


def _check(condition: object, problem: str) -> None:
    if not condition:
        raise RingletError(problem)


def _check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        _check(
            isinstance(count, int | np.integer) and 0 < count <= _LARGEST,
            f"`{name}` must be from 1 to {_LARGEST}, not {count!r}",
        )


def _vector(name: str, values: Any, longest: int) -> np.ndarray:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    _check(
        array.ndim == 1 and 0 < len(array) <= longest and np.isfinite(array).all(),
        f"`{name}` must be 1 to {longest} finite numbers",
    )
    return array


def _framing(size: int, hop: int, window: str | Sequence[float], center: bool) -> spectra.Framing:
    _check_counts(size=size, hop=hop)
    if isinstance(window, str):
        _check(
            window in _WINDOWS, f"there is no window {window!r}; choose from {', '.join(_WINDOWS)}, or pass its values"
        )
        return spectra.Framing(_WINDOWS[window](2 * np.pi * np.arange(size) / size), hop, center)
    values = _vector("window", window, size)
    return spectra.Framing(np.pad(values, ((size - len(values)) // 2, (size - len(values) + 1) // 2)), hop, center)


def stft(
    size: int, hop: int, window: str | Sequence[float] = "hann", *, center: bool = True, padding: str = "reflect"
) -> Code:
    """From [..., samples] to a spectrum. Named windows are periodic, and shorter ones are centred in the frame.

    `center` pads the signal by half a frame: by "reflect" as in PyTorch, "constant" as in librosa, or "edge".
    """
    framing = _framing(size, hop, window, center)
    _check(
        padding in ("reflect", "constant", "edge"),
        f"`padding` must be 'reflect', 'constant' or 'edge', not {padding!r}",
    )
    settings = framing.window, hop, center, padding
    return _SignalCode(
        "stft", settings, size * math.log2(size), [1], lambda builder, x: spectra.stft(builder, x, framing, padding)
    )


def istft(size: int, hop: int, window: str | Sequence[float] = "hann", *, center: bool = True) -> Code:
    """From a spectrum to [..., samples]. Given the original signal as a second input, the result has its length."""
    framing = _framing(size, hop, window, center)
    _check(hop <= size, f"a hop of {hop} leaves gaps between frames of {size}; use a smaller one")

    def lower(builder: Builder, spectrum: Tensor, like: Tensor | None = None) -> Tensor:
        return spectra.inverse_stft(builder, spectrum, framing, like.shape[-1] if like else None)

    return _SignalCode("istft", (framing.window, hop, center), size * math.log2(size), [3, 1], lower)


def magnitude(power: float = 1) -> Code:
    """From a spectrum to [..., bins, frames]: its absolute value, raised to a power."""
    _check(isinstance(power, int | float) and 0 < power < math.inf, f"`power` must be a positive number, not {power!r}")

    def lower(builder: Builder, spectrum: Tensor) -> Tensor:
        _check(spectrum.shape[-1] == 2, f"its input must be [..., 2], not {list(spectrum.shape)}")

        def element(*at: Index) -> Expression:
            real, imaginary = spectrum[(*at, 0)], spectrum[(*at, 1)]
            square = real * real + imaginary * imaginary
            return square if power == 2 else apply("sqrt", square) if power == 1 else apply("power", square, power / 2)

        return builder.compute(spectrum.shape[:-1], element)

    return _SignalCode("magnitude", [float(power)], 1024, [2], lower)


def mel(
    rate: float,
    size: int,
    bands: int,
    *,
    low: float = 0,
    high: float | None = None,
    scale: str = "slaney",
    normalise: bool = True,
) -> Code:
    """From [..., bins, frames] to [..., bands, frames]. The defaults are librosa's.

    torchaudio's are `scale="htk", normalise=False`. `normalise` gives each band's triangle the same area.
    """
    _check_counts(size=size, bands=bands)
    high = rate / 2 if high is None else high
    _check(0 <= low < high <= rate / 2, f"the bands must lie within 0 <= low < high <= {rate / 2}")
    _check(scale in ("slaney", "htk"), f"`scale` must be 'slaney' or 'htk', not {scale!r}")
    _check(bands <= size, f"{bands} bands are more than a transform of {size} can fill")
    weights = constant(filters.mel_weights(rate, size, bands, (low, high), scale, normalise), FLOAT32)

    def lower(builder: Builder, x: Tensor) -> Tensor:
        _check(
            x.shape[-2] == weights.shape[1], f"its input must be [..., {weights.shape[1]}, frames], not {list(x.shape)}"
        )

        def element(*at: Index) -> Expression:
            return reduce_over("dot", weights.shape[1:], lambda k: (x[(*at[:-2], k, at[-1])], weights[at[-2], k]))

        return builder.compute((*x.shape[:-2], bands, x.shape[-1]), element)

    return _SignalCode("mel", [weights.value, bands], weights.elements, [2], lower)


def fir(taps: Sequence[float]) -> Code:
    """A causal filter, `y[t] = sum(taps[k] * x[t - k])` with zeros before the start, as `scipy.signal.lfilter`."""
    values = _vector("taps", taps, _LARGEST)
    return _SignalCode(
        "fir", [values], 256 * len(values), [1], lambda builder, x: filters.polyphase(builder, x, values)
    )


def resample(from_rate: int, to_rate: int) -> Code:
    """Changes the sample rate as `scipy.signal.resample_poly` does, which is librosa's "polyphase"."""
    _check(
        all(isinstance(rate, int | np.integer) and rate > 0 for rate in (from_rate, to_rate)),
        "rates are positive whole numbers",
    )
    up, down = (int(rate) // math.gcd(from_rate, to_rate) for rate in (to_rate, from_rate))
    _check(max(up, down) <= _LARGEST, f"the ratio {up}/{down} is too fine; the limit is {_LARGEST} on each side")
    return _SignalCode(
        "resample",
        [up, down],
        256 * 20 * max(1, down / up),
        [1],
        lambda builder, x: filters.resample(builder, x, up, down),
    )
