"""Recurrent cells, and running one along a sequence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import INT64, Expression, Tensor, cast, lookup, position, reduce_over
from ringlet.kernels.index import Index
from ringlet.kernels.length import Length, Size, fixed
from ringlet.kernels.scan import scan
from ringlet.operators import arithmetic, movement
from ringlet.operators.activations import Activation
from ringlet.operators.checks import assume_shape, require, require_rank
from ringlet.operators.scalars import clamp, strict_lookup, where_less

# Takes a builder, a [batch, features] tensor and whether that is the state. Gives its product with all gates' weights.
Product: TypeAlias = Callable[[Builder, Tensor, bool], Tensor]
_LENGTHS_IN_A_STREAM = (
    "its sequence_lens is not the length of the signal, which a stream learns only at its end; "
    "export the layer without lengths, or stream the model per call with `window`"
)
_INPUT, _OUTPUT, _FORGET, _CANDIDATE = range(4)  # the gates of an LSTM


@dataclass(frozen=True)
class Cell(ABC):
    """One direction of a recurrent layer. The gates are stacked along the rows of the weights."""

    GATES: ClassVar[int]
    STATES: ClassVar[int] = 1

    input_weights: Tensor  # [gates * width, features]
    state_weights: Tensor  # [gates * width, width]
    biases: Tensor | None  # [1 or 2, gates * width]: added to the input's product, and to the state's
    activations: Sequence[Activation]
    product: Product | None = None  # in place of the ordinary one, as for quantised weights

    def __post_init__(self) -> None:
        require_rank(self.input_weights, 2, "weights")
        require_rank(self.state_weights, 2, "weights")
        rows = self.GATES * self.width
        require(self.input_weights.shape[0] == self.state_weights.shape[0] == rows, "its weights differ in shape")
        require(self.biases is None or self.biases.shape in ((1, rows), (2, rows)), "its bias has the wrong shape")

    @property
    def width(self) -> int:
        return fixed(self.state_weights.shape[1])

    @abstractmethod
    def step(self, builder: Builder, frame: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        """The next states, of which the first is the hidden one. All are [batch, width]."""

    def _project(self, builder: Builder, vector: Tensor, gates: range, *, is_state: bool) -> Tensor:
        """[batch, gate * width]: some gates' share of the input's or the state's product, with its bias."""
        weights = self.state_weights if is_state else self.input_weights
        require(vector.shape[1] == weights.shape[1], f"its weights expect {weights.shape[1]} features")
        given = self.product(builder, vector, is_state) if self.product else None

        def element(row: Index, unit: Index) -> Expression:
            unit += gates.start * self.width
            if given:
                total = given[row, unit]
            else:
                total = reduce_over("dot", vector.shape[1:], lambda k: (vector[row, k], weights[unit, k]))
            if self.biases is None or (is_state and self.biases.shape[0] == 1):
                return total
            return total + self.biases[int(is_state), unit]

        return builder.compute((vector.shape[0], len(gates) * self.width), element)

    def _all_gates(self, builder: Builder, frame: Tensor, hidden: Tensor) -> Tensor:
        from_input = self._project(builder, frame, range(self.GATES), is_state=False)
        from_state = self._project(builder, hidden, range(self.GATES), is_state=True)
        return arithmetic.add(builder, from_input, from_state)


@dataclass(frozen=True)
class RnnCell(Cell):
    """It has one activation."""

    GATES = 1

    def step(self, builder: Builder, frame: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        return [arrays.elementwise(builder, self.activations[0], self._all_gates(builder, frame, states[0]))]


@dataclass(frozen=True)
class GruCell(Cell):
    """The gates are update, reset and candidate. The activations are those of the first two, and of the candidate."""

    GATES = 3

    resets_after: bool = False  # whether the reset gate scales the state's product, as in PyTorch, or the state

    def step(self, builder: Builder, frame: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        (hidden,), width = states, self.width
        gate, squash = self.activations
        from_input = self._project(builder, frame, range(3), is_state=False)
        from_state = self._project(builder, hidden, range(3 if self.resets_after else 2), is_state=True)
        gates = builder.compute((hidden.shape[0], 2 * width), lambda *at: gate(from_input[at] + from_state[at]))
        if self.resets_after:
            memory = builder.compute(
                hidden.shape, lambda row, j: gates[row, j + width] * from_state[row, j + 2 * width]
            )
        else:
            reset = builder.compute(hidden.shape, lambda row, j: gates[row, j + width] * hidden[row, j])
            memory = self._project(builder, reset, range(2, 3), is_state=True)

        def element(row: Index, j: Index) -> Expression:
            candidate = squash(from_input[row, j + 2 * width] + memory[row, j])
            return candidate + gates[row, j] * (hidden[row, j] - candidate)

        return [builder.compute(hidden.shape, element)]


@dataclass(frozen=True)
class LstmCell(Cell):
    """The gates are input, output, forget and candidate, and the states are the hidden one and the cell.

    The activations are those of the first three gates, of the candidate, and of the cell on its way out.
    """

    GATES = 4
    STATES = 2

    peepholes: Tensor | None = None  # [3 * width]
    is_coupled: bool = False  # whether the forget gate is one less the input gate
    cell_limit: float | None = None  # the magnitude that the cell is clipped to

    def step(self, builder: Builder, frame: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        (hidden, cell), width = states, self.width
        gate, squash_in, squash_out = self.activations
        require(self.peepholes is None or self.peepholes.shape == (3 * width,), "its peepholes have the wrong shape")
        gates = self._all_gates(builder, frame, hidden)

        def opening(number: int, seen: Tensor, row: Index, j: Index) -> Expression:
            total = gates[row, j + number * width]
            if self.peepholes:
                total += self.peepholes[j + number * width] * seen[row, j]
            return gate(total)

        def element(row: Index, j: Index) -> Expression:
            admitted = opening(_INPUT, cell, row, j)
            retained = 1 - admitted if self.is_coupled else opening(_FORGET, cell, row, j)
            value = retained * cell[row, j] + admitted * squash_in(gates[row, j + _CANDIDATE * width])
            return value if self.cell_limit is None else clamp(value, -self.cell_limit, self.cell_limit)

        new_cell = builder.compute(cell.shape, element)
        new_hidden = builder.compute(cell.shape, lambda *at: opening(_OUTPUT, new_cell, *at) * squash_out(new_cell[at]))
        return [new_hidden, new_cell]


def run_cell(
    builder: Builder,
    cell: Cell,
    frames: Tensor,
    initial: Sequence[Tensor | None],
    *,
    backward: bool = False,
    lengths: Tensor | None = None,
) -> tuple[list[Tensor], Tensor]:
    """From frames [steps, batch, features] to the last states and every hidden state, [steps, batch, width].

    An initial state of None is zeros. Past its length, a sequence's states hold still and its results are zero.
    An empty sequence's last states are zero.
    """
    require_rank(frames, 3)
    require(
        not (backward and frames.time_axis == 0),
        "it runs backward along time, so its first output depends on the last frame; use a forward-only layer, "
        "or stream the model per call with `window`",
    )
    count, batch, _ = frames.shape
    starts = [state or movement.full(builder, (batch, cell.width), 0, frames.dtype) for state in initial]
    starts = [
        movement.with_shape(builder, state, (batch, cell.width), "its initial state has the wrong shape")
        for state in starts
    ]
    if lengths and lengths.value is not None and all(length == count for length in lengths.value.flat):
        lengths = None
    require(not (lengths and isinstance(count, Length)), _LENGTHS_IN_A_STREAM)
    require(lengths is None or assume_shape(lengths, [batch]), "it needs one length for each sequence")

    def ordered(tensor: Tensor) -> Tensor:
        if not lengths:
            return movement.reverse(builder, tensor, 0) if backward else tensor

        def element(at: Index, row: Index, j: Index) -> Expression:
            length = cast(lengths[row], INT64)
            source = lookup(length - position(at + 1), count) if backward else at
            return where_less(position(at), length, tensor[source, row, j], 0)

        return builder.compute(tensor.shape, element)

    def step(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        frame, number = slices
        updated = cell.step(inner, frame, states)
        if lengths:
            updated = [_held(inner, number, lengths, new, old) for new, old in zip(updated, states)]
        return updated, updated[:1]

    last, (hidden,) = scan(builder, count, starts, [ordered(frames), builder.compute([count], position)], step)
    if lengths:
        last = [_zeroed_if_empty(builder, state, lengths, count) for state in last]
    return last, ordered(hidden)


def _zeroed_if_empty(builder: Builder, state: Tensor, lengths: Tensor, count: Size) -> Tensor:
    def element(row: Index, j: Index) -> Expression:
        return where_less(0, position(strict_lookup(lengths[row], count + 1)), state[row, j], 0)

    return builder.compute(state.shape, element)


def _held(builder: Builder, number: Tensor, lengths: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return builder.compute(old.shape, lambda *at: where_less(number[()], cast(lengths[at[0]], INT64), new[at], old[at]))
