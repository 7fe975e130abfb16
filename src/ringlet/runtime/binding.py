"""The built-in functions of c/python, which do all the work of a `step`, a `push` or a `run` natively."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ringlet.errors import RingletError
from ringlet.runtime import library
from ringlet.runtime.tensors import Argument

ALONE = -1  # in place of a stream's position in a group
_Find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
_Bind = ctypes.PYFUNCTYPE(ctypes.py_object, _Find, ctypes.py_object)


class Binding(NamedTuple):
    """binding.c gives the arguments of each."""

    open_port: Callable[..., object]
    stage: Callable[..., int]
    step: Callable[..., None]
    advance: Callable[..., Any]
    advance_group: Callable[..., Any]
    call: Callable[..., Any]


def about_member(error: BaseException, position: int) -> BaseException:
    """The error, with the position of the group's stream that it concerns."""
    if position == ALONE or not isinstance(error, RingletError):
        return error
    return RingletError(f"stream {position}: {error}")


def _refuse(status: int, message: bytes, position: int) -> NoReturn:
    raise about_member(library.error_of(status, message), position)


def address_of(pointer: Any) -> int:
    return int(library.load()[0].cast("uintptr_t", pointer))


def open_port(handle: Any, arguments: Sequence[Argument], convert: Callable[[Any, int], Any], owned: object) -> object:
    """A port to a context. `convert` gets inputs that it cannot take as they are, and `owned` lasts as long as it."""
    names = tuple(argument.name for argument in arguments)
    dtypes = tuple(argument.dtype for argument in arguments)
    return load().open_port((address_of(handle), names, dtypes, convert, owned))


def _find(name: bytes) -> int | None:
    return ctypes.cast(getattr(ctypes.pythonapi, name.decode()), ctypes.c_void_p).value


@functools.cache
def load() -> Binding:
    # cffi would release the GIL for this call, which makes Python objects.
    bind = _Bind(address_of(library.load()[1].ringlet_tool_bind))
    return Binding(*bind(_Find(_find), (None, dict, np.ndarray, np.empty, "dtype", _refuse)))
