"""Evaluates sizes, and finds the symbolic ones from the shapes of the arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ringlet.errors import RingletError
from ringlet.frontend.notation.source import Mistake, blaming
from ringlet.frontend.notation.terms import Term
from ringlet.kernels.count import least_of, most_of
from ringlet.kernels.length import Length, Size, fixed, larger, smaller

LARGEST_INDEX = 1 << 48  # below this, index arithmetic cannot overflow


def _exponent(size: Size) -> int:
    if not 0 <= fixed(size) < 64:
        raise RingletError(f"an exponent in a size is from 0 to 63, not {size}")
    return fixed(size)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negate": operator.neg,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "maximum": larger,
    "minimum": smaller,
    "power": lambda base, exponent: fixed(base) ** _exponent(exponent),
    "shift_left": lambda value, count: value * 2 ** _exponent(count),
    "shift_right": lambda value, count: value // 2 ** _exponent(count),
}


def check_size(size: Term) -> None:
    for term in size.walk():
        if term.kind == "index":
            raise Mistake(term.offset, "a size cannot depend on an index; use the whole range, and select inside it")
        is_known = term.kind in ("number", "size", "adapt") or (term.kind == "read" and not term.operands)
        if term.dtype.kind not in "iu" or not (is_known or (term.kind == "apply" and term.subject in _ARITHMETIC)):
            raise Mistake(
                term.offset,
                "a size is made of whole numbers, sizes and integer scalars, with + - * // % ** << >> min and max",
            )


def magnitude(size: Size) -> int:
    if isinstance(size, Length):
        return max(abs(size.gain), int(abs(size.values).max()))
    return max(-least_of(size), most_of(size))


def _symbol(term: Term) -> str | None:
    if term.kind == "size":
        return term.subject
    return term.subject.name if term.kind == "read" else None


def unknowns(size: Term, known: Mapping[str, Size]) -> list[Term]:
    return [term for term in size.walk() if (name := _symbol(term)) and name not in known]


def evaluate_size(size: Term, known: Mapping[str, Size]) -> Size:
    """`known` holds the symbolic sizes and the constant integer scalars."""
    if name := _symbol(size):
        if name in known:
            return known[name]
        if size.kind == "read":
            raise Mistake(size.offset, f"{name!r} decides a size, so it must be a constant; fix it with `constants`")
        raise Mistake(size.offset, f"the shapes of the arguments do not settle {name!r}; give it in `sizes`")
    operands = [evaluate_size(operand, known) for operand in size.operands]
    if size.kind == "adapt":
        return operands[0]
    if size.subject in ("floor_divide", "modulo") and operands[1] == 0:
        raise Mistake(size.offset, "this size is divided by zero; check the sizes and scalars in it")
    with blaming(size.offset):
        value = size.subject if size.kind == "number" else _ARITHMETIC[size.subject](*operands)
    if magnitude(value) > LARGEST_INDEX:
        raise Mistake(size.offset, "this size is too large for any tensor; check the sizes and scalars in it")
    return value


def solve(equations: Iterable[tuple[Term, Size]], known: Mapping[str, Size]) -> dict[str, Size]:
    """Adds every size that stands alone, and linearly, in some equation. The caller checks that the equations hold."""
    found, pending = dict(known), list(equations)
    while True:
        count, waiting = len(found), []
        for size, actual in sorted(pending, key=lambda equation: equation[0].count):
            missing = unknowns(size, found)
            if len({_symbol(term) for term in missing}) == 1 and missing[0].kind == "size" and _is_linear(size, found):
                name = missing[0].subject
                start, then = (evaluate_size(size, {**found, name: value}) for value in (0, 1))
                if then != start:
                    with blaming(size.offset):
                        found[name] = (actual - start) // (then - start)
            elif missing:
                waiting.append((size, actual))
        if len(found) == count:
            return found
        pending = waiting


def _is_linear(size: Term, known: Mapping[str, Size]) -> bool:
    varying = [operand for operand in size.operands if unknowns(operand, known)]
    if size.kind == "apply" and len(varying) > {"add": 2, "subtract": 2, "negate": 1, "multiply": 1}.get(
        size.subject, 0
    ):
        return False
    return all(_is_linear(operand, known) for operand in varying)
