"""Writes numbers, indices and names as C."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ringlet.kernels.index import Atom, Index, Quotient, Remainder
from ringlet.kernels.length import Length, Size, is_nonnegative
from ringlet.kernels.printer import type_name


def c_type(dtype: np.dtype, lanes: int = 1) -> str:
    """Booleans are bytes that hold 0 or 1."""
    return ("u8" if dtype.kind == "b" else type_name(dtype)) + (f"x{lanes}" if lanes > 1 else "")


def c_number(value: Any) -> str:
    kind = c_type(value.dtype)
    if value.dtype.kind != "f":
        return f"({kind}){int(value) % (1 << 64)}ull" if abs(int(value)) >= 1 << 31 else f"({kind}){int(value)}"
    if not np.isfinite(value):
        return f"({kind}){'NAN' if np.isnan(value) else 'INFINITY' if value > 0 else '-INFINITY'}"
    return f"({kind}){float(value)!r}"


def c_string(text: str) -> str:
    """Only letters, digits and a few harmless signs appear as themselves, so any name stays text."""
    data = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(each) if bytes([each]).isalnum() or each in b"_-. " else f"\\{each:03o}" for each in data)
        + '"'
    )


def c_list(values: Iterable[object]) -> str:
    return "{" + (", ".join(map(str, values)) or "0") + "}"


def c_size(size: Size, length: str) -> str:
    if not isinstance(size, Length):
        return str(size)
    text = size.text(length, "floor_divide({}, {})".format)
    if not len(size.early):
        return text
    table = f"({{ static const i64 early[] = {c_list(size.early)}; early[{length}]; }})"
    return f"{text} + ({length} < {len(size.early)} ? {table} : 0)"


def c_index(index: Index, name: Callable[[Any], str]) -> str:
    """`name` gives the text of a variable or a lookup."""

    def atom_text(atom: Atom) -> str:
        if not isinstance(atom, Quotient | Remainder):
            return name(atom)
        inner, is_quotient = c_index(atom.inner, name), isinstance(atom, Quotient)
        if is_nonnegative(atom.inner.bounds()[0]) and not atom.inner.uses_length:
            return f"(i64)((u64)({inner}) {'/' if is_quotient else '%'} {atom.divisor})"
        return f"floor_{'divide' if is_quotient else 'modulo'}({inner}, {atom.divisor})"

    return index.text(atom_text, lambda length: c_size(length, "call->length"))
