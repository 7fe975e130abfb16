"""Seeded PyTorch models of the kinds that are converted to Core ML."""

import warnings

import numpy as np
import torch
from coreml_packages import converted, tools
from coremltools.converters.mil.frontend.torch import ops
from torch import nn
from torch.nn import functional

_RANDOM = np.random.default_rng(0)


class _Integer(int):
    """coremltools 9 calls `int` on vectors of one element, which NumPy 2.4 no longer allows."""

    def __new__(cls, value):
        return int(np.asarray(value).item())


_cast = ops._cast
ops._cast = lambda context, node, kind, name: _cast(context, node, _Integer if kind is int else kind, name)


def noise(*shape):
    return _RANDOM.standard_normal(shape).astype(np.float32)


def called(model, *inputs):
    with torch.no_grad():
        return model.eval()(*map(torch.tensor, inputs)).numpy()


def traced(model, *inputs):
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(model.eval(), tuple(map(torch.tensor, inputs)), check_trace=False)


def package(model, x, path, ios, shape=None, **options):
    ct = tools()
    inputs = [ct.TensorType("x", shape or x.shape, x.dtype)]
    return converted(traced(model, x), path, ios, inputs=inputs, outputs=[ct.TensorType("y")], **options)


class Layers(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, x)


def wide():
    torch.manual_seed(0)
    return nn.Linear(48, 64, bias=False)


def transformer():
    def forward(own, x):
        hidden = own.words(x) + own.places(torch.arange(x.shape[1]))
        hidden = own.encoder(hidden, src_mask=torch.full((7, 7), -torch.inf).triu(1))
        heads = hidden.reshape(1, 7, 2, 8).transpose(1, 2)
        turned = torch.cat([-heads[..., 4:], heads[..., :4]], -1)
        hidden = (
            functional.scaled_dot_product_attention(heads, turned, heads, is_causal=True).transpose(1, 2).flatten(2)
        )
        return (hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + 1e-6)).log_softmax(-1)

    torch.manual_seed(0)
    encoder = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True)
    model = Layers(forward, words=nn.Embedding(20, 16), places=nn.Embedding(7, 16), encoder=encoder)
    return model, np.int32([[3, 19, 0, 7, 7, 1, 12]])


def image():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Hardswish(), nn.Conv2d(8, 8, 3, padding=1, groups=8)]
    layers += [nn.PReLU(8), nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Upsample(scale_factor=2), nn.GroupNorm(2, 8)]
    layers += [nn.Upsample((7, 9), mode="bilinear"), nn.ReLU6(), nn.PixelShuffle(2), nn.InstanceNorm2d(2), nn.SiLU()]
    layers += [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(8, 5)]
    return nn.Sequential(*layers), noise(1, 3, 15, 16)


def recurrent():
    def forward(own, x):
        spectrum = torch.stft(x, 16, 8, window=torch.hann_window(16), return_complex=True).abs()
        return own.rnn(own.gru(own.lstm(torch.log(spectrum + 1).transpose(1, 2))[0])[0])[0]

    torch.manual_seed(0)
    lstm, gru = (
        nn.LSTM(9, 6, 2, batch_first=True, bidirectional=True),
        nn.GRU(12, 5, 2, batch_first=True, bidirectional=True),
    )
    return Layers(forward, lstm=lstm, gru=gru, rnn=nn.RNN(10, 4, batch_first=True)), noise(2, 80)


def causal():
    def forward(own, x):
        frames = own.filter(functional.pad(x, (4, 0))).permute(2, 0, 1)
        return own.norm(own.lstm(own.gru(frames)[0])[0]).permute(1, 2, 0)

    torch.manual_seed(0)
    layers = {
        "filter": nn.Conv1d(3, 8, 3, dilation=2),
        "gru": nn.GRU(8, 6),
        "lstm": nn.LSTM(6, 5),
        "norm": nn.LayerNorm(5),
    }
    return Layers(forward, **layers), noise(1, 3, 20)


def masked():
    """Causal attention over an input of any length."""

    def forward(own, x):
        frames = x.transpose(1, 2)
        places = torch.arange(frames.shape[1])
        scores = (own.query(frames) @ x).masked_fill(places[None] > places[:, None], -1e9)
        return (scores.softmax(-1) @ frames).mean(1)

    torch.manual_seed(0)
    return Layers(forward, query=nn.Linear(6, 6)), noise(1, 6, 12)


def vocoder():
    torch.manual_seed(0)
    layers = [
        nn.ReflectionPad1d(2),
        nn.Conv1d(4, 8, 5),
        nn.LeakyReLU(0.2),
        nn.ConvTranspose1d(8, 8, 8, 4, 2),
        nn.GLU(1),
    ]
    return nn.Sequential(
        *layers, nn.Upsample(scale_factor=2), nn.ELU(), nn.Conv1d(4, 1, 3, padding=1), nn.Tanh()
    ), noise(1, 4, 12)


class Stateful(nn.Module):
    """Two causal convolutions. One state is longer than a hop of 4, and one is shorter."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.middle, self.last = nn.Conv1d(1, 8, 1), nn.Conv1d(8, 8, 3, dilation=3), nn.Conv1d(8, 1, 3)
        self.register_buffer("past", torch.zeros(1, 8, 6))
        self.register_buffer("late", torch.zeros(1, 8, 2))
        self.half().float()

    def forward(self, x):
        wide = torch.cat([self.past, self.first(x)], 2)
        self.past[:] = wide[:, :, -6:]
        later = torch.cat([self.late, self.middle(wide).tanh()], 2)
        self.late[:] = later[:, :, -2:]
        return self.last(later)

    def whole(self, signal, past=0):
        self.past[:], self.late[:] = torch.tensor(past), 0
        return called(self, signal)


def stateful_package(model, hop, path):
    ct = tools()
    states = [ct.StateType(ct.TensorType(shape=buffer.shape), name) for name, buffer in model.named_buffers()]
    with torch.no_grad():
        return package(model, noise(1, 1, hop), path, 18, half=True, states=states)


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, 6, 8))

    def forward(self, x, at):
        self.keys[:, at[0] : at[0] + 1] = x
        return x @ self.keys.transpose(1, 2)
