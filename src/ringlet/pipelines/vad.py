"""Voice activity, with the events of Silero's `VADIterator`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from numpy.typing import DTypeLike

from ringlet import signal
from ringlet.api.codes import fragment
from ringlet.api.model import Model
from ringlet.operators.checks import require
from ringlet.pipelines.microphone import Microphone
from ringlet.pretrained.named import Display, Results, refuse_nan
from ringlet.pretrained.silero import SILERO_VAD, speech_lines
from ringlet.signal.block import check_counts, check_numbers

_OUTPUTS = ("probability", "speech", "start", "end")

# Positions count the network's samples, and events the microphone's.
_EVENTS = """
fragment events(probability: f32[T]) -> (speech: bool[T], start: i64[T], end: i64[T]) {{
    # -1 outside speech; within it, the frames since a pause began, or 0 if none has.
    pause[t]: i64 = let before = select(t > 0, pause[t - 1], -1), p = f64(probability[t]) in
        select(p >= {threshold!r}, 0,
        select(before < 0, -1,
        select(p < {low!r}, select(before * {hop} >= {silence}, -1, before + 1),
        select(before > 0, before + 1, 0))))
        for t < T
    earlier[t] = select(t > 0, pause[t - 1], -1) for t < T
    ended[t] = select(earlier[t] >= 0 and pause[t] < 0, (t - earlier[t]) * {hop} + {pad}, -1) for t < T
    last_end[t]: i64 = max(ended[t], select(t > 0, last_end[t - 1], 0)) for t < T

    speech[t] = pause[t] >= 0
    start[t] = select(earlier[t] < 0 and pause[t] >= 0, max(last_end[t], t * {hop} - {pad}) * {rate} // {own_rate}, -1)
    end[t] = select(ended[t] >= 0, ended[t] * {rate} // {own_rate}, -1)
}}"""


def voice_activity(
    *,
    rate: int = 16000,
    channels: int = 1,
    dtype: DTypeLike = "float32",
    threshold: float = 0.5,
    min_silence_ms: int = 100,
    pad_ms: int = 30,
) -> Model:
    """Every 32 ms: "probability", "speech", and the sample at which speech did "start" or "end", or else -1."""
    check_numbers(threshold=threshold)
    require(0.01 <= threshold <= 1, f"`threshold` must be from 0.01 to 1, not {threshold}")
    check_counts(0, min_silence_ms=min_silence_ms, pad_ms=pad_ms)
    own_rate = 8000 if rate == 8000 else 16000  # the network has a branch for each
    per_millisecond = own_rate // 1000
    hop, window = 32 * per_millisecond, 36 * per_millisecond
    microphone = Microphone(own_rate, rate, channels, dtype)

    model = microphone.model(_OUTPUTS)
    model.add(signal.reshape([1, -1]), ["samples"], ["batch"])
    options = {**SILERO_VAD.options, "hop": hop, "window": window, "constants": {"sr": own_rate}}
    model.add(SILERO_VAD.fetch(), ["batch"], ["calls"], name="silero", **options)
    model.add(signal.reshape([-1]), ["calls"], ["probability"])
    events = _EVENTS.format(
        threshold=float(threshold),
        low=max(float(threshold) - 0.15, 0.01),
        hop=hop,
        silence=min_silence_ms * per_millisecond,
        pad=pad_ms * per_millisecond,
        rate=microphone.rate,
        own_rate=own_rate,
    )
    model.add(fragment(events), ["probability"], ["speech", "start", "end"])
    return model


class _Segments(Display):
    OUTPUTS = frozenset(_OUTPUTS)

    def lines(self, shown: Iterable[Results], rate: float, input_rate: float) -> Iterator[str]:
        def segments() -> Iterator[tuple[float, float]]:
            began, frames = None, 0
            for piece in shown:
                for probability, start, end in zip(*(piece[name].tolist() for name in ("probability", "start", "end"))):
                    refuse_nan(probability, "the speech probability", frames / rate)
                    frames += 1
                    if start >= 0:
                        began = start / input_rate
                    elif end >= 0 and began is not None:
                        yield began, end / input_rate
                        began = None
            if began is not None:
                yield began, frames / rate

        return speech_lines(segments())


DISPLAY = _Segments
