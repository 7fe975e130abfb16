"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ringlet.frontend.onnx.node import Node, operator
from ringlet.frontend.onnx.operators.elementwise import ACTIVATIONS
from ringlet.kernels import arrays
from ringlet.kernels.expression import Expression, Tensor
from ringlet.operators import movement
from ringlet.operators.activations import Activation
from ringlet.operators.checks import require, require_rank
from ringlet.operators.recurrent import Cell, GruCell, LstmCell, Product, RnnCell, run_cell
from ringlet.operators.scalars import clamp

_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_REVERSALS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_KNOWN_ACTIVATIONS = {name.lower(): entry for name, entry in ACTIVATIONS.items()}
_WEIGHTS, _STATE_WEIGHTS, _BIASES, _LENGTHS, _INITIAL_STATES, _PEEPHOLES = 1, 2, 3, 4, 5, 7  # positions of inputs


def _clipped(activation: Activation, limit: float, x: Expression) -> Expression:
    return activation(clamp(x, -limit, limit))


def _activations(node: Node, directions: int) -> list[list[Activation]]:
    """Those of each direction. The lists of alphas and betas have entries only for the functions that take one."""
    count = len(_DEFAULT_ACTIVATIONS[node.kind])
    names = node.attribute("activations", _DEFAULT_ACTIVATIONS[node.kind] * directions)
    require(len(names) >= count * directions, f"it needs {count * directions} activations, and has {len(names)}")
    given = {key: iter(node.attribute(f"activation_{key}", [])) for key in ("alpha", "beta")}
    limit = node.attribute("clip", None)
    made: list[Activation] = []
    for number, name in enumerate(names):
        require(name.lower() in _KNOWN_ACTIVATIONS, f"its activation {name!r:.100} is not supported")
        function, defaults = _KNOWN_ACTIVATIONS[name.lower()]
        settings = {key: next(given[key], default) if key in given else default for key, default in defaults.items()}
        activation = functools.partial(function, **settings)
        squashes_the_cell = node.kind == "LSTM" and number % count == 2
        is_clipped = limit is not None and not squashes_the_cell
        made.append(functools.partial(_clipped, activation, limit) if is_clipped else activation)
    return [made[direction * count : (direction + 1) * count] for direction in range(directions)]


def _of_direction(node: Node, place: int, direction: int, directions: int, axis: int = 0) -> Tensor | None:
    tensor = node.optional(place)
    if tensor is None:
        return None
    fits = tensor.rank > axis and tensor.shape[axis] == directions
    require(fits, f"its input {place} has the shape {list(tensor.shape)}, which does not fit {directions} directions")
    return arrays.pick(node.builder, tensor, axis, direction)


def _cell(node: Node, part: Callable[[int], Any], activations: Sequence[Activation], product: Product | None) -> Cell:
    """`part` gives one direction's share of an input."""
    biases = part(_BIASES)
    if biases is not None:
        biases = movement.reshape(node.builder, biases, (2, -1))
    common = part(_WEIGHTS), part(_STATE_WEIGHTS), biases, activations, product
    if node.kind == "GRU":
        return GruCell(*common, resets_after=bool(node.attribute("linear_before_reset", 0)))
    if node.kind == "LSTM":
        return LstmCell(*common, peepholes=part(_PEEPHOLES), is_coupled=bool(node.attribute("input_forget", 0)))
    return RnnCell(*common)


@operator(*_DEFAULT_ACTIVATIONS)
def recurrent(node: Node, product_for: Callable[[int], Product] | None = None) -> list[Tensor]:
    """`product_for` gives the product with a direction's weights, where that is not the ordinary one."""
    builder, reversals = node.builder, _REVERSALS[node.attribute("direction", "forward")]
    for place, role in ((0, "input"), (_WEIGHTS, "weights"), (_STATE_WEIGHTS, "weights")):
        require_rank(node[place], 3, role)
    is_batch_first = node.attribute("layout", 0)
    direction_axis = 1 if is_batch_first else 0  # of the states
    frames = arrays.move_axis(builder, node[0], 1, 0) if is_batch_first else node[0]
    last_states, hidden_states = [], []
    for direction, activations in enumerate(_activations(node, len(reversals))):
        part = functools.partial(_of_direction, node, direction=direction, directions=len(reversals))
        cell = _cell(node, part, activations, product_for(direction) if product_for else None)
        initial = [part(_INITIAL_STATES + number, axis=direction_axis) for number in range(cell.STATES)]
        lengths = node.optional(_LENGTHS)
        last, hidden = run_cell(builder, cell, frames, initial, backward=reversals[direction], lengths=lengths)
        last_states.append(last)
        hidden_states.append(hidden)
    hidden = arrays.stack(builder, hidden_states, 1)
    lasts = [arrays.stack(builder, states, direction_axis) for states in zip(*last_states)]
    return [arrays.move_axis(builder, hidden, 2, 0) if is_batch_first else hidden, *lasts]
