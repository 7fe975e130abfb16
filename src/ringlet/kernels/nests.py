"""Cuts a kernel into plain loop nests: regions in which its choices are settled and its divisions are gone."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from ringlet.kernels.expression import (
    EVERYWHERE,
    Call,
    Choice,
    Expression,
    Load,
    Place,
    Reduce,
    Tensor,
    can_fail,
    leaves,
    placed,
    placed_loads,
    reduction,
    rewrite,
)
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Quantity, Quotient, Remainder, Variable
from ringlet.kernels.length import fixed

_MOST_NESTS = 512  # for one kernel; what is not cut by then is decided at run time

_USUAL_COUNT = 48

Limit = tuple[Index, ...]  # stands for the greatest of them


class When(Enum):
    """The steps of a stream in which a nest runs."""

    ALWAYS = "always"
    EDGE = "edge"  # near the start or the end of the signal
    STEADY = "steady"  # in between


@dataclass(frozen=True, eq=False)
class Nest:
    """`output[indices] = body` for all values of the variables, in any order."""

    output: Tensor
    indices: tuple[Index, ...]
    variables: tuple[Variable, ...]
    body: Expression
    origin: str
    when: When = When.ALWAYS
    guards: tuple[Index, ...] = ()  # conditions on the step, and on the variables of loops around it
    limits: Mapping[Variable, Limit] = field(default_factory=dict)  # from where on a variable's values are not needed
    tests: tuple[Expression, ...] = ()  # booleans without variables; the first that is false says that it is not needed

    @property
    def call(self) -> Call | None:
        return next((leaf for leaf in leaves(self.body) if isinstance(leaf, Call)), None)

    @property
    def target(self) -> Load:
        """The element that is written."""
        return Load(self.output, self.indices, self.output.dtype)

    @property
    def is_scatter(self) -> bool:
        """Whether data picks the elements to write. Such a nest runs in order, and not once the call has failed."""
        return any(lookup.loads for lookup in self.target.lookups)

    @property
    def can_fail(self) -> bool:
        """Whether some data would make it fail the run."""
        return self.is_scatter or can_fail(self.body)

    @property
    def own_variables(self) -> frozenset[Variable]:
        """Those of its own loops and its reductions, and not those of the loops around it."""
        reductions = (node for node in self.body.walk() if isinstance(node, Reduce))
        return frozenset(self.variables).union(*(reduce.over for reduce in reductions))

    @property
    def reads(self) -> list[tuple[Load, Place]]:
        """In the body, in the tests, and in the indices of a scatter."""
        others = [load for part in (*self.target.lookups, *self.tests) for load in part.loads]
        return [*placed_loads(self.body), *((load, EVERYWHERE) for load in others)]

    def reads_from(self, tensor: Tensor) -> bool:
        return any(load.tensor is tensor for load, _ in self.reads)

    @property
    def routine_variables(self) -> frozenset[Variable]:
        """Those that a routine runs over by itself."""
        written_at_once = self.indices[len(self.indices) - self.call.rank :] if self.call else ()
        return frozenset(variable for index in written_at_once for variable in index.variables)

    def usually_ends_early(self, variable: Variable) -> bool:
        """False without a limit, and for one that takes away only what is usually 0."""
        if variable not in self.limits:
            return False
        atoms = (atom for index in self.limits[variable] for atom in index.atoms())
        unknowns = [atom for atom in atoms if not isinstance(atom, Quotient | Remainder)]
        return not all(isinstance(atom, Quantity) and atom.is_usually_zero for atom in unknowns)

    def usual_extent(self, variable: Variable) -> int:
        """What code is tuned for. A count is mostly well below its capacity."""
        extent = fixed(variable.extent)
        return min(extent, max(_USUAL_COUNT, extent // 16)) if self.usually_ends_early(variable) else extent

    def usual_points(self, variables: Iterable[Variable]) -> int:
        return math.prod(map(self.usual_extent, variables))

    def substitute(self, mapping: Mapping[Variable, Index], variables: tuple[Variable, ...]) -> Nest:
        return replace(
            self,
            indices=tuple(index.substitute(mapping) for index in self.indices),
            variables=tuple(variable for variable in variables if variable.extent != 1),
            body=self.body.substitute(mapping),
        )

    def _part(self, variable: Variable, start: int, blocks: int, block: int = 1) -> Nest:
        outer, inner = Variable(blocks), Variable(block)
        at = self.variables.index(variable)
        variables = (*self.variables[:at], outer, inner, *self.variables[at + 1 :])
        return self.substitute({variable: outer.index * block + inner.index + start}, variables)

    def cut(self, variable: Variable, at: int) -> list[Nest]:
        return [self._part(variable, 0, at), self._part(variable, at, fixed(variable.extent) - at)]

    def split(self, variable: Variable, start: int, block: int) -> list[Nest]:
        """Whole blocks from `start` on, and what is left before and after them."""
        blocks, left = divmod(fixed(variable.extent) - start, block)
        parts = [(0, start, 1), (start, blocks, block), (start + blocks * block, left, 1)]
        return [self._part(variable, *part) for part in parts if part[1]]


def whole(kernel: Kernel) -> Nest:
    variables = tuple(variable for variable in kernel.variables if variable.extent != 1)
    return Nest(kernel.output, kernel.indices, variables, kernel.body, kernel.origin)


def regions(nest: Nest, may_split: bool = True) -> list[Nest]:
    """The extents must be fixed. Unless it may split variables into blocks, it only cuts their ranges."""
    pending, done = [nest] * all(variable.extent for variable in nest.variables), list[Nest]()
    while pending:
        nest = pending.pop()
        parts = _simpler(nest, may_split) if len(pending) + len(done) < _MOST_NESTS else None
        if parts:
            pending += reversed(parts)
        elif all(index.is_affine for node in nest.body.walk() for index in node.own_indices):
            done.append(nest)
        else:
            done.append(_with_split_reductions(nest))
    return done


def _with_split_reductions(nest: Nest) -> Nest:
    """A reduction that stands several times, as under an activation, gets its new variables once, and so stays one."""
    split = functools.cache(_split_reduction)
    return replace(nest, body=rewrite(nest.body, replace=lambda reduce, _: split(reduce), kind=Reduce))


def _simpler(nest: Nest, may_split: bool) -> list[Nest] | None:
    nodes = [node for node, _ in placed(nest.body)]
    for condition in (condition for node in nodes if isinstance(node, Choice) for condition in node.conditions):
        if len(condition.terms) == 1 and not condition.uses_length:
            (atom, factor), constant = condition.terms[0], fixed(condition.constant)
            if isinstance(atom, Variable) and atom in nest.variables:
                return nest.cut(atom, -(constant // factor) if factor > 0 else constant // -factor + 1)
    for node in nodes if may_split else ():
        for variable in nest.variables:
            if blocks := _blocks(node, variable):
                return nest.split(variable, *blocks)
    return None


def _blocks(node: Expression, variable: Variable) -> tuple[int, int] | None:
    """The start and size of blocks of a variable that would take it out of a division in this node."""
    for atom in (atom for index in node.own_indices for atom in index.atoms()):
        if isinstance(atom, Quotient | Remainder) and (stride := atom.inner.stride(variable)):
            block, start = atom.divisor // math.gcd(stride, atom.divisor), 0
            if abs(stride) == 1 and not atom.inner.uses_length:
                start = (fixed(atom.inner.constant) * -stride + (stride < 0)) % block
            crosses = len(atom.inner.terms) == 1 and 0 < start < fixed(variable.extent)
            if crosses or fixed(variable.extent) >= start + 2 * block or variable.extent > block > start == 0:
                return start, block
    return None


def _split_reduction(reduce: Reduce) -> Expression:
    """Splits reduced variables that are divided, which keeps the order of the terms."""
    for at, variable in enumerate(reduce.over):
        for node in reduce.walk():
            start, block = _blocks(node, variable) or (1, 1)
            if start == 0 and fixed(variable.extent) % block == 0:
                outer, inner = Variable(variable.extent // block), Variable(block)
                operands = (
                    operand.substitute({variable: outer.index * block + inner.index}) for operand in reduce.operands
                )
                result = reduction(reduce.kind, (*reduce.over[:at], outer, inner, *reduce.over[at + 1 :]), *operands)
                return _split_reduction(result) if isinstance(result, Reduce) else result
    return reduce
