"""Runs nests that depend on each other in one kernel, with a work-group for each independent row.

Only the work-items of one group can wait for each other. A softmax is several nests, but each row of it reads only what
the same row wrote; and so does each stream's or each sequence's part of a recurrence. Such a row gets a work-group,
which runs the nests one after another with barriers in between.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ringlet.devices.grid.access import WARP
from ringlet.devices.grid.parts import MULTIPROCESSORS, item_order
from ringlet.devices.grid.products import product_of
from ringlet.devices.grid.writer import GridWriter, digit_texts
from ringlet.kernels.expression import Reduce, Tensor
from ringlet.kernels.index import Index, Variable, point_count
from ringlet.kernels.nests import Nest, When
from ringlet.schedule.loops import Loop, nests_in
from ringlet.schedule.tasks import Task

# Times count the steps of a work-item, of which a term of a sum takes one.
_LAUNCH_TIME, _BARRIER_TIME, _ELEMENT_TIME = 120, 25, 8
_RESIDENT_ITEMS = MULTIPROCESSORS * 1024
_MOST_FUSED_NESTS = 24
_WHEN = {When.ALWAYS: [], When.EDGE: ["call->edge"], When.STEADY: ["!call->edge"]}

_RowAxes = dict[Tensor, tuple[int, Index]]  # the axis that counts rows, and the index of row 0 along it


def row_variables(nests: Sequence[Nest]) -> dict[Nest, list[Variable]]:
    """For each nest, variables that count rows alike in all of them. No row reads what another writes."""
    written = {nest.output for nest in nests}
    found: dict[Nest, list[Variable]] = {nest: [] for nest in nests}
    for leader in nests[0].variables:
        axes: _RowAxes = {}
        chosen = {}
        for nest in nests:
            alike = [variable for variable in nest.variables if variable.extent == leader.extent]
            for variable in [leader] if nest is nests[0] else alike:
                if variable not in found[nest] and (more := _row_axes(nest, variable, written, axes)):
                    axes = more
                    chosen[nest] = variable
                    break
        if len(chosen) == len(nests):
            for nest, variable in chosen.items():
                found[nest].append(variable)
    return found


def _row_axes(nest: Nest, variable: Variable, written: set[Tensor], known: _RowAxes) -> _RowAxes | None:
    """The known axes and those of this nest's accesses, or None if the variable cannot count its rows."""
    axes = dict(known)
    for access in (nest.target, *(load for load in nest.body.loads if load.tensor in written)):
        offsets = enumerate(index - variable.index for index in access.indices)
        candidates = [(axis, offset) for axis, offset in offsets if offset.is_number]
        if not candidates or axes.setdefault(access.tensor, candidates[0]) not in candidates:
            return None
    return axes


def _element_time(nest: Nest) -> int:
    return _ELEMENT_TIME + sum(point_count(node.over) for node in set(nest.body.walk()) if isinstance(node, Reduce))


class Rows:
    def __init__(self, body: Sequence[Nest | Loop], most_items: int) -> None:
        self._body = body
        self._nests = list(nests_in(body))
        self._rows = row_variables(self._nests)
        self.groups = point_count(self._rows[self._nests[0]])
        sizes = [size for size in (WARP << shift for shift in range(6)) if size <= most_items]
        self.items = min(sizes, key=self.time)

    def time(self, items: int) -> float:
        """With so many work-items in a group."""
        waves = max(self.groups * max(items, 2 * WARP) / _RESIDENT_ITEMS, 1)
        rounds = (math.ceil(point_count(nest.variables) / self.groups / items) for nest in self._nests)
        return waves * sum(_BARRIER_TIME + count * _element_time(nest) for count, nest in zip(rounds, self._nests))

    def write(self, writer: GridWriter) -> None:
        self._write_body(writer, self._body)

    def _write_body(self, writer: GridWriter, body: Sequence[Nest | Loop]) -> None:
        for phase in _phases(body):
            for item in phase:
                if isinstance(item, Loop):
                    with writer.loop(item.variable):
                        self._write_body(writer, item.items)
                else:
                    self._write_nest(writer, item)
            writer.code.line("BARRIER();")

    def _write_nest(self, writer: GridWriter, nest: Nest) -> None:
        rows = self._rows[nest]
        within_row = [variable for variable in nest.variables if variable not in rows]
        order = item_order(nest, within_row, writer.unit.placements)
        tests = [f"group < {writer.count_text(rows)}", *_WHEN[nest.when], *writer.guard_texts(nest)]
        head = f"for (u32 element = ITEM; element < {writer.count_text(order)}; element += {self.items})"
        with writer.code.nested(f"if ({' && '.join(tests)}) {head}"):
            writer.bind(digit_texts(rows, "group") | digit_texts(order, "element"))
            writer.write_element(nest)


def _phases(body: Sequence[Nest | Loop]) -> Iterator[list[Nest | Loop]]:
    """Runs of nests and loops that need no barrier between them."""
    phase: list[Nest | Loop] = []
    for item in body:
        earlier, later = Task(tuple(phase)), Task((item,))
        if set(earlier.written) & {*later.read, *later.written} or set(earlier.read) & set(later.written):
            yield phase
            phase = []
        phase.append(item)
    yield phase


def is_side_by_side(task: Task) -> bool:
    """Whether a task's nests are independent of each other, as they are in any that is no loop and was not fused."""
    if not all(isinstance(item, Nest) for item in task.items):
        return False
    first, *others = task.nests
    if any((nest.output, nest.when) != (first.output, first.when) for nest in others):
        return False
    return bool(task.ring) or not any(nest.reads_from(first.output) for nest in others)


def fuse_rows(tasks: Sequence[Task], most_items: int) -> list[Task]:
    """Joins tasks that follow each other, where a barrier costs less than a launch."""
    fused: list[Task] = []
    times: dict[Task, float] = {}
    for task in tasks:
        times[task] = _own_time(task)
        if fused and _may_fuse(fused[-1]) and _may_fuse(task):
            last = fused[-1]
            joined = Task(last.items + task.items, task.when if task.when is last.when else When.ALWAYS)
            rows = Rows(joined.items, most_items)
            times[joined] = _LAUNCH_TIME + rows.time(rows.items)
            if not is_side_by_side(joined) and times[joined] < times[last] + times[task]:
                fused[-1] = joined
                continue
        fused.append(task)
    return fused


def _may_fuse(task: Task) -> bool:
    is_plain = all(isinstance(item, Nest) and product_of(item) is None for item in task.items)
    return is_plain and not task.ring and len(task.items) < _MOST_FUSED_NESTS


def _own_time(task: Task) -> float:
    if task.when is When.EDGE:
        return 0  # in most steps it is not launched at all
    work = {nest: max(point_count(nest.variables) / _RESIDENT_ITEMS, 1) for nest in task.nests}
    return _LAUNCH_TIME + _BARRIER_TIME + max(waves * _element_time(nest) for nest, waves in work.items())
