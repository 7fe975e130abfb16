"""A kernel is independent parts side by side, each with work-groups of its own. The plainest parts are here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ringlet.codegen.c_text import c_type
from ringlet.devices.grid.access import Placements, by_stride
from ringlet.devices.grid.writer import GridWriter, digit_texts, member_first
from ringlet.devices.plugin import Outbox
from ringlet.kernels.expression import unconditional_reductions
from ringlet.kernels.index import Variable, point_count
from ringlet.kernels.nests import Nest

ITEMS = 256  # in a work-group, unless a recurrence or fused rows need another number
MULTIPROCESSORS = 132  # of the large card that work is cut for


class Part(Protocol):
    items: int  # in each work-group
    groups: int

    def write(self, writer: GridWriter) -> None:
        """Writes the code of one work-item. `group` is unsigned, and counts from the part's first work-group.

        Every work-group of the kernel runs this code, and those of other parts must do nothing in it. No barrier may
        lie inside a test, not even one that a whole work-group passes: PoCL gives wrong results for such code.
        """


def item_order(nest: Nest, variables: Sequence[Variable], placements: Placements) -> list[Variable]:
    """Neighbouring work-items follow the access that moves the most: a reduction's largest operand, or the result."""
    loads = [load for reduce in unconditional_reductions(nest.body) for load in reduce.loads]
    leading = max(loads, key=lambda load: point_count(load.variables), default=nest.target)
    return by_stride(by_stride(variables, nest.target, placements), leading, placements)


class Elements:
    """A work-item for each element of a nest."""

    items = ITEMS

    def __init__(self, nest: Nest, placements: Placements, member: Variable | None) -> None:
        self.nest = nest
        self.order = member_first(item_order(nest, nest.variables, placements), member)
        self.groups = math.ceil(point_count(nest.variables) / ITEMS)

    def write(self, writer: GridWriter) -> None:
        writer.code.line(f"const u32 element = group * {ITEMS} + ITEM;")
        tests = [f"group < {self.groups}", f"element < {writer.count_text(self.order)}", *writer.guard_texts(self.nest)]
        with writer.code.nested(f"if ({' && '.join(tests)})"):
            writer.bind(digit_texts(self.order, "element"))
            writer.write_element(self.nest)


class Delivery:
    """Copies one result from each stream's slot to its outbox."""

    items = ITEMS

    def __init__(self, outbox: Outbox, result: int, member: Variable | None) -> None:
        self._outbox = outbox
        self._source, size, self._target = outbox.results[result]
        self._word = np.dtype(f"u{math.gcd(self._source, size, 4)}")
        self._members = [member] if member else []
        self._words = size // self._word.itemsize
        self.groups = math.ceil(point_count(self._members) * self._words / ITEMS)

    def write(self, writer: GridWriter) -> None:
        code = writer.code
        pointer = f"GLOBAL {c_type(self._word)} *"
        code.line(f"const u32 element = group * {ITEMS} + ITEM;")
        count = writer.count_text([*self._members, Variable(self._words)])
        with code.nested(f"if (group < {self.groups} && element < {count})"):
            code.line(f"const u32 member = element / {self._words}, word = element % {self._words};")
            source = f"slots + members[member].slot + {self._source}"
            target = f"memory + {self._outbox.offset + self._target} + (i64)member * {self._outbox.size}"
            code.line(f"(({pointer})({target}))[word] = (({pointer})({source}))[word];")
