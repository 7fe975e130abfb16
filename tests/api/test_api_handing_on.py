"""A program is saved without compiling again, and goes through pickle."""

import pickle

import numpy as np
import pytest
from api.stream_cases import dense_model
from networks import Network, assert_close, assert_same_bits, noise, reference

import ringlet
from ringlet.native import toolchain


def open_network():
    net = Network()
    return net.model(y=net.Relu(net.input("x", [1, "time"])))


@pytest.mark.parametrize("options", [{"time": {"x": 1}}, {"shapes": {"x": [1, 4]}}])
def test_saving_writes_the_code_that_is_there(options, tmp_path, monkeypatch):
    program, inputs = ringlet.compile(open_network(), **options), {"x": noise(1, 4)}
    monkeypatch.delattr(toolchain, "build")
    program.save(tmp_path / "saved")
    assert_same_bits(ringlet.load(tmp_path / "saved").run(inputs), reference(open_network(), inputs))


def test_a_compiled_program_pickles_with_its_open_shapes():
    copy, inputs = pickle.loads(pickle.dumps(ringlet.compile(open_network()))), {"x": noise(1, 4)}
    assert_same_bits(copy.run(inputs), reference(open_network(), inputs))


def test_a_loaded_program_pickles_without_its_file(tmp_path):
    ringlet.compile(dense_model()).save(tmp_path / "saved")
    pickled, inputs = pickle.dumps(ringlet.load(tmp_path / "saved")), {"x": noise(1, 4)}
    (tmp_path / "saved").unlink()
    assert_close(pickle.loads(pickled).run(inputs), reference(dense_model(), inputs))


def test_a_saved_stream_goes_on_in_the_copy_of_a_model():
    model = ringlet.Model()
    model.add(ringlet.signal.fir([1, 1]), ["x"], ["y"])
    model.add(open_network(), ["y"], ["z"])
    model.add(ringlet.fragment("fragment less(x: f32[B, N]) -> (y: f32[B, N]) { y[b, i] = x[b, i] - 1 }"), "z", "w")
    program = ringlet.compile(model, time={"x": 1})
    (stream := program.stream()).push({"x": np.float32([[5]])})
    (other := pickle.loads(pickle.dumps(program)).stream()).restore(stream.save())
    assert other.push({"x": np.float32([[2]])})["w"].tolist() == [[6]]


def test_a_model_with_a_large_network_and_a_c_function_pickles():
    net, model = Network(), ringlet.Model()
    network = net.model(y=net.MatMul(net.input("x", [1, 300]), net.weights(300, 300)))
    model.add(network, ["x"], ["y"])
    model.add(ringlet.c_function("one(x: f32) -> (y: f32)", "int one(const float *x, float *y);"), ["a"], ["b"])
    copy, inputs = pickle.loads(pickle.dumps(ringlet.compile(model, ["x"], ["y"]))), {"x": noise(1, 300)}
    assert_close(copy.run(inputs), reference(network, inputs))


def test_a_program_that_calls_python_pickles():
    model = ringlet.Model()
    model.add(np.negative, ["x"], ["y"])
    assert pickle.loads(pickle.dumps(ringlet.compile(model))).run({"x": 2}) == {"y": -2}
