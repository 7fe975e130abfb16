"""Describes expressions without the identities of their variables and tensors, so that alike ones compare equal.

A deep model repeats its layers. Work that depends only on a nest's form is then done once for all of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from ringlet.kernels.expression import Apply, Call, Expression, Literal, Load, Ranging, Reduce, Tensor
from ringlet.kernels.index import Atom, Index, Lookup, Variable


class Forms:
    """Numbers variables and tensors in the order in which it meets them, starting with the given variables."""

    def __init__(self, variables: Iterable[Variable | None] = (), tells_literals_apart: bool = True) -> None:
        self.variables: dict[Variable, int] = {}
        self.tensors: dict[Tensor, int] = {}
        self._tells_literals_apart = tells_literals_apart
        for variable in variables:
            self.variable(variable)

    def variable(self, variable: Variable | None) -> Hashable:
        return variable and (self.variables.setdefault(variable, len(self.variables)), variable.extent)

    def index(self, index: Index) -> Hashable:
        return index.constant, *((self._atom(atom), factor) for atom, factor in index.terms)

    def expression(self, node: Expression) -> Hashable:
        inner = node.children[len(node.lookups) :]
        head = type(node).__name__, node.dtype, self._own(node)
        return *head, *map(self.index, node.own_indices), *map(self.expression, inner)

    def _atom(self, atom: Atom) -> Hashable:
        if isinstance(atom, Variable):
            return self.variable(atom)
        if isinstance(atom, Lookup):
            return type(atom).__name__, atom.extent, self.expression(atom.value)
        return type(atom).__name__, atom.divisor, self.index(atom.inner)

    def _own(self, node: Expression) -> Hashable:
        """What a node has besides its type, its indices and its children."""
        if isinstance(node, Load):
            tensor = node.tensor
            return self.tensors.setdefault(tensor, len(self.tensors)), tensor.shape, tensor.value is None
        if isinstance(node, Apply):
            return node.function
        if isinstance(node, Literal):
            return node.bits if self._tells_literals_apart else None
        over = tuple(map(self.variable, node.over)) if isinstance(node, Ranging) else None
        if isinstance(node, Call):
            return over, node.routine, node.arguments, node.rank
        return (over, node.kind) if isinstance(node, Reduce) else None
