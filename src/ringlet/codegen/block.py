"""The lines of a C function, with the values that are in scope at each."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from ringlet.codegen.arithmetic import Value
from ringlet.codegen.c_text import c_type

_INDENT = "    "


class CodeBlock:
    """Writes the body of a function. A value is computed once, and reused until its block closes."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.values: ChainMap[Hashable, Value] = ChainMap()
        self._name_count = 0

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def line(self, text: str) -> None:
        self.lines.append(_INDENT * len(self.values.maps) + text)

    def fresh_name(self, prefix: str) -> str:
        self._name_count += 1
        return f"{prefix}{self._name_count}"

    @contextmanager
    def nested(self, head: str = "") -> Iterator[None]:
        """A block in braces, after a head such as `if (x)`."""
        self.line(f"{head} {{".lstrip())
        self.values = self.values.new_child()
        yield
        self.values = self.values.parents
        self.line("}")

    def named(self, text: str, dtype: np.dtype, lanes: int = 1) -> Value:
        """A constant that holds the value of a C expression."""
        if (text, lanes) not in self.values:
            value = Value(self.fresh_name("v"), dtype, lanes)
            self.values[text, lanes] = value
            self.line(f"const {c_type(dtype, lanes)} {value.text} = {text};")
        return self.values[text, lanes]


def indented(lines: Iterable[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    """A function, loop or test with these lines as its body."""
    return [f"{head} {{", *indented(lines), "}"]
