"""Small streamed models that between them use everything the runtime does. Each is compiled once per process."""

import functools
import struct
import zlib
from dataclasses import dataclass, field

import numpy as np
import onnx
from networks import Network, cut, noise, reference, reference_per_call, streamed

import ringlet


@dataclass(eq=False)
class Case:
    model: onnx.ModelProto
    options: dict
    shapes: dict  # of the streamed inputs for one frame of the signal; time is the last axis
    axes: dict  # along which the outputs are joined
    controls: dict = field(default_factory=dict)
    states: dict = field(default_factory=dict)  # values other than zero

    @property
    def time(self):
        return {name: len(shape) - 1 for name, shape in self.shapes.items()}

    def compile(self, **options):
        return ringlet.compile(self.model, time=self.time, **self.options | options)

    @functools.cached_property
    def program(self):
        return self.compile()

    def inputs(self, length, seed=0):
        return self.controls | {
            name: noise(*shape[:-1], shape[-1] * length, seed=seed + number)
            for number, (name, shape) in enumerate(self.shapes.items())
        }

    def part(self, inputs, start, stop):
        return {
            name: cut(inputs[name], len(shape) - 1, start * shape[-1], stop * shape[-1])
            for name, shape in self.shapes.items()
        }

    def expected(self, inputs):
        if not self.states:
            return reference(self.model, inputs)
        zeros = {name: np.zeros_like(value) for name, value in self.states.items()}
        return reference_per_call(self.model, zeros | inputs, self.time, **self.options)

    def joined(self, *pieces):
        return {name: np.concatenate([piece[name] for piece in pieces], axis) for name, axis in self.axes.items()}

    def whole(self, inputs, stream=None):
        return streamed(stream or self.program.stream(), inputs, self.time, [0, None], self.axes)


def _stateful():
    """Per call, with a state that is one ring, one that packs two rings, one that is replaced, and a control."""
    net = Network(1)
    x, gain = net.input("x", [1, 1, 4]), net.input("gain", [1])
    cache, packed, h = net.input("cache", [1, 3, 7]), net.input("packed", [1, 3, 8]), net.input("h", [1, 3, 1])
    value, tails = net.Mul(net.Conv(x, net.weights(3, 1, 3), net.weights(3)), gain), []
    for past, size in ((cache, 7), (net.Slice(packed, [0], [3], [2]), 3), (net.Slice(packed, [3], [8], [2]), 5)):
        joined = net.Concat(past, value, axis=2)
        tails.append(net.Slice(joined, [-size], [size + 2], [2]))
        value = net.Tanh(net.Conv(joined, net.weights(3, 3, size + 1), net.weights(3)))
    next_h = net.Tanh(net.Add(net.Mul(h, 0.7), net.ReduceMean(value, [2])))
    model = net.model(
        y=net.Add(value, next_h), cache_out=tails[0], packed_out=net.Concat(*tails[1:], axis=2), hn=next_h
    )
    options = {"hop": 2, "window": 4, "states": {"cache": "cache_out", "packed": "packed_out", "h": "hn"}}
    states = {"cache": noise(1, 3, 7, seed=7), "packed": noise(1, 3, 8, seed=8), "h": noise(1, 3, 1, seed=9)}
    return Case(model, options, {"x": (1, 1, 1)}, {"y": 0}, {"gain": np.float32([0.8])}, states)


def _reflected():
    """Waits for real frames before it starts, lags, and has an output that only the end gives."""
    net = Network(2)
    padded = net.Pad(net.input("x", [1, 2, "time"]), [0, 0, 9, 0, 0, 3], mode="reflect")
    y = net.Tanh(net.Conv(padded, net.weights(4, 2, 13), net.weights(4)))
    model = net.model(y=y, last=net.Gather(y, -1, axis=2))
    return Case(model, {"hop": 2}, {"x": (1, 2, 1)}, {"y": 2, "last": 0})


def _two_rates():
    net = Network(3)
    slow, fast = net.input("slow", [1, 2, "frames"]), net.input("fast", [1, 1, "samples"])
    merged = net.Add(slow, net.Conv(fast, net.weights(2, 1, 3), net.weights(2), strides=[3]))
    model = net.model(y=net.Conv(merged, net.weights(2, 2, 3), net.weights(2), pads=[1, 1]))
    return Case(model, {"hop": {"slow": 2, "fast": 6}}, {"slow": (1, 2, 1), "fast": (1, 1, 3)}, {"y": 2})


def _causal():
    """Mono audio in and out, with a hop of 480 and a recurrence."""
    net = Network(4)
    value = net.Conv(net.input("x", [1, 1, "time"]), net.weights(4, 1, 5), net.weights(4), pads=[4, 0])
    steps = net.GRU(net.Transpose(value, perm=[2, 0, 1]), net.weights(1, 9, 4), net.weights(1, 9, 3), hidden_size=3)
    value = net.Transpose(net.Squeeze(steps, [1]), perm=[1, 2, 0])
    model = net.model(y=net.Conv(value, net.weights(1, 3, 3), net.weights(1), dilations=[4], pads=[8, 0]))
    return Case(model, {"hop": 480}, {"x": (1, 1, 1)}, {"y": 2})


STATEFUL, REFLECTED, TWO_RATES, CAUSAL = _stateful(), _reflected(), _two_rates(), _causal()
CASES = {"stateful": STATEFUL, "reflected": REFLECTED, "two_rates": TWO_RATES, "causal": CAUSAL}


def dense_model(seed=0, size=4):
    net = Network(seed)
    return net.model(y=net.Tanh(net.MatMul(net.input("x", [1, size]), net.weights(size, size))))


def resealed(data):
    """An edited program file or saved stream, with its checksum made right again."""
    return bytes(data[:12]) + struct.pack("<I", zlib.crc32(data[16:])) + bytes(data[16:])


def edited(data, offset, layout, value):
    copy = bytearray(data)
    struct.pack_into(layout, copy, offset, value)
    return resealed(copy)


def mutations(data, count, seed=0):
    """Copies that are cut short, made longer, or have a bit flipped, mostly near the start."""
    random = np.random.default_rng(seed)
    for number in range(count):
        copy, place = bytearray(data), int(random.integers(min(len(data), 128) if number % 2 else len(data)))
        if number % 5 == 0:
            del copy[place:]
        elif number % 5 == 1:
            copy[place:place] = random.bytes(int(random.integers(1, 9)))
        else:
            copy[place] ^= 1 << int(random.integers(8))
        yield bytes(copy)
