"""examples/stream_wav.c."""

import io
import struct

import numpy as np
import pytest
import soundfile
from api.stream_cases import CAUSAL, STATEFUL
from c.c_hosts import executable, program_file, run, saved
from networks import assert_close, noise

import ringlet

pytestmark = pytest.mark.slow

EXAMPLE = "../../examples/stream_wav.c"


def wav(subtype="PCM_16", channels=1, container="WAV"):
    file = io.BytesIO()
    soundfile.write(file, noise(5001, channels) / 5, 16000, subtype, format=container)
    return file.getvalue()


def chunk(name, data):
    return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


PLAIN = wav()
CHUNKS = chunk(b"LIST", b"odd data") + chunk(b"note", b"odd") + chunk(b"fmt ", PLAIN[20:36] + bytes(2)) + PLAIN[36:]
FILES = {
    **{subtype: (wav(subtype),) * 2 for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT")},
    "extensible stereo": (wav("PCM_24", 2, "WAVEX"),) * 2,
    "more chunks": (chunk(b"RIFF", b"WAVE" + CHUNKS + chunk(b"LIST", b"not samples")), PLAIN),
    "no length": (PLAIN[:40] + b"\xff" * 4 + PLAIN[44:], PLAIN),
}


@pytest.mark.parametrize(("data", "clean"), FILES.values(), ids=FILES)
def test_it_streams_a_file(tmp_path, data, clean):
    (tmp_path / "clip.wav").write_bytes(data)
    lines = run(executable(EXAMPLE), program_file(CAUSAL), tmp_path / "clip.wav").stdout.decode().splitlines()
    samples = soundfile.read(io.BytesIO(clean), dtype="float32", always_2d=True)[0].mean(1)
    got = np.float32([line.removeprefix("y ") for line in lines])
    assert_close({"y": got[None, None]}, CAUSAL.expected({"x": samples[None, None]}))


@pytest.mark.parametrize(
    ("case", "data", "message"),
    [
        (CAUSAL, b"", "not a WAV file"),
        (CAUSAL, PLAIN[:30], "ends before its samples"),
        (CAUSAL, wav("ULAW"), "neither integers nor float32"),
        (STATEFUL, PLAIN, "gain: this example takes one input"),
    ],
    ids=["empty", "truncated", "compressed", "control"],
)
def test_it_says_what_it_cannot_stream(tmp_path, case, data, message):
    (tmp_path / "clip.wav").write_bytes(data)
    assert message in run(executable(EXAMPLE), program_file(case), tmp_path / "clip.wav", status=1).stderr.decode()


def test_a_failure_leaves_the_earlier_output_whole(tmp_path):
    model = ringlet.Model()
    model.add(ringlet.signal.stft(16, 8), ["x"], ["spectrum"])
    model.add(ringlet.signal.istft(16, 8), ["spectrum"], ["y"])
    soundfile.write(tmp_path / "short.wav", noise(3) / 5, 16000)
    (tmp_path / "out.wav").write_text("earlier")
    for output, message in ("y", "the stream"), ("spectrum", "one output of mono samples"):
        program = saved(ringlet.compile(model, ["x"], [output], hop=8))
        result = run(executable(EXAMPLE), program, tmp_path / "short.wav", tmp_path / "out.wav", status=1)
        assert message in result.stderr.decode()
        assert (tmp_path / "out.wav").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2
