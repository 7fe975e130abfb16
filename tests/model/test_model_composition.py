"""Models inside models, Python operations side by side, and plans that must be native."""

import threading

import numpy as np
import pytest
from networks import assert_close, noise

import ringlet

DOUBLE = ringlet.fragment("fragment double(x: f32[N]) -> (y: f32[N]) { y[i] = 2 * x[i] }")


def model_of(*operations):
    model = ringlet.Model()
    for operation in operations:
        model.add(*operation)
    return model


def test_independent_python_operations_overlap():
    meeting = threading.Barrier(2, timeout=20)

    def meet(x):
        meeting.wait()
        return x + 1

    model = model_of(
        (meet, "x", "a"),
        (DOUBLE, "a", "left"),
        (DOUBLE, "x", "b"),
        (meet, "b", "right"),
        (np.add, ["left", "right"], "y"),
    )
    assert ringlet.compile(model, threads=2).run({"x": np.float32([1, 2])})["y"].tolist() == [7, 11]


def test_one_thread_calls_python_on_the_callers():
    model = model_of((lambda x: threading.get_ident(), "x", "y"))
    assert ringlet.compile(model).run({"x": 0})["y"] == threading.get_ident()


def test_a_failure_beside_other_operations_is_named_and_stops_what_follows():
    called = []
    model = model_of((lambda x: 1 // int(x), "x", "a", 1, "invert"), (abs, "x", "b"), (called.append, "a", "c"))
    with pytest.raises(ringlet.RingletError, match=r"'invert'.*ZeroDivisionError"):
        ringlet.compile(model, threads=3).run({"x": 0})
    assert not called


def test_the_first_producer_supplies_a_variable_whichever_ends_first():
    second_is_done = threading.Event()
    model = model_of(
        (lambda x: (second_is_done.wait(20), 1), "x", ["a", "shared"]),
        (lambda x: (second_is_done.set() or 0, 2), "x", ["b", "shared"]),
    )
    assert ringlet.compile(model, ["x"], ["a", "b", "shared"], threads=2).run({"x": 0})["shared"] == 1


def alternatives():
    return model_of((DOUBLE, "x", "y", 9, "native"), (lambda x: 3 * x, "x", "y", 1, "python"))


def test_a_stream_and_a_file_take_the_native_alternative(tmp_path):
    x = {"x": np.float32([1, 2])}
    assert ringlet.compile(alternatives(), time={"x": 0}).stream().push(x)["y"].tolist() == [2, 4]
    program = ringlet.compile(alternatives(), shapes={"x": [2]})
    program.save(tmp_path / "saved")
    assert ringlet.load(tmp_path / "saved").run(x)["y"].tolist() == [2, 4]
    assert program.run(x)["y"].tolist() == [3, 6]
    assert ringlet.bundle({"only": program}).run(x)["y"].tolist() == [2, 4]


def test_a_model_is_an_operation_of_another_twice_over():
    inner = model_of((DOUBLE, "x", "half"), (ringlet.signal.fir([1, -1]), "half", "y"))
    middle = model_of((inner, "x", "half"), (inner, {"x": "half"}, {"half": "tap", "y": "y"}))
    outer = ringlet.Model()
    outer.add(middle, ["in"], {"tap": "tap", "y": "out"}, name="twice")
    inner.add(DOUBLE, "y", "later")
    x = noise(20)
    once = np.diff(2 * x, prepend=np.float32(0))
    results = ringlet.compile(outer, time={"in": 0}).stream().push({"in": x})
    assert_close(results, {"tap": 2 * once, "out": np.diff(2 * once, prepend=np.float32(0))})


def test_an_inner_model_keeps_its_alternatives_and_takes_the_given_cost():
    outer = ringlet.Model()
    outer.add(alternatives(), ["v[i]"], ["v[i + 1]"], cost=5, name="stage", each={"i": 2})
    plan = outer.plan(["v[0]"], ["v[2]"])
    assert ([each.name for each in plan.operations], plan.cost) == (["stage[0]/python", "stage[1]/python"], 10)
    assert ringlet.compile(outer, time={"v[0]": 0}).run({"v[0]": np.float32([1])})["v[2]"].tolist() == [4]


def test_an_inner_model_offers_only_the_direction_that_is_connected():
    inner = model_of((lambda c: c + 273, "celsius", "kelvin"), (lambda k: k - 273, "kelvin", "celsius"))
    outer = model_of((inner, {"celsius": "c"}, {"kelvin": "k"}))
    assert ringlet.compile(outer).run({"c": 27}) == {"k": 300}
    with pytest.raises(ringlet.NoPlanError):
        outer.plan(["k"], ["c"])


@pytest.mark.parametrize(
    "inputs, outputs, message",
    [({"z": "a"}, ["b"], "no variable 'z'"), (["a", "b"], ["c"], "only the inputs"), ([], ["b"], "cannot compute 'y'")],
)
def test_wrong_connections_of_an_inner_model(inputs, outputs, message):
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.Model().add(alternatives(), inputs, outputs)
