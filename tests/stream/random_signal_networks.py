"""Seeded random networks over signals of the shape [1, channels, time], with every operator that streams."""

from dataclasses import dataclass, replace

import numpy as np
from networks import Network
from onnx import TensorProto, helper

OPEN_END = 2**63 - 1


@dataclass(frozen=True)
class Signal:
    name: str
    channels: int
    rate: float = 1


class RandomNetwork:
    def __init__(self, seed, builder=Network):
        self.net, self.random = builder(seed), np.random.default_rng(seed)
        self.channels = self.pick(1, 2, 3, 8)
        self.source = Signal(self.net.input("x", [1, self.channels, "T"]), self.channels)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def width(self):
        return self.pick(1, 2, 4, 5, 8, 9, 12, 16)

    def stride(self, x):
        return self.pick(1, 1, 2, 3) if x.rate > 0.2 else 1

    def length_of(self, x):
        return self.net.Gather(self.net.Shape(x.name), [2])

    def convolution(self, x):
        taps, stride, dilation, width = self.between(1, 5), self.stride(x), self.pick(1, 1, 2, 5), self.width()
        groups = self.pick(*(each for each in (1, 1, 2, x.channels) if x.channels % each == 0))
        width, span = -(-width // groups) * groups, (taps - 1) * dilation
        pads = self.pick(
            [span, 0], [span // 2, span - span // 2], [0, 0], [self.between(0, span + 1), self.between(0, span + 1)]
        )
        padding = (
            {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
            if stride == dilation == 1 and self.pick(0, 1)
            else {"pads": pads}
        )
        weights = self.net.weights(width, x.channels // groups, taps), self.net.weights(width)
        name = self.net.Conv(x.name, *weights, strides=[stride], dilations=[dilation], group=groups, **padding)
        return Signal(name, width, x.rate / stride)

    def plane_convolution(self, x):
        """Over channels and time, with either one as the last axis."""
        order = self.pick([0, 1, 2, 3], [0, 1, 3, 2])
        plane = self.net.Transpose(self.net.Unsqueeze(x.name, [1]), perm=order)
        pads = [1, 1, 1, 1] if self.pick(0, 1) else [2, 2, 0, 0]
        plane = self.net.Conv(plane, self.net.weights(2, 1, 3, 3), self.net.weights(2), pads=pads)
        name = self.net.Reshape(self.net.Transpose(plane, perm=order), [1, 2 * x.channels, -1])
        return replace(x, name=name, channels=2 * x.channels) if x.channels < 20 else x

    def transposed_convolution(self, x):
        taps, stride, dilation = self.between(1, 6), self.pick(1, 2, 3, 4) if x.rate < 3 else 1, self.pick(1, 1, 2)
        groups = self.pick(*(each for each in (1, 2, x.channels) if x.channels % each == 0))
        width, span = self.pick(1, 2, 8 // groups or 1), (taps - 1) * dilation
        name = self.net.ConvTranspose(
            *(x.name, self.net.weights(x.channels, width, taps), self.net.weights(width * groups)),
            strides=[stride],
            dilations=[dilation],
            group=groups,
            pads=[self.between(0, span // 2), self.between(0, span // 2)],
            output_padding=[self.between(0, stride - 1)],
        )
        return Signal(name, width * groups, x.rate * stride)

    def pool(self, x):
        taps, stride = self.between(2, 4), self.stride(x)
        settings = {"pads": [self.between(0, taps - 1), self.between(0, taps - 1)], "ceil_mode": self.pick(0, 0, 1)}
        settings |= {"kernel_shape": [taps], "strides": [stride]}
        if self.pick(0, 1):
            return Signal(self.net.MaxPool(x.name, **settings), x.channels, x.rate / stride)
        counts_padding = 0 if settings["ceil_mode"] else self.pick(0, 1)
        return Signal(
            self.net.AveragePool(x.name, count_include_pad=counts_padding, **settings), x.channels, x.rate / stride
        )

    def pad(self, x):
        mode, pads = (
            self.pick("constant", "constant", "reflect", "edge"),
            [0, 0, self.between(0, 5), 0, 0, self.between(0, 5)],
        )
        return replace(x, name=self.net.Pad(x.name, pads, self.pick(0.0, 0.7), mode=mode))

    def pad_to_multiple(self, x):
        missing = self.net.Mod(self.net.Neg(self.length_of(x)), [self.between(2, 4)])
        pads = self.net.Concat([0, 0, self.between(0, 2), 0, 0], missing, axis=0)
        return replace(x, name=self.net.Pad(x.name, pads, mode=self.pick("constant", "reflect", "edge")))

    def crop(self, x):
        step = self.stride(x)
        name = self.net.Slice(x.name, [self.between(0, 3)], [self.pick(OPEN_END, -1, -4)], [2], [step])
        return Signal(name, x.channels, x.rate / step)

    def prefix_and_suffix(self, x):
        parts = self.net.weights(1, x.channels, self.between(1, 3)), x.name, self.net.weights(1, x.channels, 2)
        return replace(x, name=self.net.Concat(*parts[self.between(0, 1) :], axis=2))

    def activation(self, x):
        return replace(x, name=getattr(self.net, self.pick("Tanh", "Sigmoid", "Elu", "LeakyRelu", "Softplus"))(x.name))

    def across_channels(self, x):
        if self.pick(0, 1):
            return replace(x, name=self.net.Softmax(x.name, axis=1))
        return replace(x, name=self.net.Add(x.name, self.net.ReduceMax(x.name, [1])))

    def branches(self, x):
        """One of them has a delay, or is shorter and so lines up with the end of the other."""
        taps, dilation = self.between(2, 4), self.pick(1, 3)
        before = self.between(0, (taps - 1) * dilation)
        pads = [before, (taps - 1) * dilation - before] if self.pick(0, 1) else [0, 0]
        weights = self.net.weights(x.channels, x.channels, taps), self.net.weights(x.channels)
        side = replace(x, name=self.net.Tanh(self.net.Conv(x.name, *weights, pads=pads, dilations=[dilation])))
        skip = self.net.Slice(x.name, self.net.Neg(self.length_of(side)), [OPEN_END], [2])
        if self.pick(0, 1) or x.channels > 16:
            return replace(x, name=self.net.Add(skip, side.name))
        return replace(x, name=self.net.Concat(skip, side.name, axis=1), channels=2 * x.channels)

    def resize(self, x):
        factor = self.pick(2, 3) if x.rate < 3 else 1
        settings = {
            "coordinate_transformation_mode": self.pick("asymmetric", "half_pixel"),
            "mode": self.pick("nearest", "linear"),
        }
        name = self.net.Resize(
            x.name, "", [1.0, 1.0, float(factor)], nearest_mode=self.pick("floor", "round_prefer_ceil"), **settings
        )
        return Signal(name, x.channels, x.rate * factor)

    def frame(self, x):
        """Pairs of frames become channels."""
        if x.rate < 0.3 or x.channels > 16:
            return x
        even = self.net.Slice(x.name, [0], self.net.Mul(self.net.Div(self.length_of(x), [2]), [2]), [2])
        pairs = self.net.Transpose(self.net.Reshape(even, [1, x.channels, -1, 2]), perm=[0, 1, 3, 2])
        return Signal(self.net.Reshape(pairs, [1, 2 * x.channels, -1]), 2 * x.channels, x.rate / 2)

    def unframe(self, x):
        if x.channels % 2 or x.rate > 3:
            return x
        pairs = self.net.Transpose(self.net.Reshape(x.name, [1, x.channels // 2, 2, -1]), perm=[0, 1, 3, 2])
        return Signal(self.net.Reshape(pairs, [1, x.channels // 2, -1]), x.channels // 2, x.rate * 2)

    def spectrum(self, x):
        if x.rate < 0.5:
            return x
        samples, size, hop = (
            self.net.Transpose(self.net.ReduceMean(x.name, [1]), perm=[0, 2, 1]),
            self.pick(6, 8),
            self.pick(2, 4),
        )
        bins = self.net.Reshape(self.net.STFT(samples, hop, self.net.weights(size)), [1, -1, size + 2])
        return Signal(self.net.Transpose(bins, perm=[0, 2, 1]), size + 2, x.rate / hop)

    def running_sum(self, x):
        return replace(x, name=self.net.CumSum(self.net.Mul(x.name, 0.05), 2, exclusive=self.pick(0, 1)))

    def recurrence(self, x):
        kind, gates = self.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
        width, settings = self.width(), {"linear_before_reset": self.pick(0, 1)} if kind == "GRU" else {}
        weights = [self.net.weights(1, gates * width, each) for each in (x.channels, width)]
        initial = self.pick("", self.net.weights(1, 1, width))
        frames = self.net.Transpose(x.name, perm=[2, 0, 1])
        hidden = getattr(self.net, kind)(
            frames, *weights, self.net.weights(1, 2 * gates * width), "", initial, hidden_size=width, **settings
        )
        return replace(x, name=self.net.Transpose(self.net.Squeeze(hidden, [1]), perm=[1, 2, 0]), channels=width)

    def recurrence_across_channels(self, x):
        weights = self.net.weights(2, 9, 1), self.net.weights(2, 9, 3), self.net.weights(2, 18)
        hidden = self.net.GRU(
            self.net.Transpose(x.name, perm=[1, 2, 0]), *weights, hidden_size=3, direction="bidirectional"
        )
        return replace(x, name=self.net.Unsqueeze(self.net.ReduceSum(hidden, [1, 3], keepdims=0), [0]))

    def scan(self, x):
        """A one-pole filter."""
        state, frame, new, result = (
            f"{x.name}_{name}{self.between(0, 10**6)}" for name in ("state", "frame", "new", "result")
        )
        nodes = [helper.make_node("Mean", [state, frame], [new]), helper.make_node("Sub", [frame, new], [result])]
        values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (state, frame, new, result)]
        body = helper.make_graph(nodes, "body", values[:2], values[2:])
        settings = {"num_scan_inputs": 1, "scan_input_axes": [2], "scan_output_axes": [2]}
        return replace(
            x, name=self.net.Scan(self.net.weights(1, x.channels), x.name, body=body, outputs=2, **settings)[1]
        )

    LAYERS = (
        *(convolution, convolution, convolution, plane_convolution, transposed_convolution, transposed_convolution),
        *(
            pool,
            pool,
            pad,
            pad,
            pad_to_multiple,
            crop,
            prefix_and_suffix,
            activation,
            across_channels,
            branches,
            branches,
        ),
        *(resize, frame, unframe, spectrum, running_sum, recurrence, recurrence_across_channels, scan),
    )

    def model(self):
        """The outputs are `y`, an earlier signal `middle`, and `last`, which has no time axis."""
        signals = [self.source]
        for _ in range(self.between(2, 7)):
            signals.append(self.pick(*self.LAYERS)(self, signals[-1]))
        outputs = {"y": signals[-1].name}
        if self.pick(0, 1):
            outputs["middle"] = self.pick(*signals).name
        if self.pick(0, 0, 1):
            outputs["last"] = self.net.Gather(self.pick(*signals).name, -1, axis=2)
        return self.net.model(**outputs)
