"""Recognises the nests that Sparsr can compute: bitwise maps, counts of bits, and the tallies of a vote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ringlet.kernels.expression import Apply, Expression, Literal, Load, Position, Reduce, can_fail, is_number
from ringlet.kernels.functions import FUNCTIONS
from ringlet.kernels.index import Variable, point_count
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest

_BITWISE = ("and", "or", "xor", "not")
_LARGEST_BODY = 1000  # nodes


@dataclass(frozen=True)
class Pattern:
    """A map's body is `bits`. A count's `total` sums their set bits, and a tally's sums those at one `place`."""

    bits: Expression
    total: Reduce | None = None
    place: Variable | None = None  # runs over the bits of an element

    @property
    def operands(self) -> list[Expression]:
        return _leaves(self.bits)

    @property
    def planes(self) -> int:
        """The binary digits of a tally. Each takes a wide register, and in the end a row."""
        return point_count(self.total.over).bit_length() if self.total and self.place else 0


def recognise(nest: Nest) -> Pattern | None:
    if nest.body.size > _LARGEST_BODY or not _is_plain(nest):
        return None
    totals = {node for node in nest.body.walk() if isinstance(node, Reduce)}
    if not totals:
        return Pattern(nest.body) if isinstance(nest.body, Apply) and _is_bitwise(nest.body) else None
    total = totals.pop()
    return None if totals or total.kind != "sum" else _count(total) or _tally(total, nest.variables)


def ones_from_zeros(bits: Expression) -> bool:
    """Whether a bit is set where all the operands have none, as in the padding of a row."""
    if not isinstance(bits, Apply):
        return False
    return bool(FUNCTIONS[bits.function](*map(ones_from_zeros, bits.arguments)))


def _is_plain(nest: Nest) -> bool:
    """Whether it cannot fail, takes no branch, and has addresses that depend only on its own variables."""
    nodes = list(nest.body.walk())
    indices = [*nest.indices, *(index for node in nodes for index in node.own_indices)]
    return (
        all(isinstance(node, Apply | Literal | Load | Position | Reduce) for node in nodes)
        and not any(node.dtype == np.float16 for node in nodes)
        and not any(index.uses_length for index in indices)
        and nest.body.variables.union(*(index.variables for index in nest.indices)) <= set(nest.variables)
        and not can_fail(nest.body)
    )


def _applies(node: Expression, *functions: str) -> tuple[Expression, ...]:
    """The arguments, if it applies one of these functions to give an integer."""
    return node.arguments if isinstance(node, Apply) and node.function in functions and node.dtype.kind in "iu" else ()


def _leaves(bits: Expression) -> list[Expression]:
    def visit(node: Expression) -> Iterator[Expression]:
        if not (arguments := _applies(node, *_BITWISE)):
            yield node
        for argument in arguments:
            yield from visit(argument)

    return list(dict.fromkeys(visit(bits)))


def _is_bitwise(bits: Expression) -> bool:
    return bits.dtype.kind in "iu" and all(
        leaf.dtype == bits.dtype and isinstance(leaf, Load | Literal) for leaf in _leaves(bits)
    )


def _uncast(node: Expression) -> Expression:
    """Casts between integers keep the low byte, which is all that a bit, its place or an element's count needs."""
    return _uncast(arguments[0]) if (arguments := _applies(node, "cast")) else node


def _count(total: Reduce) -> Pattern | None:
    """Matches a sum of `popcount(bits)`."""
    arguments = _applies(_uncast(total.operands[0]), "popcount")
    return Pattern(arguments[0], total) if arguments and _is_bitwise(arguments[0]) else None


def _tally(total: Reduce, variables: Sequence[Variable]) -> Pattern | None:
    """Matches a sum of `bits >> place & 1`."""
    masked = [each for each in _applies(_uncast(total.operands[0]), "and") if not is_number(each, 1)]
    if len(masked) != 1 or not (shifted := _applies(_uncast(masked[0]), "shift_right")):
        return None
    bits, shift = shifted
    place = next((each for each in variables if _uncast(shift) == Position(each.index)), None)
    if not place or place in bits.variables or fixed(place.extent) > 8 * bits.dtype.itemsize:
        return None
    return Pattern(bits, total, place) if _is_bitwise(bits) else None
