"""Prints kernels in the fragment notation."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ringlet.kernels.expression import Apply, Call, Choice, Expression, Literal, Load, Position, Reduce, Tensor
from ringlet.kernels.graph import Graph
from ringlet.kernels.index import Atom, Index, Lookup, Quantity, Quotient, Variable
from ringlet.kernels.length import Length

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "modulo": "%", "equal": "==", "less": "<", "less_equal": "<=",
    "and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>",
}  # fmt: skip
_PREFIX = {"negate": "-", "not": "~"}
_RESERVED = {"fragment", "for", "let", "in", "and", "or", "not", "pi", "inf", "nan", "true", "false", "T"}
_LETTERS = "ijklmnpqrsuvw"


def type_name(dtype: np.dtype) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


class Printer:
    """Gives each tensor one name, made of the safe characters of its own."""

    def __init__(self, outer: Mapping[Variable, str] | None = None) -> None:
        """`outer` names the variables that no statement runs over by itself."""
        self._outer = dict(outer or {})
        self._tensors: dict[Tensor, str] = {}
        self._uses: dict[str, int] = {}
        self._variables: dict[Variable, str] = {}

    def name(self, tensor: Tensor) -> str:
        if tensor not in self._tensors:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", tensor.name.removesuffix("_output_0")).strip("_")[-40:].lstrip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            if stem in _RESERVED:
                stem += "_"
            self._uses[stem] = self._uses.get(stem, 0) + 1
            self._tensors[tensor] = stem if self._uses[stem] == 1 else f"{stem}__{self._uses[stem]}"
        return self._tensors[tensor]

    def name_loop(self, variable: Variable) -> str:
        """Names the variable of a sequential loop around the statements that follow."""
        return self._outer.setdefault(variable, f"loop{sum(name.startswith('loop') for name in self._outer.values())}")

    def declaration(self, tensor: Tensor) -> str:
        return f"{self.name(tensor)}: {type_name(tensor.dtype)}{list(tensor.shape) or ''}"

    def statement(self, output: Tensor, indices: Sequence[Index], body: Expression) -> str:
        self._variables = dict(self._outer)
        tensors = [output, *(load.tensor for load in body.loads)]
        for tensor in tensors:
            self.name(tensor)
        target = self._element(output, indices)
        if any(load.tensor is output for load in body.loads):  # the notation cannot infer the type of a recurrence
            target += f": {type_name(output.dtype)}"
        ranges = [
            f"{name} < {variable.extent}" for variable, name in self._variables.items() if variable not in self._outer
        ]
        return f"{target} = {self._expression(body)}" + (f" for {', '.join(ranges)}" if ranges else "")

    def _variable(self, variable: Variable) -> str:
        if variable not in self._variables:
            letters = f"t{_LETTERS}" if isinstance(variable.extent, Length) else _LETTERS
            names = itertools.chain(letters, map("i{}".format, itertools.count()))
            taken = self._variables.values()
            self._variables[variable] = next(name for name in names if name not in self._uses and name not in taken)
        return self._variables[variable]

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Variable):
            return self._variable(atom)
        if isinstance(atom, Quantity):
            return self._expression(atom.value)
        if isinstance(atom, Lookup):
            return f"lookup({self._expression(atom.value)}, {atom.extent})"
        return f"(({self._index(atom.inner)}) {'//' if isinstance(atom, Quotient) else '%'} {atom.divisor})"

    def _index(self, index: Index) -> str:
        return index.text(self._atom)

    def _element(self, tensor: Tensor, indices: Sequence[Index]) -> str:
        return self.name(tensor) + (f"[{', '.join(map(self._index, indices))}]" if indices else "")

    def _operands(self, nodes: Sequence[Expression]) -> list[str]:
        """A number goes without its type where another operand has it."""
        if all(isinstance(node, Literal) for node in nodes):
            return list(map(self._expression, nodes))
        return [_number(node) if isinstance(node, Literal) else self._expression(node) for node in nodes]

    def _expression(self, node: Expression) -> str:
        if isinstance(node, Literal):
            return _number(node) if node.dtype.kind == "b" else f"{type_name(node.dtype)}({_number(node)})"
        if isinstance(node, Position):
            return f"({self._index(node.index)})"
        if isinstance(node, Load):
            return self._element(node.tensor, node.indices)
        if isinstance(node, Choice):
            test = " and ".join(f"{self._index(condition)} >= 0" for condition in node.conditions)
            return f"select({test}, {', '.join(self._operands([node.inside, node.outside]))})"
        if isinstance(node, Reduce):
            ranges = ", ".join(f"{self._atom(variable)} < {variable.extent}" for variable in node.over)
            return (
                f"{'sum' if node.kind == 'dot' else node.kind}({ranges}, {' * '.join(self._operands(node.operands))})"
            )
        if isinstance(node, Call):
            over = [f"{self._atom(variable)} < {variable.extent}" for variable in node.over]
            return f"call {node.routine.name}({', '.join([*over, *map(self._expression, node.operands)])})"
        return self._function(node) if isinstance(node, Apply) else "unchanged"

    def _function(self, node: Apply) -> str:
        if node.function == "where":
            return f"select({self._expression(node.arguments[0])}, {', '.join(self._operands(node.arguments[1:]))})"
        arguments = self._operands(node.arguments)
        if symbol := "/" if node.function == "divide" and node.dtype.kind == "f" else _INFIX.get(node.function):
            return f"({arguments[0]} {symbol} {arguments[1]})"
        if node.function in _PREFIX:
            return f"({_PREFIX[node.function]}{arguments[0]})"
        return f"{type_name(node.dtype) if node.function == 'cast' else node.function}({', '.join(arguments)})"


def _number(node: Literal) -> str:
    return str(node.value).lower()


def graph_text(graph: Graph) -> str:
    printer = Printer()
    inputs, outputs = (", ".join(map(printer.declaration, side.values())) for side in (graph.inputs, graph.outputs))
    for kernel in graph.kernels:
        printer.name(kernel.output)  # so that no index takes a tensor's name
    statements = [printer.statement(kernel.output, kernel.indices, kernel.body) for kernel in graph.kernels]
    return "\n    ".join([f"fragment main({inputs}) -> ({outputs}) {{", *statements]) + "\n}"
