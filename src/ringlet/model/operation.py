"""An operation of a computational model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    cost: float
    code: Any  # what computes it; the planner never looks inside
