"""Measures how far results are from those expected."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

DEFAULT_TOLERANCE = 2e-4


@dataclass(frozen=True)
class Comparison:
    output: str
    shape: list[int]
    error: float | None  # as a fraction of the largest expected magnitude; None where no number says it
    compared: int  # how many expected values are finite
    problem: str | None  # None if the results agree
    first_entry: int = 0  # along the first axis, where they first disagree


def compare(name: str, got: np.ndarray, expected: np.ndarray, tolerance: float | None) -> Comparison:
    """With no tolerance given, floats have the default one and integers must be equal."""
    if mismatch := _form_mismatch(name, got, expected):
        return mismatch
    allowed = DEFAULT_TOLERANCE * (got.dtype.kind == "f") if tolerance is None else tolerance
    finite = np.isfinite(expected)
    scale = np.abs(expected[finite].astype(np.float64)).max(initial=0)
    is_equal = (got == expected) | (np.isnan(got) & np.isnan(expected))
    with np.errstate(all="ignore"):
        distance = np.abs(got.astype(np.float64) - expected.astype(np.float64))
        distance = np.maximum(distance, got.dtype.kind != "f")  # large integers may round to the same float
        errors = np.where(is_equal, 0, np.where(finite & np.isfinite(got), distance / scale, np.inf))
    error, wrong = float(errors.max(initial=0)), errors > allowed
    problem, first_entry = None, 0
    if wrong.any():
        problem, first_entry = _first_difference(wrong, got, expected)
    return Comparison(
        name, list(got.shape), error if math.isfinite(error) else None, int(finite.sum()), problem, first_entry
    )


def compare_bits(name: str, got: np.ndarray, expected: np.ndarray) -> Comparison:
    if mismatch := _form_mismatch(name, got, expected):
        return mismatch
    bits = f"u{got.dtype.itemsize}"
    wrong = (got.view(bits) != expected.view(bits)) & ~(np.isnan(got) & np.isnan(expected))
    if not wrong.any():
        return Comparison(name, list(got.shape), 0.0, int(np.isfinite(expected).sum()), None)
    return Comparison(name, list(got.shape), None, got.size, *_first_difference(wrong, got, expected))


def compare_all(
    got: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], tolerance: float | None
) -> list[Comparison]:
    return [compare(name, got[name], expected[name], tolerance) for name in expected]


def _form_mismatch(name: str, got: np.ndarray, expected: np.ndarray) -> Comparison | None:
    if (got.dtype, got.shape) == (expected.dtype, expected.shape):
        return None
    problem = f"it is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    return Comparison(name, list(got.shape), None, 0, problem)


def _first_difference(wrong: np.ndarray, got: np.ndarray, expected: np.ndarray) -> tuple[str, int]:
    at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    problem = f"{wrong.sum()} of {wrong.size} values differ, first at {list(at)}: {got[at]!s}, not {expected[at]!s}"
    return problem, at[0] if at else 0
