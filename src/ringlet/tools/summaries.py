"""What `run` prints when its results are not written anywhere."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ringlet.formats.descriptions import Output, Piece
from ringlet.pretrained.named import Display

_MOST_VALUES = 10


def summary_lines(
    display: Display | None, pieces: Iterable[Piece], outputs: Mapping[str, Output], input_rate: float | None
) -> Iterator[str]:
    """Takes the pieces as they are shown. Each line comes as soon as it is certain."""
    rate = next(iter(outputs.values())).rate
    return display.lines(pieces, rate, input_rate) if display and rate and input_rate else _statistics(pieces, outputs)


class _Statistics:
    def __init__(self, output: Output) -> None:
        self._output, self._length, self._form = output, 0, np.empty(0)
        self._count = self._finite = 0
        self._least, self._greatest, self._total = np.inf, -np.inf, 0.0
        self._values = np.empty(0)

    def add(self, array: np.ndarray) -> None:
        axis = self._output.axis
        if array.size or not self._count:
            self._form = array
        self._length += 0 if axis is None else array.shape[axis]
        if array.size and self._count + array.size <= _MOST_VALUES:
            self._values = np.concatenate([self._values, array], axis) if self._count else array
        finite = array[np.isfinite(array)].astype(np.float64)
        self._count, self._finite = self._count + array.size, self._finite + finite.size
        self._least, self._greatest = finite.min(initial=self._least), finite.max(initial=self._greatest)
        self._total += finite.sum()

    def __str__(self) -> str:
        shape = [self._length if axis == self._output.axis else size for axis, size in enumerate(self._form.shape)]
        parts = [f"{self._form.dtype}{shape}"]
        if self._output.axis is not None and self._output.rate:
            parts.append(f"{self._length / self._output.rate:.2f} s")
        if 0 < self._count <= _MOST_VALUES:
            parts.append(f"values {' '.join(map(str, self._values.ravel()))}")
        elif self._finite:
            parts.append(f"from {self._least:.6g} to {self._greatest:.6g}, mean {self._total / self._finite:.6g}")
        if self._finite < self._count:
            parts.append(f"{self._count - self._finite} NaN or infinite")
        return ", ".join(parts)


def _statistics(pieces: Iterable[Piece], outputs: Mapping[str, Output]) -> Iterator[str]:
    found = {name: _Statistics(output) for name, output in outputs.items()}
    for piece in pieces:
        for name, statistics in found.items():
            statistics.add(piece[name])
    for name, statistics in found.items():
        yield f"{name}: {statistics}"
