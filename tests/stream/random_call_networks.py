"""Seeded random networks that are called once per hop, with states of every odd kind and with controls."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto
from random_signal_networks import OPEN_END, RandomNetwork, Signal


class RandomCallNetwork(RandomNetwork):
    """Each kind of state or control is a layer, from one signal to the next."""

    def __init__(self, seed):
        super().__init__(seed)
        self.window = self.pick(1, 4, 7, 12, 60, 120)
        self.hop = self.pick(self.window, 1, self.between(1, self.window), max(self.window // 4, 1))
        self.initial, self.updates = {}, {}  # by the names of the states
        self.controls = {}  # for each, a function that draws a value

    def state(self, *shape, dtype=np.float32):
        name = self.net.input(f"state{len(self.initial)}", shape, dtype)
        is_float = np.dtype(dtype).kind == "f"
        first = self.random.standard_normal(shape) if is_float else self.random.integers(0, 2, shape)
        self.initial[name] = np.asarray(first).astype(dtype)
        return name

    def control(self, draw):
        name = self.net.input(f"control{len(self.controls)}", draw().shape, draw().dtype)
        self.controls[name] = draw
        return name

    def tail(self, name, frames):
        return self.net.Slice(name, [-frames], [OPEN_END], [2])

    def backward(self, name):
        return self.net.Slice(name, [-1], [-OPEN_END], [2], [-1])

    def history(self):
        return self.pick(1, 2, 3, 9, self.window, self.window + 5)

    def plus(self, x, term):
        return replace(x, name=self.net.Add(x.name, term))

    def cache(self, x):
        """All the frames of a call go in, though its window overlaps the last one."""
        state = self.state(1, x.channels, history := self.history())
        joined = self.net.Concat(state, x.name, axis=2)
        self.updates[state] = self.pick(joined, *[self.tail(joined, history)] * 3)
        return replace(x, name=joined)

    def cache_of_some_frames(self, x):
        state = self.state(1, x.channels, history := self.history())
        start, stop, step = self.pick((-self.hop, OPEN_END, 1), (-3, OPEN_END, 1), (0, 2, 1), (0, OPEN_END, 3))
        some = self.net.Slice(x.name, [start], [stop], [2], [step])
        self.updates[state] = self.tail(self.net.Concat(state, some, axis=2), history)
        return replace(x, name=self.net.Concat(state, x.name, axis=2))

    def newest_first(self, x):
        state = self.state(1, x.channels, history := self.history())
        joined = self.net.Concat(self.backward(state), x.name, axis=2)
        self.updates[state] = self.backward(self.tail(joined, history))
        return replace(x, name=joined)

    def flat_cache(self, x):
        state = self.state((history := self.history()) * x.channels)
        past = self.net.Transpose(self.net.Reshape(state, [1, history, x.channels]), perm=[0, 2, 1])
        joined = self.net.Concat(past, x.name, axis=2)
        self.updates[state] = self.net.Reshape(self.net.Transpose(self.tail(joined, history), perm=[0, 2, 1]), [-1])
        return replace(x, name=joined)

    def packed_caches(self, x):
        first, second = self.history(), self.history()
        state, tails = self.state(1, x.channels, first + second), []
        for past, history in zip(self.net.Split(state, [first, second], axis=2, outputs=2), (first, second)):
            joined = self.net.Concat(past, x.name, axis=2)
            tails.append(self.tail(joined, history))
            x = self.activation(replace(x, name=joined))
        self.updates[state] = self.net.Concat(*tails, axis=2)
        return x

    def overlap_add(self, x):
        state = self.state(1, x.channels, overlap := self.between(1, 6))
        longer = self.net.Pad(x.name, [0, 0, 0, 0, 0, overlap])
        head = self.net.Add(self.net.Slice(longer, [0], [overlap], [2]), self.net.Mul(state, 0.5))
        total = self.net.Concat(head, self.net.Slice(longer, [overlap], [OPEN_END], [2]), axis=2)
        self.updates[state] = self.net.Slice(total, [-overlap - 1], [-1], [2])
        return replace(x, name=total)

    def running_level(self, x):
        state = self.state()
        self.updates[state] = self.net.Add(self.net.Mul(state, 0.8), self.net.ReduceMean(x.name, keepdims=0))
        return self.plus(x, self.pick(state, self.updates[state]))

    def written_at_counter(self, x):
        rows = self.between(2, 5)
        table, counter = self.state(rows, x.channels), self.state(1, 1, dtype=np.int64)
        self.updates[table] = self.net.ScatterND(table, counter, self.net.Gather(x.name, -1, axis=2))
        self.updates[counter] = self.net.Mod(self.net.Add(counter, 1), rows)
        total = self.net.ReduceSum(self.pick(table, self.updates[table]), [0])
        return self.plus(x, self.net.Unsqueeze(total, [2]))

    def toggle(self, x):
        state = self.state(1, dtype=bool)
        self.updates[state] = self.net.Not(state)
        return replace(x, name=self.net.Where(state, x.name, self.net.Neg(x.name)))

    def relay(self, x):
        """Two states swap, or one hands on to the other."""
        first, second = self.state(1, x.channels, 1), self.state(1, x.channels, 1)
        self.updates |= {first: self.pick(second, self.tail(x.name, 1)), second: first}
        return self.plus(x, second)

    def rotating(self, x):
        state = self.state(1, x.channels, size := self.between(2, 6))
        self.updates[state] = self.net.Gather(state, np.roll(range(size), self.between(1, size - 1)), axis=2)
        return self.plus(x, self.tail(state, 1))

    def idle(self, x):
        """It keeps its value, or takes one that owes nothing to the signal. It may go unread."""
        state = self.state(1, x.channels, 1)
        control = self.control(lambda: self.random.standard_normal((1, x.channels, 1)).astype(np.float32))
        self.updates[state] = self.pick(state, control, self.net.weights(1, x.channels, 1))
        return self.pick(x, self.plus(x, state))

    def gain(self, x):
        shape = self.pick((), (1,), (x.channels, 1))
        gain = self.control(lambda: np.asarray(self.random.uniform(-2, 2, shape), np.float32))
        return replace(x, name=self.net.Mul(x.name, self.pick(gain, self.net.Exp(gain))))

    def speaker(self, x):
        number = self.control(lambda: self.random.integers(0, 3, 1))
        return self.plus(x, self.net.Gather(self.net.weights(3, x.channels, 1), number))

    def mute(self, x):
        is_on = self.control(lambda: self.random.random(1) < 0.6)
        return replace(x, name=self.net.Mul(x.name, self.net.Cast(is_on, to=TensorProto.FLOAT)))

    def peak(self, x):
        """Frames that are picked by data."""
        return self.plus(x, self.net.GatherElements(x.name, self.net.ArgMax(x.name, axis=2), axis=2))

    def ordinary(self, x):
        """The layers need some frames to work on."""
        if self.window < 60 or x.rate < 1:
            x = Signal(self.net.Pad(x.name, [0, 0, self.pick(0, 12, 25), 0, 0, 25]), x.channels)
        return self.pick(*self.LAYERS)(self, x)

    STATES = (
        *(cache, cache, cache_of_some_frames, newest_first, flat_cache, packed_caches, overlap_add),
        *(running_level, written_at_counter, toggle, relay, rotating, idle),
    )
    OTHERS = (gain, gain, speaker, mute, peak, ordinary, ordinary, ordinary, ordinary, RandomNetwork.activation)

    def model(self):
        """The output is `y`, and the update of each state is named after it."""
        layers = [self.pick(*self.STATES) for _ in range(self.between(1, 3))]
        layers += [self.pick(*self.OTHERS) for _ in range(self.between(1, 3))]
        x = self.source
        for position in self.random.permutation(len(layers)):
            x = layers[position](self, x)
        return self.net.model(y=x.name, **{f"{state}_out": update for state, update in self.updates.items()})
