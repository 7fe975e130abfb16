"""Times one step of the same PyTorch models, converted to Core ML with states and exported to ONNX.

Usage: python benchmarks/coreml.py     (needs `pip install '.[converters]'`)
"""

import functools
import tempfile
from pathlib import Path

import coremltools
import numpy as np
import torch
from measuring import markdown, microseconds
from torch import nn

import ringlet


class Convolutions(nn.Module):
    """Gated, dilated and causal."""

    time_axis = 2

    def __init__(self, width, hop):
        super().__init__()
        self.shape, self.states = (1, width, hop), [(1, width, 2 << layer) for layer in range(6)]
        self.layers = nn.ModuleList(nn.Conv1d(width, 2 * width, 3, dilation=1 << layer) for layer in range(6))

    def forward(self, x, *states):
        updates = []
        for layer, state, (*_, length) in zip(self.layers, states, self.states):
            wide = torch.cat([state, x], 2)
            updates.append(wide[:, :, -length:])
            x = x + nn.functional.glu(layer(wide), 1)
        return x, *updates


class Recurrent(nn.Module):
    time_axis, shape = 0, (1, 1, 256)

    def __init__(self, kind):
        super().__init__()
        self.layer, self.states = kind(256, 256), [self.shape] * (2 if kind is nn.LSTM else 1)

    def forward(self, x, *states):
        y, updates = self.layer(x, states if len(states) > 1 else states[0])
        return y, *(updates if len(states) > 1 else [updates])


class Attention(nn.Module):
    """Over the last 64 frames."""

    time_axis, shape, states = 1, (1, 4, 128), ((1, 4, 60, 32),) * 2

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(128, 384), nn.Linear(128, 128)

    def forward(self, x, keys, values):
        query, key, value = (part.reshape(1, 4, 4, 32).transpose(1, 2) for part in self.first(x).chunk(3, -1))
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        heads = torch.softmax(query @ keys.transpose(2, 3), -1) @ values
        return self.last(heads.transpose(1, 2).reshape(1, 4, 128)), keys[:, :, 4:], values[:, :, 4:]


class WithBuffers(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model
        for number, shape in enumerate(model.states):
            self.register_buffer(f"state{number}", torch.zeros(shape))

    def forward(self, x):
        y, *updates = self.model(x, *(buffer * 1 for buffer in self.buffers()))
        for buffer, update in zip(self.buffers(), updates):
            buffer[:] = update
        return y


def programs(model, folder):
    x, names = torch.zeros(model.shape), [f"state{number}" for number in range(len(model.states))]
    updates, zeros = [f"{name}_out" for name in names], tuple(map(torch.zeros, model.states))
    ports = {"input_names": ["x", *names], "output_names": ["y", *updates]}
    torch.onnx.export(model, (x, *zeros), folder / "model.onnx", dynamo=False, **ports)
    coremltools.convert(
        torch.jit.trace(WithBuffers(model).eval(), x, check_trace=False),
        inputs=[coremltools.TensorType("x", model.shape, np.float32)],
        outputs=[coremltools.TensorType("y")],
        states=[
            coremltools.StateType(coremltools.TensorType(shape=shape), name) for name, shape in zip(names, model.states)
        ],
        minimum_deployment_target=coremltools.target.iOS18,
        skip_model_load=True,
    ).save(str(folder / "model.mlpackage"))
    return [ringlet.compile(folder / name, time={"x": model.time_axis}) for name in ("model.onnx", "model.mlpackage")]


def main():
    torch.manual_seed(0)
    models = {
        "Convolutions, 32 channels, hop 16": Convolutions(32, 16),
        "Convolutions, 128 channels, hop 1": Convolutions(128, 1),
        "LSTM, 256 units": Recurrent(nn.LSTM),
        "GRU, 256 units": Recurrent(nn.GRU),
        "Attention over 64 frames, hop 4": Attention(),
    }
    rows = []
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            streams = [program.stream() for program in programs(model.eval(), Path(folder))]
        hop = torch.randn(model.shape).numpy()
        np.testing.assert_allclose(*(stream.push(hop)["y"] for stream in streams), atol=0.02)
        onnx, core_ml = microseconds(
            {number: functools.partial(own.push, hop) for number, own in enumerate(streams)}
        ).values()
        rows.append([name, f"{onnx:.1f}", f"{core_ml:.1f}", f"{core_ml / onnx:.2f}"])
    print(markdown(["Model", "From ONNX, µs", "From Core ML, µs", "Ratio"], rows))


if __name__ == "__main__":
    main()
