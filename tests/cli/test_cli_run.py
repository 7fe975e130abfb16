import io
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure
from networks import Network, assert_close, noise, reference, reference_per_call
from test_cli_support import ACCUMULATOR, accumulator_model, dense_model, filter_model, ringlet, saved  # noqa: F401

from ringlet import Model, bundle, compile
from ringlet.pretrained import PitchTrack

# ruff: noqa: F811

SPEECH = Path(__file__).parents[2] / "examples" / "speech.wav"


def recording(name, frames=1000, rate=8000, seed=0):
    samples = 0.1 * noise(frames, seed=seed)
    Path(name).parent.mkdir(exist_ok=True)
    soundfile.write(name, samples, rate, "FLOAT")
    return samples.reshape(1, 1, -1)


def test_audio_streams_to_every_format(ringlet):
    expected = reference(filter_model(), {"x": recording("in.wav", 70_000)})
    for suffix in ("npz", "npy", "csv"):
        result = ringlet(f"run filter.onnx in.wav -o out.{suffix}")
    assert "--time x=2" in result.err and "sample rate is unknown" in result.err and not result.out
    assert_close(dict(np.load("out.npz")), expected)
    assert_close({"y": np.load("out.npy")}, expected)
    rows = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    assert rows[8000, 0] == 1
    assert_close({"y": rows[:, 1].astype(np.float32).reshape(1, 1, -1)}, expected)
    ringlet("run filter.onnx in.wav -o out.wav --sample-format float32 --plot out.png")
    samples, rate = soundfile.read("out.wav", dtype="float32")
    assert rate == 8000 and Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert_close({"y": samples.reshape(1, 1, -1)}, expected)


def test_a_tables_names_and_times_reach_the_results(ringlet, monkeypatch):
    net = Network()
    x = net.input("x", [1, 2, "T"])
    saved(net.model(y=net.Neg(x), z=net.MaxPool(x, kernel_shape=[2], strides=[2])), "sensor.onnx")
    Path("in.csv").write_text("at,_up,=$side$\n" + "".join(f"10:00:0{row / 4},{row},5\n" for row in range(4)))
    legends, save = [], Figure.savefig

    def note_legends(figure, *arguments, **options):
        legends.extend([text.get_text() for text in panel.get_legend().get_texts()] for panel in figure.axes)
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", note_legends)
    assert "4 Hz" in ringlet("run sensor.onnx in.csv --time x=2 -o out.jsonl --plot out.png").err
    assert legends == [["_up", "=$side$"], ["_up", "=$side$"], ["0", "1"]]
    last = json.loads(Path("out.jsonl").read_text().splitlines()[-1])
    assert last == {"output": "z", "index": 1, "time": 0.5, "timestamp": "10:00:00.5", "value": [3, 5]}
    ringlet("run sensor.onnx in.csv --time x=2 --output y -o out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert (lines[0], lines[-1]) == ('"at","y[_up]","y[=$side$]"', "10:00:00.75,-3.0,-5.0")


def test_audio_is_brought_to_the_models_rate_and_channels(ringlet):
    def tone(rate):
        return np.float32(0.3 * np.sin(2 * np.pi * 440 * np.arange(rate // 10) / rate))

    expected = reference(filter_model(), {"x": tone(48000).reshape(1, 1, -1)})["y"]
    soundfile.write("in.flac", np.stack([tone(44100)] * 2, 1), 44100)
    notices = ringlet("run filter.onnx in.flac --rate 48000 -o out.npy").err
    assert "44100 Hz to the model's 48000 Hz" in notices and "2 channels down to mono" in notices
    np.testing.assert_allclose(np.load("out.npy")[..., 200:-200], expected[..., 200:-200], atol=2e-4)


def test_the_summary_describes_the_whole_output(ringlet):
    y = reference(filter_model(), {"x": recording("in.wav", 80_000)})["y"]
    words = ringlet("run filter.onnx in.wav").out.replace(",", "").split()
    assert words[:6] == ["y:", "float32[1", "1", "80000]", "10.00", "s"]
    np.testing.assert_allclose([float(each) for each in words[7::2]], [y.min(), y.max(), y.mean()], rtol=1e-4)


def test_a_pipe_answers_before_it_ends(ringlet):
    model, x = filter_model(), noise(1, 1, 100)
    command = [sys.executable, "-m", "ringlet", "run", "filter.onnx", "-", "-o", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(x.tobytes())
        process.stdin.flush()
        early = process.stdout.read(98 * 4)
        rest, _ = process.communicate()
    assert process.returncode == 0
    assert_close({"y": np.frombuffer(early + rest, np.float32).reshape(1, 1, -1)}, reference(model, {"x": x}))


def test_int16_on_standard_input(ringlet, monkeypatch):
    model, samples = filter_model(), (noise(50) * 3000).astype("<i2")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(samples.tobytes())))
    ringlet("run filter.onnx - --raw-format int16 -o out.npz")
    assert_close(dict(np.load("out.npz")), reference(model, {"x": samples.reshape(1, 1, -1) / np.float32(32768)}))


def test_memory_does_not_grow_with_the_recording(ringlet):
    filter_model()
    recording("short.wav")
    recording("long.wav", 3_000_000)
    ringlet("run filter.onnx short.wav -o out.npy")
    tracemalloc.start()
    ringlet("run filter.onnx long.wav -o out.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.load("out.npy").size == 3_000_000 and peak < 4_000_000


def test_controls_and_initial_states_come_from_files(ringlet):
    model, inputs = accumulator_model(), {"x": noise(1, 22), "gain": np.float32([3]), "h": noise(1, 4, seed=1)}
    for name, array in inputs.items():
        np.save(name, array)
    ringlet(f"run {ACCUMULATOR} x.npy gain=gain.npy h=h.npy -o out.npz")
    assert_close(dict(np.load("out.npz")), reference_per_call(model, inputs, {"x": 1}, 4, states={"h": "hn"}))
    assert "also needs 'gain'" in ringlet(f"run {ACCUMULATOR} x.npy", status=1).err


def test_inputs_of_different_rates_stay_in_step(ringlet):
    net = Network()
    fast = net.Conv(net.input("fast", [1, 1, "a"]), net.weights(1, 1, 2), strides=[2])
    model = saved(net.model(y=net.Add(fast, net.input("slow", [1, 1, "b"]))), "two.onnx")
    inputs = {"fast": noise(1, 1, 200_000), "slow": noise(1, 1, 100_000, seed=1)}
    for name, array in inputs.items():
        np.save(name, array)
    options = "two.onnx --time fast=2 --time slow=2 --hop fast=8 --hop slow=4"
    ringlet(f"run {options} fast=fast.npy slow=slow.npy -o out.npz")
    assert_close(dict(np.load("out.npz")), reference(model, inputs))
    ringlet(f"check {options}")
    assert "not clear which input" in ringlet(f"run {options} fast.npy slow.npy", status=1).err
    np.save("slow", inputs["slow"][..., :500])
    assert "slow.npy ends after 500" in ringlet(f"run {options} fast=fast.npy slow=slow.npy -o out.npz", status=1).err
    assert np.load("out.npz")["y"].size == 100_000


def test_one_bad_recording_does_not_stop_the_rest(ringlet):
    model = filter_model()
    names = {"a/take.wav": "take", "b/Take.wav": "Take-3", "take-2.wav": "take-2"}
    signals = {name: recording(name, seed=seed) for seed, name in enumerate(names)}
    Path("bad.wav").write_bytes(b"no audio")
    result = ringlet("run filter.onnx bad.wav -o results/", *names, status=1)
    assert "error: cannot read bad.wav" in result.err and "1 of 4" in result.err
    assert len(list(Path("results").iterdir())) == 3
    for name, stem in names.items():
        assert_close(dict(np.load(f"results/{stem}.npz")), reference(model, {"x": signals[name]}))
    assert "folder" in ringlet("run filter.onnx -o out.npz", *names, status=2).err


def test_an_input_is_never_overwritten(ringlet):
    filter_model()
    recording("in.wav")
    before = Path("in.wav").read_bytes()
    assert "one of the inputs" in ringlet("run filter.onnx in.wav -o ./in.wav", status=1).err
    assert Path("in.wav").read_bytes() == before
    net = Network()
    saved(net.model(y=net.Mul(net.input("x", [1, "time"]), net.input("gain", [1]))), "gain.onnx")
    np.save("gain.npy", np.float32([2]))
    assert "one of the inputs" in ringlet("run gain.onnx in.wav --constant gain=gain.npy -o gain.npy", status=1).err


def test_an_array_makes_one_call_and_names_stay_text(ringlet):
    name = "[red]y\x1b[2J"
    model, x = dense_model(output=name), noise(1, 6)
    np.save("x", x)
    assert ringlet("run dense.onnx x.npy").out.startswith("[red]y\\x1b[2J: float32[1, 3], values ")
    assert "\x1b" not in ringlet("explain dense.onnx").out
    ringlet("run dense.onnx x.npy -o out.jsonl")
    assert_close({name: np.float32(json.loads(Path("out.jsonl").read_text())["value"])}, reference(model, {"x": x}))


def test_audio_makes_one_call_of_a_model_that_cannot_stream(ringlet):
    net = Network()
    x = net.input("x", [1, 1, "time"])
    model = saved(net.model(y=net.Sub(x, net.ReduceMean(x, [2]))), "centre.onnx")
    expected = reference(model, {"x": recording("in.wav")})
    assert "does not stream" in ringlet("run centre.onnx in.wav -o out.npz").err
    assert_close(dict(np.load("out.npz")), expected)
    assert "ReduceMean" in ringlet("run centre.onnx in.wav --stream", status=1).err


def test_a_program_file_remembers_its_rate(ringlet):
    filter_model()
    recording("in.wav", 1600, rate=16000)
    ringlet("compile filter.onnx -o filter.ringlet --stream --rate 8000")
    assert "made for 8000 Hz" in ringlet("explain filter.ringlet --rate 48000").err
    result = ringlet("run filter.ringlet in.wav")
    assert "to the model's 8000 Hz" in result.err and "[1, 1, 800]" in result.out
    assert "compiled already" in ringlet("run filter.ringlet in.wav --hop 4", status=1).err
    assert "no output 'z'" in ringlet("run filter.ringlet in.wav --output z", status=1).err


@pytest.mark.parametrize("is_bundled", [False, True])
def test_a_program_that_python_saved_remembers_its_rate(ringlet, is_bundled):
    filter_model()
    recording("in.wav", 1600, rate=16000)
    model = Model(rate=8000, time={"x": 2})
    model.add("filter.onnx", ["x"], ["y"])
    program = compile(model)
    (bundle({"filter": program}) if is_bundled else program).save("filter.ringlet")
    assert "to the model's 8000 Hz" in ringlet("run filter.ringlet in.wav").err


def test_a_function_is_picked_from_a_bundle(ringlet):
    first, second, x = dense_model(), dense_model(seed=1), noise(1, 6)
    bundle({"first": compile(first), "second": compile(second)}).save("both.ringlet")
    np.save("x", x)
    assert "--function" in ringlet("run both.ringlet x.npy", status=1).err
    ringlet("run both.ringlet x.npy --function second -o out.npz")
    assert_close(dict(np.load("out.npz")), reference(second, {"x": x}))


def test_pitch_waits_for_its_confidence_and_silence_has_none():
    track = PitchTrack()
    track.add_audio(np.repeat(np.float32([0.1, 0.1, 0.1, 0]), 256))
    first = track.add({"pitch": np.array([[100.0]]), "confidence": np.array([[0.9, 0.1]])})
    second = track.add({"pitch": np.array([[200.0, 300.0, 400.0]]), "confidence": np.array([[0.8, 0.9]])})
    np.testing.assert_array_equal(np.hstack([first["pitch"], second["pitch"]]), [[100, np.nan, 300, np.nan]])


@pytest.mark.slow
def test_silero_finds_the_speech(ringlet):
    ringlet("compile silero-vad -o vad.ringlet")
    for model in ("silero-vad", "vad.ringlet"):
        lines = ringlet(f"run {model}", str(SPEECH)).out.splitlines()
        found = [[float(word) for word in line.split()[2:5:2]] for line in lines]
        np.testing.assert_allclose(found, [[0.40, 1.51], [2.11, 3.25], [3.85, 4.96]], atol=0.1)


@pytest.mark.slow
def test_swift_f0_tracks_a_tone(ringlet):
    phase = 2 * np.pi * 220 * np.arange(16000) / 16000
    tone = sum(0.2 * np.sin(harmonic * phase) / harmonic for harmonic in range(1, 8))
    soundfile.write("tone.wav", np.concatenate([tone, np.zeros(16000)]), 16000)
    rows = [line.split() for line in ringlet("run swift-f0 tone.wav --plot tone.png").out.splitlines()[1:]]
    np.testing.assert_allclose([float(row[1]) for row in rows[10:50]], 220, rtol=0.02)
    assert {row[1] for row in rows[80:]} == {"-"}
