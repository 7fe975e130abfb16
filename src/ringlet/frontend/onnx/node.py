"""What the function that lowers an operator is given, and the registry of those functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import onnx

from ringlet.errors import RingletError
from ringlet.kernels.builder import Builder, NeedsConstantError
from ringlet.kernels.expression import Expression, Tensor
from ringlet.kernels.length import Length, Size

Value: TypeAlias = "Tensor | tuple[Tensor, ...]"  # a tuple is an ONNX sequence
Lowering: TypeAlias = "Callable[[Node], Tensor | Sequence[Value]]"  # several outputs come as a list

OPERATORS: dict[str, Lowering] = {}
_REQUIRED: Any = object()


def operator(*names: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        OPERATORS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


class Scope(Protocol):
    def subgraph(self, graph: onnx.GraphProto, arguments: Sequence[Value], builder: Builder) -> list[Value]: ...


@dataclass
class Node:
    kind: str
    opset: int
    inputs: list[Any]  # values, with None for one that is left out
    attributes: dict[str, Any]
    output_count: int
    builder: Builder
    scope: Scope

    def __getitem__(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise RingletError(f"its input {position} is missing")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        value = self.inputs[position] if position < len(self.inputs) else None
        if isinstance(value, tuple):
            raise RingletError(f"its input {position} is a sequence, where a tensor is needed")
        return value

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        if default is _REQUIRED and name not in self.attributes:
            raise RingletError(f"its attribute {name!r} is missing")
        return self.attributes.get(name, default)

    def known(self, position: int) -> np.ndarray:
        """An input that must be known while compiling. Its elements may be lengths."""
        tensor = self[position]
        if tensor.value is None:
            raise NeedsConstantError(f"its input {position} must be known while compiling", tensor)
        return tensor.value

    def setting(self, name: str, position: int, default: Any = _REQUIRED) -> Any:
        """A list that older opsets give as an attribute and newer ones as an input."""
        if self.optional(position) is None:
            value = self.attribute(name, default)
            return value if value is None or isinstance(value, list) else [value]
        return self.known(position).ravel().tolist()

    def axis(self, rank: int, default: Any = _REQUIRED) -> int:
        return normal_axis(self.attribute("axis", default), rank)

    def compute(self, shape: Iterable[Size], element: Callable[..., Expression], tag: str = "") -> Tensor:
        return self.builder.compute(shape, element, tag)


def normal_axis(axis: int, rank: int) -> int:
    if isinstance(axis, Length) or not -rank <= axis < rank:
        raise RingletError(f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank


def require(condition: object, problem: str) -> None:
    if not condition:
        raise RingletError(problem)
