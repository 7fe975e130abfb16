"""Presents one function of a Core ML program as operations on variables.

A declared state becomes an input of the same name, and an output for what it holds when the function ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from ringlet.errors import RingletError, blaming
from ringlet.frontend.coreml import mil
from ringlet.frontend.coreml.constants import outer_type
from ringlet.frontend.coreml.package import Package, relative_path
from ringlet.limits import MAXIMUM_NODES
from ringlet.model.operation import Declaration, Operation
from ringlet.operators.checks import require


def _copy(source: mil.Binding, result: mil.Variable) -> mil.Statement:
    return mil.Statement("identity", {"x": [source]}, [result])


def _without_states(block: mil.Block, contents: dict[str, mil.Binding], is_inner: bool) -> Iterator[mil.Statement]:
    """`contents` has what each state holds, and follows the writes."""
    for statement in block.statements:
        if statement.op_type not in ("read_state", "write_state"):
            inner = [replace(own, statements=list(_without_states(own, contents, True))) for own in statement.blocks]
            yield replace(statement, blocks=inner) if inner else statement
            continue
        state = statement.variable("input") or ""
        require(state in contents, f"{statement.label}: its input is not a state of the function")
        if statement.op_type == "read_state":
            yield from (_copy(contents[state], result) for result in statement.outputs)
            continue
        require(not is_inner, f"the state {state!r} is written in a branch or a loop; write it once, after them")
        require(len(statement.arguments.get("data", ())) == 1, f"a write to the state {state!r} has no data")
        contents[state] = statement.arguments["data"][0]


def _stored(statement: mil.Statement) -> mil.Constant | None:
    value = next(iter(statement.arguments.get("val", ())), None)
    is_constant = statement.op_type == "const" and len(statement.outputs) == 1
    return value if is_constant and isinstance(value, mil.Constant) else None


class CoreMlFunction:
    """A function that has passed the checks that need no shapes."""

    def __init__(self, package: Package, name: str) -> None:
        self.package, self.function = package, package.program.functions[name]
        is_alone = len(package.program.functions) == 1
        self.label = package.label if is_alone else f"{package.label} (function {name!r})"
        self.folder = package.folder
        body = self.function.body
        if len(body.statements) > MAXIMUM_NODES:
            raise RingletError(f"{self.label} has {len(body.statements)} operations; the limit is {MAXIMUM_NODES}")
        self.types: dict[str, mil.Type] = {}
        for variable in (*body.inputs, *(output for statement in body.statements for output in statement.outputs)):
            self._define(variable)
        self.inputs = body.input_names
        self.states = {name: self._unused(f"{name}_out") for name in self.inputs if self.types[name].kind == "state"}
        self.outputs = list(dict.fromkeys([*body.outputs, *self.states.values()]))
        with blaming(self.label):
            statements = self._statements()
        if not body.outputs or not self.types.keys() >= set(body.outputs):
            raise package.damaged("a function lacks its outputs")
        self.weights = {own.outputs[0].name: stored for own in statements if (stored := _stored(own))}
        self.operations = [
            Operation(own.label, tuple(own.names_read()), tuple(output.name for output in own.outputs), 1.0, own)
            for own in statements
            if not _stored(own)
        ]

    def _define(self, variable: mil.Variable) -> None:
        if not variable.name or "\0" in variable.name or variable.name in self.types:
            raise self.package.damaged(f"{variable.name!r} is defined twice, or is no name")
        self.types[variable.name] = variable.type

    def _unused(self, name: str) -> str:
        while name in self.types:
            name += "_"
        return name

    def _statements(self) -> list[mil.Statement]:
        contents: dict[str, mil.Binding] = {name: name for name in self.states}
        statements = list(_without_states(self.function.body, contents, is_inner=False))
        for name, update in self.states.items():
            variable = mil.Variable(update, replace(self.types[name], kind="tensor"))
            self._define(variable)
            statements.append(_copy(contents[name], variable))
        return statements

    @property
    def names(self) -> Mapping[str, mil.Type]:
        return self.types

    def declaration(self, name: str) -> Declaration:
        declared = self.types[name]
        with blaming(f"{self.label}: input {name!r}"):
            require(declared.kind in ("tensor", "state"), f"it is a {declared.kind:.100}, and must be a tensor")
            dtype = outer_type(declared.element)
        if declared.shape is None:
            return Declaration(dtype, None)
        shape = tuple("" if size is None else size for size in declared.shape)
        flexibility = self.function.flexibility.get(name)
        if flexibility is None:
            return Declaration(dtype, shape)
        sizes = [*flexibility.usual, *(size for bounds in flexibility.bounds for size in bounds if size is not None)]
        are_sizes = all(isinstance(size, int) and size >= 0 for size in sizes)
        if not are_sizes or not len(flexibility.usual) == len(flexibility.bounds) == len(shape):
            raise self.package.damaged(f"the shapes that {name!r} may take do not fit its type")
        return Declaration(dtype, shape, usual=flexibility.usual, bounds=flexibility.bounds)

    @cached_property
    def weight_files(self) -> dict[str, bytes]:
        """By their paths from the model's folder."""
        statements = (inner for statement in self.function.body.statements for inner in statement.walk())
        bindings = (binding for own in statements for bindings in own.arguments.values() for binding in bindings)
        contents = (binding.content for binding in bindings if isinstance(binding, mil.Constant))
        paths = {content.path for content in contents if isinstance(content, mil.Blob)}
        return {relative_path(path): self.package.weights(path) for path in paths}
