"""What a step of an eager stream must know to be taken provisionally, on a part of its hop. See `settling`."""

from __future__ import annotations

from collections.abc import Iterable

from ringlet.kernels.expression import INT64, Tensor
from ringlet.kernels.index import Index, quantity
from ringlet.stream.settling import Settling


class Counts:
    """The settled frames of some tensors, as indices. Tensors that settle alike share a count.

    The runtime writes `unsettled`. It is all zeros in a whole step. In a provisional one it holds 1, and then for each
    count the number of the step's frames that are not settled.
    """

    def __init__(self, settling: Settling, tensors: Iterable[Tensor]) -> None:
        self.settling = settling
        counts = {tensor: settling.count(tensor) for tensor in tensors}
        self.distinct = list(dict.fromkeys(counts.values()))
        positions = {count: number for number, count in enumerate(self.distinct)}
        self.numbers = {tensor: positions[count] for tensor, count in counts.items()}
        self.unsettled = Tensor("unsettled", INT64, (len(self.distinct) + 1,))
        self._settled = [
            count.frames - quantity(self.unsettled[number + 1], count.frames, is_usually_zero=True)
            for number, count in enumerate(self.distinct)
        ]

    @property
    def is_whole(self) -> Index:
        """The condition that the step is not provisional."""
        return -quantity(self.unsettled[0], 1)

    def settled(self, tensor: Tensor) -> Index:
        """How many of the step's new frames are settled."""
        return self._settled[self.numbers[tensor]]
