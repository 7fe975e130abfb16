"""A while_loop that counts up by one, as a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ringlet.errors import MisfitError
from ringlet.frontend.coreml import mil
from ringlet.frontend.coreml.counting import Counting, RowAccess
from ringlet.frontend.coreml.node import Node, Rows, Value
from ringlet.frontend.coreml.operators.lists import stacked_rows
from ringlet.kernels import arrays
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import INT64, Tensor, position
from ringlet.kernels.length import Size, assume_nonnegative, larger, smaller
from ringlet.kernels.scan import scan
from ringlet.operators import arithmetic, movement
from ringlet.operators.checks import require


def _single_integer(value: Value) -> int | None:
    if isinstance(value, Tensor) and value.value is not None and value.value.dtype == INT64 and value.elements == 1:
        return int(value.value.item())
    return None


class CountedLoop:
    """Its variables are counters, invariants, tables that get one row an iteration, and whatever else it carries."""

    def __init__(self, node: Node, test: mil.Block, body: mil.Block, initial: Sequence[Any]) -> None:
        self.node, self.test, self.body, self.initial = node, test, body, initial
        self.names = body.input_names
        self.starts = {place: start for place, own in enumerate(initial) if (start := _single_integer(own)) is not None}
        self.counting = self._settle_counters()
        self.invariants = [place for place, name in enumerate(self.names) if self._source(body.outputs[place]) == name]
        accesses = [access for own in body.statements if (access := self.counting.row_access(own))]
        self.writes = {
            place: access
            for access in accesses
            for place, name in enumerate(self.names)
            if access.row is not None and access.table == name and self._fills_table(access, place, accesses)
        }
        self.carried = [
            place for place in range(len(initial)) if place not in (*self.starts, *self.invariants, *self.writes)
        ]
        changing = {*self.counting.producers, *(self.names[place] for place in (*self.starts, *self.carried))}
        self.reads = [access for access in accesses if access.row is None and access.table not in changing]

    def _constant(self, binding: mil.Binding) -> int | str | None:
        value = self.node.scope.value(binding)
        return value if isinstance(value, str) else _single_integer(value)

    def _settle_counters(self) -> Counting:
        while True:
            counting = Counting(self.body, self.starts, self._constant)
            counters = {
                place: start
                for place, start in self.starts.items()
                if counting.offsets.get(self.body.outputs[place]) == start + 1
            }
            if counters == self.starts:
                return counting
            self.starts = counters

    def _source(self, name: str) -> str:
        """What a value is a plain copy of."""
        for statement in reversed(self.body.statements):
            if statement.op_type == "identity" and statement.outputs[0].name == name:
                name = statement.variable("x") or name
        return name

    def _fills_table(self, write: RowAccess, place: int, accesses: Sequence[RowAccess]) -> bool:
        """Whether the loop only adds this row, and reads none before the one that it added last."""
        result = write.statement.outputs[0].name
        allowed = {write.statement}
        allowed |= {access.statement for access in accesses if access.row is None and access.offset >= write.offset - 1}
        is_shared = [self._source(name) in (result, write.table) for name in self.body.outputs].count(True) > 1
        return (
            self._source(self.body.outputs[place]) == result
            and not is_shared
            and all(
                own in allowed or own.op_type in ("shape", "identity")
                for own in self.body.statements
                if {write.table, result} & set(map(self._source, own.names_read()))
            )
        )

    def count(self) -> Size | None:
        """How often it runs, if its condition compares counters with values that are known while compiling."""
        counting, names = Counting(self.test, self.starts, self._constant), self.test.input_names
        invariants = {names[place]: self.initial[place] for place in self.invariants}
        count: Size | None = None
        pending = [self.test.outputs[0]]
        for name in pending:
            if (statement := counting.producers.get(name)) is None:
                return None
            if statement.op_type in ("logical_and", "identity"):
                pending += [read for read in statement.names_read() if read not in pending]
                continue
            offset, bound = counting.offset(statement, "x"), statement.variable("y")
            if statement.op_type not in ("less", "less_equal") or offset is None or bound is None:
                return None
            part = replace(self.test, outputs=[bound]).pruned(invariants)
            if not invariants.keys() >= {*names} & {*replace(part, inputs=[]).captures()}:
                return None
            (limit,) = self.node.scope.run(part, invariants, self.node.builder)
            if not isinstance(limit, Tensor) or limit.value is None or limit.dtype != INT64:
                return None
            own = larger(limit.value.item() - offset + (statement.op_type == "less_equal"), 0)
            count = own if count is None else smaller(count, own)
        return count

    def _table(self, name: str) -> Tensor:
        """As it is before the loop."""
        table = self.initial[self.names.index(name)] if name in self.names else self.node.scope.value(name)
        table = table.stacked if isinstance(table, Rows) else table
        if not isinstance(table, Tensor):
            raise MisfitError("it reads a list to which nothing has been written")
        return table

    def _rows(self, access: RowAccess, count: Size) -> Tensor:
        table = self._table(access.table)
        require(assume_nonnegative(table.shape[0] - access.offset - count), "it counts past the end of a tensor")
        return arrays.take(self.node.builder, table, 0, access.offset, count)

    def results(self, count: Size) -> list[Value]:
        builder, writes = self.node.builder, list(self.writes.values())
        # A read of the row that the iteration before wrote makes that row a carried value.
        previous = {read: write for read in self.reads for write in writes if _follows(read, write)}
        sliced = [*(read for read in self.reads if read not in previous), *(write for write in writes if write.adds)]
        firsts = [arrays.pick(builder, self._table(read.table), 0, read.offset) for read in previous]
        carried = [self.initial[place] for place in self.carried]
        require(all(isinstance(value, Tensor) for value in carried), "it carries a list that it does not fill in order")

        def step(inner: Builder, states: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            number, *rows = slices
            seen = dict(zip([*previous, *sliced], [*states[len(carried) :], *rows]))
            given = self._given(inner, number, states[: len(carried)], seen)
            wanted = [self.body.outputs[place] for place in self.carried]
            wanted += [write.row for write in writes if isinstance(write.row, str)]
            values: list[Any] = self.node.scope.run(replace(self.body, outputs=wanted), given, inner)
            new = {}
            for write, row in zip(writes, values[len(carried) :], strict=True):
                row = movement.squeeze(inner, row, [0]) if write.has_axis else row
                new[write] = arithmetic.add(inner, row, seen.get(write))
            return [*values[: len(carried)], *(new[write] for write in previous.values())], list(new.values())

        sequences = [builder.compute([count], position), *(self._rows(access, count) for access in sliced)]
        last, stacked = scan(builder, count, [*carried, *firsts], sequences, step)
        results = dict(enumerate(self.initial)) | dict(zip(self.carried, last))
        for place, start in self.starts.items():
            results[place] = arrays.reshape(builder, movement.size_tensor(count + start), self.initial[place].shape)
        for (place, write), rows in zip(self.writes.items(), stacked):
            results[place] = _filled(builder, self.initial[place], write.offset, rows)
        return list(results.values())

    def _given(
        self, builder: Builder, number: Tensor, carried: Sequence[Tensor], rows: dict[RowAccess, Tensor]
    ) -> dict[str, Value]:
        """The values that one iteration of the body starts from."""
        given: dict[str, Value] = {self.names[place]: self.initial[place] for place in self.invariants}
        given |= {self.names[place]: value for place, value in zip(self.carried, carried)}
        for place, start in self.starts.items():
            given[self.names[place]] = builder.compute(self.initial[place].shape, lambda *_: number[()] + start)
        for read in self.reads:
            given[read.statement.outputs[0].name] = movement.unsqueeze(
                builder, rows[read], [0] if read.has_axis else []
            )
        tables = {write.table for write in self.writes.values()}
        for own in self.body.statements:
            if own.op_type == "shape" and (name := own.variable("x")) and name in tables:
                given[own.outputs[0].name] = movement.size_tensor(self._table(name).shape)
        return given


def _follows(read: RowAccess, write: RowAccess) -> bool:
    return read.table == write.table and read.offset == write.offset - 1


def _filled(builder: Builder, table: Tensor | Rows, first: int, rows: Tensor) -> Tensor | Rows:
    """The table with these rows from `first` on."""
    stop = first + rows.shape[0]
    old = stacked_rows(builder, table, rows, stop) if isinstance(table, Rows) else table
    require(assume_nonnegative(old.shape[0] - stop), "it counts past the end of a tensor")
    before, after = arrays.take(builder, old, 0, 0, first), arrays.take(builder, old, 0, stop, old.shape[0] - stop)
    whole = arrays.concatenate(builder, [before, rows, after], 0)
    return Rows(whole.shape[0], whole) if isinstance(table, Rows) else whole
