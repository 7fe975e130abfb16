"""Transcribes English speech with Moonshine, whose decoder runs as a stream with a cache that grows.

    pip install "tokenizers>=1"
    python transcribe.py speech.wav

The file must have 16,000 samples a second, and last at most 30 seconds. Each program is compiled once for all lengths.
"""

import sys

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download

import ringlet

REPOSITORY = "onnx-community/moonshine-tiny-ONNX"
RATE, START, END, MOST_TOKENS = 16000, 1, 2, 192
SAMPLES, FRAMES = range(1024, 30 * RATE + 1), range(1, 1251)
HEADS, FEATURES = 8, 36


def caches(prefix: str, part: str) -> list[str]:
    return [f"{prefix}.{layer}.{part}.{kind}" for layer in range(6) for kind in ("key", "value")]


class Transcriber:
    def __init__(self) -> None:
        encoder = hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx")
        decoder = hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx")
        self.encoder = ringlet.compile(encoder, shapes={"input_values": [1, SAMPLES]})
        # One branch of the decoder's file turns the encoder's output into keys and values.
        pasts = caches("past_key_values", "decoder") + caches("past_key_values", "encoder")
        self.memory = ringlet.compile(
            decoder,
            outputs=caches("present", "encoder"),
            shapes={"encoder_hidden_states": [1, FRAMES, HEADS * FEATURES]},
            constants={"use_cache_branch": False, "input_ids": [[START]]}
            | dict.fromkeys(pasts, np.zeros((1, HEADS, 0, FEATURES))),
        )
        # The other takes those as controls, and one token in each call.
        self.decoder = ringlet.compile(
            decoder,
            outputs=["logits"],
            time={"input_ids": 1},
            states=dict(zip(caches("past_key_values", "decoder"), caches("present", "decoder"))),
            shapes=dict.fromkeys(caches("past_key_values", "encoder"), (1, HEADS, FRAMES, FEATURES)),
            constants={"use_cache_branch": True, "encoder_hidden_states": np.zeros((1, 1, HEADS * FEATURES))},
            max_length=MOST_TOKENS,
        ).stream()

    def tokens(self, samples: np.ndarray) -> list[int]:
        encoded = self.encoder.run({"input_values": samples[None]})["last_hidden_state"]
        memory = self.memory.run({"encoder_hidden_states": encoded})
        controls = {name.replace("present", "past_key_values"): value for name, value in memory.items()}
        self.decoder.reset()
        tokens = [START]
        while tokens[-1] != END and len(tokens) <= MOST_TOKENS:
            logits = self.decoder.push({"input_ids": np.array([tokens[-1:]])} | controls)["logits"]
            tokens.append(int(logits.argmax()))
            controls = {}  # a control keeps its value
        return tokens


if __name__ == "__main__":
    from tokenizers import Tokenizer

    recording, rate = soundfile.read(sys.argv[1], dtype="float32", always_2d=True)
    if rate != RATE:
        sys.exit(f"{sys.argv[1]} has {rate} samples a second, and Moonshine needs {RATE}")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    print(tokenizer.decode(Transcriber().tokens(recording.mean(axis=1))))
