"""Writes the host's side of a nest: where its operands lie, and what becomes of a count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ringlet.codegen.addresses import offset_text
from ringlet.codegen.arithmetic import Value, apply_text
from ringlet.codegen.c_text import c_array, c_fields, c_index, c_list, c_number, c_type
from ringlet.devices.plugin import Unit
from ringlet.devices.sparsr.kernel import ROW_BYTES
from ringlet.devices.sparsr.patterns import Pattern, ones_from_zeros
from ringlet.kernels.expression import Apply, Expression, Literal, Load, Position
from ringlet.kernels.index import Index, Variable, combine, flatten, point_count
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest

_CALL = "__attribute__((unused)) ringlet_call *call = &(ringlet_call){.phase = launch->phase};"  # as the CPU's C has it


class StagingWriter:
    """Collects the C functions that the `sparsr_plan`s of a unit point to."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.functions: list[str] = []

    def plan(self, task: int, nest: Nest, pattern: Pattern, code: bytes) -> str:
        output, total, place = Load(nest.output, nest.indices, nest.output.dtype), pattern.total, pattern.place
        groups: Sequence[Variable] = ()
        positions: Sequence[Variable] = nest.variables
        ending: dict[str, object]
        if total and place:
            groups, positions = total.over, [each for each in nest.variables if each is not place]
            store = self._store_count(nest.body, output, total, [*positions, place])
            ending = {"store_count": store, "planes": pattern.planes, "places": place.extent}
        elif total:
            groups, positions = nest.variables, total.over
            store = self._store_count(nest.body, output, total, groups)
            ending = {"store_count": store, "pads_with_ones": int(ones_from_zeros(pattern.bits))}
        else:
            ending = {"result": self._operand(output, groups, positions)}
        return c_fields(
            task=task,
            code_offset=self._unit.weights.add(np.frombuffer(code, np.uint8)),
            code_words=len(code) // 4,
            element_bytes=pattern.bits.dtype.itemsize,
            groups=point_count(groups),
            positions=point_count(positions),
            operand_count=len(pattern.operands),
            operands=c_array("sparsr_operand", (self._operand(leaf, groups, positions) for leaf in pattern.operands)),
            **ending,
        )

    def _function(self, result: str, last_parameter: str, lines: Sequence[str]) -> str:
        name = f"staging{len(self.functions)}"
        head = f"static {result}{name}(const ringlet_launch *launch, int64_t group, int64_t {last_parameter}) {{"
        self.functions.append("\n    ".join([head, _CALL, *lines]) + "\n}")
        return name

    def _locate(self, access: Load) -> tuple[str, Index]:
        """C for the tensor's first byte, and the number of elements from there."""
        tensor = access.tensor
        if tensor.value is not None:
            return self._constant(tensor.value), flatten(access.indices, tensor.shape)
        placement = self._unit.placements[tensor]
        start = f"(char *)launch->memory + {offset_text(tensor, placement, self._unit.procedure)}"
        return start, combine(zip(access.indices, placement.strides))

    def _constant(self, value: np.ndarray) -> str:
        return f"(char *)launch->weights + {self._unit.weights.add(value)}"

    def _address(self, access: Load, names: Mapping[Variable, str]) -> str:
        start, element = self._locate(access)
        return f"{start} + ({c_index(element, names.__getitem__)}) * {access.dtype.itemsize}"

    def _operand(self, leaf: Expression, groups: Sequence[Variable], positions: Sequence[Variable]) -> str:
        if isinstance(leaf, Literal):
            run = ROW_BYTES // leaf.dtype.itemsize
            address = self._constant(np.full(run, leaf.value))
        else:
            assert isinstance(leaf, Load)
            is_contiguous = positions and self._locate(leaf)[1].stride(positions[-1]) == 1
            run = fixed(positions[-1].extent) if is_contiguous else 1
            address = self._address(leaf, _digits("group", groups) | _digits("position", positions))
        return c_list([self._function("char *", "position", [f"return {address};"]), run])

    def _store_count(self, body: Expression, output: Load, count: Expression, results: Sequence[Variable]) -> str:
        """Does the scalar arithmetic that was fused around the count. Its `group` numbers the results."""
        names, lines = _digits("group", results), list[str]()

        def value(node: Expression) -> Value:
            kind = c_type(node.dtype)
            if node == count:
                text = "count"
            elif isinstance(node, Apply):
                text = apply_text(node.function, list(map(value, node.arguments)), node.dtype)
            elif isinstance(node, Load):
                text = f"*(const {kind} *)({self._address(node, names)})"
            elif isinstance(node, Position):
                text = c_index(node.index, names.__getitem__)
            else:
                assert isinstance(node, Literal)
                text = c_number(node.value)
            name = f"value{len(lines)}"
            lines.append(f"const {kind} {name} = ({kind})({text});")
            return Value(name, node.dtype)

        store = f"*({c_type(output.dtype)} *)({self._address(output, names)}) = {value(body).text};"
        return self._function("void ", "count", [*lines, store])


def _digits(counter: str, variables: Sequence[Variable]) -> dict[Variable, str]:
    """C for each variable, given a counter that runs over them all, the last fastest."""
    return {
        variable: f"({counter} / {point_count(variables[at + 1 :])} % {variable.extent})"
        for at, variable in enumerate(variables)
    }
