"""Decomposes the body of a nest into operator calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ringlet.codegen.c_text import c_number
from ringlet.devices.ascend.calls import Calls, separate
from ringlet.devices.ascend.products import Product, convolution, matmul, windows_of
from ringlet.devices.ascend.views import InexpressibleError, Operand, View, view_of
from ringlet.kernels.expression import FLOAT32, Apply, Expression, Literal, Load, Reduce, Tensor, is_number
from ringlet.kernels.index import Variable
from ringlet.schedule.memory import Placement

_UNARY = {"sigmoid": "Sigmoid", "tanh": "Tanh", "exp": "Exp"}
_BINARY = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}

Scope = tuple[Variable, ...]  # the variables that operators range over, slowest first


class Decomposer:
    def __init__(self, placements: Mapping[Tensor, Placement], may_convolve: bool) -> None:
        self.calls = Calls()
        self._placements, self._may_convolve = placements, may_convolve
        self._known: dict[tuple[Expression, Scope], View] = {}

    def value(self, node: Expression, scope: Scope) -> View:
        key = (node, tuple(variable for variable in scope if variable in node.variables))
        if key not in self._known:
            self._known[key] = self._computed(*key)
        return self._known[key]

    def _computed(self, node: Expression, scope: Scope) -> View:
        if node.dtype != FLOAT32:
            raise InexpressibleError("a value is not float32")
        if isinstance(node, Literal):
            return View(np.array([node.value]), {})
        if isinstance(node, Load):
            return view_of(node, scope, self._placements)
        if isinstance(node, Apply):
            return self._applied(node, scope)
        if isinstance(node, Reduce) and node.kind in ("sum", "dot"):
            return self._summed(node, scope, None)
        raise InexpressibleError(f"there is no operator for a {type(node).__name__}")

    def _applied(self, node: Apply, scope: Scope) -> View:
        def call(operator: str, *arguments: Expression, **settings: object) -> View:
            return self.calls.elementwise(operator, [self.value(each, scope) for each in arguments], scope, **settings)

        function, first, last = node.function, node.arguments[0], node.arguments[-1]
        if function in ("add", "multiply", "maximum") and isinstance(first, Literal):
            first, last = last, first
        if function in _UNARY:
            return call(_UNARY[function], first)
        if function == "negate":
            return call("Muls", first, scalar=-1)
        if function == "maximum" and is_number(last, 0):
            return call("Relu", first)
        if function == "power" and is_number(last, 2):
            return call("Mul", first, first)
        if function not in _BINARY:
            raise InexpressibleError(f"there is no operator for {function}")
        for total, addend in ((first, last), (last, first)) if function == "add" else ():
            if isinstance(total, Reduce) and total.kind == "dot" and isinstance(addend, Load):
                return self._summed(total, scope, self.value(addend, scope))
        if isinstance(last, Literal):
            return call(_BINARY[function] + "s", first, scalar=c_number(last.value))
        return call(_BINARY[function], first, last)

    def _summed(self, node: Reduce, scope: Scope, bias: View | None) -> View:
        terms, inner = _forwards(node), scope + node.over
        views = [self.value(term, inner) for term in terms]
        total, has_bias = self._multiplied(terms, views, scope, node.over, bias) or (None, False)
        if total is None:
            term = self.calls.elementwise("Mul", views, inner) if len(views) == 2 else views[0]
            kept = separate([variable for variable in scope if variable in term.strides])
            total = self.calls.add("ReduceSum", [Operand(term, [*kept, *separate(node.over)])], kept)
        return self.calls.elementwise("Add", [total, bias], scope) if bias and not has_bias else total

    def _multiplied(
        self, terms: Sequence[Expression], views: Sequence[View], scope: Scope, over: Scope, bias: View | None
    ) -> tuple[View, bool] | None:
        """None unless the terms make a product of matrices."""
        if len(views) != 2 or not all(variable in view.strides for view in views for variable in over):
            return None
        product = Product(views[0], views[1], scope, over)
        for term, sliding in zip(terms, (product, product.swapped())):
            is_signal = self._may_convolve and isinstance(term, Load) and term.tensor.value is None
            if is_signal and (found := convolution(self.calls, sliding, windows_of(term.loads[0], sliding), bias)):
                return found
        return matmul(self.calls, product, bias) if product.rows or product.columns else None


def _forwards(node: Reduce) -> list[Expression]:
    """The terms, with each variable turned round that reads data backwards. No stride may be negative."""
    indices = [index for load in node.loads if load.tensor.value is None for index in load.indices]
    backwards = [variable for variable in node.over if any((index.stride(variable) or 0) < 0 for index in indices)]
    mapping = {variable: -variable.index + (variable.extent - 1) for variable in backwards}
    return [term.substitute(mapping) if mapping else term for term in node.operands]
