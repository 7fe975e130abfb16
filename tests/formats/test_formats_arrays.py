import numpy as np
import pytest

from ringlet import RingletError
from ringlet.formats import Input, arrange_array, arrange_table, open_recording, parse_input

TABLE = np.arange(15.0).reshape(5, 3)
TIME_LAST = Input("x", "float32", [None, 3, None], 2)
TIME_MIDDLE = Input("x", "float32", [1, None, 3], 1)


@pytest.mark.parametrize(
    ("arrange", "data", "target", "expected"),
    [
        (arrange_table, TABLE, TIME_LAST, TABLE.T[None]),
        (arrange_table, TABLE[:3], TIME_LAST, TABLE[:3].T[None]),
        (arrange_table, TABLE[:0], TIME_MIDDLE, TABLE[:0][None]),
        (arrange_table, TABLE, Input("x", "float32", [1, 3, 5]), TABLE.T[None]),
        (arrange_table, TABLE, Input("x", "float32", [None, 3]), TABLE),
        (arrange_table, TABLE[:1], Input("x", "float32", [3]), TABLE[0]),
        (arrange_array, TABLE, TIME_LAST, TABLE.T[None]),
        (arrange_array, TABLE.T, TIME_LAST, TABLE.T[None]),
        (arrange_array, TABLE[:3], TIME_MIDDLE, TABLE[:3][None]),
        (arrange_array, TABLE[:, 0], Input("x", "float32", [1, None, 1], 1), TABLE[None, :, :1]),
        (arrange_array, TABLE[:, :1], Input("x", "float32", [None, None], 1), TABLE[None, :, 0]),
        (arrange_array, np.array(2.0), Input("x", "int64", [1]), np.array([2])),
        (arrange_array, np.array(2.0), Input("x", "int64", []), np.array(2)),
    ],
)
def test_arrangement(arrange, data, target, expected):
    result = arrange(data, target, "data")
    np.testing.assert_array_equal(result, expected.astype(target.dtype), strict=True)
    assert result.flags.c_contiguous


@pytest.mark.parametrize(
    ("arrange", "data", "target", "message"),
    [
        (arrange_table, TABLE[:, :2], TIME_LAST, r"2 channel.*\[\?, 3, time\] takes 3"),
        (arrange_table, TABLE[:3], Input("x", "float32", [1, 3, 3]), "more than one way"),
        (arrange_array, TABLE[:3], TIME_LAST, "more than one way"),
        (arrange_array, TABLE.T, TIME_MIDDLE, "does not fit"),
        (arrange_array, TABLE[None], TIME_LAST, "does not fit"),
        (arrange_array, TABLE * 1j, TIME_LAST, "complex"),
        (arrange_array, TABLE * 1e300, TIME_LAST, "cannot be read as the float32"),
        (arrange_array, np.array([1.5]), Input("x", "int64", [1]), "1.5"),
        (arrange_array, np.array([-1]), Input("x", "uint8", [1]), "-1"),
    ],
)
def test_refusals(arrange, data, target, message):
    with pytest.raises(RingletError, match=message):
        arrange(data, target, "data")


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), ("<f8", "F"), (">f4", "C"), (">i4", "F")])
def test_npy(tmp_path, dtype, order):
    data = np.arange(150000).reshape(1, 3, -1)
    np.save(tmp_path / "a.npy", np.array(data, dtype, order=order))
    recording = open_recording(tmp_path / "a.npy", TIME_LAST, pytest.fail)
    blocks = list(recording.blocks)
    assert recording.frames == 50000 and len(blocks) > 1
    np.testing.assert_array_equal(np.concatenate(blocks, 2), data.astype(np.float32), strict=True)


def test_pickled_and_truncated_npy(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([{}], object))
    with pytest.raises(RingletError, match="never loaded"):
        open_recording(path, TIME_LAST, pytest.fail)
    np.save(path, TABLE)
    whole = path.read_bytes()
    for length in 3, 40, len(whole) - 1:
        path.write_bytes(whole[:length])
        with pytest.raises(RingletError, match="not a whole"):
            open_recording(path, TIME_LAST, pytest.fail)


def test_input_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "gain=3.wav", "x=1.wav", "x=both.wav", "both.wav":
        (tmp_path / name).touch()
    assert parse_input("-", ["x"]) == (None, "-")
    assert parse_input("x=-", ["x"]) == ("x", "-")
    assert parse_input("gain=3.wav", ["x"]) == (None, "gain=3.wav")
    assert parse_input("x=1.wav", ["x"]) == (None, "x=1.wav")
    assert parse_input("x=gain=3.wav", ["x", "x=gain"]) == ("x", "gain=3.wav")
    for argument, message in ("x=both.wav", "is both"), ("y=both.wav", "no input 'y'"), ("x=", "names no file"):
        with pytest.raises(RingletError, match=message):
            parse_input(argument, ["x"])
