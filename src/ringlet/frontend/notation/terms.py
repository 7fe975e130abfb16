"""A fragment whose names are resolved and whose types are known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringlet.frontend.notation.source import Mistake
from ringlet.frontend.notation.syntax import check_depth

MAXIMUM_TERMS = 50_000


class Term:
    """An expression. Local scalars are written out, so a term may be shared.

    | kind                            | subject                       | operands      |
    | "number"                        | the value                     |               |
    | "size"                          | the name                      |               |
    | "index"                         | its Range                     |               |
    | "read"                          | the Declaration               | subscripts    |
    | "apply"                         | the function                  | arguments     |
    | "select"                        |                               | test, yes, no |
    | "reduce"                        | (the reduction, its Ranges)   | the term      |
    | "lookup"                        |                               | value, size   |
    | "cast" and, unwritten, "adapt"  |                               | the value     |

    A flexible term is made of numbers, sizes and indices. It is an i64 or an f64 until it meets a typed value.
    """

    def __init__(
        self, kind: str, subject: Any, operands: tuple[Term, ...], dtype: np.dtype, offset: int, is_flexible: bool
    ) -> None:
        self.kind, self.subject, self.operands = kind, subject, operands
        self.dtype, self.offset, self.is_flexible = dtype, offset, is_flexible
        self.depth: int = 1 + max((operand.depth for operand in operands), default=0)
        self.count: int = 1 + sum(operand.count for operand in operands)
        check_depth(self.depth, offset)
        check_count(self.count, offset)

    def walk(self) -> Iterator[Term]:
        pending = [self]
        while pending:
            yield (term := pending.pop())
            pending += reversed(term.operands)


def check_count(count: int, offset: int) -> None:
    if count > MAXIMUM_TERMS:
        raise Mistake(offset, f"written out, this has over {MAXIMUM_TERMS} terms; keep parts of it in local tensors")


@dataclass(frozen=True, eq=False)
class Range:
    """`name < extent`"""

    name: str
    extent: Term


@dataclass(frozen=True, eq=False)
class Declaration:
    """A parameter, a result or a local tensor."""

    name: str
    dtype: np.dtype
    shape: tuple[Term, ...]
    offset: int

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True)
class Statement:
    target: Declaration
    ranges: tuple[Range, ...]  # one for each axis
    value: Term
    offset: int
