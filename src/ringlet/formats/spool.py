"""Keeps a growing output on disk until its length is known."""

from __future__ import annotations

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ringlet.errors import RingletError
from ringlet.formats.descriptions import Output, Piece
from ringlet.formats.pieces import PieceChecker

_REORDER_BYTES = 1 << 22


class Spool:
    """One output, stored entry by entry. An output with no axis is a single entry."""

    def __init__(self, file: IO[bytes], output: Output, example: np.ndarray) -> None:
        self.output = output
        self.length = 0
        self._file = file
        self._adopt(example)

    def _adopt(self, array: np.ndarray) -> None:
        self.dtype = array.dtype
        self.entry_shape = tuple(size for axis, size in enumerate(array.shape) if axis != self.output.axis)

    @property
    def width(self) -> int:
        return math.prod(self.entry_shape)

    def append(self, array: np.ndarray) -> None:
        if not self._file.tell():  # until data comes, the latest empty piece says most about the shape
            self._adopt(array)
        if self.output.axis is None:
            self.length = 1
        else:
            array = np.moveaxis(array, self.output.axis, 0)
            self.length += len(array) if array.shape[1:] == self.entry_shape else 0
        self._file.write(array.tobytes())

    def blocks(self, entries: int) -> Iterator[np.ndarray]:
        """Everything stored, as [at most `entries`, *entry_shape] arrays."""
        self._file.seek(0)
        for start in range(0, self.length, entries):
            count = min(entries, self.length - start)
            data = self._file.read(count * self.width * self.dtype.itemsize)
            yield np.frombuffer(data, self.dtype).reshape(count, *self.entry_shape)

    def write_npy(self, file: IO[bytes], folder: Path) -> None:
        """Writes the pieces as if joined along their axis. `folder` takes scratch data."""
        axis, shape = self.output.axis, list(self.entry_shape)
        if axis is not None:
            shape.insert(axis, self.length)
        header = {"descr": np.lib.format.dtype_to_descr(self.dtype), "fortran_order": False, "shape": tuple(shape)}
        np.lib.format.write_array_header_1_0(file, header)
        lanes = 1 if axis is None else math.prod(shape[:axis])
        if lanes == 1 or not self.width:
            self._file.seek(0)
            shutil.copyfileobj(self._file, file)
            return
        with tempfile.TemporaryFile(dir=folder) as reordered:
            self._reorder(lanes, reordered)
            reordered.seek(0)
            shutil.copyfileobj(reordered, file)

    def _reorder(self, lanes: int, file: IO[bytes]) -> None:
        """From [entries, lanes, rest] to [lanes, entries, rest]."""
        rest_bytes = self.width // lanes * self.dtype.itemsize
        start = 0
        for block in self.blocks(max(1, _REORDER_BYTES // (rest_bytes * lanes))):
            for lane, values in enumerate(block.reshape(len(block), lanes, -1).swapaxes(0, 1)):
                file.seek((lane * self.length + start) * rest_bytes)
                file.write(values.tobytes())
            start += len(block)


@contextmanager
def spooled(pieces: Iterable[Piece], outputs: Mapping[str, Output], path: Path) -> Iterator[dict[str, Spool]]:
    """Stores all the pieces beside `path`: the system's temporary folder may be held in memory."""
    checker = PieceChecker(outputs)
    spools: dict[str, Spool] = {}
    with ExitStack() as stack:
        for piece in pieces:
            for name, array in checker.arrays(piece):
                if name not in spools:
                    file = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                    spools[name] = Spool(file, outputs[name], array)
                spools[name].append(array)
        if missing := [name for name in outputs if name not in spools]:
            raise RingletError(f"the run never gave output {missing[0]!r}; check its name, and that the run finishes")
        yield {name: spools[name] for name in outputs}
