"""Attention over signals of the shape [1, channels, time], with masks and positions written as exporters write them."""

from dataclasses import dataclass

import numpy as np
from networks import Network
from onnx import TensorProto

TABLE = 96  # the frames that a table of positions or a mask has room for
OPEN_END = 2**63 - 1
WRITINGS = ("ranges", "trilu", "table")
FILLS = ("where", "add", "one minus", "guarded", "zeroed")
LEVELS = (-np.inf, -1e4, float(np.finfo(np.float32).min))
POSITIONS = ("none", "rotary", "sinusoidal", "learned", "alibi", "buckets", "shift", "causal shift")


@dataclass(frozen=True)
class Mask:
    """A frame sees its own chunk, and so many chunks behind and ahead of it. None is all of them."""

    behind: int | None = None
    ahead: int | None = 0
    chunk: int = 1
    writing: str = "ranges"
    fill: str = "where"
    level: float = -np.inf


class Attention:
    """One layer, over a signal of the shape [1, time, heads * depth]."""

    def __init__(self, net, x, heads=2, depth=4, groups=None):
        self.net, self.x, self.heads, self.depth, self.groups = net, x, heads, depth, groups or heads
        self.width = heads * depth
        self.count = net.Gather(net.Shape(x), 1)
        self.size = net.Unsqueeze(self.count, [0])
        self.frames = net.Range(0, self.count, 1)
        self.rows, self.columns = net.Unsqueeze(self.frames, [1]), net.Unsqueeze(self.frames, [0])

    def floats(self, value):
        return self.net.Cast(value, to=TensorProto.FLOAT)

    def visible(self, mask):
        net = self.net
        if mask.writing == "table":
            chunks = np.arange(TABLE) // mask.chunk
            ahead = chunks - chunks[:, None]
            table = (ahead <= mask.ahead) & (ahead >= -(TABLE if mask.behind is None else mask.behind))
            rows = net.Slice(table.astype(np.float32), [0], self.size, [0])
            return net.Not(net.Equal(net.Slice(rows, [0], self.size, [1]), 0.0))
        if mask.writing == "trilu" and mask.chunk == 1:
            ones = net.ConstantOfShape(net.Concat(self.size, self.size, axis=0), value=net.tensor(np.float32([1])))
            ones = ones if mask.ahead is None else net.Trilu(ones, mask.ahead, upper=0)
            return net.Cast(ones if mask.behind is None else net.Trilu(ones, -mask.behind), to=TensorProto.BOOL)
        ahead = net.Sub(net.Div(self.columns, mask.chunk), net.Div(self.rows, mask.chunk))
        not_late = net.Equal(ahead, ahead) if mask.ahead is None else net.LessOrEqual(ahead, mask.ahead)
        return not_late if mask.behind is None else net.And(not_late, net.Greater(ahead, -mask.behind - 1))

    def weights(self, scores, visible, mask):
        net = self.net
        if mask.fill == "add":
            return net.Softmax(net.Add(scores, net.Where(visible, 0.0, mask.level)))
        if mask.fill == "one minus":
            return net.Softmax(net.Add(scores, net.Mul(net.Sub(1.0, self.floats(visible)), max(mask.level, -1e38))))
        weights = net.Softmax(net.Where(visible, scores, mask.level))
        if mask.fill == "guarded":
            return net.Where(net.IsNaN(weights), 0.0, weights)
        return net.Where(net.Not(visible), 0.0, weights) if mask.fill == "zeroed" else weights

    def split(self, x, heads):
        projected = self.net.MatMul(x, self.net.weights(self.width, heads * self.depth))
        return self.net.Transpose(self.net.Reshape(projected, [1, -1, heads, self.depth]), perm=[0, 2, 1, 3])

    def repeated(self, x):
        copies = self.net.Expand(self.net.Unsqueeze(x, [2]), [1, 1, self.heads // self.groups, 1, 1])
        return self.net.Reshape(copies, [1, self.heads, -1, self.depth])

    def joined(self, x):
        return self.net.Reshape(self.net.Transpose(x, perm=[0, 2, 1, 3]), [1, -1, self.width])

    def products(self, queries, keys):
        return self.net.MatMul(queries, self.net.Transpose(keys, perm=[0, 1, 3, 2]))

    def angles(self, positions, count):
        return self.net.Mul(self.net.Unsqueeze(self.floats(positions), [1]), np.float32(0.5 ** np.arange(count)))

    def sinusoids(self, positions):
        angles = self.angles(positions, self.width // 2)
        return self.net.Concat(self.net.Sin(angles), self.net.Cos(angles), axis=1)

    def rotated(self, x):
        net, half = self.net, self.angles(self.frames, self.depth // 2)
        angles, (first, second) = net.Concat(half, half, axis=1), net.Split(x, axis=3, num_outputs=2, outputs=2)
        return net.Add(
            net.Mul(x, net.Cos(angles)), net.Mul(net.Concat(net.Neg(second), first, axis=3), net.Sin(angles))
        )

    def shifted(self, queries, last):
        """Transformer-XL's scores for the distances from T - 1 down to, and without, `last`."""
        net = self.net
        distances = net.Range(net.Sub(self.count, 1), last, -1)
        scores = self.products(queries, self.split(net.Unsqueeze(self.sinusoids(distances), [0]), self.heads))
        shape = net.Concat([1, self.heads], net.Add(net.Shape(distances), [1]), self.size, axis=0)
        rows = net.Slice(net.Reshape(net.Pad(scores, [0, 0, 0, 1, 0, 0, 0, 0]), shape), [1], [OPEN_END], [2])
        return net.Slice(net.Reshape(rows, net.Shape(scores)), [0], self.size, [3])

    def bias(self, positions, queries):
        net, ahead = self.net, self.net.Sub(self.columns, self.rows)
        if positions == "alibi":
            return net.Mul(self.floats(net.Abs(ahead)), -np.float32(0.5 ** np.arange(self.heads)).reshape(-1, 1, 1))
        if positions == "buckets":
            return net.Gather(net.weights(self.heads, 7), net.Add(net.Clip(ahead, -3, 3), 3), axis=1)
        if positions in ("shift", "causal shift"):
            return self.shifted(queries, net.Neg(self.count) if positions == "shift" else -1)
        return 0.0

    def output(self, mask, positions="none", padding=None):
        """`padding` says which keys are real."""
        net, x = self.net, self.x
        if positions == "sinusoidal":
            x = net.Add(x, self.sinusoids(self.frames))
        if positions == "learned":
            x = net.Add(x, net.Gather(net.weights(TABLE, self.width), self.frames))
        queries, keys, values = (self.split(x, heads) for heads in (self.heads, self.groups, self.groups))
        if positions == "rotary":
            queries, keys = self.rotated(queries), self.rotated(keys)
        scores = net.Add(self.products(queries, self.repeated(keys)), self.bias(positions, queries))
        visible = self.visible(mask) if padding is None else net.And(self.visible(mask), padding)
        weights = self.weights(net.Mul(scores, self.depth**-0.5), visible, mask)
        return self.joined(net.MatMul(weights, self.repeated(values)))


def one_layer(mask, positions="none", **sizes):
    """From and to [1, time, 8], unless the sizes say otherwise."""
    net = Network()
    width = sizes.get("heads", 2) * sizes.get("depth", 4)
    return net.model(y=Attention(net, net.input("x", [1, "T", width]), **sizes).output(mask, positions))


class RandomAttentionNetwork:
    """Layers of attention between strided convolutions."""

    def __init__(self, seed):
        self.net, self.random = Network(seed), np.random.default_rng(seed)
        self.channels = 3

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def convolution(self, x, channels, width):
        taps, stride = self.pick(1, 2, 3), self.pick(1, 1, 2, 3)
        pads = self.pick([taps - 1, 0], [taps // 2, (taps - 1) // 2], [0, 0])
        return self.net.Tanh(self.net.Conv(x, self.net.weights(width, channels, taps), strides=[stride], pads=pads))

    def mask(self, positions):
        is_causal = positions == "causal shift"
        ahead, chunk = (0, 1) if is_causal else (self.pick(0, 0, 1, 3), self.pick(1, 1, 2, 4))
        forms = self.pick(*WRITINGS), self.pick(*FILLS), self.pick(*LEVELS)
        return Mask(self.pick(None, 0, 1, 2, 7, 20), ahead, chunk, *forms)

    def model(self):
        net, channels = self.net, self.channels
        x = net.input("x", [1, channels, "T"])
        for _ in range(self.pick(1, 1, 2)):
            groups, depth, positions = self.pick(1, 2, 3), self.pick(2, 4, 8), self.pick(*POSITIONS)
            heads = groups * self.pick(1, 1, 2)
            x, channels = net.Transpose(self.convolution(x, channels, heads * depth), perm=[0, 2, 1]), heads * depth
            attended = Attention(net, x, heads, depth, groups).output(self.mask(positions), positions)
            x = net.Transpose(net.Add(x, attended), perm=[0, 2, 1])
        if self.pick(0, 1):
            return net.model(y=net.ConvTranspose(x, net.weights(channels, 2, 3), strides=[2]))
        return net.model(y=self.convolution(x, channels, 2))
