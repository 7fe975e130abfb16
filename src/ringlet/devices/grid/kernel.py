"""Writes a nest for a grid, one work-item to an element."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from ringlet.codegen.addresses import offset_text
from ringlet.codegen.arithmetic import Value, apply_text
from ringlet.codegen.block import CodeBlock
from ringlet.codegen.c_text import c_index, c_type
from ringlet.codegen.expressions import ExpressionWriter
from ringlet.devices.plugin import Unit
from ringlet.kernels.expression import Apply, Expression, Load, Reduce
from ringlet.kernels.functions import COMPARISONS
from ringlet.kernels.index import Index, Lookup, Variable, combine, flatten, point_count
from ringlet.kernels.nests import Nest

GROUP_SIZE = 64
_OPERATORS = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "where", "cast", "negate", "not"}
_NAMES = {"abs": "fabs", "round": "rint", "power": "pow", "remainder": "fmod", "modulo": "float_modulo"}


def group_count(nest: Nest) -> int:
    return -(-point_count(nest.variables) // GROUP_SIZE)


class GridWriter(ExpressionWriter[None]):
    def __init__(self, unit: Unit, nest: Nest, outer: Sequence[Variable]) -> None:
        super().__init__(CodeBlock())
        self._unit = unit
        self._nest = nest
        self._names = {variable: f"loop{depth}" for depth, variable in enumerate(outer)}
        self._names[unit.procedure.phase] = "call->phase"
        if unit.procedure.step:
            self._names[unit.procedure.step] = "call->step"
        total = point_count(nest.variables)
        head = f"const intptr_t at = GROUP * GROUP_SIZE + ITEM; if (at < {total})"
        if outer:
            head = f"for (intptr_t at = ITEM; at < {total}; at += GROUP_SIZE)"
        with self.code.nested(head):
            for depth, variable in enumerate(nest.variables):
                self._names[variable] = f"(at / {point_count(nest.variables[depth + 1 :])} % {variable.extent})"
            self.store(nest.body, None)

    def representative(self, node: Expression, point: None) -> None:
        return None

    def index_text(self, index: Index, point: None) -> str:
        def name(atom: Variable | Lookup) -> str:
            return self.lookup_text(atom, point) if isinstance(atom, Lookup) else self._names[atom]

        return c_index(index, name)

    def load_text(self, load: Load, point: None) -> str:
        tensor, unit = load.tensor, self._unit
        if tensor.value is None:
            base = f"memory + {offset_text(tensor, unit.placements[tensor], unit.procedure)}"
            address = combine(zip(load.indices, unit.placements[tensor].strides))
        else:
            base = f"weights + {unit.weights.add(tensor.value)}"
            address = flatten(load.indices, tensor.shape)
        return f"((GLOBAL {c_type(load.dtype)} *)({base}))[{self.index_text(address, point)}]"

    def write_result(self, body: Expression, point: None) -> None:
        value = self.value(body, point)
        self.code.line(f"{self.load_text(self._nest.target, point)} = {value.text};")

    @contextmanager
    def terms(self, reduce: Reduce, work: int) -> Iterator[None]:
        with ExitStack() as loops:
            for variable in reduce.over:
                name = self._names[variable] = self.code.fresh_name("term")
                loops.enter_context(
                    self.code.nested(f"for (intptr_t {name} = 0; {name} < {variable.extent}; {name}++)")
                )
            yield

    def function_text(self, function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
        first = arguments[0].text
        if dtype.kind == "f" and function not in _OPERATORS | COMPARISONS:
            return f"{_NAMES.get(function, function)}({', '.join(argument.text for argument in arguments)})"
        if function == "abs" and dtype.kind == "i":
            return f"{first} < 0 ? -{first} : {first}"
        if function == "popcount":
            return f"count_bits((u64)(u{8 * dtype.itemsize}){first})"
        return apply_text(function, arguments, dtype)


def is_supported(nest: Nest) -> bool:
    """Half and double precision are optional in OpenCL, and slow on most cards."""
    types = {node.dtype for node in nest.body.walk() if isinstance(node, Apply | Load | Reduce)} | {nest.output.dtype}
    return not nest.call and not any(dtype.kind == "f" and dtype.itemsize != 4 for dtype in types)
