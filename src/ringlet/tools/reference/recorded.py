"""Inputs and the results expected of them, from an .npz file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.arrangement import arrange_array
from ringlet.formats.descriptions import Input
from ringlet.tools.reference.expectation import Arrays, Expectation, Trial


class Recorded:
    """Arrays have the names of inputs and outputs. `x` stands for the only input and `y` for the only output."""

    def __init__(
        self, path: Path, inputs: Mapping[str, Input], states: Sequence[str], outputs: Sequence[str], given: Arrays
    ) -> None:
        self.name, arrays = str(path), _read(path)
        needed = [name for name in inputs if name not in states]
        for short, names in ("x", needed), ("y", outputs):
            if short in arrays and short not in (*inputs, *outputs) and len(names) == 1 and names[0] not in arrays:
                arrays[names[0]] = arrays.pop(short)
        held = ", ".join(map(repr, arrays)) or "nothing"
        for name in (name for name in needed if name not in arrays and name not in given):
            raise RingletError(f"{path} holds {held}, but not the input {name!r}; add it, or give it as {name}=FILE")
        self._outputs = {name: arrays[name] for name in outputs if name in arrays}
        if not self._outputs:
            raise RingletError(f"{path} holds {held}, but no output; save one as {' or '.join(map(repr, outputs))}")
        recorded = [name for name in inputs if name in arrays and name not in given]
        self.inputs = given | {name: _as_input(arrays[name], inputs[name], f"{name!r} in {path}") for name in recorded}
        self.unused = [name for name in arrays if name not in (*recorded, *outputs)]
        self.unchecked = [name for name in outputs if name not in arrays]

    def expect(self, trial: Trial) -> Expectation:
        """Of `inputs`, which are all that it has results for."""
        return Expectation(self._outputs)


def _read(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as failure:
        raise RingletError(f"cannot read {path}: {failure.strerror or failure}; check the path") from None
    except Exception as failure:  # the errors of zipfile, its decompressors and NumPy's parser share no other base
        raise RingletError(
            f"{path} is not a whole .npz file of numbers ({failure}); save it with numpy.savez"
        ) from None
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}


def _as_input(array: np.ndarray, target: Input, source: str) -> np.ndarray:
    """A signal may also be its hops, stacked on a first axis."""
    if target.time_axis is not None and array.shape[1:] == tuple(target.shape) and array.size:
        array = np.concatenate(list(array), target.time_axis)
    return arrange_array(array, target, source)
