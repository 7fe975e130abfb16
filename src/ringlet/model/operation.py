"""An operation of a computational model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Declaration:
    """What is known of an input before compiling. An open dimension is its name, which may be empty."""

    dtype: np.dtype
    shape: tuple[int | str, ...] | None
    is_hint: bool = False  # whether other shapes work too: with batch axes in front, or longer along time
    usual: tuple[int, ...] | None = None  # the shape that the file suggests where sizes are open
    bounds: tuple[tuple[int, int | None], ...] | None = None  # the least and the greatest size of each axis


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    cost: float
    code: Any  # what computes it; the planner never looks inside
    part_of: Operation | None = None  # where a whole model was added as one operation, that operation


def loose_ends(operations: Iterable[Operation]) -> tuple[list[str], list[str]]:
    """The variables that nothing computes, and those that nothing reads. A model in another counts as a whole."""
    added = dict.fromkeys(operation.part_of or operation for operation in operations)
    read = dict.fromkeys(name for operation in added for name in operation.inputs)
    computed = dict.fromkeys(name for operation in added for name in operation.outputs)
    return [name for name in read if name not in computed], [name for name in computed if name not in read]
