"""Random operators: their distributions against SciPy, and that nothing but the seed changes a bit."""

import numpy as np
import onnx
import pytest
import scipy.stats
from networks import Network, assert_same_bits, noise, streamed
from operator_testing import finished, subgraph

import ringlet
from ringlet.cli.main import main

UNLIKELY = 1e-4


def is_uncorrelated(first, second):
    return scipy.stats.pearsonr(first.ravel(), second.ravel()).pvalue > UNLIKELY


def test_distributions():
    net, shape, shares = Network(), [3, 100, 67], np.float32([[0.2, 0, 0.5, 0.3], [0, 0.9, 0.1, 0]])
    x = net.input("x", shape)
    dropped, mask = net.Dropout(x, 0.25, True, outputs=2)
    with np.errstate(divide="ignore"):
        logits = np.log(shares) + 100
    model = net.model(
        normal=net.RandomNormal(shape=shape, mean=2.0, scale=3.0),
        twin=net.RandomNormalLike(x),
        wide=net.RandomNormalLike(x, dtype=onnx.TensorProto.DOUBLE),
        uniform=net.RandomUniform(shape=shape, low=-1.0, high=3.0),
        half=net.RandomUniformLike(x, dtype=onnx.TensorProto.FLOAT16),
        coins=net.Bernoulli(x, dtype=onnx.TensorProto.BOOL),
        classes=net.Multinomial(logits, sample_size=5000),
        dropped=dropped,
        mask=mask,
    )
    chances = np.broadcast_to(np.float32([0, 0.3, 1]).reshape(3, 1, 1), shape)
    got = ringlet.compile(model).run({"x": chances})
    laws = {"normal": scipy.stats.norm(2, 3), "wide": scipy.stats.norm(), "uniform": scipy.stats.uniform(-1, 4)}
    for name, law in laws.items():
        assert scipy.stats.kstest(got[name].ravel(), law.cdf).pvalue > UNLIKELY, name
        for axis in range(3):
            assert is_uncorrelated(got[name], np.roll(got[name], 1, axis))
    assert is_uncorrelated(got["normal"], got["twin"])
    assert (got["wide"].dtype, got["half"].dtype, got["classes"].dtype) == (np.float64, np.float16, np.int32)
    assert 0 <= got["half"].min() < 0.01 and 0.99 < got["half"].max() < 1
    assert not got["coins"][0].any() and got["coins"][2].all() and abs(got["coins"][1].mean() - 0.3) < 0.02
    found = np.array([np.bincount(row, minlength=4) / 5000 for row in got["classes"]])
    np.testing.assert_allclose(found, shares, atol=0.025)
    assert not found[shares == 0].any()
    assert abs(got["mask"].mean() - 0.75) < 0.015
    np.testing.assert_allclose(got["dropped"], chances * got["mask"] / 0.75, rtol=1e-6)


def noisy_filter():
    net = Network()
    x = net.input("x", [1, 3, "T"])
    return net.model(y=net.Conv(net.Add(x, net.RandomNormalLike(x)), net.weights(2, 3, 3), pads=[1, 1]))


def test_only_the_seed_changes_a_bit():
    net = Network()
    model = net.model(y=net.RandomNormalLike(net.input("x", ["A", "B"])))
    inputs = {"x": noise(5, 37)}
    wanted = ringlet.compile(model, shapes={"x": [5, 37]}).run(inputs)
    assert_same_bits(ringlet.compile(model, shapes={"x": [range(1, 9), range(1, 3000)]}, threads=2).run(inputs), wanted)
    assert is_uncorrelated(ringlet.compile(model, seed=2**64 - 1).run(inputs)["y"], wanted["y"])


def test_a_stream_draws_by_frame():
    inputs = {"x": noise(1, 3, 200)}
    program = ringlet.compile(noisy_filter(), time={"x": 2}, hop=4, group=2)
    whole = streamed(program.stream(), inputs, {"x": 2}, [0, 200], {"y": 2})
    assert_same_bits(streamed(program.stream(), inputs, {"x": 2}, [0, 1, 7, 8, 150, 200], {"y": 2}), whole)
    np.testing.assert_allclose(program.run(inputs)["y"], whole["y"], atol=1e-5)
    ahead, fresh, restored = program.stream(), program.stream(), program.stream()
    done = ahead.push(inputs["x"][..., :20])["y"].shape[2]
    restored.restore(ahead.save())
    late, early = program.push([restored, fresh], [inputs["x"][..., 20:60], inputs["x"][..., :40]])
    np.testing.assert_array_equal(late["y"], whole["y"][..., done : done + 40])
    np.testing.assert_array_equal(early["y"], whole["y"][..., : early["y"].shape[2]])


def test_each_call_and_iteration_draws_afresh():
    net = Network()
    body = subgraph(net, i=np.int64, go=bool)
    rows = net.Loop(10, "", body=finished(body, "go", body.RandomUniform(shape=[8], dtype=onnx.TensorProto.DOUBLE)))
    model = net.model(y=rows, z=net.Neg(net.input("x", [4])))
    program, inputs = ringlet.compile(model, time={"x": 0}), {"x": noise(120)}
    whole = streamed(program.stream(), inputs, {"x": 0}, [0, 120], {"y": 0})
    assert_same_bits(streamed(program.stream(), inputs, {"x": 0}, range(0, 121, 3), {"y": 0}), whole)
    assert len(np.unique(whole["y"])) == 30 * 10 * 8


REFUSALS = {
    "from 2.0 up to 1.0": lambda net: net.RandomUniformLike("x", low=2.0),
    "not int32": lambda net: net.RandomNormalLike("x", dtype=onnx.TensorProto.INT32),
    "would have the shape": lambda net: net.RandomNormal(shape=[-1]),
    "sample_size": lambda net: net.Multinomial("x", sample_size=0),
    "ratio": lambda net: net.Dropout("x", 1.0, True),
}


@pytest.mark.parametrize("problem", REFUSALS)
def test_refusals(problem):
    net = Network()
    net.input("x", [1, 4])
    with pytest.raises(ringlet.RingletError, match=problem):
        ringlet.compile(net.model(y=REFUSALS[problem](net)))


@pytest.mark.parametrize("seed", [-1, 2**64, 0.5, "1", True])
def test_bad_seeds(seed):
    with pytest.raises(ringlet.RingletError, match="`seed` must be"):
        ringlet.compile(noisy_filter(), seed=seed)


def test_check_says_what_it_cannot_compare(tmp_path, capsys):
    net = Network()
    x = net.input("x", [4])
    path = tmp_path / "noisy.onnx"
    onnx.save(net.model(y=net.Add(x, net.Mul(net.input("level", []), net.RandomNormalLike(x, name="hiss")))), path)
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(path), "--seed", "3"])
    message = " ".join(capsys.readouterr().err.split())
    assert "cannot be compared" in message and "hiss" in message
    with pytest.raises(SystemExit, match="0"):
        main(["check", str(path), "--constant", "level=0"])
