"""Writes numbers, indices and names as C."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ringlet.kernels.index import Atom, Index, Quotient, Remainder
from ringlet.kernels.length import Length, Size, is_nonnegative
from ringlet.kernels.printer import type_name


@functools.cache
def c_type(dtype: np.dtype, lanes: int = 1) -> str:
    """Booleans are bytes that hold 0 or 1."""
    return ("u8" if dtype.kind == "b" else type_name(dtype)) + (f"x{lanes}" if lanes > 1 else "")


def c_number(value: Any) -> str:
    kind = c_type(value.dtype)
    if value.dtype.kind != "f":
        return (
            f"({kind})(((u64){int(value) >> 32 & 0xFFFFFFFF}u << 32) + {int(value) & 0xFFFFFFFF}u)"
            if abs(int(value)) >= 1 << 31
            else f"({kind}){int(value)}"
        )
    if not np.isfinite(value):
        return f"({kind}){'NAN' if np.isnan(value) else 'INFINITY' if value > 0 else '-INFINITY'}"
    return f"({kind}){float(value)!r}{'f' * (value.dtype.itemsize < 8)}"


def c_string(text: str) -> str:
    """Only letters, digits and a few harmless signs appear as themselves, so any name stays text."""
    data = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(byte) if bytes([byte]).isalnum() or byte in b"_-. " else f"\\{byte:03o}" for byte in data)
        + '"'
    )


def c_list(values: Iterable[object]) -> str:
    return "{" + (", ".join(map(str, values)) or "0") + "}"


def c_array(kind: str, values: Iterable[object]) -> str:
    listed = list(values)
    return f"(const {kind}[]){c_list(listed)}" if listed else "NULL"


def c_fields(**values: object) -> str:
    return c_list(f".{name} = {value}" for name, value in values.items())


def c_size(size: Size, length: str) -> str:
    if not isinstance(size, Length):
        return str(size)
    text = size.text(length, "floor_divide({}, {})".format)
    if not len(size.early):
        return text
    # The correction for short signals is a few straight lines: it bends wherever its second difference is not 0.
    bends = np.diff(np.pad(size.early, (0, 2)), 2)
    return " + ".join([text, *(f"{bends[at]} * shortfall({length}, {at + 1})" for at in np.flatnonzero(bends))])


def c_index(index: Index, name: Callable[[Any], str], prefers_32_bits: bool = False) -> str:
    """`name` gives the text of a variable or a lookup."""

    def atom_text(atom: Atom) -> str:
        if not isinstance(atom, Quotient | Remainder):
            return name(atom)
        inner, is_quotient = c_index(atom.inner, name, prefers_32_bits), isinstance(atom, Quotient)
        low, high = atom.inner.bounds()
        if is_nonnegative(low) and not atom.inner.uses_length:
            bits = 32 if prefers_32_bits and is_nonnegative((1 << 31) - 1 - high) else 64
            return f"(i{bits})((u{bits})({inner}) {'/' if is_quotient else '%'} {atom.divisor})"
        return f"floor_{'divide' if is_quotient else 'modulo'}({inner}, {atom.divisor})"

    return index.text(atom_text, lambda length: c_size(length, "call->length"))
