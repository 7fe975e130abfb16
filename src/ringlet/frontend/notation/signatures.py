"""The types that functions and operators take and give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ringlet.frontend.notation.source import Mistake
from ringlet.frontend.notation.terms import Term
from ringlet.kernels.expression import BOOL, FLOAT64
from ringlet.kernels.functions import COMPARISONS
from ringlet.kernels.printer import type_name

_TYPE_CODES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
TYPES = {type_name(np.dtype(code)): np.dtype(code) for code in _TYPE_CODES}

_KINDS = {
    "f": "floating-point numbers",
    "iu": "integers",
    "iuf": "numbers",
    "biu": "integers or bool",
    "b": "bool",
}

# The number of arguments, and the kinds of type that they may have.
CALLABLE = {
    name: signature
    for signature, names in {
        (1, "f"): "floor ceil round sqrt exp log log1p tanh sigmoid erf "
        "sin cos tan asin acos atan sinh cosh asinh acosh atanh",
        (2, "f"): "atan2",
        (1, "iu"): "popcount",
        (1, "iuf"): "abs",
        (2, "iuf"): "divide remainder power",
        (2, "biuf"): "maximum minimum",
    }.items()
    for name in names.split()
}

# By symbol and number of operands: the function, and the kinds of type that it takes.
OPERATORS = {
    ("+", 2): ("add", "iuf"),
    ("-", 2): ("subtract", "iuf"),
    ("*", 2): ("multiply", "iuf"),
    ("/", 2): ("divide", "f"),
    ("//", 2): ("floor_divide", "iu"),
    ("%", 2): ("modulo", "iuf"),
    ("**", 2): ("power", "iuf"),
    ("&", 2): ("and", "biu"),
    ("|", 2): ("or", "biu"),
    ("^", 2): ("xor", "biu"),
    ("<<", 2): ("shift_left", "iu"),
    (">>", 2): ("shift_right", "iu"),
    ("<", 2): ("less", "biuf"),
    ("<=", 2): ("less_equal", "biuf"),
    ("==", 2): ("equal", "biuf"),
    ("and", 2): ("and", "b"),
    ("or", 2): ("or", "b"),
    ("not", 1): ("not", "b"),
    ("~", 1): ("not", "biu"),
    ("-", 1): ("negate", "iuf"),
}


def description(term: Term) -> str:
    if term.is_flexible:
        return "a fraction" if term.dtype.kind == "f" else "a whole number"
    return type_name(term.dtype)


def adapted(term: Term, dtype: np.dtype, mismatch: Mistake, stays_flexible: bool = False) -> Term:
    """The term with some type, which it must have already unless it is flexible."""
    if term.dtype == dtype:
        return term
    if not term.is_flexible or dtype == BOOL or (term.dtype.kind == "f" and dtype.kind != "f"):
        raise mismatch
    if term.kind == "select":
        test, *branches = term.operands
        operands = (test, *(adapted(branch, dtype, mismatch, stays_flexible) for branch in branches))
        return Term("select", None, operands, dtype, term.offset, stays_flexible)
    if term.kind == "number":
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        low, high = np.array([limits.min, limits.max], dtype).tolist()
        # The shortest text for the largest float lies a little above it.
        margin = 1 + 1e-7 if dtype.kind == "f" else 1
        if np.isfinite(float(term.subject)) and not low * margin <= term.subject <= high * margin:
            raise Mistake(term.offset, f"{term.subject} does not fit in {type_name(dtype)}; cast to a wider type")
        return Term("number", term.subject, (), dtype, term.offset, stays_flexible)
    return Term("adapt", None, (term,), dtype, term.offset, stays_flexible)


def unified(terms: Sequence[Term], what: str, offset: int, kinds: str = "biuf") -> tuple[Term, ...]:
    """The terms with one type, of one of some kinds."""
    typed = [term.dtype for term in terms if not term.is_flexible]
    is_fraction = kinds == "f" or any(term.dtype.kind == "f" for term in terms)
    flexible_dtype = FLOAT64 if is_fraction else terms[0].dtype
    dtype = typed[0] if typed else flexible_dtype
    found = " and ".join(map(description, terms))
    if dtype.kind not in kinds:
        advice = "compare, as in x != 0" if kinds == "b" else f"cast, as in {'f32' if 'f' in kinds else 'i32'}(x)"
        advice += ", or write // to round down" if what == "'/'" else ""
        raise Mistake(offset, f"{what} takes {_KINDS[kinds]}, not {found}; {advice}")
    mismatch = Mistake(offset, f"{what} needs one type, not {found}; cast one side, as in f32(x)")
    return tuple(adapted(term, dtype, mismatch, not typed) for term in terms)


def applied(function: str, kinds: str, arguments: Sequence[Term], what: str, offset: int) -> Term:
    if function == "power" and all(each.is_flexible for each in arguments):
        base, exponent = arguments
        is_natural = exponent.kind == "size" or (exponent.kind == "number" and exponent.subject >= 0)
        kinds = kinds if is_natural and base.dtype.kind != "f" else "f"  # so that 2 ** -k is not rounded to 0
    operands = unified(arguments, what, offset, kinds)
    if function in COMPARISONS:
        return Term("apply", function, operands, BOOL, offset, False)
    return Term("apply", function, operands, operands[0].dtype, offset, all(each.is_flexible for each in arguments))
