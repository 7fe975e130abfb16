"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ringlet.frontend.onnx.node import Node, operator, require
from ringlet.frontend.onnx.operators.elementwise import ACTIVATIONS, clamp, where_less
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import INT64, Expression, Tensor, cast, literal, lookup, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Length, fixed
from ringlet.kernels.scan import scan

Activation = Callable[[Expression], Expression]
Product = Callable[[Builder, Tensor, bool, int], Tensor]  # as `_project`, of all gates and without the bias


@dataclass(frozen=True)
class _Cell:
    """One step of one direction. Its methods take the frame and the states, and give the new states."""

    node: Node
    direction: int
    activations: Sequence[Activation]
    product: Product | None

    @property
    def width(self) -> int:
        return fixed(self.node[2].shape[2])

    def _project(self, builder: Builder, vector: Tensor, recurrent: bool, gates: range) -> Tensor:
        """[batch, gate * width]: some gates' share of the input's or the state's weights, with its bias."""
        weights, bias, first = self.node[1 + recurrent], self.node.optional(3), gates.start * self.width
        require(vector.shape[1] == weights.shape[2], f"its weights expect {weights.shape[2]} features")
        given = self.product(builder, vector, recurrent, self.direction) if self.product else None

        def element(row: Index, gate: Index) -> Expression:
            def term(k: Index) -> tuple[Expression, Expression]:
                return vector[row, k], weights[self.direction, gate + first, k]

            total = given[row, gate + first] if given else reduce_over("dot", vector.shape[1:], term)
            return total + bias[self.direction, gate + first + weights.shape[1] * recurrent] if bias else total

        return builder.compute((vector.shape[0], len(gates) * self.width), element)

    def _gates(self, builder: Builder, frame: Tensor, state: Tensor, gates: range) -> Tensor:
        parts = self._project(builder, frame, False, gates), self._project(builder, state, True, gates)
        return arrays.elementwise(builder, lambda fed, kept: fed + kept, *parts)

    def rnn(self, builder: Builder, frame: Tensor, hidden: Tensor) -> list[Tensor]:
        return [arrays.elementwise(builder, self.activations[0], self._gates(builder, frame, hidden, range(1)))]

    def gru(self, builder: Builder, frame: Tensor, hidden: Tensor) -> list[Tensor]:
        (gate, squash), width = self.activations, self.width
        resets_after = self.node.attribute("linear_before_reset", 0)
        fed = self._project(builder, frame, False, range(3))
        kept = self._project(builder, hidden, True, range(3 if resets_after else 2))
        gates = builder.compute((hidden.shape[0], 2 * width), lambda *at: gate(fed[at] + kept[at]))
        if resets_after:
            memory = builder.compute(hidden.shape, lambda row, j: gates[row, j + width] * kept[row, j + 2 * width])
        else:
            reset = builder.compute(hidden.shape, lambda row, j: gates[row, j + width] * hidden[row, j])
            memory = self._project(builder, reset, True, range(2, 3))

        def element(row: Index, j: Index) -> Expression:
            candidate = squash(fed[row, j + 2 * width] + memory[row, j])
            return candidate + gates[row, j] * (hidden[row, j] - candidate)

        return [builder.compute(hidden.shape, element)]

    def lstm(self, builder: Builder, frame: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        (gate, squash_in, squash_out), width = self.activations, self.width
        gates, peepholes = self._gates(builder, frame, hidden, range(4)), self.node.optional(7)

        def opened(number: int, seen: Tensor, row: Index, j: Index) -> Expression:
            total = gates[row, j + number * width]
            return gate(total + peepholes[self.direction, j + number * width] * seen[row, j] if peepholes else total)

        def element(row: Index, j: Index) -> Expression:
            admitted = opened(0, cell, row, j)
            retained = 1 - admitted if self.node.attribute("input_forget", 0) else opened(2, cell, row, j)
            return retained * cell[row, j] + admitted * squash_in(gates[row, j + 3 * width])

        new = builder.compute(cell.shape, element)
        return [builder.compute(cell.shape, lambda *at: opened(1, new, *at) * squash_out(new[at])), new]


_KINDS: dict[str, tuple[Callable[..., list[Tensor]], int, list[str]]] = {
    "RNN": (_Cell.rnn, 1, ["Tanh"]),
    "GRU": (_Cell.gru, 3, ["Sigmoid", "Tanh"]),
    "LSTM": (_Cell.lstm, 4, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: Node, names: list[str]) -> list[Activation]:
    given = {name: iter(node.attribute(f"activation_{name}", [])) for name in ("alpha", "beta")}
    known, limit = {name.lower(): entry for name, entry in ACTIVATIONS.items()}, node.attribute("clip", None)
    made: list[Activation] = []
    for number, name in enumerate(names):
        require(name.lower() in known, f"its activation {name} is not supported")
        function, defaults = known[name.lower()]
        bound = functools.partial(
            function, **{key: next(given.get(key, iter(())), each) for key, each in defaults.items()}
        )
        is_clipped = limit is not None and not (node.kind == "LSTM" and number % 3 == 2)
        made.append(functools.partial(lambda act, x: act(clamp(x, -limit, limit)), bound) if is_clipped else bound)
    return made


def _run(cell: _Cell, frames: Tensor, initial: list[Tensor], backward: bool) -> tuple[list[Tensor], Tensor]:
    """The last states and every hidden state of one direction."""
    node, builder, count = cell.node, cell.node.builder, frames.shape[0]
    lengths = node.optional(4)
    if lengths and lengths.value is not None and all(each == count for each in lengths.value.flat):
        lengths = None
    require(not (lengths and isinstance(count, Length)), "its sequence_lens must be the length of the signal")

    def ordered(tensor: Tensor) -> Tensor:
        if not lengths:
            return arrays.take(builder, tensor, 0, count - 1, count, -1) if backward else tensor

        def element(at: Index, row: Index, j: Index) -> Expression:
            length = cast(lengths[row], INT64)
            source = lookup(length - position(at + 1), count) if backward else at
            return where_less(position(at), length, tensor[source, row, j], 0)

        return builder.compute(tensor.shape, element)

    def step(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new = _KINDS[node.kind][0](cell, inner, slices[0], *states)
        if lengths:
            now, ends = slices[1][()], lengths
            new = [
                inner.compute(old.shape, lambda *at: where_less(now, cast(ends[at[0]], INT64), each[at], old[at]))
                for each, old in zip(new, states)
            ]
        return new, new[:1]

    last, (hidden,) = scan(builder, count, initial, [ordered(frames), builder.compute([count], position)], step)
    return last, ordered(hidden)


@operator(*_KINDS)
def recurrent(node: Node, product: Product | None = None) -> list[Tensor]:
    builder, (_, gates, defaults) = node.builder, _KINDS[node.kind]
    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[
        node.attribute("direction", "forward")
    ]
    batch_first = node.attribute("layout", 0)
    frames = arrays.move_axis(builder, node[0], 1, 0) if batch_first else node[0]
    require(
        frames.time_axis != 0 or reversals == [False],
        "it runs backward along time, so its first output depends on the last frame; use a forward-only layer, "
        "or stream the model per call with `window`",
    )
    width = fixed(node[2].shape[2])
    require(node[1].shape[:2] == node[2].shape[:2] == (len(reversals), gates * width), "its weights differ in shape")
    require(
        not node.optional(3) or node[3].shape == (len(reversals), 2 * gates * width), "its bias has the wrong shape"
    )
    activations = _activations(node, node.attribute("activations", defaults * len(reversals)))
    results = []
    for direction, backward in enumerate(reversals):
        initial = [
            arrays.pick(builder, given, batch_first, direction)
            if (given := node.optional(place))
            else node.compute((frames.shape[1], width), lambda *_: literal(0, frames.dtype))
            for place in ((5, 6) if node.kind == "LSTM" else (5,))
        ]
        require(
            all(each.shape == (frames.shape[1], width) for each in initial), "its initial state has the wrong shape"
        )
        cell = _Cell(node, direction, activations[direction * len(defaults) :][: len(defaults)], product)
        results.append(_run(cell, frames, initial, backward))
    hidden = arrays.stack(builder, [each for _, each in results], 1)
    lasts = [arrays.stack(builder, states, batch_first) for states in zip(*(states for states, _ in results))]
    return [arrays.move_axis(builder, hidden, 2, 0) if batch_first else hidden, *lasts]
