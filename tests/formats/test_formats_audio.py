import io
import struct

import numpy as np
import pytest
import soundfile

from ringlet import RingletError
from ringlet.formats import Input, ReadOptions, open_recording

MONO = Input("audio", "float32", [1, None], 1)


def tone(rate=16000, seconds=0.5):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype(np.float32)


def read(path, target=MONO, rate=16000):
    notices = []
    recording = open_recording(path, target, notices.append, ReadOptions(rate=rate))
    return np.concatenate(list(recording.blocks), target.time_axis or 0), recording, " ".join(notices)


def wav_bytes(samples, extension=b"", before=b"", after=b"", riff_length=None, data_length=None):
    description = struct.pack("<HHIIHH", 1, 1, 16000, 32000, 2, 16) + extension
    data = samples.astype("<i2").tobytes()
    body = b"WAVEfmt " + struct.pack("<I", len(description)) + description + before
    body += b"data" + struct.pack("<I", len(data) if data_length is None else data_length) + data + after
    return b"RIFF" + struct.pack("<I", len(body) if riff_length is None else riff_length) + body


@pytest.mark.parametrize(
    ("name", "container", "subtype", "tolerance"),
    [
        ("a.wav", "WAV", "PCM_U8", 1e-2),
        ("Café a=1.WAV", "WAV", "PCM_16", 1e-4),
        ("a.wav", "WAVEX", "PCM_24", 1e-6),
        ("a.wav", "WAV", "PCM_32", 1e-6),
        ("a.wav", "WAV", "FLOAT", 0),
        ("a.wav", "WAV", "DOUBLE", 0),
        ("a.wav", "WAV", "ULAW", 2e-2),
        ("a.wav", "RF64", "PCM_16", 1e-4),
        ("a.flac", "FLAC", "PCM_16", 1e-4),
        ("misnamed.wav", "FLAC", "PCM_16", 1e-4),
        ("a.aiff", "AIFF", "PCM_16", 1e-4),
        ("a.ogg", "OGG", "VORBIS", 5e-2),
        ("a.Mp3", "MP3", "MPEG_LAYER_III", 5e-2),
    ],
)
def test_encodings_give_the_signal_across_blocks(tmp_path, name, container, subtype, tolerance):
    signal = tone(seconds=4.5)
    soundfile.write(tmp_path / name, signal, 16000, subtype, format=container)
    samples, recording, notices = read(tmp_path / name)
    assert samples.shape == (1, len(signal)) == (1, recording.frames)
    assert np.abs(samples[0] - signal)[1000:-1000].max() <= tolerance
    assert not notices


@pytest.mark.parametrize(
    "variant",
    [
        {"extension": b"\0\0"},
        {"before": b"odd \3\0\0\0abc\0", "after": b"LIST\4\0\0\0INFO"},
        {"riff_length": 0xFFFFFFFF, "data_length": 0xFFFFFFFF},
        {"riff_length": 0x7FFFF024, "data_length": 0x7FFFF000},
        {"riff_length": 0, "data_length": 0},
        {"riff_length": 36, "data_length": 0},
    ],
)
def test_wav_headers(tmp_path, variant):
    values = np.arange(-500, 500) * 30
    (tmp_path / "a.wav").write_bytes(wav_bytes(values, **variant))
    samples, _, notices = read(tmp_path / "a.wav")
    np.testing.assert_array_equal(samples[0], values / 32768)
    assert not notices


def test_flac_with_no_length(tmp_path):
    path = tmp_path / "a.flac"
    soundfile.write(path, tone(), 16000)
    data = bytearray(path.read_bytes())
    data[22:26] = bytes(4)
    path.write_bytes(data)
    samples, recording, _ = read(path)
    assert recording.frames is None
    np.testing.assert_allclose(samples[0], tone(), atol=1e-4)


def test_rf64_with_no_length_or_cut_short(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, tone(), 16000, "FLOAT", format="RF64")
    data = path.read_bytes()
    path.write_bytes(data[:20] + bytes(24) + data[44:])
    samples, _, notices = read(path)
    assert np.array_equal(samples[0], tone()) and not notices
    path.write_bytes(data[:-400])
    samples, _, notices = read(path)
    assert np.array_equal(samples[0], tone()[:-100]) and "cut short" in notices


@pytest.mark.parametrize("tag", [b"", b"ID3\4\0\0\0\0\1\0" + bytes(128)], ids=["bare", "tagged"])
@pytest.mark.parametrize("lost_bytes", [0, 5])
def test_mp3_with_no_length_is_read_to_its_end(tmp_path, tag, lost_bytes):
    """Its first frames are the largest, so a length that is guessed from them is too short."""
    path, noise = tmp_path / "a.mp3", np.random.default_rng(0).uniform(-0.5, 0.5, 8000)
    signal = np.concatenate([noise, np.zeros(80000), tone()])
    soundfile.write(path, signal, 16000)
    data = path.read_bytes()
    path.write_bytes(tag + data[data.index(data[:2], data.index(b"Xing") + 160) : len(data) - lost_bytes])
    samples, _, notices = read(path)
    assert 0 <= samples.shape[1] - len(signal) < 4 * 576  # the encoder's delay and padding
    assert samples[0, -6000:-2000].std() == pytest.approx(tone().std(), rel=0.05)
    assert ("cut short" in notices) == bool(lost_bytes)


def test_truncated_wav_is_reported(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav_bytes(np.arange(1000))[:-500])
    samples, _, notices = read(tmp_path / "a.wav")
    assert samples.shape == (1, 750) and "cut short" in notices


def encoded(signal, container, subtype=None, rate=16000):
    file = io.BytesIO()
    soundfile.write(file, signal, rate, subtype, format=container)
    return file.getvalue()


def decoded(data):
    return soundfile.read(io.BytesIO(data), dtype="float32")[0]


def read_bytes(folder, data, name="a.snd"):
    (folder / name).write_bytes(data)
    samples, _, notices = read(folder / name)
    return samples[0], notices


NOISE = np.random.default_rng(0).integers(-8000, 8000, 48000).astype(np.float32) / 32768
UNCOMPRESSED = ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "NIST"]
CONTAINERS = [*UNCOMPRESSED, "FLAC", "OGG", "MP3"]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("tag", [b"", b"TAG" + bytes(125)], ids=["bare", "tagged"])
def test_a_whole_file_gets_no_notice(tmp_path, container, tag):
    data = encoded(NOISE[:16001], container)
    samples, notices = read_bytes(tmp_path, data + tag)
    np.testing.assert_allclose(samples, decoded(data), atol=1e-6)
    assert not notices


@pytest.mark.parametrize("container", UNCOMPRESSED)
def test_a_stale_length_is_read_past(tmp_path, container):
    """A recorder that crashes leaves the header of an earlier moment."""
    early, whole = encoded(NOISE[:8000], container), encoded(NOISE, container)
    samples, notices = read_bytes(tmp_path, early + whole[len(early) :])
    np.testing.assert_array_equal(samples, NOISE)
    assert "past the stated length" in notices


def test_a_stale_length_before_silence_or_text(tmp_path):
    for rest in np.zeros(3000), np.full(3000, 0x4141):
        values = np.concatenate([np.arange(1000), rest])
        samples, notices = read_bytes(tmp_path, wav_bytes(values, riff_length=2036, data_length=2000))
        np.testing.assert_array_equal(samples, values / 32768)
        assert "past the stated length" in notices


def test_a_stale_count_in_flac(tmp_path):
    data = bytearray(encoded(NOISE, "FLAC"))
    data[22:26] = (8000).to_bytes(4, "big")
    samples, notices = read_bytes(tmp_path, data)
    np.testing.assert_array_equal(samples, NOISE)
    assert "read them all" in notices


@pytest.mark.parametrize("container", CONTAINERS)
def test_joined_files_are_read_end_to_end(tmp_path, container):
    parts = [encoded(NOISE[:16000], container), encoded(tone(), container), encoded(NOISE[16000:], container)]
    samples, notices = read_bytes(tmp_path, b"".join(parts))
    np.testing.assert_allclose(samples, np.concatenate([decoded(part) for part in parts]), atol=1e-6)
    assert "3 parts" in notices


def test_a_chain_may_change_its_rate_and_channels(tmp_path):
    stereo = np.stack([tone(48000), tone(48000)], 1)
    samples, notices = read_bytes(tmp_path, encoded(tone(), "OGG") + encoded(stereo, "OGG", "OPUS", 48000))
    assert len(samples) == 16000 and "48000 Hz" in notices and "mono" in notices
    np.testing.assert_allclose(samples[9000:-1000], tone()[1000:-1000], atol=0.05)
    with pytest.raises(RingletError, match="1 and 2 channels"):
        read(tmp_path / "a.snd", Input("x", "float32", [2, None], 1))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_truncated_file_gives_its_start_and_a_notice(tmp_path, container):
    data = encoded(NOISE, container)
    samples, notices = read_bytes(tmp_path, data[: len(data) * 3 // 4 + 1])
    assert len(NOISE) // 3 < len(samples) < len(NOISE) and "cut short" in notices
    np.testing.assert_allclose(samples, decoded(data)[: len(samples)], atol=1e-6)


@pytest.mark.parametrize("container", ["FLAC", "OGG", "MP3"])
def test_a_hole_is_reported(tmp_path, container):
    data = encoded(NOISE, container)
    middle = len(data) // 2
    _, notices = read_bytes(tmp_path, data[:middle] + data[middle + 1001 :])
    assert "damaged" in notices


def test_a_container_that_is_not_checked_says_so(tmp_path):
    samples, notices = read_bytes(tmp_path, encoded(NOISE, "IRCAM"))
    np.testing.assert_array_equal(samples, NOISE)
    assert "not checked" in notices


@pytest.mark.parametrize(
    "header",
    [b".snd" + struct.pack(">5I", 0, 0, 3, 8000, 1), b"NIST_1A\n 0\nsample_count -i 0\n"],
    ids=["AU", "NIST"],
)
def test_a_header_that_takes_no_room_is_refused(tmp_path, header):
    with pytest.raises(RingletError):
        read_bytes(tmp_path, header)


def test_frames_are_found_after_erased_flash(tmp_path):
    data = encoded(NOISE, "MP3")
    for erased in (1 << 22) - 2, 1 << 22:
        samples, _ = read_bytes(tmp_path, b"\xff" * erased + data, "a.mp3")
        np.testing.assert_allclose(samples, decoded(data), atol=1e-6)


def test_mixing_and_resampling(tmp_path):
    signal = tone(44100, 2)
    soundfile.write(tmp_path / "a.wav", np.stack([1.5 * signal, 0.5 * signal], 1), 44100, "FLOAT")
    samples, recording, notices = read(tmp_path / "a.wav")
    assert (samples.shape, recording.frames, recording.rate) == ((1, 32000), 32000, 16000)
    np.testing.assert_allclose(samples[0, 200:-200], tone(seconds=2)[200:-200], atol=1e-4)
    assert "mono" in notices and "44100 Hz to the model's 16000 Hz" in notices


@pytest.mark.parametrize("time_axis", [2, None])
def test_stereo_model_of_unknown_rate(tmp_path, time_axis):
    channels = np.stack([tone(), -tone()])
    soundfile.write(tmp_path / "a.wav", channels.T, 8000, "FLOAT")
    samples, recording, notices = read(tmp_path / "a.wav", Input("x", "float32", [None, 2, None], time_axis), None)
    np.testing.assert_array_equal(samples[0], channels)
    assert recording.rate == 8000 and "unknown" in notices and "mono" not in notices


def test_int16_model_gets_the_stored_samples(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav_bytes(np.array([-32768, 5, 32767])))
    assert read(tmp_path / "a.wav", Input("x", "int16", [None], 0))[0].tolist() == [-32768, 5, 32767]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"", "is empty"),
        (b"words " * 20, "as audio"),
        (b"ID3" + bytes(99), "not recognised"),
        (wav_bytes(np.zeros(0)), "no samples"),
    ],
)
def test_bad_files(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(RingletError, match=message) as caught:
        read(tmp_path / "bad.wav")
    assert "bad.wav" in str(caught.value)


def test_audio_is_not_guessed_into_other_integers(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(), 16000, "PCM_32")
    with pytest.raises(RingletError, match="read as floats or int16"):
        read(tmp_path / "a.wav", Input("x", "int32", [None], 0))
