"""`ringlet.compile` on PyTorch modules, against the modules themselves."""

import numpy as np
import pytest
from networks import assert_close, noise, streamed

import ringlet

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def module_of(torch, forward, **layers):
    module = type("Module", (torch.nn.Module,), {"forward": forward})()
    for name, layer in layers.items():
        module.add_module(name, layer)
    return module


def test_a_recurrent_module_streams_at_any_length_and_keeps_its_mode(torch, capfd):
    def forward(self, audio):
        frames = self.drop(self.encode(torch.nn.functional.pad(audio, (4, 0))))
        return self.gru(frames.transpose(1, 2))[0]

    nn = torch.nn
    layers = {"encode": nn.Conv1d(1, 4, 8, 4), "drop": nn.Dropout(), "gru": nn.GRU(4, 3, batch_first=True).eval()}
    module, x = module_of(torch, forward, **layers), noise(1, 1, 203)
    program = ringlet.compile(module, example={"audio": torch.zeros(1, 1, 32)}, time={"audio": 2})
    assert module.drop.training and not module.gru.training and capfd.readouterr() == ("", "")
    expected = {"output": module.eval()(torch.tensor(x)).detach().numpy()}
    assert_close(streamed(program.stream(), {"audio": x}, {"audio": 2}, [0, 5, 203], {"output": 1}), expected)


def test_states_are_named_by_the_keys_of_the_result(torch):
    def forward(self, h, frame):
        h = self.cell(frame, h)
        return {"y": h.sum(1), "next": h}

    module, x = module_of(torch, forward, cell=torch.nn.GRUCell(2, 3)), noise(5, 2)
    example = {"frame": torch.zeros(1, 2), "h": torch.zeros(1, 3)}
    program = ringlet.compile(module, example=example, time={"frame": 0}, states={"h": "next"})
    state, expected = example["h"], []
    for frame in torch.tensor(x):
        result, state = module(state, frame[None]).values()
        expected.append(result.tolist())
    assert_close(program.stream().push({"frame": x}), {"y": np.float32(expected)})


def test_the_other_exporter_takes_what_tracing_freezes(torch):
    module = module_of(torch, lambda self, x: x[1:] - x[: len(x) - 1])
    program = ringlet.compile(module, example={"x": torch.zeros(8)}, time={"x": 0})
    assert program.stream().push({"x": np.arange(30, dtype=np.float32) ** 2})["output"].tolist() == [*range(1, 59, 2)]


def test_a_module_is_an_operation(torch):
    layer, x = torch.nn.Conv1d(1, 2, 3), noise(1, 1, 20)
    model = ringlet.Model()
    model.add(ringlet.signal.fir([2]), ["x"], ["doubled"])
    model.add(layer, ["doubled"], ["y"], example={"in": torch.zeros(1, 1, 8)}, time={"in": 2})
    results = ringlet.compile(model, time={"x": 2}).stream().push({"x": x})
    assert_close(results, {"y": layer(torch.tensor(2 * x)).detach().numpy()})


@pytest.mark.parametrize(
    "forward, message",
    [
        (lambda self, x: x if x.max() < 100 else -x, "takes a value out of its data"),
        (lambda self, x: x if len(x) < 12 else -x, "where the module has"),
    ],
)
def test_what_an_export_would_freeze_is_refused(torch, forward, message):
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(module_of(torch, forward), example={"x": torch.zeros(8)}, time={"x": 0})


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "needs `example`"),
        ({"example": {"x": np.zeros(3, np.float32)}}, "the module raised"),
        ({"example": {"x": np.zeros(2, np.float32)}, "hop": 4}, "name the time axis"),
        ({"example": {"x": np.zeros(2, np.float32)}, "time": {"y": 0}}, "`example` lacks"),
    ],
)
def test_wrong_options(torch, options, message):
    with pytest.raises(ringlet.RingletError, match=message):
        ringlet.compile(torch.nn.Linear(2, 2), **options)
