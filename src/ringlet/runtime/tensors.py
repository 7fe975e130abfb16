"""Passes arrays to and from the runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ringlet.errors import NoMemoryError, RingletError
from ringlet.limits import MAXIMUM_RANK
from ringlet.runtime.types import DTYPES, TYPE_NUMBERS, Role


@dataclass(frozen=True)
class Argument:
    """In a stream, the size along the time axis is that of one step."""

    name: str
    role: Role
    dtype: np.dtype
    shape: tuple[int, ...]
    time_axis: int | None
    varying_axis: int | None = None  # as in ringlet.h
    # By axis, where the size varies. The shape then gives the most that it can be.
    least_sizes: Mapping[int, int] = field(default_factory=dict, hash=False)

    @property
    def streamed_axis(self) -> int:
        """The time axis of an argument that is known to have one."""
        assert self.time_axis is not None
        return self.time_axis

    @property
    def allowed_shape(self) -> tuple[int | range, ...]:
        """The shape, with a range for each size that varies."""
        return tuple(
            range(self.least_sizes[axis], size + 1) if axis in self.least_sizes else size
            for axis, size in enumerate(self.shape)
        )

    def with_frames(self, frames: int) -> tuple[int, ...]:
        """The shape for so many frames along the time axis."""
        return tuple(frames if axis == self.time_axis else size for axis, size in enumerate(self.shape))


def as_array(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    """Converts to the model's type where that loses nothing but precision."""
    if type(value) is np.ndarray and 0 in value.strides:  # a broadcast array may be far larger than its memory
        distinct = value[tuple(slice(None if stride else 1) for stride in value.strides)]
        if distinct.size < value.size:
            return np.broadcast_to(as_array(name, distinct, dtype), value.shape)
    if isinstance(value, np.ndarray) and value.dtype.kind == "b":
        value = np.asarray(value.view(np.uint8) != 0)  # NumPy takes any byte but 0 for true, and Pillow gives it 255
    if type(value) is np.ndarray and value.dtype == dtype:
        return value
    is_typed = not isinstance(value, list | tuple | range)
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    except (ValueError, TypeError, RuntimeError) as failure:
        raise RingletError(f"{name!r} is not an array of numbers ({failure}); convert it to {dtype}") from None
    if array.dtype.kind not in "biuf":
        raise RingletError(f"{name!r} must hold {dtype} numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind == "f" and is_typed and array.dtype.kind != "f" and array.ndim:
        # Whole numbers are most likely samples or pixels that have not been scaled.
        raise RingletError(f"{name!r} must be {dtype}, not {array.dtype}; scale and convert it as the model expects")
    fits = (
        np.array_equal(np.isinf(converted), np.isinf(array)) if dtype.kind == "f" else np.array_equal(converted, array)
    )
    if not fits:
        raise RingletError(f"{name!r} must be {dtype}, and its {array.dtype} values do not fit that; convert it first")
    return converted


def as_inputs(given: Any, known: Mapping[str, Argument]) -> dict[str, np.ndarray]:
    """As the binding takes them: arrays whose dtypes are the very objects that the signature has."""
    check_names(given, list(known), "input")
    arrays = {}
    for name, value in given.items():
        dtype = known[name].dtype
        arrays[name] = as_array(name, value, dtype).view(dtype)
        _check_rank(arrays[name])
    return arrays


def new_output(argument: Argument, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.empty(shape, argument.dtype)
    except MemoryError:
        raise NoMemoryError(
            f"there is not enough memory for {argument.name!r}, of shape {list(shape)}; pass less at a time"
        ) from None


def check_names(given: Any, known: Sequence[str], what: str) -> None:
    if not isinstance(given, Mapping):
        raise RingletError(f"pass the {what}s as a dict of arrays by name: {', '.join(map(repr, known))}")
    for name in given:
        if name not in known:
            raise RingletError(f"there is no {what} {name!r}; the {what}s are {', '.join(map(repr, known)) or 'none'}")


def require_names(given: Mapping[str, Any], needed: Sequence[str]) -> None:
    if missing := [name for name in needed if name not in given]:
        raise RingletError(f"these inputs are missing: {', '.join(map(repr, missing))}; pass an array for each")


def _check_rank(array: np.ndarray) -> None:
    if array.ndim > MAXIMUM_RANK:
        raise RingletError(f"an array has {array.ndim} axes; the limit is {MAXIMUM_RANK}")


def describe(ffi: Any, tensor: Any, array: np.ndarray) -> None:
    """The array must outlive the call that the tensor is passed to."""
    _check_rank(array)
    tensor.data = ffi.from_buffer(array) if array.flags.c_contiguous else ffi.cast("void *", array.ctypes.data)
    tensor.type, tensor.rank, tensor.shape, tensor.strides = (
        TYPE_NUMBERS[array.dtype],
        array.ndim,
        array.shape,
        array.strides,
    )


class _Borrowed:
    """Shows the runtime's memory to NumPy, and keeps its owner alive for as long as a view exists."""

    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self.owner = interface, owner


def view(ffi: Any, tensor: Any, owner: Any, is_writable: bool) -> np.ndarray:
    interface = {
        "version": 3,
        "data": (int(ffi.cast("uintptr_t", tensor.data)), not is_writable),
        "typestr": DTYPES[tensor.type].str,
        "shape": tuple(tensor.shape[0 : tensor.rank]),
        "strides": tuple(tensor.strides[0 : tensor.rank]),
    }
    return np.asarray(_Borrowed(interface, owner))
