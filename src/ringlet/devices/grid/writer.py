"""The dialect of C that OpenCL and CUDA share. A work-item computes one element at a time, with 32-bit indices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from ringlet.codegen.addresses import offset_text
from ringlet.codegen.arithmetic import Value, apply_text
from ringlet.codegen.block import CodeBlock
from ringlet.codegen.c_text import c_index, c_type
from ringlet.codegen.expressions import ExpressionWriter
from ringlet.devices.grid.access import address
from ringlet.devices.plugin import Unit
from ringlet.errors import RingletError
from ringlet.kernels.expression import Apply, Expression, Load, Reduce
from ringlet.kernels.functions import COMPARISONS
from ringlet.kernels.index import Index, Lookup, Variable, combine, point_count
from ringlet.kernels.nests import Nest
from ringlet.kernels.procedure import Home

_LARGEST_INDEX = (1 << 31) - 1
_AS_ON_THE_CPU = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "where", "cast", "negate", "not"}
_LIBRARY_NAMES = {"abs": "fabs", "round": "rint", "power": "pow", "remainder": "fmod", "modulo": "float_modulo"}


def is_supported(nest: Nest) -> bool:
    """Half and double precision are optional in OpenCL, and slow on most cards."""
    types = {node.dtype for node in nest.body.walk() if isinstance(node, Apply | Load | Reduce)} | {nest.output.dtype}
    return not nest.call and not any(dtype.kind == "f" and dtype.itemsize != 4 for dtype in types)


def member_first(variables: Sequence[Variable], member: Variable | None) -> list[Variable]:
    """The absent members of a group then come last, where `count_text` leaves them out."""
    return sorted(variables, key=lambda variable: variable is not member)


def digit_texts(variables: Sequence[Variable], number: str) -> dict[Variable, str]:
    """C for the variables at a row-major position, which must lie inside their range."""
    texts = {}
    for depth, variable in enumerate(variables):
        stride = point_count(variables[depth + 1 :])
        quotient = f"(u32)({number}) / {stride}" if stride > 1 else f"(u32)({number})"
        texts[variable] = f"{quotient} % {variable.extent}" if depth else quotient
    return texts


class GridWriter(ExpressionWriter[None]):
    """Writes the body of one kernel. There, `call` is the record of the stream that the work-item is serving."""

    def __init__(self, unit: Unit) -> None:
        super().__init__(CodeBlock())
        self.unit = unit
        self.shared_bytes = 0  # that the kernel must declare as `shared`
        self._member = unit.procedure.member
        self._target: Load | None = None
        self._names = {unit.procedure.phase: "call->phase"}
        if unit.procedure.step:
            self._names[unit.procedure.step] = "call->step"

    def count_text(self, variables: Sequence[Variable]) -> str:
        """C for how many values some variables take together. Only the members that are present count."""
        if point_count(variables) > _LARGEST_INDEX:
            raise RingletError("a tensor has too many elements for a GPU; use smaller shapes, or a smaller `group`")
        if variables and variables[0] is self._member:
            return f"(members->count * {point_count(variables[1:])})"
        return str(point_count(variables))

    def bind(self, texts: Mapping[Variable, str]) -> None:
        """Gives variables their values, until the present block ends."""
        for variable, text in texts.items():
            self._names[variable] = self.code.fresh_name("index")
            self.code.line(f"const i32 {self._names[variable]} = {text};")
            if variable is self._member:
                self.code.line(f"ringlet_call *const call = members + {self._names[variable]};")

    @contextmanager
    def loop(self, variable: Variable) -> Iterator[None]:
        name = self._names[variable] = self.code.fresh_name("index")
        with self.code.nested(f"for (i32 {name} = 0; {name} < {variable.extent}; {name}++)"):
            yield

    def guard_texts(self, nest: Nest) -> list[str]:
        return [f"{self.index_text(guard, None)} >= 0" for guard in nest.guards]

    def write_element(self, nest: Nest) -> None:
        """All the nest's variables must be bound."""
        self._target = nest.target
        self.store(nest.body, None)

    def representative(self, node: Expression, point: None) -> None:
        return None

    def index_text(self, index: Index, point: None) -> str:
        def name(atom: Variable | Lookup) -> str:
            return self.lookup_text(atom, point) if isinstance(atom, Lookup) else self._names[atom]

        return c_index(index, name, prefers_32_bits=True)

    def load_text(self, load: Load, point: None) -> str:
        tensor = load.tensor
        unit = self.unit
        position = address(load, unit.placements)
        if tensor.value is not None:
            pointer = f"(GLOBAL const {c_type(load.dtype)} *)(weights + {unit.weights.add(tensor.value)})"
            return f"({pointer})[{self.index_text(position, point)}]"
        placement = unit.placements[tensor]
        storage = unit.procedure.storage.get(tensor)
        base = "memory"
        if storage and storage.home is Home.PERSISTENT:
            base = "slots + call->slot"
            if self._member:
                position = combine(zip(load.indices[1:], placement.strides[1:]))
        pointer = f"(GLOBAL {c_type(load.dtype)} *)({base} + {offset_text(tensor, placement, unit.procedure)})"
        return f"({pointer})[{self.index_text(position, point)}]"

    def write_result(self, body: Expression, point: None) -> None:
        assert self._target is not None
        value = self.value(body, point)
        self.code.line(f"{self.load_text(self._target, point)} = {value.text};")

    @contextmanager
    def terms(self, reduce: Reduce, work: int) -> Iterator[None]:
        with ExitStack() as loops:
            for variable in reduce.over:
                loops.enter_context(self.loop(variable))
            yield

    def function_text(self, function: str, arguments: Sequence[Value], dtype: np.dtype) -> str:
        if dtype.kind == "f" and function not in _AS_ON_THE_CPU | COMPARISONS:
            return f"{_LIBRARY_NAMES.get(function, function)}({', '.join(argument.text for argument in arguments)})"
        return apply_text(function, arguments, dtype)
