"""GTCRN and DTLN. Each gives "clean", which lines up with "audio" sample for sample."""

from __future__ import annotations

from numpy.typing import DTypeLike

from ringlet import signal
from ringlet.api.codes import fragment
from ringlet.api.model import Model
from ringlet.pipelines.microphone import File, Microphone, chain, file_of

_MASK = """
fragment mask(spectrum: f32[T, F, 2], gains: f32[T, 1, 1, F]) -> (masked: f32[T, F, 2]) {
    masked[t, f, part] = spectrum[t, f, part] * gains[t, 0, 0, f]
}"""


def gtcrn(file: File, *, rate: int = 16000, channels: int = 1, dtype: DTypeLike = "float32") -> Model:
    """The file is its makers' streaming export, which cleans one frame of a spectrum per call."""
    microphone = Microphone(16000, rate, channels, dtype)
    model = microphone.model(["clean"])
    chain(model, "samples", [signal.reshape([1, -1]), signal.stft(512, 256, "sqrt-hann")], "spectrum")
    model.add(file_of(file), {"mix": "spectrum"}, {"enh": "enhanced"}, name="gtcrn", join={"enh": 2})
    model.add(signal.istft(512, 256, "sqrt-hann"), ["enhanced", "samples"], ["batch"])
    model.add(signal.reshape([-1]), ["batch"], ["denoised"])
    microphone.add_playback(model, "denoised", "clean")
    return model


def dtln(first: File, second: File, *, rate: int = 16000, channels: int = 1, dtype: DTypeLike = "float32") -> Model:
    """The first network masks a frame's spectrum, and the second cleans the samples that come of it."""
    size, hop = 512, 128
    microphone = Microphone(16000, rate, channels, dtype)
    model = microphone.model(["clean"])
    chain(model, "samples", [signal.frame(size, hop, lead=size - hop, tail=size - 1), signal.fft(size)], "spectrum")
    chain(model, "spectrum", [signal.magnitude(), signal.reshape([1, -1, size // 2 + 1])], "magnitudes")
    model.add(file_of(first), ["magnitudes"], ["gains"], name="first")
    model.add(fragment(_MASK), ["spectrum", "gains"], ["masked"])
    chain(model, "masked", [signal.ifft(size), signal.reshape([1, -1, size])], "frames")
    model.add(file_of(second), ["frames"], ["calls"], name="second")
    model.add(signal.reshape([-1, size]), ["calls"], ["cleaned frames"])
    model.add(signal.overlap_add(size, hop, lead=size - hop), ["cleaned frames", "samples"], ["denoised"])
    microphone.add_playback(model, "denoised", "clean")
    return model
