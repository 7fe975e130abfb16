"""An operation of a computational model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Declaration:
    """What is known of an input before compiling. An open dimension is its name, which may be empty."""

    dtype: np.dtype
    shape: tuple[int | str, ...] | None
    is_hint: bool = False  # whether other shapes work too: with batch axes in front, or longer along time


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    cost: float
    code: Any  # what computes it; the planner never looks inside
