"""A large model's file is mapped from a copy, which must outlive the original."""

import pickle

import onnx
import pytest
from networks import Network, assert_close, noise, reference

import ringlet
from ringlet import snapshots


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(snapshots, "_SMALLEST_MAPPED_BYTES", 0)


def product(seed):
    net = Network(seed)
    return net.model(y=net.MatMul(net.input("x", ["n", 64]), net.weights(64, 48)))


def test_a_program_keeps_its_model_when_the_file_changes_or_goes(tmp_path):
    path, inputs = tmp_path / "model.onnx", {"x": noise(3, 64)}
    onnx.save(product(1), path)
    first = ringlet.compile(path)
    with path.open("r+b") as file:
        file.write(product(2).SerializeToString())
    second = ringlet.compile(path)
    path.unlink()
    assert_close(first.run(inputs), reference(product(1), inputs))
    assert_close(pickle.loads(pickle.dumps(second)).run(inputs), reference(product(2), inputs))


def test_a_full_disk_costs_only_memory(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("no space left")

    (tmp_path / "file").write_bytes(b"contents")
    assert not isinstance(snapshots.take(tmp_path / "file"), bytes)
    monkeypatch.setattr("shutil.copyfileobj", refuse)
    assert snapshots.take(tmp_path / "file") == b"contents"


@pytest.mark.parametrize("kept_bytes", [0, 1000])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kept_bytes):
    (tmp_path / "model.onnx").write_bytes(product(1).SerializeToString()[:kept_bytes])
    with pytest.raises(ringlet.RingletError, match=r"model\.onnx"):
        ringlet.compile(tmp_path / "model.onnx")
