"""Silero's voice activity detector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ringlet.errors import RingletError
from ringlet.pretrained.named import Display, PretrainedModel, Results


def speech_lines(segments: Iterable[tuple[float, float]]) -> Iterator[str]:
    is_silent = True
    for start, end in segments:
        is_silent = False
        yield f"speech from {start:.2f} to {end:.2f} s"
    if is_silent:
        yield "no speech"


class _Speech(Display):
    OUTPUTS = frozenset({"output"})

    def lines(self, shown: Iterable[Results], rate: float, input_rate: float) -> Iterator[str]:
        probabilities = (value for piece in shown for value in piece["output"].ravel().tolist())
        return speech_lines(speech_segments(probabilities, 1 / rate))


SILERO_VAD = PretrainedModel(
    name="silero-vad",
    summary="Silero VAD: the probability of speech, every 32 ms",
    licence="MIT",
    requirement="silero-vad==6.3",
    member="silero_vad/data/silero_vad.onnx",
    sha256="f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31",
    rate=16000,
    options={
        "time": {"input": 1},
        "hop": 512,
        "window": 576,
        "states": {"state": "stateN"},
        "constants": {"sr": 16000},
    },
    display=_Speech,
)


def speech_segments(
    probabilities: Iterable[float],
    step_seconds: float = SILERO_VAD.options["hop"] / SILERO_VAD.rate,
    *,
    threshold: float = 0.5,
    shortest_speech: float = 0.25,
    shortest_silence: float = 0.1,
) -> Iterator[tuple[float, float]]:
    """Yields each (start, end) of speech, in seconds, as soon as the silence after it is long enough.

    Speech starts at `threshold` and lasts until the probability stays below 70% of it for `shortest_silence`.
    """
    start: int | None = None
    end = 0  # the step after the last one of speech
    for step, probability in enumerate(probabilities):
        if not 0 <= probability <= 1:
            raise RingletError(
                f"the speech probability at {step * step_seconds:.2f} s is {probability}; check the input for NaN"
            )
        if probability >= (threshold if start is None else 0.7 * threshold):
            start, end = step if start is None else start, step + 1
        elif start is not None and (step + 1 - end) * step_seconds >= shortest_silence:
            if (end - start) * step_seconds >= shortest_speech:
                yield start * step_seconds, end * step_seconds
            start = None
    if start is not None and (end - start) * step_seconds >= shortest_speech:
        yield start * step_seconds, end * step_seconds
