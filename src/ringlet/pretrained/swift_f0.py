"""SwiftF0, a pitch tracker."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ringlet.pretrained.named import Display, PretrainedModel, Results

_VOICED_CONFIDENCE, _SILENT_PEAK = 0.5, 1e-3  # the thresholds of SwiftF0's maker


class PitchTrack(Display):
    """Pairs SwiftF0's pitch with its confidence. A stream gives one of them some frames before the other.

    The model answers digital silence with random voiced frames, so those whose audio is silent get no confidence.
    """

    OUTPUTS = frozenset({"pitch", "confidence"})

    def __init__(self) -> None:
        self._waiting = {name: np.empty((1, 0)) for name in self.OUTPUTS}
        self._audio = np.empty(0, np.float32)  # from the first frame that has not been given

    def add_audio(self, block: np.ndarray) -> None:
        self._audio = np.concatenate([self._audio, block.ravel()])

    def add(self, results: Results) -> dict[str, np.ndarray]:
        """The frames that now have both, with NaN as the pitch of those that are not voiced."""
        joined = {name: np.concatenate([held, results[name]], axis=1) for name, held in self._waiting.items()}
        count = min(each.shape[1] for each in joined.values())
        self._waiting = {name: each[:, count:] for name, each in joined.items()}
        pitch, confidence = joined["pitch"][:, :count], joined["confidence"][:, :count]
        hop = SWIFT_F0.options["hop"]
        heard, self._audio = np.split(self._audio, [count * hop])
        peaks = np.abs(np.pad(heard, (0, count * hop - len(heard)))).reshape(count, hop).max(axis=1)
        confidence = np.where(peaks < _SILENT_PEAK, 0, confidence)
        return {"pitch": np.where(confidence >= _VOICED_CONFIDENCE, pitch, np.nan), "confidence": confidence}

    def lines(self, shown: Iterable[Results], rate: float, input_rate: float) -> Iterator[str]:
        frames = (
            frame
            for piece in shown
            for frame in zip(piece["pitch"].ravel().tolist(), piece["confidence"].ravel().tolist())
        )
        for index, (pitch, confidence) in enumerate(frames):
            if not index:
                yield f"{'seconds':>9} {'hertz':>8} {'confidence':>10}"
            yield f"{index / rate:9.3f} {'-' if np.isnan(pitch) else f'{pitch:.1f}':>8} {confidence:10.2f}"


SWIFT_F0 = PretrainedModel(
    name="swift-f0",
    summary="SwiftF0: pitch and its confidence, every 16 ms",
    licence="MIT",
    requirement="swift-f0==0.3.0",
    member="swift_f0/model.onnx",
    sha256="6385e8c2ebc3872e82c9ff5946228de44cd3be77a750ea53698b7dbfe94b0a22",
    rate=16000,
    options={"time": {"audio": 1}, "hop": 256, "constants": {"fmin": 46.875, "fmax": 2093.75}},
    display=PitchTrack,
)
