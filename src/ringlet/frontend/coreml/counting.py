"""Finds, in the blocks of a while_loop, the values that count iterations and the rows that they index.

Converters spell a recurrent layer as a loop that reads row `i` of its input and writes row `i` of a table. Seen as
that, it is a scan, which streams.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ringlet.frontend.coreml import mil

_KEEP_THE_VALUE = ("identity", "expand_dims", "squeeze", "reshape")
# The arguments that hold the table and the index, and for a write the new row.
_READS = {"gather": ("x", "indices"), "list_read": ("ls", "index")}
_WRITES = {"scatter": ("data", "indices", "updates"), "list_write": ("ls", "index", "value")}

Lookup = Callable[[mil.Binding], int | str | None]  # the value of a single constant integer or text


@dataclass(frozen=True, eq=False)
class RowAccess:
    """In iteration `n`, a statement reads or writes row `n + offset` of a table."""

    statement: mil.Statement
    table: str
    offset: int
    has_axis: bool  # whether the row keeps a first axis of size 1
    row: mil.Binding | None = None  # what is written
    adds: bool = False  # whether it is added to the row that was there


class Counting:
    def __init__(self, block: mil.Block, starts: Mapping[int, int], outer: Lookup) -> None:
        """`starts` has the first value of each counter, by its place among the block's inputs."""
        self._outer = outer
        self.producers = {output.name: own for own in block.statements for output in own.outputs}
        self._types = {output.name: output.type for own in block.statements for output in own.outputs}
        self._types |= {variable.name: variable.type for variable in block.inputs}
        self.offsets = {block.inputs[place].name: start for place, start in starts.items()}  # from the iteration
        for statement in block.statements:
            if (offset := self._offset_of(statement)) is not None:
                self.offsets[statement.outputs[0].name] = offset

    def _constant(self, statement: mil.Statement, argument: str, default: int | str | None = None) -> int | str | None:
        if not statement.arguments.get(argument):
            return default
        binding = statement.arguments[argument][0]
        if isinstance(binding, str) and binding in self._types:
            producer = self.producers.get(binding)
            values = producer.arguments.get("val") if producer and producer.op_type == "const" else None
            return self._outer(values[0]) if values else None
        return self._outer(binding)

    def offset(self, statement: mil.Statement, argument: str) -> int | None:
        return self.offsets.get(statement.variable(argument) or "")

    def _offset_of(self, statement: mil.Statement) -> int | None:
        kind, first = statement.op_type, self.offset(statement, "x")
        if kind in _KEEP_THE_VALUE or (kind == "cast" and "int" in str(self._constant(statement, "dtype"))):
            return first
        if kind in ("add", "sub") and first is not None and isinstance(step := self._constant(statement, "y"), int):
            return first + step if kind == "add" else first - step
        second = self.offset(statement, "y")
        if kind == "add" and second is not None and isinstance(step := self._constant(statement, "x"), int):
            return second + step
        if kind == "select" and self._is_always_true(statement.variable("cond") or ""):
            return self.offset(statement, "a")
        return None

    def _is_always_true(self, name: str) -> bool:
        """Since iOS 17, an index goes through `select(index >= 0, index, index + size)`."""
        test = self.producers.get(name)
        if test is None or test.op_type != "greater_equal":
            return False
        offset, least = self.offset(test, "x"), self._constant(test, "y")
        return offset is not None and isinstance(least, int) and offset >= least

    def row_access(self, statement: mil.Statement) -> RowAccess | None:
        table, index, *row = (_READS | _WRITES).get(statement.op_type, ("", ""))
        name, offset = statement.variable(table), self.offset(statement, index)
        if row and not statement.arguments.get(row[0]):
            return None
        if name is None or offset is None or offset < 0 or self._constant(statement, "axis", 0) != 0:
            return None
        shape = self._types[statement.variable(index) or ""].shape
        mode = self._constant(statement, "mode", "add") if statement.op_type == "scatter" else "update"
        if shape not in ((), (1,)) or mode not in ("add", "update") or self._constant(statement, "batch_dims", 0) != 0:
            return None
        has_axis = shape == (1,) and not statement.op_type.startswith("list")
        return RowAccess(
            statement, name, offset, has_axis, statement.arguments[row[0]][0] if row else None, mode == "add"
        )
