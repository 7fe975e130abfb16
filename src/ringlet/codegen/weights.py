"""Collects the constants that generated code reads."""

from __future__ import annotations

import hashlib

import numpy as np

from ringlet.schedule.memory import aligned


class Weights:
    """The constants of a program, in the order of first use. Equal ones are stored once."""

    def __init__(self) -> None:
        self.parts: list[bytes | memoryview] = []
        self.size = 0
        self._offsets: dict[bytes, int] = {}

    def add(self, array: np.ndarray) -> int:
        """Stores an array, and gives its offset in bytes."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(data).digest()
        if digest not in self._offsets:
            self._offsets[digest] = self.size
            self.parts += [data, bytes(aligned(len(data)) - len(data))]
            self.size += aligned(len(data))
        return self._offsets[digest]
