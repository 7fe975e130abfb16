"""Turns text into a syntax tree."""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any

import lark

from ringlet.frontend.notation.source import Mistake

MAXIMUM_CHARACTERS = 100_000
MAXIMUM_DEPTH = 100
_TERMINALS = {"NAME": "a name", "NUMBER": "a number", "$END": "the end of the text"}


class Node:
    """`kind` is a rule of the grammar, and `text` its name, number or operator."""

    def __init__(self, kind: str, text: str, offset: int, children: tuple[Node, ...] = ()) -> None:
        self.kind, self.text, self.offset, self.children = kind, text, offset, children
        self.depth: int = 1 + max((child.depth for child in children), default=0)
        check_depth(self.depth, offset)


def check_depth(depth: int, offset: int) -> None:
    if depth > MAXIMUM_DEPTH:
        raise Mistake(offset, f"this is more than {MAXIMUM_DEPTH} operations deep; split it into several statements")


class _Nodes(lark.Transformer):
    """Runs while parsing, from the leaves up, so that no text can exhaust the stack."""

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        if data.startswith("_"):
            return lark.Tree(data, children)
        nodes = tuple(child for child in children if isinstance(child, Node))
        token = next((child for child in children if isinstance(child, lark.Token)), None)
        if token is None:
            return Node(str(data), "", nodes[0].offset if nodes else 0, nodes)
        return Node(str(data), str(token), token.start_pos or 0, nodes)

    def chain(self, children: list[Any]) -> Node:
        """`a < b < c` means `a < b and b < c`."""
        links = [self.__default__("binary", children[at : at + 3], None) for at in range(0, len(children) - 1, 2)]
        return functools.reduce(lambda left, right: Node("binary", "and", right.offset, (left, right)), links)


@functools.cache
def _parser() -> lark.Lark:
    grammar = resources.files("ringlet.frontend.notation").joinpath("grammar.lark").read_text("utf-8")
    return lark.Lark(grammar, start="fragment", parser="lalr", lexer="basic", transformer=_Nodes())


def syntax_tree(text: str) -> Node:
    if len(text) > MAXIMUM_CHARACTERS:
        raise Mistake(0, f"the text has over {MAXIMUM_CHARACTERS} characters; split it into several fragments")
    try:
        tree: Any = _parser().parse(text)
    except lark.UnexpectedCharacters as error:
        message = f"the character {error.char!a} is not part of the notation; remove or retype it"
        raise Mistake(error.pos_in_stream or 0, message) from None
    except lark.UnexpectedToken as error:
        is_end = error.token.type == "$END"
        found = _TERMINALS["$END"] if is_end else repr(str(error.token)[:40])
        offset = len(text.rstrip()) if is_end else error.token.start_pos or 0
        raise Mistake(offset, f"expected {_expectation(set(error.accepts or error.expected))}, not {found}") from None
    return tree


def _expectation(terminals: set[str]) -> str:
    if "NUMBER" in terminals:
        return "a value"
    words = {_TERMINALS.get(each) or repr(_parser().get_terminal(each).pattern.value) for each in terminals}
    if "'+'" in words:
        words = words & {"')'", "']'", "'}'", "','", "'in'", "'for'"} | {"an operator"}
    return " or ".join(sorted(words))
