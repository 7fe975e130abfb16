"""Speaks a sentence with a Piper voice. The vocoder is a stream, so the first audio is out long before the last.

    python speak.py "həlˈoʊ wˈɜːld." hello.wav

The sentence is in phonemes, as `espeak-ng -q --ipa "Hello world."` prints them.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download

import ringlet

REPOSITORY, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LATENT = "/Mul_7_output_0"  # what the vocoder reads: [1, 192, frames], for 256 samples each
FRAMES_AT_ONCE = 8


class Speaker:
    def __init__(self) -> None:
        model = hf_hub_download(REPOSITORY, VOICE)
        self.voice = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
        # How many frames there are depends on the durations that the model predicts.
        shapes = {"input": [1, range(1, 513)], "input_lengths": [1]}
        self.acoustics = ringlet.compile(model, outputs=[LATENT], shapes=shapes, capacity=2048)
        self.vocoder = ringlet.compile(
            model, inputs=[LATENT], shapes={LATENT: [1, 192, None]}, time={LATENT: 2}, hop=FRAMES_AT_ONCE
        ).stream()

    def inputs(self, phonemes: str) -> dict[str, np.ndarray]:
        numbers, usual = self.voice["phoneme_id_map"], self.voice["inference"]
        ids = [
            number
            for symbol in ("^", *"".join(f"_{each}" for each in phonemes), "_", "$")
            for number in numbers[symbol]
        ]
        scales = np.float32([usual["noise_scale"], usual["length_scale"], usual["noise_w"]])
        return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}

    def pieces(self, inputs: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
        latent = self.acoustics.run(inputs)[LATENT]
        self.vocoder.reset()
        for start in range(0, latent.shape[2], FRAMES_AT_ONCE):
            samples = self.vocoder.push({LATENT: latent[:, :, start : start + FRAMES_AT_ONCE]})["output"]
            if samples.size:
                yield samples.ravel()
        yield self.vocoder.flush()["output"].ravel()


if __name__ == "__main__":
    sentence, path = sys.argv[1:]
    speaker = Speaker()
    began, times = time.perf_counter(), []
    with soundfile.SoundFile(path, "w", speaker.voice["audio"]["sample_rate"], channels=1) as file:
        for piece in speaker.pieces(speaker.inputs(sentence)):
            file.write(piece)
            times.append(1000 * (time.perf_counter() - began))
    print(f"first audio after {times[0]:.0f} ms, and the last after {times[-1]:.0f} ms")
