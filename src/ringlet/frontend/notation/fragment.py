"""A parsed fragment: what it takes and gives, its kernels for some arguments, and how much work they are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from ringlet.errors import RingletError
from ringlet.frontend.notation.lowering import Lowering
from ringlet.frontend.notation.sizes import LARGEST_INDEX, evaluate_size, solve, unknowns
from ringlet.frontend.notation.source import Mistake, reporting
from ringlet.frontend.notation.statements import Definition
from ringlet.frontend.notation.syntax import syntax_tree
from ringlet.frontend.notation.terms import Declaration, Range, Term, check_count
from ringlet.kernels.builder import Builder
from ringlet.kernels.expression import Tensor
from ringlet.kernels.length import Size, Symbolic, assume_nonnegative, fixed
from ringlet.kernels.printer import type_name

NOMINAL_SIZE = 256  # stands for the extent of a range that is not known yet


class Fragment:
    def __init__(self, text: str, definition: Definition) -> None:
        self.text, self._definition = text, definition
        self.name, self.parameters, self.results = definition.name, definition.parameters, definition.results
        self.sizes = tuple(definition.sizes)
        self._subject = f"fragment {self.name!r}"

    def __repr__(self) -> str:
        parameters, results = (", ".join(each.name for each in side) for side in (self.parameters, self.results))
        return f"<fragment {self.name}({parameters}) -> ({results})>"

    def lower(
        self, builder: Builder, arguments: Sequence[Tensor], sizes: Mapping[str, int] = MappingProxyType({})
    ) -> list[Tensor]:
        """Adds the kernels and gives the results. `sizes` has those that the arguments' shapes do not settle."""
        with reporting(self.text, self._subject), builder.keeping_labels():
            known = self.bind(arguments, sizes)
            tensors, count = dict(zip(self.parameters, arguments)), 0
            builder.origin = builder.origin or self._subject
            for statement in self._definition.statements:
                builder.name = statement.target.name
                lowering = Lowering(builder, statement, tensors, known)
                tensors[statement.target] = lowering.run()
                count += lowering.count
                check_count(count, statement.offset)
        return [tensors[result] for result in self.results]

    def work(self, shapes: Sequence[Sequence[Size] | None] | None = None) -> float:
        """About how many scalar operations it takes, given the shapes of any of the arguments."""
        equations = [
            (size, actual)
            for parameter, shape in zip(self.parameters, shapes or ())
            if shape is not None and len(shape) == parameter.rank
            for size, actual in zip(parameter.shape, shape)
            if not isinstance(actual, Symbolic)
        ]
        with reporting(self.text, self._subject):
            known = solve(equations, {})
            return math.fsum(
                _cases(statement.ranges, known) * max(1, _operations(statement.value, known))
                for statement in self._definition.statements
            )

    def bind(self, arguments: Sequence[Tensor], sizes: Mapping[str, int]) -> dict[str, Size]:
        """The values of the symbolic sizes and of the constant integer scalars."""
        self._check_call(len(arguments), sizes)
        known: dict[str, Size] = {name: int(size) for name, size in sizes.items()}
        for parameter, argument in zip(self.parameters, arguments):
            if (argument.dtype, argument.rank) != (parameter.dtype, parameter.rank):
                raise Mistake(
                    parameter.offset,
                    f"{parameter.name!r} is declared as {type_name(parameter.dtype)} of rank {parameter.rank}, but "
                    f"is given {type_name(argument.dtype)}{list(argument.shape)}; change one of them",
                )
            if not parameter.rank and parameter.dtype.kind in "iu" and argument.value is not None:
                value = argument.value.item()
                known[parameter.name] = value if isinstance(value, Symbolic) else int(value)
        pairs = list(zip(self.parameters, arguments))
        known = solve((each for parameter, argument in pairs for each in zip(parameter.shape, argument.shape)), known)
        for parameter, argument in pairs:
            _check_shape(parameter, argument, known)
        return known

    def _check_call(self, count: int, sizes: Mapping[str, int]) -> None:
        offset, symbols = self._definition.offset, self._definition.sizes
        if count != len(self.parameters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise Mistake(offset, f"it takes {len(self.parameters)} argument(s) ({names}), but is given {count}")
        for name, size in sizes.items():
            if name not in symbols:
                raise Mistake(offset, f"it has no size {name!r}; its sizes are: {', '.join(symbols) or 'none'}")
            if not isinstance(size, int | np.integer) or not 0 <= size <= LARGEST_INDEX:
                raise Mistake(offset, f"{size!r} cannot be the size {name!r}; give a whole number, 0 or more")


def parse(text: str) -> Fragment:
    """Raises a RingletError, with line and column, for any mistake of syntax, names or types."""
    if not isinstance(text, str):
        raise RingletError(f"a fragment is written as a str, not as {type(text).__name__}; pass its text")
    with reporting(text, "fragment"):
        tree = syntax_tree(text)
    with reporting(text, f"fragment {tree.text!r}"):
        return Fragment(text, Definition(tree))


def parse_signature(text: str) -> Fragment:
    """A fragment without statements, from `name(parameters) -> (results)`."""
    whole = f"fragment {text} {{}}"
    with reporting(whole, "the signature"):
        return Fragment(whole, Definition(syntax_tree(whole), has_body=False))


def _check_shape(parameter: Declaration, argument: Tensor, known: Mapping[str, Size]) -> None:
    for axis, (size, actual) in enumerate(zip(parameter.shape, argument.shape)):
        expected = evaluate_size(size, known)
        symbols = {term.subject: known[term.subject] for term in size.walk() if term.kind == "size"}
        if expected != actual or not all(map(assume_nonnegative, symbols.values())):
            where = ", ".join(f"{name} = {value}" for name, value in symbols.items())
            need = f"needs {expected}" if expected != actual else "cannot have a negative size"
            raise Mistake(
                size.offset,
                f"{parameter.name!r} is given the shape {list(argument.shape)}, but axis {axis} {need}"
                f"{f' ({where})' if where else ''}; check the shapes of the arguments",
            )


def _cases(ranges: Iterable[Range], known: Mapping[str, Size]) -> float:
    extents = (NOMINAL_SIZE if unknowns(span.extent, known) else evaluate_size(span.extent, known) for span in ranges)
    return math.prod(float(max(0, fixed(extent))) for extent in extents)


def _operations(term: Term, known: Mapping[str, Size]) -> float:
    """Reads, and the arithmetic in their indices, are free."""
    if term.kind == "read":
        return 0
    inner = sum(_operations(operand, known) for operand in term.operands)
    if term.kind == "reduce":
        return _cases(term.subject[1], known) * (inner + 1)
    return inner + (term.kind in ("apply", "select"))
