"""A fragment's size may have a range."""

import itertools

import numpy as np
import pytest
from networks import noise

import ringlet

FRAGMENT = """fragment f(x: f32[T]) -> (centred: f32[T], running: f32[T], rolled: f32[T], evens: f32[T // 2]) {
    centred[t] = x[T - 1 - t] - sum(k < T, x[k]) / f32(T)
    running[t] = x[t] + select(t > 0, running[t - 1], 0)
    rolled[t] = x[(t + 1) % T] * select(t + 1 < T, x[t + 1], 1)
    evens[t] = x[2 * t]
}"""


def compiled(text, outputs):
    model = ringlet.Model()
    model.add(ringlet.fragment(text), ["x"], outputs)
    return ringlet.compile(model, shapes={"x": [range(20)]})


def test_one_program_serves_every_size(tmp_path):
    compiled(FRAGMENT, ["centred", "running", "rolled", "evens"]).save(tmp_path / "f.ringlet")
    program = ringlet.load(tmp_path / "f.ringlet")
    for size in (0, 1, 2, 7, 19):
        x = noise(size)
        expected = {
            "centred": x[::-1] - x.sum() / max(size, 1),
            "running": list(itertools.accumulate(x)),
            "rolled": np.roll(x, -1) * np.append(x[1:], 1),
            "evens": x[: size // 2 * 2 : 2],
        }
        for name, result in program.run({"x": x}).items():
            np.testing.assert_allclose(result, expected[name], atol=1e-6, err_msg=name)


def test_an_index_is_still_held_to_its_axis():
    with pytest.raises(ringlet.RingletError, match="may reach T"):
        compiled("fragment f(x: f32[T]) -> (y: f32[T]) { y[t] = x[t + 1] }", ["y"])
    program = compiled("fragment f(x: f32[T]) -> (y: f32) { y = x[5] }", ["y"])
    assert program.run({"x": np.arange(6.0)})["y"] == 5
    with pytest.raises(ringlet.RingletError, match="check the shapes"):
        program.run({"x": np.arange(5.0)})
