"""What a pass may know besides the graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ringlet.kernels.expression import Tensor
from ringlet.kernels.graph import Graph, Kernel
from ringlet.native.targets import Target


@dataclass(frozen=True)
class PassContext:
    target: Target
    hop: int | None = None  # of a stream; None for a plain function
    members: int = 1  # the most streams that step together
    weight_type: str = "float32"
    widens_halves: bool = False  # whether every processor that the code is for reads float16 in one instruction
    model_constants: frozenset[Tensor] = frozenset()  # without the tables that passes add, which must stay exact
    offloaded: frozenset[str] = frozenset()  # the origins of the kernels that an accelerator takes
    device_passes: tuple[Callable[[Graph, PassContext], Graph], ...] = ()

    def is_on_cpu(self, kernel: Kernel) -> bool:
        return kernel.origin not in self.offloaded
