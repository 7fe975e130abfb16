"""How well the neighbouring work-items of a warp share their trips to memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ringlet.kernels.expression import Expression, Load, Tensor
from ringlet.kernels.index import Index, Variable, as_index, combine, flatten, point_count
from ringlet.kernels.length import fixed
from ringlet.schedule.memory import Placement

WARP = 32
SECTOR_BYTES = 32  # the least that a card fetches

Placements = Mapping[Tensor, Placement]


def address(load: Load, placements: Placements) -> Index:
    """In elements from the start of the tensor."""
    if load.tensor.value is not None:
        return flatten(load.indices, load.tensor.shape)
    return combine(zip(load.indices, placements[load.tensor].strides))


def by_stride(variables: Sequence[Variable], load: Load, placements: Placements) -> list[Variable]:
    """In the order in which an access walks through memory. Those that it does not depend on come first."""
    position = address(load, placements)
    return sorted(variables, key=lambda variable: (variable in load.variables, -abs(position.rate(variable))))


def unflattened(variables: Sequence[Variable], numbers: np.ndarray) -> dict[Variable, np.ndarray]:
    """The values of the variables at some row-major positions."""
    return {
        variable: numbers // point_count(variables[depth + 1 :]) % fixed(variable.extent)
        for depth, variable in enumerate(variables)
    }


def sectors(expression: Expression, warp: Mapping[Variable, np.ndarray], placements: Placements) -> int:
    """The sectors that a warp touches, whose items have these values of some variables and 0 for the others."""
    total = 0
    for load in expression.loads:
        position = address(load, placements).substitute({}, lambda _: as_index(0))
        elements = position.values({variable: warp.get(variable, 0) for variable in position.variables})
        total += len(np.unique(elements * load.dtype.itemsize // SECTOR_BYTES))
    return total
