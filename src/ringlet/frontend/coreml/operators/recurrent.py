"""rnn, gru and lstm."""

from __future__ import annotations

from collections.abc import Sequence

from ringlet.frontend.coreml.node import Node, operator
from ringlet.kernels import arrays
from ringlet.kernels.expression import Tensor
from ringlet.operators import activations, movement
from ringlet.operators.checks import require, require_least_rank, require_rank
from ringlet.operators.recurrent import Cell, GruCell, LstmCell, RnnCell, run_cell

_ACTIVATIONS: dict[str, activations.Activation] = {
    "hard_sigmoid": lambda x: activations.hard_sigmoid(x, 0.2, 0.5),
    "linear": lambda x: x,
    "relu": activations.relu,
    "scaled_tanh": activations.tanh,
    "sigmoid": activations.sigmoid,
    "tanh": activations.tanh,
}
_REVERSALS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# Where Core ML has each of the gates that the cells expect.
_GATE_ORDERS = {"rnn": [0], "gru": [2, 0, 1], "lstm": [0, 2, 1, 3]}


def _parts(node: Node, tensor: Tensor, axis: int, count: int) -> list[Tensor]:
    require_least_rank(tensor, axis + 1)
    return movement.split(node.builder, tensor, axis, [tensor.shape[axis] // count] * count)


def _reordered(node: Node, name: str, order: Sequence[int]) -> Tensor:
    gates = _parts(node, node[name], 0, len(order))
    return arrays.concatenate(node.builder, [gates[gate] for gate in order], 0)


def _biases(node: Node, suffix: str) -> Tensor | None:
    """A GRU that resets after the product has `bias` for the state's product, and `input_bias` for the other."""
    names = ["input_bias", "bias"] if node.number("reset_after", False) else ["bias" + suffix]
    require(len(names) == 2 or "input_bias" not in node, "it has an input_bias without reset_after")
    if not any(name in node for name in names):
        return None
    zeros = movement.full(node.builder, node["weight_ih"].shape[:1], 0, node["x"].dtype)
    rows = [_reordered(node, name, _GATE_ORDERS[node.kind]) if name in node else zeros for name in names]
    return arrays.stack(node.builder, rows, 0)


def _cell(node: Node, suffix: str) -> Cell:
    order = _GATE_ORDERS[node.kind]
    weights = _reordered(node, f"weight_ih{suffix}", order), _reordered(node, f"weight_hh{suffix}", order)
    biases, squash = _biases(node, suffix), node.choice("activation", _ACTIVATIONS, "tanh")
    if node.kind == "rnn":
        return RnnCell(*weights, biases, [squash])
    gate = node.choice("recurrent_activation", _ACTIVATIONS, "sigmoid")
    if node.kind == "gru":
        return GruCell(*weights, biases, [gate, squash], resets_after=bool(node.number("reset_after", False)))
    functions = [gate, node.choice("cell_activation", _ACTIVATIONS, "tanh"), squash]
    peepholes = _reordered(node, f"peephole{suffix}", order[:3]) if f"peephole{suffix}" in node else None
    return LstmCell(*weights, biases, functions, peepholes=peepholes, cell_limit=node.number("clip", None))


@operator(*_GATE_ORDERS)
def recurrent(node: Node) -> list[Tensor]:
    builder, reversals = node.builder, node.choice("direction", _REVERSALS, "forward")
    require_rank(node["x"], 3)
    names = ["initial_h", "initial_c"] if node.kind == "lstm" else ["initial_h"]
    initial = zip(*(_parts(node, node[name], 1, len(reversals)) for name in names))
    last_states, hidden_states = [], []
    for backward, suffix, states in zip(reversals, ("", "_back"), initial):
        last, hidden = run_cell(builder, _cell(node, suffix), node["x"], states, backward=backward)
        last_states.append(last)
        hidden_states.append(hidden)
    lasts = [arrays.concatenate(builder, states, 1) for states in zip(*last_states)]
    if not node.number("output_sequence", False):
        return [movement.unsqueeze(builder, lasts[0], [0]), *lasts]
    return [arrays.concatenate(builder, hidden_states, 2), *lasts]
