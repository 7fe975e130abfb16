"""Checks that the pieces of each output belong together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.descriptions import Output, Piece


class PieceChecker:
    def __init__(self, outputs: Mapping[str, Output]) -> None:
        self._outputs = outputs
        self._forms: dict[str, tuple[np.dtype, tuple[int, ...]]] = {}

    def arrays(self, piece: Piece) -> Iterator[tuple[str, np.ndarray]]:
        """The described outputs in the piece, empty ones included. Others are passed over."""
        for name, output in self._outputs.items():
            if name in piece:
                array = np.asarray(piece[name])
                self._check(name, array, output.axis)
                yield name, array

    def _check(self, name: str, array: np.ndarray, axis: int | None) -> None:
        if array.dtype.kind not in "biuf":
            raise RingletError(f"output {name!r} holds {array.dtype} values; choose a numeric one with --output")
        if axis is not None and not 0 <= axis < array.ndim:
            raise RingletError(f"output {name!r} has {array.ndim} axes, so no axis {axis}; describe the one that grows")
        if not array.size:
            return
        if axis is None and name in self._forms:
            raise RingletError(f"output {name!r} arrived twice but has no axis to grow along; describe its axis")
        form = array.dtype, tuple(size for index, size in enumerate(array.shape) if index != axis)
        first = self._forms.setdefault(name, form)
        if form != first:
            raise RingletError(
                f"the frames of output {name!r} changed from {first[0]} {list(first[1])} to {form[0]} "
                f"{list(form[1])}, so they cannot be joined; choose an output of fixed size with --output"
            )
