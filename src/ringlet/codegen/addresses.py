"""Where a tensor lies in the present call, as C."""

from __future__ import annotations

from ringlet.kernels.expression import Tensor
from ringlet.kernels.procedure import Procedure
from ringlet.schedule.memory import Placement


def offset_text(tensor: Tensor, placement: Placement, procedure: Procedure) -> str:
    """The offset in bytes from the start of the memory. A ring moves on from call to call."""
    storage = procedure.storage.get(tensor)
    if storage is None or storage.cycle == 1:
        return str(placement.offset)
    advance = storage.frames * placement.strides[storage.ring_axis] * tensor.dtype.itemsize
    return f"{placement.offset} + (intptr_t)((u64)call->phase % {storage.cycle}) * {advance}"
