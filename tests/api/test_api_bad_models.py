"""Model files and options that cannot be compiled."""

import numpy as np
import onnx
import pytest
from api.stream_cases import dense_model
from networks import Network, assert_close, noise, reference

import ringlet
from ringlet import RingletError

GOOD = dense_model().SerializeToString()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot read"),
        (b"", "is empty"),
        (GOOD[: len(GOOD) // 2], "cut short"),
        (b"<!DOCTYPE html><html>Not found</html>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    ],
    ids=["missing", "empty", "truncated", "html", "lfs"],
)
def test_files_that_are_no_model(tmp_path, data, message):
    if data is not None:
        (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(RingletError, match=message) as refusal:
        ringlet.compile(tmp_path / "model.onnx")
    assert "model.onnx" in str(refusal.value)


def test_things_that_are_no_file(tmp_path):
    for model, message in [(tmp_path, "not a regular file"), ("a\0b", "no path can have"), (3, "a path.*not int")]:
        with pytest.raises(RingletError, match=message):
            ringlet.compile(model)


def test_a_cycle():
    net = Network()
    first = net.Add(net.input("x", [2]), "relu1")
    with pytest.raises(RingletError, match="cycle"):
        ringlet.compile(net.model(y=net.Relu(first)))


def test_unsupported_operators_are_listed_at_once():
    net = Network()
    with pytest.raises(RingletError, match="not supported") as refusal:
        ringlet.compile(net.model(y=net.Third(net.Relu(net.Second(net.First(net.input("x", [2])))))))
    assert all(name in str(refusal.value) for name in ("First", "Second", "Third"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["yy"]}, "did you mean 'y'"),
        ({"inputs": ["q"]}, "`inputs` names 'q'"),
        ({"shapes": {"x": [4]}}, "1 axes"),
        ({"shapes": {"x": [1, 5]}}, "MatMul"),
        ({"constants": {"x": "text"}}, "`constants` must be"),
        ({"time": {"x": 2}}, "axis 2"),
        ({"time": {"x": 1}, "window": 5}, "fixes 'x' at 4"),
        ({"states": {"x": "q"}}, "'q'"),
        ({"hop": 0}, "`hop` must be"),
        ({"mode": "fast"}, "'per-call' or 'sequence'"),
        ({"target": "z80"}, "choose from native"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(RingletError, match=message):
        ringlet.compile(dense_model(), **options)


def save_with_external_data(folder, location):
    model = dense_model()
    (weights,) = model.graph.initializer
    folder.mkdir(exist_ok=True)
    (folder / location).write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, str(location))
    weights.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read_again_when_it_changes(tmp_path):
    path, inputs = save_with_external_data(tmp_path, "weights"), {"x": noise(1, 4)}
    assert_close(ringlet.compile(path).run(inputs), reference(dense_model(), inputs))
    (tmp_path / "weights").write_bytes(np.eye(4, dtype=np.float32).tobytes())
    assert_close(ringlet.compile(path).run(inputs), {"y": np.tanh(inputs["x"])})
    (tmp_path / "weights").write_bytes(bytes(8))
    with pytest.raises(RingletError, match="does not fill"):
        ringlet.compile(path)
    (tmp_path / "weights").unlink()
    with pytest.raises(RingletError, match="put weights beside"):
        ringlet.compile(path)


def test_external_data_needs_a_path_even_when_the_model_is_cached(tmp_path):
    path = save_with_external_data(tmp_path, "weights")
    ringlet.compile(path)
    with pytest.raises(RingletError, match="from its path"):
        ringlet.compile(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_may_not_lie_outside_the_folder(tmp_path, way):
    folder, location = tmp_path / "model", {"relative": "../outside", "absolute": tmp_path / "outside", "link": "link"}
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(RingletError, match="outside the model's folder"):
        ringlet.compile(save_with_external_data(folder, location[way]))
