"""Prints kernels in index notation."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ringlet.kernels.expression import Apply, Choice, Expression, Literal, Load, Position, Reduce, Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Atom, Index, Lookup, Quotient, Variable
from ringlet.kernels.length import Length

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "equal": "==", "less": "<", "less_equal": "<="}
_LETTERS = "ijklmnpqrsuvw"


def type_name(dtype: np.dtype) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


class Printer:
    """Gives each tensor one name, made of the safe characters of its own."""

    def __init__(self) -> None:
        self._tensors: dict[Tensor, str] = {}
        self._uses: dict[str, int] = {}
        self._variables: dict[Variable, str] = {}

    def name(self, tensor: Tensor) -> str:
        if tensor not in self._tensors:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", tensor.name.removesuffix("_output_0")).strip("_")[-40:].lstrip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            self._uses[stem] = self._uses.get(stem, 0) + 1
            self._tensors[tensor] = stem if self._uses[stem] == 1 else f"{stem}__{self._uses[stem]}"
        return self._tensors[tensor]

    def declaration(self, tensor: Tensor) -> str:
        return f"{self.name(tensor)}: {type_name(tensor.dtype)}{list(tensor.shape)}"

    def statement(self, output: Tensor, indices: Sequence[Index], body: Expression) -> str:
        self._variables = {}
        target = f"{self.name(output)}[{', '.join(map(self._index, indices))}]"
        ranges = [f"{name} < {variable.extent}" for variable, name in self._variables.items()]
        return f"{target} = {self._expression(body)}" + (f" for {', '.join(ranges)}" if ranges else "")

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Variable):
            count = len(self._variables)
            letter = _LETTERS[count] if count < len(_LETTERS) else f"i{count}"
            return self._variables.setdefault(atom, "t" if isinstance(atom.extent, Length) else letter)
        if isinstance(atom, Lookup):
            return self._expression(atom.value)
        return f"(({self._index(atom.inner)}) {'//' if isinstance(atom, Quotient) else '%'} {atom.divisor})"

    def _index(self, index: Index) -> str:
        return index.text(self._atom)

    def _expression(self, node: Expression) -> str:
        if isinstance(node, Literal):
            return str(node.value).lower()
        if isinstance(node, Position):
            return f"({self._index(node.index)})"
        if isinstance(node, Load):
            return f"{self.name(node.tensor)}[{', '.join(map(self._index, node.indices))}]"
        if isinstance(node, Choice):
            test = " and ".join(f"{self._index(condition)} >= 0" for condition in node.conditions)
            return f"select({test}, {self._expression(node.inside)}, {self._expression(node.outside)})"
        if isinstance(node, Reduce):
            ranges = ", ".join(f"{self._atom(variable)} < {variable.extent}" for variable in node.over)
            terms = " * ".join(map(self._expression, node.operands))
            return f"{'sum' if node.kind == 'dot' else node.kind}({ranges}, {terms})"
        if not isinstance(node, Apply):
            return "unchanged"
        arguments = [self._expression(argument) for argument in node.arguments]
        if node.function in _INFIX:
            return f"({arguments[0]} {_INFIX[node.function]} {arguments[1]})"
        return f"{type_name(node.dtype) if node.function == 'cast' else node.function}({', '.join(arguments)})"


def graph_text(graph: Graph) -> str:
    printer = Printer()
    inputs, outputs = (", ".join(map(printer.declaration, side.values())) for side in (graph.inputs, graph.outputs))
    statements = [printer.statement(kernel.output, kernel.indices, kernel.body) for kernel in graph.kernels]
    return "\n    ".join([f"fragment main({inputs}) -> ({outputs}) {{", *statements]) + "\n}"
