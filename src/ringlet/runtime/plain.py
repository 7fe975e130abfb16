"""Calls of a function that is not streamed."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime import binding
from ringlet.runtime.binary import Binary, Context, Signature
from ringlet.runtime.tensors import Argument, as_inputs, new_output, require_names
from ringlet.runtime.types import Role


class _Caller(NamedTuple):
    context: Context
    port: object


class PlainFunction:
    """May be called from several threads at once."""

    def __init__(self, binary: Binary, signature: Signature) -> None:
        self.binary, self.signature = binary, signature
        self.inputs = signature.by_name(Role.INPUT)
        self.idle: list[_Caller] = []
        self._call = binding.load().call

    def reserve_memory(self) -> None:
        """Refuses now if the first call would find too little."""
        self.idle.append(self._new_caller())

    def converted(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """In the order of the signature."""
        return _converted(self.inputs, inputs)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        try:
            caller = self.idle.pop()
        except IndexError:
            caller = self._new_caller()
        try:
            return self._call(caller.port, inputs)
        finally:
            self.idle.append(caller)

    def _new_caller(self) -> _Caller:
        """An output whose sizes vary is written into room for its capacity, which is kept from call to call."""
        context = Context(self.binary, self.signature)
        rooms = {
            position: new_output(output, output.shape)
            for position, output in self.signature.with_role(Role.OUTPUT).values()
            if output.least_sizes
        }
        convert = functools.partial(_converted, self.inputs)
        port = binding.open_port(context.handle, self.signature.arguments, convert, (context, rooms))
        for position, room in rooms.items():
            binding.load().stage(port, position, room.ctypes.data)
        return _Caller(context, port)


def _converted(known: Mapping[str, Argument], inputs: Any, _: int = binding.ALONE) -> dict[str, np.ndarray]:
    arrays = as_inputs(inputs, known)
    require_names(arrays, list(known))
    return {name: _dense(arrays[name], argument) for name, argument in known.items()}


def _dense(array: np.ndarray, argument: Argument) -> np.ndarray:
    """The runtime checks shapes. One that is too large is refused here only to save copying it."""
    if not array.flags.c_contiguous and array.size > math.prod(argument.shape):
        raise RingletError(
            f"{argument.name!r} has the shape {list(array.shape)}, and the program takes at most {list(argument.shape)}"
        )
    return np.require(array, requirements=("C", "A"))
