"""Finds the conversions of clamped numbers, which need no checks."""

from __future__ import annotations

import math

import numpy as np

from ringlet.kernels.expression import Apply, Expression, Literal

_UNKNOWN = -math.inf, math.inf


def _range(node: Expression) -> tuple[float, float]:
    """Limits on a value. If either is finite, the value is not NaN."""
    if isinstance(node, Literal) and node.value == node.value:
        return node.value.item(), node.value.item()
    if not isinstance(node, Apply):
        return _UNKNOWN
    first, last = node.arguments[0], node.arguments[-1]
    if node.function == "cast" and node.dtype.kind in "iu" and fits(first, node.dtype):
        low, high = _range(first)
        return math.floor(low), math.ceil(high)
    if node.function == "minimum" and _UNKNOWN not in (ranges := (_range(first), _range(last))):
        return min(low for low, _ in ranges), min(high for _, high in ranges)
    if node.function == "where" and isinstance(first, Apply) and first.function == "less":
        is_lower_limit = first.arguments == (last, node.arguments[1])
        return (_range(last)[0], math.inf) if is_lower_limit else _UNKNOWN
    return _UNKNOWN


def fits(node: Expression, dtype: np.dtype) -> bool:
    """Whether a value surely lies in the range of an integer type."""
    low, high = _range(node)
    return np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max


def without_narrowing(node: Expression) -> Expression:
    """The integer that this was cast from, if no bits were lost by that."""
    if not isinstance(node, Apply) or node.function != "cast" or node.dtype.kind not in "iu":
        return node
    (source,) = node.arguments
    return without_narrowing(source) if source.dtype.kind in "iu" and fits(source, node.dtype) else node
