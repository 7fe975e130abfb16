"""What a program says about its inputs, outputs and states."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ringlet.errors import MisfitError
from ringlet.runtime.tensors import Argument
from ringlet.runtime.types import Role

if TYPE_CHECKING:
    from ringlet.compiler.interface import Interface


@dataclass(frozen=True)
class Description:
    """In a stream, the size along the time axis is that of one step. A size that varies is a range.

    None stands for what is not known until the program gets its inputs.
    """

    dtype: np.dtype | None
    shape: tuple[int | range | None, ...] | None
    time_axis: int | None = None

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(_size_text, self.shape))
        along = "" if self.time_axis is None else f", time on axis {self.time_axis}"
        return f"{'?' if self.dtype is None else self.dtype}[{sizes}]{along}"


@dataclass(frozen=True)
class Descriptions:
    """Those of one function, by name."""

    inputs: dict[str, Description]
    outputs: dict[str, Description]
    states: dict[str, Description]

    @property
    def hop(self) -> int | None:
        for description in self.inputs.values():
            if description.shape is not None and description.time_axis is not None:
                frames = description.shape[description.time_axis]
                assert isinstance(frames, int)
                return frames
        return None

    def lines(self) -> list[str]:
        sides = {"input": self.inputs, "state": self.states, "output": self.outputs}
        lines = [f"{role} {name!r}: {described}" for role, side in sides.items() for name, described in side.items()]
        return lines if self.hop is None else [f"hop: {self.hop}", *lines]


def _size_text(size: int | range | None) -> str:
    if isinstance(size, range):
        return f"{size[0]}..{size[-1]}"
    return "?" if size is None else str(size)


def of_arguments(arguments: Sequence[Argument]) -> Descriptions:
    """For code that exists."""

    def with_role(*roles: Role) -> dict[str, Description]:
        return {
            argument.name: Description(argument.dtype, argument.allowed_shape, argument.time_axis)
            for argument in arguments
            if argument.role in roles
        }

    return Descriptions(with_role(Role.INPUT, Role.CONTROL), with_role(Role.OUTPUT), with_role(Role.STATE))


def of_interface(interface: Interface, is_network: bool) -> Descriptions:
    """For a call whose code waits for its inputs. Only a network's file says what its outputs will be."""
    inputs = {
        name: Description(interface.source.declaration(name).dtype, _open_shape(interface.ranged_shape(name)))
        for name in interface.inputs
    }
    unknown = Description(None, None)
    outputs = {name: (is_network and _declared_output(interface, name)) or unknown for name in interface.outputs}
    return Descriptions(inputs, outputs, {})


def _declared_output(interface: Interface, name: str) -> Description | None:
    try:
        declaration = interface.source.declaration(name)
    except MisfitError:  # it is no numeric tensor in the file
        return None
    if declaration.shape is None:
        return None
    follows_file = not interface.options.shapes
    return Description(declaration.dtype, _open_shape(size if follows_file else "" for size in declaration.shape))


def _open_shape(sizes: Iterable[int | range | str] | None) -> tuple[int | range | None, ...] | None:
    return None if sizes is None else tuple(None if isinstance(size, str) else size for size in sizes)
