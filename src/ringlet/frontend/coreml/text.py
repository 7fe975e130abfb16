"""Reads the program in a compiled model: model.mil, and the metadata.json beside it."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import lark

from ringlet.frontend.coreml import mil
from ringlet.limits import MAXIMUM_NESTING

_WORDS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}


@lark.v_args(inline=True)
class _Syntax(lark.Transformer[lark.Token, Any]):
    """A method for each rule of grammar.lark."""

    def start(self, _version: str, _attributes: Any, *functions: tuple[str, mil.Function]) -> dict[str, mil.Function]:
        return dict(functions)

    def function(self, name: str, opset: str, inputs: Any, attributes: Any, body: Any) -> tuple[str, mil.Function]:
        constants = {key: bound[0] for key, bound in attributes.items() if isinstance(bound[0], mil.Constant)}
        ios = int(opset.removeprefix("ios"))
        return str(name), mil.Function(ios, mil.Block(inputs, *body), constants, _flexibility(constants))

    def block(self, inputs: Any, _attributes: Any, body: Any) -> mil.Block:
        block = mil.Block(inputs, *body)
        if _depth(block) > MAXIMUM_NESTING:
            raise ValueError(f"its blocks are nested more than {MAXIMUM_NESTING} deep")
        return block

    def body(self, *parts: Any) -> tuple[Any, Any]:
        return parts[:-1], parts[-1]

    def statement(self, results: Any, kind: str, arguments: Any, attributes: Any, *blocks: mil.Block) -> mil.Statement:
        attributes.pop("name", None)
        return mil.Statement(str(kind), dict(sorted((attributes | arguments).items())), results, blocks)

    def command(self, *parts: Any) -> mil.Statement:
        return self.statement([], *parts)

    def values(self, *items: Any) -> list[Any]:
        return list(items)

    results = variables = values

    def variable(self, declared: mil.Type, name: str) -> mil.Variable:
        return mil.Variable(str(name), declared)

    def name(self, token: str) -> str:
        return str(token)

    def names(self, *tokens: str) -> list[str]:
        return list(map(str, tokens))

    def attributes(self, arguments: Any = ()) -> dict[str, Any]:
        return dict(arguments)

    def arguments(self, *pairs: tuple[str, Any]) -> dict[str, Any]:
        return dict(pairs)

    def argument(self, name: str, *bindings: mil.Binding) -> tuple[str, Any]:
        return str(name), bindings

    def constant(self, declared: mil.Type, content: Any = ()) -> mil.Constant:
        return mil.Constant(declared, content)

    def type(self, name: str, *parameters: Any) -> mil.Type:
        match str(name), parameters:
            case element, ():
                return mil.Type("tensor", element, ())
            case "tensor", (mil.Type(element=element), tuple(shape)):
                return mil.Type("tensor", element, shape)
            case "state" | "list", (mil.Type() as held, *_):
                return replace(held, kind=str(name))
            case "tensor" | "state" | "list", _:
                raise ValueError(f"a {name} type has the wrong parameters")
        return mil.Type(str(name))

    def shape(self, *sizes: int | None) -> tuple[int | None, ...]:
        return sizes

    def size(self, token: str) -> int | None:
        return None if token == "?" else int(token)

    def number(self, token: str) -> int | float:
        if "x" in token:
            try:
                return float.fromhex(token)
            except OverflowError:
                raise ValueError(f"the number {token} is too large") from None
        return int(token) if token.lstrip("+-").isdecimal() else float(token)

    def string(self, token: str) -> str:
        return re.sub(r"\\(.)", r"\1", token[1:-1])

    def word(self, token: str) -> bool | float:
        if token not in _WORDS:
            raise ValueError(f"{token} is not a value")
        return _WORDS[str(token)]

    def blob(self, arguments: Any) -> mil.Blob:
        match arguments:
            case {"path": [mil.Constant(content=str(path))], "offset": [mil.Constant(content=int(offset))]}:
                return mil.Blob(path, offset)
        raise ValueError("a BLOBFILE lacks its path or its offset")


def _depth(block: mil.Block) -> int:
    return 1 + max((_depth(inner) for statement in block.statements for inner in statement.blocks), default=0)


def _listed(content: Any, kind: type) -> list[Any]:
    if not isinstance(content, list) or not all(isinstance(item, kind) for item in content):
        raise ValueError("its description of its inputs and their shapes has the wrong form")
    return content


def _dictionary(content: Any) -> dict[str, Any]:
    """From the pairs that the text has for one."""
    pairs = _listed(content, list)
    _listed([key for key, _ in pairs], str)
    return dict(pairs)


def _by_name(description: Mapping[str, Any], key: str) -> dict[str, Any]:
    """From a list in the metadata."""
    items = _listed(description.get(key, []), dict)
    return _dictionary([[item.get("name"), item] for item in items])


def _flexibility(attributes: Mapping[str, mil.Constant]) -> dict[str, mil.Flexibility]:
    if "FlexibleShapeInformation" not in attributes:
        return {}
    titled = _dictionary(attributes["FlexibleShapeInformation"].content)
    parts = {title: _dictionary(entries) for title, entries in titled.items()}
    choices = [_dictionary(shapes) for shapes in parts.get("EnumeratedShapes", {}).values()]
    found = {}
    for name, usual in parts.get("DefaultShapes", {}).items():
        if name in parts.get("RangeDims", {}):
            ranges = [_listed(bounds, int) for bounds in _listed(parts["RangeDims"][name], list)]
            found[name] = mil.Flexibility.of_ranges(_listed(usual, int), ranges)
        elif shapes := [_listed(choice[name], int) for choice in choices if name in choice]:
            found[name] = mil.Flexibility.of_choices(_listed(usual, int), shapes)
    return found


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", rel_to=__file__, parser="lalr", transformer=_Syntax())


def _in_order(function: mil.Function, description: Mapping[str, Any]) -> mil.Function:
    """The text has the inputs sorted by name, and the metadata has the model's own order."""
    features = [*_by_name(description, "inputSchema"), *_by_name(description, "stateSchema")]
    places = {name: place for place, name in enumerate(features)}
    inputs = sorted(function.body.inputs, key=lambda variable: places.get(variable.name, len(places)))
    return replace(function, body=replace(function.body, inputs=inputs))


def parse(text: bytes, metadata: bytes | None) -> mil.Program:
    """Raises ValueError if either is damaged."""
    try:
        functions: Any = _parser().parse(text.decode())
    except lark.UnexpectedInput as failure:
        raise ValueError(f"model.mil cannot be read at line {failure.line}, column {failure.column}") from None
    (description,) = _listed(json.loads(metadata), dict) if metadata else [{}]
    described = _by_name(description, "functions")
    ordered = {name: _in_order(functions[name], described.get(name, description)) for name in sorted(functions)}
    return mil.Program(ordered, str(description.get("defaultFunctionName", "main")))
