"""Carries sizes that depend on data through operators.

An operator is lowered as usual, on all the room that a `Bounded` has. Its rule says where that axis comes out, and what
the entries past the count must hold so that they neither change the result nor fail the run.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ringlet.errors import RingletError
from ringlet.frontend.onnx.node import Node, Value, undecided
from ringlet.frontend.onnx.operators.elementwise import ELEMENTWISE
from ringlet.kernels import arrays
from ringlet.kernels.bounded import Bounded
from ringlet.kernels.expression import INT64, Expression, Tensor, apply, cast, position
from ringlet.kernels.functions import neutral_value
from ringlet.kernels.length import fixed
from ringlet.operators.checks import normal_axis
from ringlet.operators.scalars import where_less

Lower = Callable[[Node], list[Value]]


@dataclass
class _Passage:
    """A node on its way to being lowered, with plain tensors for inputs."""

    node: Node
    axes: dict[int, int]  # the bounded axis of each input that has one
    count: Tensor

    def require(self, condition: object, problem: str = "it cannot work along that axis") -> None:
        if not condition:
            raise _refusal(self.node, self.count, problem)

    def fill(self, place: int, value: Any) -> None:
        if place in self.axes:
            tensor, axis = self.node[place], self.axes[place]
            self.node.inputs[place] = self.node.compute(
                tensor.shape, lambda *at: where_less(position(at[axis]), self.count[()], tensor[at], value)
            )

    @property
    def axis(self) -> int:
        """For operators in which only the first input can be bounded."""
        self.require(list(self.axes) == [0], "only its first input can have such a size")
        return self.axes[0]


def _refusal(node: Node, count: Tensor, problem: str) -> RingletError:
    return undecided(
        node.builder,
        count,
        f"the size of its input depends on data, and {problem}",
        "end the program before this node with `outputs`",
    )


def _broadcast(passage: _Passage) -> int:
    node = passage.node
    from_end = {node[place].rank - axis for place, axis in passage.axes.items()}
    plain = [each for place, each in enumerate(node.inputs) if each and place not in passage.axes]
    back = min(from_end)
    passage.require(len(from_end) == 1 and all(each.rank < back or each.shape[-back] == 1 for each in plain))
    if node.kind in ("Div", "Mod"):
        passage.fill(1, 1)
    return max(each.rank for each in node.inputs if each) - back


def _gather(passage: _Passage) -> int | None:
    node = passage.node
    along, own = node.axis(node[0].rank, 0), passage.axes.get(0)
    if own == along:
        room, count = fixed(node[0].shape[along]), passage.count[()]

        def wrapped(index: Expression) -> Expression:
            """An index that is outside the count is moved outside the room, where it fails the run."""
            index = cast(index, INT64)
            index = where_less(index, 0, index + count, index)
            return where_less(index, 0, room, where_less(index, count, index, room))

        node.inputs[1] = arrays.elementwise(node.builder, wrapped, node[1])
    elif own is not None:
        passage.require(1 not in passage.axes, "its result would have two such axes")
        return own if own < along else own + node[1].rank - 1
    passage.fill(1, 0)
    return along + passage.axes[1] if 1 in passage.axes else None


def _gather_slices(passage: _Passage) -> int:
    node = passage.node
    passage.require(0 not in passage.axes and node.attribute("batch_dims", 0) <= passage.axes[1] < node[1].rank - 1)
    passage.fill(1, 0)
    return passage.axes[1]


def _transpose(passage: _Passage) -> int:
    return passage.node.attribute("perm", range(passage.node[0].rank)[::-1]).index(passage.axis)


def _without(axis: int, removed: set[int]) -> int:
    return axis - sum(each < axis for each in removed)


def _squeeze(passage: _Passage) -> int:
    node = passage.node
    removed = {normal_axis(axis, node[0].rank) for axis in node.setting("axes", 1, [passage.axis])}
    passage.require(passage.axis not in removed, "it must name other axes to remove")
    return _without(passage.axis, removed)


def _unsqueeze(passage: _Passage) -> int:
    added = passage.node.setting("axes", 1)
    rank = passage.node[0].rank + len(added)
    return sorted(set(range(rank)) - {normal_axis(axis, rank) for axis in added})[passage.axis]


def _reshape(passage: _Passage) -> int:
    node, axis = passage.node, passage.axis
    old, sizes = node[0].shape, node.setting("shape", 1)
    if not node.attribute("allowzero", 0):
        sizes = [each if each else None if place == axis else old[place] for place, each in enumerate(sizes)]
    passage.require(None in sizes or -1 in sizes, "the new shape leaves no axis open")
    new = sizes.index(None if None in sizes else -1)
    sides = (sizes[:new], old[:axis]), (sizes[new + 1 :], old[axis + 1 :])
    passage.require(all(-1 in mine or math.prod(mine) == math.prod(theirs) for mine, theirs in sides))
    passage.require(any(-1 not in mine and math.prod(mine) == math.prod(theirs) for mine, theirs in sides))
    return new


def _concatenate(passage: _Passage) -> int:
    node, (axis, *others) = passage.node, passage.axes.values()
    passage.require(others == [axis] * (len(node.inputs) - 1) and axis != node.axis(node[0].rank))
    return axis


def _slice(passage: _Passage) -> int:
    node, axis = passage.node, passage.axis
    starts, stops = node.setting("starts", 1), node.setting("ends", 2)
    axes, steps = node.setting("axes", 3, list(range(len(starts)))), node.setting("steps", 4, [1] * len(starts))
    for along, start, stop, step in zip(axes, starts, stops, steps):
        if normal_axis(along, node[0].rank) == axis:
            passage.require(
                min(fixed(start), fixed(stop)) >= 0 and step == 1, "along that axis it can only count from the start"
            )
            passage.count = arrays.elementwise(
                node.builder, lambda count: apply("maximum", apply("minimum", count, stop) - start, 0), passage.count
            )
    return axis


def _along_another_axis(passage: _Passage) -> int:
    node = passage.node
    along = node.axis(node[0].rank, {"Split": 0, "ArgMax": 0, "ArgMin": 0}.get(node.kind, -1))
    is_flattened = "Softmax" in node.kind and node.opset < 13
    passage.require(passage.axis < node.axis(node[0].rank, 1) if is_flattened else passage.axis != along)
    return passage.axis if node.attribute("keepdims", 1) else _without(passage.axis, {along})


_JOINS = {"ReduceMax": "max", "ReduceMin": "min", "ReduceProd": "product", "ReduceLogSumExp": "max"} | dict.fromkeys(
    ("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum"), "sum"
)


def _reduce(passage: _Passage) -> int | None:
    node, axis = passage.node, passage.axis
    default = [] if node.attribute("noop_with_empty_axes", 0) else range(node[0].rank)
    joined = {normal_axis(each, node[0].rank) for each in node.setting("axes", 1, None) or default}
    if axis not in joined:
        return axis if node.attribute("keepdims", 1) else _without(axis, joined)
    passage.require(node.kind in _JOINS)
    passage.fill(0, neutral_value(_JOINS[node.kind], node[0].dtype))
    return None


def _rows(passage: _Passage) -> int:
    node = passage.node
    passage.require(passage.axis == node[0].rank - 2 and node[1].rank == 2)
    return passage.axis


def _suppress(passage: _Passage) -> None:
    passage.require(passage.axes == {0: 1, 1: 2}, "only the number of boxes can have such a size")
    passage.fill(1, math.nan)


RULES: dict[str, Callable[[_Passage], int | None]] = {
    **dict.fromkeys(ELEMENTWISE, _broadcast),
    **dict.fromkeys((*_JOINS, "ReduceMean"), _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin", "LogSoftmax", "Softmax", "Split"), _along_another_axis),
    "CastLike": lambda passage: passage.axes.get(0),
    "Concat": _concatenate,
    "Gather": _gather,
    "GatherND": _gather_slices,
    "MatMul": _rows,
    "NonMaxSuppression": _suppress,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
AWARE = ("Identity", "Shape", "Size")  # these take a Bounded as it is


def carry(lower: Lower, node: Node) -> list[Value]:
    """Lowers a node, any of whose inputs may be bounded."""
    bounded = {place: each for place, each in enumerate(node.inputs) if isinstance(each, Bounded)}
    if not bounded or node.kind in AWARE:
        return lower(node)
    plain = replace(node, inputs=[each.tensor if isinstance(each, Bounded) else each for each in node.inputs])
    counts = [each.count for each in bounded.values()]
    passage = _Passage(plain, {place: each.axis for place, each in bounded.items()}, counts[0])
    passage.require(node.kind in RULES, f"{node.kind} needs fixed sizes")
    if node.kind == "Gather" and len(counts) == 2 and passage.axes[0] == node.axis(plain[0].rank, 0):
        # The data's count only limits the indices, whose own count is the result's.
        del passage.axes[1]
        _gather(passage)
        passage = _Passage(plain, {1: bounded[1].axis}, counts.pop())
    else:
        passage.require(len(set(counts)) == 1, "its inputs take their sizes from different nodes")
    axis = RULES[node.kind](passage)
    results: list[Any] = lower(plain)
    return results if axis is None else [Bounded(each, axis, passage.count) for each in results]
