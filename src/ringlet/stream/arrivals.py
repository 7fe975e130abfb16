"""Lets the caller write an input's hop straight into the ring that remembers it.

An input that is read again in later steps is copied into a ring. Here that copy is dropped, and the place of the
ring's new frames becomes the place of the input.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ringlet.kernels.expression import Expression, Load, Place, Tensor, conditions_in, rewrite
from ringlet.kernels.graph import Kernel
from ringlet.kernels.index import Index, Variable, combine, within
from ringlet.kernels.length import fixed
from ringlet.kernels.nests import Nest, When
from ringlet.kernels.procedure import Home, Procedure


@dataclass(frozen=True)
class Arrival:
    """Where in a ring each element of a hop belongs."""

    ring: Tensor
    indices: tuple[Index, ...]  # in the ring
    variables: tuple[Variable | None, ...]  # for each axis of the input; None where it has one element

    def place(self, indices: Sequence[Index]) -> tuple[Index, ...]:
        """The ring's indices for an element of the hop."""
        mapping = {variable: index for variable, index in zip(self.variables, indices) if variable}
        return tuple(index.substitute(mapping) for index in self.indices)

    def layout(self, ring_strides: Sequence[int]) -> tuple[int, list[int]]:
        """The hop's offset from the ring's history, and its strides, both in elements."""
        address = combine(zip(self.indices, ring_strides))
        strides = [address.constant_stride(variable) if variable else 1 for variable in self.variables]
        return fixed(address.constant), strides


def keeps_every_frame(kernel: Kernel, preset_frames: int) -> bool:
    """Whether a kernel has one load, whose guards only keep it inside its signal and off a state's initial frames."""
    loads = kernel.body.loads
    if kernel.time is None or len(loads) != 1 or (axis := loads[0].tensor.time_axis) is None:
        return False
    harmless = set(within(loads[0].indices[axis], 0, loads[0].tensor.shape[axis]))
    if preset_frames:
        harmless.add(kernel.time.index - preset_frames)
    return set(conditions_in(kernel.body)) <= harmless


def without_staging(procedure: Procedure, faithful: Collection[Tensor]) -> tuple[Procedure, dict[Tensor, Arrival]]:
    """The procedure less those copies, and the arrivals by input.

    The kernel of a `faithful` ring keeps every frame, so the input's other readers can read the ring instead.
    """
    arrivals = {}
    moved = {}  # the same, by the tensor that nests know the hop as
    copies = set()
    for tensor, storage in procedure.storage.items():
        if storage.home is not Home.INPUT or storage.axis is None or storage.is_result:
            continue
        window = _window_copy(procedure, tensor)
        hop = window.output if window else tensor
        readers = _readers(procedure, hop)
        if any(nest.call for nest in readers):  # a routine needs dense operands
            continue
        candidates = readers if len(readers) == 1 else [nest for nest in readers if nest.output in faithful]
        if copy := next((nest for nest in candidates if _fills_ring(procedure, nest)), None):
            arrivals[tensor] = moved[hop] = _arrival(copy.target, copy.body)
            copies |= {copy, window}
        elif window and len(window.variables) < 2:  # with more axes, the copy is the chance to change their order
            moved[hop] = _arrival(window.body, window.target)
            copies.add(window)
    nests = tuple(_redirected(nest, moved) for nest in procedure.nests if nest not in copies)
    remaining = {tensor: storage for tensor, storage in procedure.storage.items() if tensor not in arrivals}
    return replace(procedure, nests=nests, storage=remaining), arrivals


def _readers(procedure: Procedure, tensor: Tensor) -> list[Nest]:
    return [nest for nest in procedure.nests if any(load.tensor is tensor for load in nest.body.loads)]


def _window_copy(procedure: Procedure, tensor: Tensor) -> Nest | None:
    """An input's only reader, if that copies it to scratch, as a per-call model does to pad its last hop."""
    readers = _readers(procedure, tensor)
    if len(readers) != 1:
        return None
    (nest,) = readers
    keeps_indices = nest.body.loads[0].indices == nest.indices and nest.output.shape == tensor.shape
    return nest if _is_whole_copy(nest) and keeps_indices and nest.output not in procedure.storage else None


def _redirected(nest: Nest, moved: Mapping[Tensor, Arrival]) -> Nest:
    def from_ring(load: Load, _: Place) -> Expression:
        arrival = moved.get(load.tensor)
        return arrival.ring[arrival.place(load.indices)] if arrival else load

    if any(load.tensor in moved for load in nest.body.loads):
        nest = replace(nest, body=rewrite(nest.body, replace=from_ring))
    if arrival := moved.get(nest.output):
        nest = replace(nest, output=arrival.ring, indices=arrival.place(nest.indices))
    return nest


def _fills_ring(procedure: Procedure, nest: Nest) -> bool:
    """Whether a nest does nothing but put each element of a hop in one place of a ring."""
    ring = procedure.storage.get(nest.output)
    if ring is None or not ring.frames:  # a state that is updated in place has no new frames
        return False
    # The next hop would overwrite a result that the caller may still be reading.
    is_private_ring = ring.history > 0 and not ring.is_result
    return is_private_ring and _is_whole_copy(nest)


def _is_whole_copy(nest: Nest) -> bool:
    """Whether a nest's body is a load, each of whose axes has a variable of its own that covers it."""
    if not isinstance(nest.body, Load) or nest.when is not When.ALWAYS:
        return False
    long_axes = [(index, size) for index, size in zip(nest.body.indices, nest.body.tensor.shape) if size != 1]
    return Counter(long_axes) == Counter((variable.index, variable.extent) for variable in nest.variables)


def _arrival(place: Expression, hop: Expression) -> Arrival:
    """From the two sides of a whole copy."""
    assert isinstance(place, Load) and isinstance(hop, Load)
    return Arrival(place.tensor, place.indices, tuple(next(iter(index.variables), None) for index in hop.indices))
