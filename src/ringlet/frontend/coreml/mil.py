"""A program in MIL, Core ML's intermediate language, whether it was stored as a protobuf or as text."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int | None, ...]  # None is a size that the file leaves open


@dataclass(frozen=True)
class Type:
    kind: str  # "tensor", "state", "list", "dict" or "tuple"
    element: str = ""  # as the text spells it: "fp16", "uint4", "string"
    shape: Shape | None = None  # of the tensor, or of the one that a state or a list holds


@dataclass(frozen=True)
class Blob:
    """Where the elements of a constant are stored."""

    path: str
    offset: int


@dataclass(frozen=True)
class Constant:
    type: Type
    content: Any  # a Blob, packed bytes, a scalar, or nested lists. A dictionary is a list of pairs.


Binding: TypeAlias = str | Constant  # a variable's name, or a value


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type


@dataclass(frozen=True)
class Block:
    inputs: Sequence[Variable]
    statements: Sequence[Statement]
    outputs: Sequence[str]

    @property
    def input_names(self) -> list[str]:
        return [variable.name for variable in self.inputs]

    def captures(self) -> list[str]:
        """The names that it takes from the blocks around it."""
        own = set(self.input_names)
        own.update(variable.name for statement in self.statements for variable in statement.outputs)
        read = [*(name for statement in self.statements for name in statement.names_read()), *self.outputs]
        return [name for name in read if name not in own]

    def pruned(self, given: Container[str]) -> Block:
        """Without the statements that its outputs do not need when some values are given."""
        wanted, needed = set(self.outputs), []
        for statement in reversed(self.statements):
            if any(output.name in wanted and output.name not in given for output in statement.outputs):
                needed.append(statement)
                wanted.update(statement.names_read())
        return Block(self.inputs, needed[::-1], self.outputs)


@dataclass(frozen=True, eq=False)
class Statement:
    """One use of an operator. Its attributes are among its arguments, since versions differ on which is which."""

    op_type: str
    arguments: Mapping[str, Sequence[Binding]]
    outputs: Sequence[Variable]
    blocks: Sequence[Block] = ()

    @property
    def label(self) -> str:
        return f"{self.op_type} operation {self.outputs[0].name!r}" if self.outputs else f"{self.op_type} operation"

    def variable(self, argument: str) -> str | None:
        """The name that an argument is bound to, if it is bound to exactly one."""
        bindings = self.arguments.get(argument, ())
        return bindings[0] if len(bindings) == 1 and isinstance(bindings[0], str) else None

    def names_read(self) -> list[str]:
        own = [binding for bindings in self.arguments.values() for binding in bindings if isinstance(binding, str)]
        return list(dict.fromkeys([*own, *(name for block in self.blocks for name in block.captures())]))

    def walk(self) -> Iterator[Statement]:
        """Itself, and those in its blocks."""
        yield self
        for block in self.blocks:
            for statement in block.statements:
                yield from statement.walk()


@dataclass(frozen=True)
class Flexibility:
    """The shapes that an input with open sizes takes."""

    usual: tuple[int, ...]
    bounds: tuple[tuple[int, int | None], ...]  # the least and the greatest size of each axis

    @staticmethod
    def of_ranges(usual: Sequence[int], ranges: Sequence[Sequence[int]]) -> Flexibility:
        """A negative upper bound is none."""
        return Flexibility(tuple(usual), tuple((low, None if high < 0 else high) for low, high in ranges))

    @staticmethod
    def of_choices(usual: Sequence[int], shapes: Sequence[Sequence[int]]) -> Flexibility:
        return Flexibility(tuple(usual), tuple((min(sizes), max(sizes)) for sizes in zip(*shapes, strict=True)))


@dataclass(frozen=True)
class Function:
    ios: int  # the release whose operators it uses
    body: Block
    attributes: Mapping[str, Constant]
    flexibility: Mapping[str, Flexibility] = field(default_factory=dict)  # by input

    @property
    def is_marked_streaming(self) -> bool:
        options = self.attributes.get("BNNSOptions")
        return (
            options is not None and isinstance(options.content, list) and ["StateMode", "Streaming"] in options.content
        )


@dataclass(frozen=True)
class Program:
    functions: Mapping[str, Function]
    default: str  # the name of a function
