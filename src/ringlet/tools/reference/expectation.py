"""What every kind of reference is given, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ringlet.errors import RingletError

Arrays = dict[str, np.ndarray]


class ReferenceFailedError(RingletError):
    """The reference cannot load the model, or cannot run it on these inputs."""


@dataclass(frozen=True)
class Trial:
    arrays: Arrays  # whole signals, the first values of controls, and any initial states
    changes: Mapping[int, Arrays] = field(default_factory=dict)  # new values of controls, by the step they act from


@dataclass(frozen=True)
class Expectation:
    """`in_float64(None)` evaluates the same in float64, and `in_float64(seed)` does so with its roundings disturbed."""

    values: Arrays
    in_float64: Callable[[int | None], Arrays] | None = None

    def mapped(self, change: Callable[[Arrays], Arrays]) -> Expectation:
        evaluate = self.in_float64
        return Expectation(change(self.values), evaluate and (lambda seed: change(evaluate(seed))))


class Reference(Protocol):
    name: str

    def expect(self, trial: Trial) -> Expectation: ...
