"""Measures how far results are from those expected, frame by frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ringlet.tools.reference.expectation import Arrays, Expectation, ReferenceFailedError

DEFAULT_TOLERANCE = 2e-4
_FLOAT16_TOLERANCE = 1e-2
_DENORMAL = float(np.finfo(np.float32).smallest_normal)  # anything smaller may have been flushed to zero
_NEIGHBOURHOOD = 256  # values
_DISTURBED_EVALUATIONS = 4
_MARGIN = 8  # over one sample of what rounding does

InFloat64 = Callable[[int | None], np.ndarray]


@dataclass(frozen=True)
class Comparison:
    output: str
    shape: list[int]
    error: float | None  # as a fraction of the largest expected magnitude; None where no number says it
    compared: int  # how many expected values are finite
    problem: str | None  # None if the results agree
    first_entry: int = 0  # along the first axis, where they first disagree
    reference_error: float | None = None  # the reference's own, where float64 decided; `error` is then against that


def compare(
    name: str,
    got: np.ndarray,
    expected: np.ndarray,
    tolerance: float | None,
    axis: int | None = None,
    in_float64: InFloat64 | None = None,
) -> Comparison:
    """Each frame along the axis is judged by its own magnitude. With no axis, the whole is one frame.

    With no tolerance given, floats have the default one and integers must be equal.
    """
    if mismatch := _form_mismatch(name, got, expected):
        return mismatch
    fraction = _default_tolerance(got.dtype) if tolerance is None else tolerance
    distance, peaks = _distance(got, expected), _peaks(expected, axis)
    floor = _DENORMAL if fraction else 0
    wrong, reference_error = distance > fraction * peaks + floor, None
    if wrong.any() and in_float64 is not None:
        with suppress(ReferenceFailedError):
            exact = _shaped_like(in_float64(None), expected)
            wrong = _unexplained(got, expected, wrong, fraction, tolerance is None, axis, in_float64)
            reference_error = _fraction(_distance(expected, exact), exact)
            distance = np.minimum(distance, _distance(got, exact))
    if wrong.any() and reference_error is None:
        # Nothing tells a frame where large terms cancel from a quiet one, so small frames go by their neighbours too.
        wrong = distance > fraction * _with_neighbours(peaks, got.size) + floor
    error = _fraction(distance, expected)
    problem, first_entry = _first_difference(wrong, got, expected) if wrong.any() else (None, 0)
    return Comparison(
        name,
        list(got.shape),
        error if math.isfinite(error) else None,
        int(np.isfinite(expected).sum()),
        problem,
        first_entry,
        reference_error if reference_error is None or math.isfinite(reference_error) else None,
    )


def _unexplained(
    got: np.ndarray,
    expected: np.ndarray,
    disputed: np.ndarray,
    fraction: float,
    is_default: bool,
    axis: int | None,
    in_float64: InFloat64,
) -> np.ndarray:
    """Which of the disputed values are also further from float64 than the tolerance and rounding allow."""
    exact = in_float64(None)
    with np.errstate(all="ignore"):
        disputed = disputed & (_distance(got, exact.astype(got.dtype)) > 0)
    distance = _distance(got, exact)
    wrong = disputed & (distance > fraction * _peaks(exact, axis))
    if got.dtype.kind != "f":
        return wrong
    # The reference is one sample of what float32 does to a frame, and each disturbed evaluation is another.
    reference_errors = _peaks(_distance(expected, exact), axis)
    ceiling = fraction * _peaks(exact, None)
    wrong &= distance > np.minimum(_MARGIN * reference_errors, ceiling)
    if is_default:  # a model may be so sensitive that no float32 evaluation of it meets the tolerance
        ceiling = np.maximum(ceiling, _MARGIN * reference_errors.max())
    for seed in range(_DISTURBED_EVALUATIONS):
        if not wrong.any() or (wrong & (distance > ceiling)).any():
            break
        with suppress(ReferenceFailedError):
            rounding = _peaks(_distance(_shaped_like(in_float64(seed), exact), exact), axis)
            wrong &= distance > _MARGIN * rounding
    return wrong


def compare_all(
    got: Arrays, expectation: Expectation, tolerance: float | None, axes: Mapping[str, int | None]
) -> list[Comparison]:
    evaluate = expectation.in_float64
    return [
        compare(name, got[name], expected, tolerance, axes.get(name), evaluate and (lambda seed: evaluate(seed)[name]))
        for name, expected in expectation.values.items()
    ]


def compare_bits(name: str, got: np.ndarray, expected: np.ndarray) -> Comparison:
    if mismatch := _form_mismatch(name, got, expected):
        return mismatch
    bits = f"u{got.dtype.itemsize}"
    wrong = (got.view(bits) != expected.view(bits)) & ~(np.isnan(got) & np.isnan(expected))
    if not wrong.any():
        return Comparison(name, list(got.shape), 0.0, int(np.isfinite(expected).sum()), None)
    return Comparison(name, list(got.shape), None, got.size, *_first_difference(wrong, got, expected))


def _default_tolerance(dtype: np.dtype) -> float:
    if dtype.kind != "f":
        return 0
    return _FLOAT16_TOLERANCE if dtype == np.float16 else DEFAULT_TOLERANCE


def _distance(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Infinite where NaN or an infinity is on one side only."""
    is_equal = (got == expected) | (np.isnan(got) & np.isnan(expected))
    with np.errstate(all="ignore"):
        distance = np.abs(got.astype(np.float64) - expected.astype(np.float64))
    distance = np.maximum(distance, got.dtype.kind != "f")  # large integers may round to the same float
    return np.where(is_equal, 0, np.where(np.isnan(distance), np.inf, distance))


def _peaks(values: np.ndarray, axis: int | None) -> np.ndarray:
    """The largest finite magnitude in each frame."""
    others = tuple(other for other in range(values.ndim) if other != axis)
    return np.max(np.abs(values.astype(np.float64)), others, keepdims=True, initial=0, where=np.isfinite(values))


def _with_neighbours(peaks: np.ndarray, size: int) -> np.ndarray:
    reach = _NEIGHBOURHOOD * peaks.size // size // 2
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(peaks.ravel(), reach), 2 * reach + 1)
    return windows.max(1).reshape(peaks.shape)


def _fraction(distance: np.ndarray, expected: np.ndarray) -> float:
    largest, peak = float(distance.max(initial=0)), _peaks(expected, None).item()
    if peak:
        return largest / peak
    return math.inf if largest else 0


def _shaped_like(evaluated: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if evaluated.shape != expected.shape:
        raise ReferenceFailedError("rounding decides the size of this output")
    return evaluated


def _form_mismatch(name: str, got: np.ndarray, expected: np.ndarray) -> Comparison | None:
    if (got.dtype, got.shape) == (expected.dtype, expected.shape):
        return None
    problem = f"it is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    return Comparison(name, list(got.shape), None, 0, problem)


def _first_difference(wrong: np.ndarray, got: np.ndarray, expected: np.ndarray) -> tuple[str, int]:
    at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    problem = f"{wrong.sum()} of {wrong.size} values differ, first at {list(at)}: {got[at]!s}, not {expected[at]!s}"
    return problem, at[0] if at else 0
