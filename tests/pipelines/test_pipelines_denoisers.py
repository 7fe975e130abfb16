"""The denoisers around small stand-in networks, against frame-by-frame loops on ONNX Runtime."""

import tarfile

import numpy as np
import onnx
import pytest
import scipy.signal
import soundfile
from cli.test_cli_support import ringlet as command  # noqa: F401
from networks import Network, noise, session

import ringlet
from ringlet import pipelines

# ruff: noqa: F811

SIGNAL = np.concatenate([np.zeros(300), noise(2200) / 8 + np.sin(np.arange(2200) / 9) / 4]).astype(np.float32)


def cleaned(model, audio):
    stream = ringlet.compile(model).stream()
    pieces = [stream.push({"audio": chunk}) for chunk in np.split(audio, [1, 700])]
    return np.concatenate([piece["clean"] for piece in (*pieces, stream.flush())])


def recurrent(path, shape, names=("x", "y"), is_mask=False):
    """Saves a per-call network that mixes each frame with a fading sum of those before."""
    net = Network()
    total = net.Add(net.input(names[0], shape), net.Mul(net.input("state", shape), np.float32([0.5])))
    model = net.model(
        **{names[1]: net.Sigmoid(total) if is_mask else net.Mul(total, np.float32([0.25])), "state_out": total}
    )
    onnx.save(model, path)
    run, state = session(model), np.zeros(shape, np.float32)

    def call(frame):
        nonlocal state
        results = run({names[0]: np.float32(frame).reshape(shape), "state": state})
        state = results["state_out"]
        return results[names[1]].ravel()

    return call


def dtln_reference(folder, samples):
    first, second = recurrent(folder / "1.onnx", [1, 1, 257], is_mask=True), recurrent(folder / "2.onnx", [1, 1, 512])
    padded = np.pad(samples, (384, 512))
    total = np.zeros(len(padded))
    for start in range(0, len(padded) - 512, 128):
        spectrum = np.fft.rfft(padded[start : start + 512])
        total[start : start + 512] += second(np.fft.irfft(spectrum * first(abs(spectrum))))
    return total[384:-512]


def test_dtln_takes_a_microphones_rate_channels_and_type(tmp_path):
    audio = np.int16(np.stack([SIGNAL, SIGNAL[::-1]], 1) * 8000)
    expected = dtln_reference(tmp_path, scipy.signal.resample_poly(audio.mean(1) / 32768, 1, 3))
    name = f"dtln:{tmp_path}/1.onnx,{tmp_path}/2.onnx,rate=48000,channels=2,dtype=int16"
    result = cleaned(name, audio)
    assert result.dtype == np.int16
    np.testing.assert_allclose(result, scipy.signal.resample_poly(expected, 3, 1)[: len(audio)] * 32768, atol=0.51)


@pytest.mark.slow
def test_dtln_from_the_command_line(command, tmp_path):
    expected = dtln_reference(tmp_path, SIGNAL)
    soundfile.write("noisy.wav", SIGNAL, 16000, "FLOAT")
    command("compile dtln:1.onnx,2.onnx -o dtln.ringlet")
    command("run dtln.ringlet noisy.wav -o clean.wav --sample-format float32")
    result, rate = soundfile.read("clean.wav")
    np.testing.assert_allclose(result, expected, atol=1e-5)
    assert rate == 16000
    assert "the model itself" in command("compile dtln:1.onnx,2.onnx -o 2.onnx", status=1).err


@pytest.mark.slow
def test_gtcrn(tmp_path):
    network = recurrent(tmp_path / "gtcrn.onnx", [1, 257, 1, 2], ("mix", "enh"))
    window, padded = np.sqrt(scipy.signal.get_window("hann", 512)), np.pad(SIGNAL, 256, "reflect")
    total, weights = np.zeros((2, len(padded)))
    for start in range(0, len(padded) - 511, 256):
        spectrum = np.fft.rfft(padded[start : start + 512] * window)
        total[start : start + 512] += np.fft.irfft(network(spectrum.view(float)).view(np.complex64)) * window
        weights[start : start + 512] += window**2
    expected = total[256:-256] / weights[256:-256]
    np.testing.assert_allclose(cleaned(pipelines.gtcrn(tmp_path / "gtcrn.onnx"), SIGNAL), expected, atol=1e-5)


CONFIG = """
[train]
model = deepfilternet3
[df]
sr = 8000
fft_size = 80
hop_size = 40
nb_erb = 6
min_nb_erb_freqs = 2
nb_df = 6
df_order = 3
df_lookahead = 1
norm_tau = 0.5
[deepfilternet]
conv_lookahead = 1
"""
EDGES = [0, 2, 4, 8, 14, 24, 41]  # even steps of 4.51 ERB end at 143, 376, 755, 1372 and 2373 Hz


def deep_filter_archive(folder):
    net = Network()
    levels, low = net.input("feat_erb", [1, 1, "S", 6]), net.input("feat_spec", [1, 2, "S", 6])
    copies = {name: net.Identity(levels) for name in ("e0", "e1", "e2", "e3", "emb", "lsnr")}
    onnx.save(net.model(**copies, c0=net.Identity(low)), folder / "enc.onnx")
    net = Network()
    given = [net.input(name, [1, 1, "S", 6]) for name in ("emb", "e3", "e2", "e1", "e0")]
    onnx.save(net.model(m=net.Sigmoid(net.Sum(*given))), folder / "erb_dec.onnx")
    net = Network()
    mixed = net.Transpose(net.Add(net.input("emb", [1, 1, "S", 6]), net.input("c0", [1, 2, "S", 6])), perm=[0, 2, 3, 1])
    onnx.save(net.model(coefs=net.Tanh(net.MatMul(mixed, net.weights(2, 6)))), folder / "df_dec.onnx")
    (folder / "config.ini").write_text(CONFIG)
    with tarfile.open(folder / "model.tar.gz", "w:gz") as archive:
        for name in ("enc.onnx", "erb_dec.onnx", "df_dec.onnx", "config.ini"):
            archive.add(folder / name, f"tmp/export/{name}")
    return folder / "model.tar.gz"


@pytest.mark.slow
def test_deepfilternet3(tmp_path):
    archive = deep_filter_archive(tmp_path)
    gains_of, taps_of = (session(onnx.load(tmp_path / name)) for name in ("erb_dec.onnx", "df_dec.onnx"))
    window = np.sin(np.pi / 2 * scipy.signal.windows.cosine(80) ** 2)
    padded, spectra = np.pad(SIGNAL, (40, 200)), [np.zeros(41, complex)] * 2
    total, mean, size = np.zeros(len(padded) + 40), np.linspace(-60, -90, 6), np.linspace(1e-3, 1e-4, 6)
    for start in range(0, len(padded) - 80, 40):
        spectra.append(new := np.fft.rfft(padded[start : start + 80] * window) / 80)
        level = 10 * np.log10([np.mean(abs(band) ** 2) + 1e-10 for band in np.split(new, EDGES[1:-1])])
        mean, size = 0.99 * mean + 0.01 * level, 0.99 * size + 0.01 * abs(new[:6])
        levels, low = np.float32((level - mean) / 40).reshape(1, 1, 1, 6), new[:6] / np.sqrt(size)
        gains = gains_of(dict.fromkeys(("emb", "e3", "e2", "e1", "e0"), levels))["m"].ravel()
        taps = taps_of({"emb": levels, "c0": np.float32([low.real, low.imag]).reshape(1, 2, 1, 6)})["coefs"][0, 0]
        result = spectra[-2] * np.repeat(gains, np.diff(EDGES))
        result[:6] = (np.array(spectra[-3:])[:, :6] * taps.view(np.complex64).T).sum(0)
        total[start : start + 80] += np.fft.irfft(result) * 80 * window
    np.testing.assert_allclose(cleaned(f"deepfilternet3:{archive}", SIGNAL), total[80:][: len(SIGNAL)], atol=1e-5)


def test_a_damaged_or_foreign_export_is_refused(tmp_path):
    archive = deep_filter_archive(tmp_path)
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(ringlet.RingletError, match="cannot unpack"):
        pipelines.deepfilternet3(archive)
    for old, new, message in [
        ("net3", "net2", "not those of"),
        ("= 80", "= x", "cannot read"),
        ("= 6", "= 60", "fit"),
        ("erb = 6", "erb = 1", "`nb_erb` must be from 2"),
    ]:
        (tmp_path / "config.ini").write_text(CONFIG.replace(old, new).replace("= x00", "= 8000"))
        with pytest.raises(ringlet.RingletError, match=message):
            pipelines.deepfilternet3(tmp_path)


@pytest.mark.parametrize(
    "name, message",
    [
        ("dtln:1.onnx", "write dtln:FIRST,SECOND"),
        ("gtcrn", "your copy of gtcrn.onnx"),
        ("gtcrn:x.onnx,speed=2", "speed"),
        ("gtcrn:x.onnx,dtype=int7", "`dtype`"),
        ("gtcrn:x.onnx,channels=0", "`channels`"),
        ("gtcrn:x.onnx,rate=fast", "`rate`"),
        ("gtcrn:x.onnx,rate=8000,rate=48000", "`rate` twice"),
        ("gtcrn:absent.onnx", "cannot read absent.onnx"),
        ("voice-activity:threshold=2", "`threshold`"),
        ("wake-word", "name a word"),
        ("wake-word:computer", "there is no word"),
    ],
)
def test_wrong_arguments(name, message):
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(name)


def test_the_list_of_names_has_their_licences(command):
    rows = {line.split()[0]: line for line in command("models").out.splitlines()}
    assert "non-commercial" in rows["wake-word"] and "MIT" in rows["silero-vad"] and "gtcrn.onnx" in rows["gtcrn"]


def test_resampling_delays_a_denoiser_by_its_look_ahead_and_not_by_a_hop(tmp_path):
    recurrent(tmp_path / "gtcrn.onnx", [1, 257, 1, 2], ("mix", "enh"))
    stream = ringlet.compile(pipelines.gtcrn(tmp_path / "gtcrn.onnx", rate=48000)).stream()
    given = np.cumsum([len(stream.push(block)["clean"]) for block in noise(200, 48)])
    milliseconds_behind = np.arange(1, 201) - given / 48
    assert milliseconds_behind.max() < 34  # a frame has 32
