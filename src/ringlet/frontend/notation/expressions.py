"""Resolves the names in an expression and gives it a type."""

from __future__ import annotations

import difflib
import math
from collections import ChainMap
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from ringlet.frontend.notation.signatures import CALLABLE, OPERATORS, TYPES, adapted, applied, description, unified
from ringlet.frontend.notation.sizes import check_size
from ringlet.frontend.notation.source import Mistake
from ringlet.frontend.notation.syntax import Node
from ringlet.frontend.notation.terms import Declaration, Range, Term
from ringlet.kernels.expression import BOOL, FLOAT64, INT64
from ringlet.limits import MAXIMUM_RANK

Scope: TypeAlias = ChainMap[str, Term | Declaration]

CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan, "true": True, "false": False}
_REDUCTIONS = {"sum": "iuf", "product": "iuf", "max": "biuf", "min": "biuf"}
_BASES = {"log2": 2.0, "log10": 10.0}
_MIRRORED = {">": "<", ">=": "<="}


def number(value: float, offset: int) -> Term:
    dtype = BOOL if isinstance(value, bool) else INT64 if isinstance(value, int) else FLOAT64
    return Term("number", value, (), dtype, offset, dtype != BOOL)


def introduce(scope: Scope, node: Node, meaning: Term | Declaration) -> None:
    if node.text in scope or node.text in CONSTANTS:
        raise Mistake(node.offset, f"{node.text!r} already has a meaning here; choose another name")
    scope[node.text] = meaning


def introduce_index(scope: Scope, node: Node, extent: Term) -> Range:
    span = Range(node.text, extent)
    introduce(scope, node, Term("index", span, (), INT64, node.offset, True))
    return span


def unknown(what: str, node: Node, known: Iterable[str], advice: str) -> Mistake:
    close = difflib.get_close_matches(node.text[:40], list(known), 1)
    advice = f"did you mean {close[0]!r}?" if close else advice
    return Mistake(node.offset, f"unknown {what} {node.text[:40]!r}; {advice}")


def type_named(node: Node) -> np.dtype:
    if node.text not in TYPES:
        raise unknown("type", node, (), f"the types are {', '.join(TYPES)}")
    return TYPES[node.text]


def is_range(node: Node) -> bool:
    return node.kind == "binary" and node.text == "<" and node.children[0].kind == "name"


def range_parts(node: Node, scope: Scope) -> tuple[Node, Term]:
    if not is_range(node):
        raise Mistake(node.offset, "expected a range, such as k < K")
    return node.children[0], size_term(node.children[1], scope)


def size_term(node: Node, scope: Scope) -> Term:
    check_size(size := typed(node, scope))
    return size


def typed(node: Node, scope: Scope) -> Term:
    if node.kind == "number":
        return _written_number(node)
    if node.kind in ("name", "read"):
        return _reference(node, scope)
    if node.kind == "call":
        return _call(node, scope)
    if node.kind == "let":
        scope = scope.new_child()
        for binding in node.children[:-1]:
            introduce(scope, binding, typed(binding.children[0], scope))
        return typed(node.children[-1], scope)
    return _operator(node.text, [typed(child, scope) for child in node.children], node.offset)


def _written_number(node: Node) -> Term:
    text = node.text.lower()
    base = {"0x": 16, "0b": 2}.get(text[:2], 10)
    is_whole = base != 10 or text.isdigit()
    value = math.inf if len(text) > 400 else int(text, base) if is_whole else float(text)
    if value >= (1 << 64 if is_whole else math.inf):
        raise Mistake(node.offset, "this number is too large for any type; write a smaller one, or inf")
    return number(value, node.offset)


def _reference(node: Node, scope: Scope) -> Term:
    meaning = number(CONSTANTS[node.text], node.offset) if node.text in CONSTANTS else scope.get(node.text)
    if meaning is None:
        raise unknown("name", node, scope, "declare it as a parameter or a range, or define it before this statement")
    if isinstance(meaning, Term):
        if node.children:
            raise Mistake(node.offset, f"{node.text!r} is a single value; remove its indices")
        return Term(meaning.kind, meaning.subject, meaning.operands, meaning.dtype, node.offset, meaning.is_flexible)
    check_rank(node, meaning, len(node.children))
    subscripts = tuple(_integer(typed(child, scope)) for child in node.children)
    return Term("read", meaning, subscripts, meaning.dtype, node.offset, False)


def check_rank(node: Node, tensor: Declaration, count: int) -> None:
    if count != tensor.rank:
        raise Mistake(node.offset, f"{tensor.name!r} has rank {tensor.rank}; give it that many indices, not {count}")


def _integer(term: Term) -> Term:
    if term.dtype.kind not in "iu":
        raise Mistake(term.offset, f"an index is an integer, not {description(term)}; divide with //, or cast to i64")
    return term


def _operator(symbol: str, operands: list[Term], offset: int) -> Term:
    first = operands[0]
    if len(operands) == 1 and symbol == "+":
        return unified(operands, "'+'", offset, "iuf")[0]
    if len(operands) == 1 and symbol == "-" and first.kind == "number" and first.is_flexible:
        return number(-first.subject, offset)
    function, kinds = OPERATORS[{**_MIRRORED, "!=": "=="}.get(symbol, symbol), len(operands)]
    term = applied(function, kinds, operands[::-1] if symbol in _MIRRORED else operands, repr(symbol), offset)
    return _operator("not", [term], offset) if symbol == "!=" else term


def _call(node: Node, scope: Scope) -> Term:
    name, offset = node.text, node.offset
    if name in ("max", "min") and len(node.children) == 2 and not is_range(node.children[0]):
        name += "imum"
    if name in _REDUCTIONS:
        return _reduction(node, scope)
    if name == "argmax":
        return _argmax(node, scope)
    counts = {"select": 3, "lookup": 2} | dict.fromkeys([*TYPES, *_BASES], 1)
    counts |= {each: own[0] for each, own in CALLABLE.items()}
    if name not in counts:
        if isinstance(scope.get(name), Declaration):
            raise Mistake(offset, f"{name!r} is not a function; write indices in square brackets")
        listed = ", ".join(sorted([*CALLABLE, *_BASES]))
        raise unknown("function", node, [*counts, *_REDUCTIONS, "argmax"], f"there are {listed}")
    if len(node.children) != counts[name]:
        raise Mistake(offset, f"{name} takes {counts[name]} argument(s), not {len(node.children)}")
    arguments = tuple(typed(child, scope) for child in node.children)
    if name in TYPES:
        return _cast(arguments[0], TYPES[name], offset)
    if name == "lookup":
        check_size(arguments[1])
        return Term("lookup", None, (_integer(arguments[0]), arguments[1]), INT64, offset, True)
    if name == "select":
        return _select(arguments[0], arguments[1], arguments[2], offset)
    if name in _BASES:
        return _logarithm(name, arguments[0], offset)
    return applied(name, CALLABLE[name][1], arguments, name, offset)


def _select(test: Term, yes: Term, no: Term, offset: int) -> Term:
    tests = unified([test], "the test of select", test.offset, "b")
    branches = unified([yes, no], "select", offset)
    return Term("select", None, tests + branches, branches[0].dtype, offset, yes.is_flexible and no.is_flexible)


def _logarithm(name: str, argument: Term, offset: int) -> Term:
    """It is exact at whole powers of the base: a narrow type rounds to those from f64, and f64 looks for them."""
    (value,) = unified([argument], name, offset, "f")
    wide = value if value.dtype == FLOAT64 else _cast(value, FLOAT64, offset)
    natural = applied("log", "f", [wide], name, offset)
    result = _operator("/", [natural, number(math.log(_BASES[name]), offset)], offset)
    if value.dtype != FLOAT64:
        return _cast(result, value.dtype, offset)
    nearest = applied("round", "f", [result], name, offset)
    power = _operator("**", [number(_BASES[name], offset), nearest], offset)
    return _select(_operator("==", [power, value], offset), nearest, result, offset)


def _argmax(node: Node, scope: Scope) -> Term:
    """The least index whose value is the greatest, or NaN."""
    offset = node.offset
    if len(node.children) != 2:
        raise Mistake(offset, "argmax takes one range and then a value, as in argmax(k < K, x[k])")
    name, extent = range_parts(node.children[0], scope)

    def over_the_range() -> tuple[Range, Term]:
        inner = scope.new_child()
        return introduce_index(inner, name, extent), typed(node.children[1], inner)

    other_span, other = over_the_range()
    greatest = Term("reduce", ("max", (other_span,)), (other,), other.dtype, offset, other.is_flexible)
    span, value = over_the_range()
    is_greatest, is_nan = _operator("==", [value, greatest], offset), _operator("!=", [value, value], offset)
    index = Term("index", span, (), INT64, offset, True)
    candidate = _select(_operator("or", [is_greatest, is_nan], offset), index, extent, offset)
    first = Term("reduce", ("min", (span,)), (candidate,), candidate.dtype, offset, True)
    return Term("lookup", None, (first, extent), INT64, offset, True)  # which refuses an empty range


def _cast(value: Term, dtype: np.dtype, offset: int) -> Term:
    if value.kind == "number" and value.is_flexible and value.dtype == INT64 and dtype != BOOL:
        value = adapted(value, dtype, Mistake(offset, "this number cannot have that type"))
    return Term("cast", None, (value,), dtype, offset, False)


def _reduction(node: Node, scope: Scope) -> Term:
    if not 1 < len(node.children) <= MAXIMUM_RANK + 1:
        example = f"{node.text}(k < K, x[k])"
        raise Mistake(node.offset, f"{node.text} takes 1 to {MAXIMUM_RANK} ranges and then a value, as in {example}")
    scope = scope.new_child()
    ranges = tuple(introduce_index(scope, *range_parts(child, scope)) for child in node.children[:-1])
    (term,) = unified([typed(node.children[-1], scope)], node.text, node.offset, _REDUCTIONS[node.text])
    return Term("reduce", (node.text, ranges), (term,), term.dtype, node.offset, term.is_flexible)
