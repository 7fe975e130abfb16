"""Families of variables, such as `A[i, k]`, and operations that are repeated over their indices."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral

from ringlet.errors import RingletError
from ringlet.limits import MAXIMUM_NODES

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_INDEX = re.compile(r"\b([A-Za-z_]\w*)(?:\s*([+-])\s*(\d+))?")


def _indices(given: int | Iterable[int]) -> Sequence[int]:
    """At most one more than the limit, which is enough to refuse them."""
    indices = range(given) if isinstance(given, int | Integral) else given
    return list(map(operator.index, itertools.islice(indices, MAXIMUM_NODES + 1)))


def combinations(ranges: Mapping[str, int | Iterable[int]]) -> Iterator[dict[str, int]]:
    """Every choice of the indices, the last running fastest. A number stands for the range below it."""
    try:
        values = list(map(_indices, ranges.values()))
    except (TypeError, AttributeError):
        raise RingletError("`each` must be a dict of counts or ranges by index, such as {'i': 4}") from None
    if math.prod(map(len, values)) > MAXIMUM_NODES:
        raise RingletError(f"`each` asks for more than {MAXIMUM_NODES} operations, which is the limit")
    return (dict(zip(ranges, chosen)) for chosen in itertools.product(*values))


def member(pattern: str, indices: Mapping[str, int]) -> str:
    """The name with each index in brackets, alone or plus or minus a number, replaced by its value."""

    def value(index: re.Match[str]) -> str:
        if index[1] not in indices:
            raise RingletError(f"{pattern!r} uses the index {index[1]!r}; give its range in `each`")
        return str(indices[index[1]] + int(f"{index[2] or '+'}{index[3] or 0}"))

    return _BRACKETS.sub(lambda inside: f"[{_INDEX.sub(value, inside[1])}]", pattern) if indices else pattern
