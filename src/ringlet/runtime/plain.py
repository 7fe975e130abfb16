"""Calls of a function that is not streamed."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ringlet.runtime import binding
from ringlet.runtime.binary import Binary, Context, Signature
from ringlet.runtime.tensors import Argument, as_array, check_names, check_rank, new_output, require_names
from ringlet.runtime.types import Role


class _Caller(NamedTuple):
    context: Context
    port: object


class PlainFunction:
    """May be called from several threads at once."""

    def __init__(self, binary: Binary, signature: Signature) -> None:
        self.binary, self.signature = binary, signature
        self.inputs = signature.with_role(Role.INPUT)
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


def _converted(known: Mapping[str, tuple[int, Argument]], inputs: Any, _: int = binding.ALONE) -> dict[str, np.ndarray]:
    """As the binding takes them: dense arrays whose dtypes are the very objects that the signature has."""
    check_names(inputs, list(known), "input")
    require_names(inputs, list(known))
    arrays = {}
    for name, (_, argument) in known.items():
        array = np.require(as_array(name, inputs[name], argument.dtype), requirements=("C", "A"))
        check_rank(array)
        arrays[name] = array.view(argument.dtype)
    return arrays
