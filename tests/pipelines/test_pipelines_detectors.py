"""The detectors with their makers' networks, against chunk-by-chunk loops on ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from cli.test_cli_support import ringlet as command  # noqa: F401
from networks import session

import ringlet
from ringlet.pipelines.open_wake_word import _fetched
from ringlet.pretrained import fetch_wheel_member
from ringlet.pretrained.catalogue import NAMED

# ruff: noqa: F811

pytestmark = pytest.mark.slow
SPEECH = Path(__file__).parents[2] / "examples" / "speech.wav"


def events_of(probabilities, threshold, silence, pad):
    events, pause_began, last_end, is_speaking = {}, None, 0, False
    for frame, probability in enumerate(probabilities):
        sample = 512 * frame
        if probability >= threshold:
            if not is_speaking:
                events[frame] = "start", max(last_end, sample - pad)
            is_speaking, pause_began = True, None
        elif is_speaking and probability < threshold - 0.15:
            pause_began = sample if pause_began is None else pause_began
            if sample - pause_began >= silence:
                last_end, is_speaking = pause_began + pad, False
                events[frame] = "end", last_end
    return events


@pytest.mark.parametrize("threshold, silence, pad", [(0.5, 100, 30), (0.98, 32, 400)])
def test_starts_and_ends_of_speech(threshold, silence, pad):
    audio = soundfile.read(SPEECH, dtype="float32")[0]
    model = ringlet.pipelines.voice_activity(threshold=threshold, min_silence_ms=silence, pad_ms=pad)
    results = ringlet.compile(model).run({"audio": audio})
    found = {
        int(frame): (kind, results[kind][frame])
        for kind in ("start", "end")
        for frame in np.flatnonzero(results[kind] >= 0)
    }
    assert found == events_of(results["probability"].tolist(), threshold, 16 * silence, 16 * pad)
    assert len(found) >= 6
    assert (results["speech"] == np.cumsum((results["start"] >= 0) | (results["end"] >= 0)) % 2).all()


def test_the_command_prints_the_same_speech_at_any_rate(command):
    def times(line):
        return [[float(word) for word in row.split()[2:5:2]] for row in command(line, str(SPEECH)).out.splitlines()]

    phrases = [(0.40, 1.51), (2.11, 3.25), (3.85, 4.96)]
    np.testing.assert_allclose(times("run voice-activity:dtype=int16 --rate 48000"), phrases, atol=0.12)


def test_wake_word_scores_from_the_first_chunk():
    checksum = "ba2b0e0f8b7b875369a2c89cb13360ff53bac436f2895cced9f479fa65eb176f"
    mel_file = fetch_wheel_member("openwakeword==0.4.0", "openwakeword/resources/models/melspectrogram.onnx", checksum)
    embedding_file, words = _fetched(["timer"])
    mel, embed, timer = (session(onnx.load(file)) for file in (mel_file, embedding_file, words["timer"]))

    def features(samples):
        return list(mel({"input": np.float32([samples])})["output"].reshape(-1, 32) / 10 + 2)

    def embedding(frames):
        return embed({"input_1": np.float32(frames[-76:]).reshape(1, 76, 32, 1)})["conv2d_19"].ravel()

    audio = soundfile.read(SPEECH, dtype="int16")[0][8000:][: 40 * 1280]
    frames, embeddings, scores = [np.ones(32)] * 76, [embedding(features(np.zeros(16000)))] * 34, []
    for start in range(0, len(audio), 1280):
        frames += features(audio[max(start - 480, 0) : start + 1280])
        embeddings.append(embedding(frames))
        (score,) = timer({"onnx::Flatten_0": np.float32([embeddings[-34:]])}).values()
        scores.append(score[0] * (len(scores) >= 5))
    stream = ringlet.compile("wake-word:timer,dtype=int16").stream()
    results = [stream.push({"audio": chunk})["timer"] for chunk in audio.reshape(-1, 1280)]
    np.testing.assert_allclose(np.stack(results)[:, 0], scores, rtol=2e-3, atol=1e-12)


def test_a_pipeline_is_an_operation_by_its_name():
    audio, model = soundfile.read(SPEECH, dtype="float32")[0], ringlet.Model()
    model.add(ringlet.signal.fir([1]), ["microphone"], ["filtered"])
    model.add("voice-activity", ["filtered"], {"start": "onsets"})
    onsets = ringlet.compile(model, time={"microphone": 0}).run({"microphone": audio})["onsets"]
    np.testing.assert_allclose(onsets[onsets >= 0] / 16000, [0.40, 2.11, 3.85], atol=0.1)


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("voice-activity", {"probability": [0, np.nan], "speech": [False] * 2, "start": [-1] * 2, "end": [-1] * 2}),
        ("wake-word", {"alexa": [[0], [np.nan]]}),
    ],
)
def test_nan_is_not_shown_as_silence(name, results):
    with pytest.raises(ringlet.RingletError, match="is nan"):
        list(NAMED[name].display().lines([{key: np.array(value) for key, value in results.items()}], 10, 16000))
