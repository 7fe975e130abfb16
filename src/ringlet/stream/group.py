"""Widens a step to several streams, so that each weight serves them all while it is in a register.

Every tensor gets a first axis that runs over the streams. What lasts stays in each stream's own memory, so nothing is
copied in or out, and a stream can step alone and in any group by turns.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from ringlet.kernels.expression import Expression, Load, Place, Tensor, rewrite
from ringlet.kernels.index import Index, Variable
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Procedure


def grouped(single: Procedure, size: int) -> Procedure:
    """The steady step for `size` streams. Its storage is listed in the same order as that of the single step."""
    member = Variable(size)

    @functools.cache
    def wide(tensor: Tensor) -> Tensor:
        return Tensor(tensor.name, tensor.dtype, (size, *tensor.shape))

    def read(load: Load, _: Place) -> Expression:
        is_constant = load.tensor.value is not None
        return load if is_constant else wide(load.tensor)[(member.index, *load.indices)]

    def written(nest: Nest) -> tuple[Index, ...]:
        target = rewrite(nest.target, replace=read) if nest.is_scatter else None
        return target.indices if isinstance(target, Load) else (member.index, *nest.indices)

    nests = tuple(
        replace(
            nest,
            output=wide(nest.output),
            indices=written(nest),
            variables=(member, *nest.variables),
            body=rewrite(nest.body, replace=read),
        )
        for nest in single.nests
        if nest.when is not When.EDGE
    )
    storage = {
        wide(tensor): place if place.axis is None else replace(place, axis=place.axis + 1)
        for tensor, place in single.storage.items()
    }
    return replace(single, nests=nests, storage=storage, member=member, counts={}, wrap_guards=())
