"""Times Moonshine's transcription and Piper's synthesis against ONNX Runtime on one core, after comparing the results.

Usage: python benchmarks/speech.py [moonshine] [piper] [kokoro]     (needs `pip install '.[benchmark]'`)

Kokoro is only compared, up to its source module: after that its phase differs between ONNX Runtime's own settings.
"""

import sys
from pathlib import Path

from workloads import TOLERANCE  # isort: skip (it makes `networks` importable)

import numpy as np
import onnx
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from measuring import markdown, microseconds
from networks import assert_close

import ringlet

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))

import speak  # noqa: E402
import transcribe  # noqa: E402

_SENTENCE = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ɹˈʌnz ˌɪntʊ ðə wˈʊdz."
_BEFORE_SOURCE = ["/encoder/F0_proj/Conv_output_0", "/encoder/N_proj/Conv_output_0"]


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model, options)


def peer_tokens(encoder, decoder, samples):
    """The usual loop around a merged decoder."""
    pasts = [each.name for each in decoder.get_inputs() if each.name.startswith("past")]
    feeds = dict.fromkeys(pasts, np.zeros((1, transcribe.HEADS, 0, transcribe.FEATURES), np.float32))
    (feeds["encoder_hidden_states"],) = encoder.run(None, {"input_values": samples[None]})
    tokens = [transcribe.START]
    while tokens[-1] != transcribe.END and len(tokens) <= transcribe.MOST_TOKENS:
        is_first = len(tokens) == 1
        feeds |= {"input_ids": np.array([tokens[-1:]]), "use_cache_branch": np.array([not is_first])}
        logits, *presents = decoder.run(None, feeds)
        feeds |= {name: value for name, value in zip(pasts, presents) if is_first or "decoder" in name}
        tokens.append(int(logits.argmax()))
    return tokens


def moonshine():
    samples, _ = soundfile.read(EXAMPLES / "speech.wav", dtype="float32")
    files = ("onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx")
    peers = [session(hf_hub_download(transcribe.REPOSITORY, name)) for name in files]
    own = transcribe.Transcriber()
    assert own.tokens(samples) == peer_tokens(*peers, samples)
    yield "Moonshine, 5.4 s of speech", lambda: own.tokens(samples), lambda: peer_tokens(*peers, samples)


def piper():
    path, speaker = hf_hub_download(speak.REPOSITORY, speak.VOICE), speak.Speaker()
    inputs = speaker.inputs(_SENTENCE) | {"scales": np.float32([0, 1, 0])}
    whole = ringlet.compile(path, shapes={"input": [1, range(1, 513)], "input_lengths": [1]}, capacity=2048)
    peer = session(path)
    (expected,) = peer.run(None, inputs)
    for samples in (whole.run(inputs)["output"], np.concatenate(list(speaker.pieces(inputs)))):
        assert_close({"output": samples.ravel()}, {"output": expected.ravel()}, 10 * TOLERANCE)
    yield "Piper, whole", lambda: whole.run(inputs), lambda: peer.run(None, inputs)
    yield "Piper, streamed", lambda: list(speaker.pieces(inputs)), lambda: peer.run(None, inputs)
    yield "Piper, to the first audio", lambda: next(speaker.pieces(inputs)), lambda: peer.run(None, inputs)


def kokoro():
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    random = np.random.default_rng(0)
    inputs = {
        "input_ids": np.array([[0, *random.integers(43, 69, 12), 0]]),
        "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.float32([1]),
    }
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in _BEFORE_SOURCE)
    peer = session(model.SerializeToString())
    waveform, *expected = peer.run(None, inputs)
    own = ringlet.compile(
        path, outputs=["waveform", *_BEFORE_SOURCE], shapes={"input_ids": [1, range(3, 129)]}, capacity=512
    )
    results = own.run(inputs)
    assert results.pop("waveform").shape == waveform.shape
    assert_close(results, dict(zip(_BEFORE_SOURCE, expected)), 10 * TOLERANCE)
    yield "Kokoro, 12 phonemes", lambda: own.run(inputs), lambda: peer.run(None, inputs)


def rows(names):
    for job in (moonshine, piper, kokoro):
        for title, own, peer in job() if job.__name__ in names else ():
            ours, theirs = (each / 1000 for each in microseconds({"own": own, "peer": peer}, seconds=2).values())
            yield title, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}×"


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["moonshine", "piper", "kokoro"]
    print(markdown(["Job", "Ringlet, ms", "ONNX Runtime, ms", "Lead"], list(rows(chosen))))
