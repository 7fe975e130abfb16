"""The ends of a pipeline: from a microphone's samples to a network's, and back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ringlet import signal
from ringlet.api.codes import fragment
from ringlet.api.model import Model
from ringlet.errors import RingletError
from ringlet.pretrained.fetching import HUB_SCHEME
from ringlet.signal.block import check_counts

File = str | os.PathLike[str]

_CUT = "fragment cut(x: f32[M], like: f32[N]) -> (y: f32[N]) { y[t] = x[t] }"


class Microphone:
    """Its samples are the variable "audio": [samples], or interleaved as [samples, channels]."""

    def __init__(self, network_rate: int, rate: int | None, channels: int, dtype: DTypeLike) -> None:
        check_counts(channels=channels)
        self.rate = network_rate if rate is None else rate
        self._network_rate, self._channels, self._dtype = network_rate, channels, dtype
        self._is_pcm = dtype not in ("float32", np.float32, np.dtype(np.float32))

    def model(self, outputs: Sequence[str]) -> Model:
        """A model that has "samples": one channel of float32 at the network's rate."""
        shape = [None, self._channels] if self._channels > 1 else [None]
        ends = {"inputs": ["audio"], "outputs": outputs, "shapes": {"audio": shape}}
        # Resampling looks a few samples ahead, for which an ordinary stream would wait a whole hop.
        model = Model(rate=self.rate, **ends, time={"audio": 0}, eager=self.rate != self._network_rate)
        conversions = [signal.from_pcm(self._dtype)] if self._is_pcm else []
        conversions.append(signal.downmix(axis=1) if self._channels > 1 else signal.reshape([-1]))
        chain(model, "audio", conversions, "mono")
        model.add(signal.resample(self.rate, self._network_rate), ["mono"], ["samples"])
        return model

    def add_playback(self, model: Model, source: str, result: str) -> None:
        """Brings a signal like "samples" back to the microphone's rate, length and sample type."""
        model.add(signal.resample(self._network_rate, self.rate), [source], ["resampled"])
        model.add(fragment(_CUT), ["resampled", "mono"], ["unrounded" if self._is_pcm else result])
        if self._is_pcm:
            model.add(signal.to_pcm(self._dtype), ["unrounded"], [result])


def chain(model: Model, source: str, codes: Sequence[Any], result: str) -> None:
    """Adds operations that each take the result of the one before."""
    names = [source, *(f"{result} {number}" for number in range(1, len(codes))), result]
    for code, read, written in zip(codes, names, names[1:]):
        model.add(code, [read], [written])


def file_of(given: File) -> File:
    """An address on the Hub stays text, and anything else is a path."""
    if not isinstance(given, str | os.PathLike):
        raise RingletError(f"give the path of the network's file, not {type(given).__name__}")
    return given if str(given).startswith(HUB_SCHEME) else Path(given)
