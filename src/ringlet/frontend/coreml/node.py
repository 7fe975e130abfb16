"""What the function that lowers an operator is given, and the registry of those functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from ringlet.errors import MisfitError
from ringlet.frontend.coreml import mil
from ringlet.frontend.decisions import known_value
from ringlet.frontend.work import Work
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Expression, Tensor
from ringlet.kernels.length import Size, fixed
from ringlet.operators.checks import distinct_axes, normal_axis, require


@dataclass(frozen=True)
class Rows:
    """A list of tensors of one shape. Those that have not been written are zeros."""

    length: Size
    stacked: Tensor | None  # None until one is written


Value: TypeAlias = Tensor | Rows | str | list[Any]  # the last is a constant list, such as one of labels
Lowering: TypeAlias = "Callable[[Node], Tensor | Rows | Sequence[Value]]"  # several outputs come as a list

OPERATORS: dict[str, Lowering] = {}
_SIZED_BY_DATA = {
    *(("fill", "shape"), ("pad", "pad"), ("reshape", "shape"), ("tile", "reps"), ("range_1d", "start")),
    *(("range_1d", "end"), ("slice_by_index", "begin"), ("slice_by_index", "end"), ("slice_by_size", "size")),
}
_REQUIRED: Any = object()
_Function = TypeVar("_Function", bound=Lowering)
_Choice = TypeVar("_Choice")


def operator(*names: str) -> Callable[[_Function], _Function]:
    def register(lowering: _Function) -> _Function:
        OPERATORS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


class Scope(Protocol):
    work: Work

    def value(self, binding: mil.Binding) -> Value: ...

    def run(self, block: mil.Block, given: Mapping[str, Value], builder: Builder) -> list[Value]:
        """The outputs of a block. Any of its variables may be given, and only what they leave open is lowered."""


@dataclass
class Node:
    statement: mil.Statement
    builder: Builder
    scope: Scope

    @property
    def kind(self) -> str:
        return self.statement.op_type

    def __contains__(self, name: str) -> bool:
        return bool(self.statement.arguments.get(name))

    def values(self, name: str) -> list[Value]:
        require(name in self, f"its argument {name!r} is missing")
        return [self.scope.value(binding) for binding in self.statement.arguments[name]]

    def tensors(self, name: str) -> list[Tensor]:
        values = self.values(name)
        tensors = [value for value in values if isinstance(value, Tensor)]
        require(len(tensors) == len(values), f"its argument {name!r} must be a tensor")
        return tensors

    def __getitem__(self, name: str) -> Tensor:
        first, *others = self.tensors(name)
        require(not others, f"its argument {name!r} must be a single tensor")
        return first

    def optional(self, name: str) -> Tensor | None:
        return self[name] if self.statement.arguments.get(name) else None

    def text(self, name: str, default: Any = _REQUIRED) -> str:
        value = self.values(name)[0] if name in self or default is _REQUIRED else default
        if not isinstance(value, str):
            raise MisfitError(f"its argument {name!r} must be text")
        return value

    def choice(self, name: str, choices: Mapping[str, _Choice], default: Any = _REQUIRED) -> _Choice:
        text = self.text(name, default)
        require(text in choices, f"its {name} {text!r:.100} is not supported; use {' or '.join(choices)}")
        return choices[text]

    def known(self, name: str) -> np.ndarray:
        """An argument that must be known while compiling. Its elements may be lengths or counts."""
        may_be_data = (self.kind, name) in _SIZED_BY_DATA
        return known_value(self.builder, self[name], f"argument {name!r}", may_be_data=may_be_data)

    def numbers(self, name: str, default: Any = _REQUIRED) -> Any:
        return self.known(name).ravel().tolist() if name in self or default is _REQUIRED else default

    def number(self, name: str, default: Any = _REQUIRED) -> Any:
        numbers = self.numbers(name) if default is _REQUIRED else self.numbers(name, [default])
        require(len(numbers) == 1, f"its argument {name!r} must be a single number")
        return numbers[0]

    def _require_integers(self, name: str) -> None:
        require(name not in self or self[name].dtype.kind in "iu", f"its argument {name!r} must be of an integer type")

    def sizes(self, name: str, default: Any = _REQUIRED) -> Any:
        """As `numbers`, where each is an integer or a length."""
        self._require_integers(name)
        return self.numbers(name, default)

    def size(self, name: str, default: Any = _REQUIRED) -> Size:
        self._require_integers(name)
        return self.number(name, default)

    def integer(self, name: str, default: Any = _REQUIRED) -> int:
        """As `size`, where no length will do."""
        return fixed(self.size(name, default))

    def axis(self, rank: int, default: Any = _REQUIRED, name: str = "axis") -> int:
        return normal_axis(self.integer(name, default), rank)

    def axes(self, rank: int, default: Any = _REQUIRED) -> list[int]:
        return distinct_axes(self.sizes("axes", default), rank)

    def pairs(self, name: str) -> list[tuple[Size, Size]]:
        """A width before and one after, for each of some axes."""
        widths = self.sizes(name)
        require(len(widths) % 2 == 0, f"its argument {name!r} must have two entries for each axis")
        return list(zip(widths[::2], widths[1::2], strict=True))

    def compute(self, shape: Iterable[Size], element: Callable[..., Expression]) -> Tensor:
        return self.builder.compute(shape, element)

    def elementwise(self, function: Callable[..., Expression], *tensors: Tensor) -> Tensor:
        return arrays.elementwise(self.builder, function, *tensors)
