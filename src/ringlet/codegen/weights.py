"""Collects the constants that generated code reads."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ringlet import snapshots
from ringlet.schedule.memory import aligned


class Weights:
    """The constants of a program, in the order of first use. Equal ones are stored once."""

    def __init__(self) -> None:
        self.parts: list[bytes | memoryview] = []
        self.size = 0
        self.sizes: list[int] = []  # of each constant, without its padding
        self._offsets: dict[bytes, int] = {}  # by the digests of their contents
        self._made: dict[Hashable, int] = {}

    @classmethod
    def stored(cls, data: memoryview, sizes: Sequence[int]) -> Weights:
        """Those of a finished program, each at the offset that it has there."""
        weights = cls()
        for size in sizes:
            weights.add(np.frombuffer(data, np.uint8, size, weights.size))
        return weights

    def add(self, array: np.ndarray) -> int:
        """Stores an array, and gives its offset in bytes."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(data).digest()
        if digest not in self._offsets:
            self._offsets[digest] = self.size
            self.parts += [data, bytes(aligned(len(data)) - len(data))]
            self.sizes.append(len(data))
            self.size += aligned(len(data))
        return self._offsets[digest]

    def add_once(self, key: Hashable, make: Callable[[], np.ndarray]) -> int:
        """The same, for an array that is made only if none was under this key."""
        if key not in self._made:
            self._made[key] = self.add(make())
            snapshots.release_pages()  # what it was made from is not needed again
        return self._made[key]
