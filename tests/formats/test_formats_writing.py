import csv
import json
import tracemalloc

import numpy as np
import pytest
import soundfile

from ringlet import RingletError
from ringlet.formats import Input, Output, ReadOptions, open_recording, write_results


@pytest.mark.parametrize("axis", range(3))
def test_npz_and_npy_equal_the_joined_pieces(tmp_path, monkeypatch, axis):
    monkeypatch.setattr("ringlet.formats.spool._REORDER_BYTES", 500)
    whole = np.random.default_rng(0).normal(size=(7, 8, 9)).astype(np.float32)
    pieces = [{"/a/b:0": part, "once": np.zeros(0), "none": np.zeros((2, 0))} for part in np.split(whole, [0, 3], axis)]
    pieces.append({"once": np.array(7), "state": np.ones(3)})
    outputs = {"/a/b:0": Output(axis), "once": Output(), "none": Output(1)}
    write_results(tmp_path / "a.NPZ", pieces, outputs, pytest.fail)
    write_results(tmp_path / "a.npy", pieces, {"/a/b:0": Output(axis)}, pytest.fail)
    with np.load(tmp_path / "a.NPZ") as saved:
        assert list(saved) == list(outputs) and saved["none"].shape == (2, 0)
        np.testing.assert_array_equal(saved["/a/b:0"], whole, strict=True)
        np.testing.assert_array_equal(saved["once"], np.array(7), strict=True)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), whole, strict=True)


@pytest.mark.parametrize(
    ("shape", "output", "to_frames"),
    [
        ((1, 2, 12), Output(2, 8000), lambda array: array[0].T),
        ((3, 1, 16), Output(0, 500, 16), lambda array: array.reshape(-1, 1)),
        ((3, 1, 2, 16), Output(0, 500, 16), lambda array: np.hstack(list(array[:, 0])).T),
        ((3, 1, 2, 1), Output(0, 8000, 1), lambda array: array[:, 0, :, 0]),
        ((3, 1, 16), Output(0, 500, 1), lambda array: array.reshape(-1, 1)),
        ((1, 2, 12), Output(None, 8000), lambda array: array[0].T),
    ],
)
def test_wav_layouts(tmp_path, shape, output, to_frames):
    array = np.arange(np.prod(shape)).reshape(shape) / 128
    write_results(tmp_path / "a.wav", [{"y": array}], {"y": output}, pytest.fail)
    samples, rate = soundfile.read(tmp_path / "a.wav", always_2d=True)
    assert rate == 8000
    np.testing.assert_array_equal(samples, to_frames(array))


def test_clipping(tmp_path):
    notices, pieces, outputs = [], [{"y": np.array([1, -1, 2.5, -1.5])}], {"y": Output(0, 8000)}
    write_results(tmp_path / "a.wav", pieces, outputs, notices.append)
    assert soundfile.read(tmp_path / "a.wav", dtype="int16")[0].tolist() == [32767, -32768, 32767, -32768]
    assert "clipped 2 sample" in notices[-1] and "2.5" in notices[-1]
    write_results(tmp_path / "a.wav", pieces, outputs, pytest.fail, "float32")
    assert soundfile.read(tmp_path / "a.wav")[0].tolist() == [1, -1, 2.5, -1.5]


def test_csv_aligns_outputs_and_keeps_names_as_text(tmp_path):
    pieces = [{"=A1;+2": np.float32([0.1, -2]), 'b,"': np.array([[1], [2]])}, {'b,"': np.array([[3], [4]])}]
    write_results(tmp_path / "a.csv", pieces, {"=A1;+2": Output(0, 4), 'b,"': Output(1, 4)}, pytest.fail)
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["time", "'=A1;'+2", 'b,"[0]', 'b,"[1]'],
        ["0.0", "0.1", "1", "2"],
        ["0.25", "-2.0", "3", "4"],
    ]


def test_jsonl(tmp_path):
    notices, piece = [], {"p": np.float32([[0.1], [np.nan]]), "label": np.array([3])}
    write_results(tmp_path / "a.jsonl", [piece], {"p": Output(0, 2), "label": Output()}, notices.append)
    assert [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()] == [
        {"output": "p", "index": 0, "time": 0, "value": 0.1},
        {"output": "p", "index": 1, "time": 0.5, "value": None},
        {"output": "label", "value": [3]},
    ]
    assert "1 NaN" in notices[0]


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".wav", ".csv", ".jsonl"])
def test_an_earlier_file_survives_an_interrupt(tmp_path, suffix):
    def pieces():
        yield {"y": np.zeros(100)}
        raise KeyboardInterrupt

    path = tmp_path / f"a{suffix}"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_results(path, pieces(), {"y": Output(0, 8000)}, pytest.fail)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "pieces", "outputs", "message"),
    [
        ("a.xyz", [], {"y": Output()}, "which format"),
        ("absent/a.npz", [], {"y": Output()}, "cannot write"),
        ("a.npy", [], {"y": Output(), "z": Output()}, "one output"),
        ("a.npz", [], {"y": Output()}, "never gave"),
        ("a.npz", [{"y": np.ones(1)}] * 2, {"y": Output()}, "twice"),
        ("a.npz", [{"y": np.ones((1, 2))}, {"y": np.ones((1, 3))}], {"y": Output(0)}, "changed"),
        ("a.wav", [], {"y": Output(0)}, "--rate"),
        ("a.wav", [{"y": np.ones((2, 1))}], {"y": Output(0, 31.25, 512)}, "not audio"),
        ("a.wav", [{"y": np.array([np.nan])}], {"y": Output(0, 8000)}, "NaN"),
        ("a.csv", [], {"y": Output(0, 1), "z": Output(0, 2)}, "together"),
        ("a.csv", [{"y": np.ones(1), "z": np.ones(2)}], {"y": Output(0), "z": Output(0)}, "2 rows"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, pieces, outputs, message):
    with pytest.raises(RingletError, match=message):
        write_results(tmp_path / name, pieces, outputs, pytest.fail)
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_the_recording(tmp_path):
    def peak(seconds):
        soundfile.write(tmp_path / "a.wav", np.zeros((8000 * seconds, 2), np.int16), 8000)
        target = Input("x", "float32", [1, 2, None], 2)
        tracemalloc.start()
        try:
            blocks = open_recording(tmp_path / "a.wav", target, lambda _: None, ReadOptions(rate=16000)).blocks
            write_results(tmp_path / "a.npz", ({"y": block} for block in blocks), {"y": Output(2)}, pytest.fail)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(280) < 1.2 * peak(70)
