"""What the function that lowers an operator is given, and the registry of those functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import onnx

from ringlet.errors import MisfitError
from ringlet.frontend.decisions import known_value
from ringlet.frontend.onnx.reading import element_type
from ringlet.frontend.work import Work
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor
from ringlet.kernels.length import Size, fixed
from ringlet.operators.checks import distinct_axes, normal_axis, require


@dataclass(frozen=True)
class Stacked:
    """A sequence of tensors of one shape, held along the first axis of one tensor. That axis may be time."""

    tensor: Tensor


# A tuple is a sequence too, and None an empty optional.
Value: TypeAlias = "Tensor | Stacked | tuple[Tensor, ...] | None"
Lowering: TypeAlias = "Callable[[Node], Tensor | Sequence[Value]]"  # several outputs come as a list

OPERATORS: dict[str, Lowering] = {}
_SIZED_BY_DATA = {"ConstantOfShape", "Expand", "OneHot", "Pad", "Range", "Reshape", "Resize", "Slice", "Split", "Tile"}
_REQUIRED: Any = object()
_Function = TypeVar("_Function", bound=Lowering)


def operator(*names: str) -> Callable[[_Function], _Function]:
    def register(lowering: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


class Scope(Protocol):
    work: Work

    def subgraph(
        self, graph: onnx.GraphProto, arguments: Sequence[Value], builder: Builder, wanted: Sequence[str] | None = None
    ) -> list[Value]:
        """Lowers what the graph's outputs need, or else the wanted values."""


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
            raise MisfitError(f"its input {position} is missing")
        return tensor

    def value(self, position: int) -> Any:
        """An input of any kind, or None."""
        return self.inputs[position] if position < len(self.inputs) else None

    def optional(self, position: int) -> Tensor | None:
        value = self.value(position)
        require(not isinstance(value, tuple | Stacked), f"its input {position} is a sequence, where a tensor is needed")
        return value

    def tensors(self, first: int = 0) -> list[Tensor]:
        """All inputs from one on, none of which may be left out."""
        return [self[position] for position in range(first, len(self.inputs))]

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        if default is _REQUIRED and name not in self.attributes:
            raise MisfitError(f"its attribute {name!r} is missing")
        return self.attributes.get(name, default)

    def element_type(self, name: str, default: np.dtype) -> np.dtype:
        """An attribute that names a type, unless it is left out or undefined."""
        return element_type(self.attribute(name)) if self.attribute(name, 0) else default

    def known(self, position: int) -> np.ndarray:
        """An input that must be known while compiling. Its elements may be lengths or counts."""
        return known_value(self.builder, self[position], f"input {position}", may_be_data=self.kind in _SIZED_BY_DATA)

    def setting(self, name: str, position: int, default: Any = _REQUIRED) -> Any:
        """A list that older opsets give as an attribute and newer ones as an input."""
        if self.optional(position) is None:
            value = self.attribute(name, default)
            return value if value is None or isinstance(value, list) else [value]
        return self.known(position).ravel().tolist()

    def number(self, position: int) -> Any:
        """An input that must be a single number, known while compiling. It may be a length."""
        value = self.known(position)
        require(value.size == 1, f"its input {position} must be a single number, not of the shape {list(value.shape)}")
        return value.item()

    def integer(self, position: int) -> int:
        """As `number`, where no length will do."""
        return fixed(self.number(position))

    def axes(self, position: int, rank: int, default: Iterable[int]) -> list[int]:
        """The setting "axes", counted from the start."""
        return distinct_axes(self.setting("axes", position, list(default)), rank)

    def axis(self, rank: int, default: Any = _REQUIRED) -> int:
        return normal_axis(self.attribute("axis", default), rank)

    def compute(self, shape: Iterable[Size], element: Callable[..., Expression]) -> Tensor:
        return self.builder.compute(shape, element)

    def call_all(self, kind: str, /, *inputs: Tensor | None, **attributes: Any) -> list[Any]:
        """Lowers another operator, as a part of this one."""
        return results_of(OPERATORS[kind], replace(self, kind=kind, inputs=list(inputs), attributes=attributes))

    def call(self, kind: str, /, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        return self.call_all(kind, *inputs, **attributes)[0]


def unstacked(builder: Builder, value: Value) -> Value:
    """Any sequence as a tuple."""
    if not isinstance(value, Stacked):
        return value
    require(value.tensor.time_axis != 0, "it changes a sequence that has an item for each frame of the signal")
    return tuple(arrays.pick(builder, value.tensor, 0, number) for number in range(fixed(value.tensor.shape[0])))


def results_of(lowering: Lowering, node: Node) -> list[Value]:
    results = lowering(node)
    return [results] if isinstance(results, Tensor) else list(results)
