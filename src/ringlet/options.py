"""The options of `ringlet.compile`, checked for their form. Whether they fit the model is the compiler's business."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from ringlet import cache
from ringlet.errors import RingletError
from ringlet.limits import MAXIMUM_ELEMENTS, MAXIMUM_PERIOD
from ringlet.native import targets

Item = TypeVar("Item")
Form = tuple[Callable[[Any], Any], str]  # converts an option or raises, and says what it must be
MODES = ("per-call", "sequence")
POLICIES = ("earliest-finish", "first-come")  # in the order of ringlet_policy
WEIGHTS = ("float32", "float16", "int8")
CPU = "cpu"
_MOST_THREADS, _MOST_DEVICES = 1024, 8
_LARGEST_SEED = 2**64 - 1
_LARGEST_CPU_GROUP, _LARGEST_GROUP = 1024, 65536


@dataclass(frozen=True)
class Execution:
    """Who shares the work."""

    threads: int = 1
    devices: tuple[str, ...] = (CPU,)
    policy: str = POLICIES[0]
    group: int = 1  # the most streams that step together

    @property
    def accelerators(self) -> tuple[str, ...]:
        return tuple(name for name in self.devices if name != CPU)


@dataclass(frozen=True)
class Options:
    inputs: tuple[str, ...] | None
    outputs: tuple[str, ...] | None
    shapes: dict[str, tuple[int | range | None, ...]]  # None leaves a size open; a range has two sizes or more
    constants: dict[str, Any]
    time: dict[str, int] | None
    hop: int | dict[str, int] | None
    window: int | dict[str, int] | None
    states: dict[str, str] | None
    mode: str | None
    eager: bool
    weights: str
    target: str
    execution: Execution
    max_length: int | None = None  # frames of the first streamed input between a reset and a flush
    capacity: int | None = None  # the most that a size computed from data may be
    seed: int = 0  # of the model's random numbers

    @property
    def asks_for_stream(self) -> bool:
        given = self.time, self.hop, self.window, self.states or None, self.mode, self.max_length
        return self.eager or self.execution.group > 1 or any(each is not None for each in given)

    @property
    def digest(self) -> str:
        """Of what the program computes, and not of where it runs. A new option changes it only where it is used."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        unused = {"shapes": {}, "eager": False, "weights": WEIGHTS[0], "seed": 0}
        used = [
            (name, value)
            for name, value in sorted(given.items())
            if name not in ("constants", "target", "execution") and value != unused.get(name)
        ]
        return cache.key(repr(used), arrays_digest(self.constants))


def arrays_digest(values: Mapping[str, Any]) -> str:
    arrays = {name: np.asarray(value) for name, value in sorted(values.items())}
    return cache.key(
        *(part for name, each in arrays.items() for part in (name, f"{each.dtype}{each.shape}", each.tobytes()))
    )


def _name(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)


def _names(values: Iterable[Any]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(dict.fromkeys(map(_name, values)))


def _count(value: Any, most: int = MAXIMUM_PERIOD) -> int:
    if isinstance(value, bool) or not 0 < operator.index(value) <= most:
        raise ValueError
    return operator.index(value)


def _seed(value: Any) -> int:
    if isinstance(value, bool) or not 0 <= operator.index(value) <= _LARGEST_SEED:
        raise ValueError
    return operator.index(value)


def _size(size: Any) -> int | range | None:
    if isinstance(size, range):
        if size.step != 1 or not 0 <= size.start < size.stop <= MAXIMUM_ELEMENTS + 1:
            raise ValueError
        return size if len(size) > 1 else size.start
    if size in (None, -1):
        return None
    if operator.index(size) < 0:
        raise ValueError
    return operator.index(size)


def _shape(sizes: Iterable[Any]) -> tuple[int | range | None, ...]:
    return tuple(map(_size, sizes))


def _numbers(value: Any) -> Any:
    if np.asarray(value).dtype.kind not in "biuf":
        raise TypeError
    return np.array(value) if hasattr(value, "__array__") else value


def _each(convert: Callable[[Any], Item]) -> Callable[[Any], dict[str, Item]]:
    return lambda values: {_name(name): convert(value) for name, value in values.items()}


def _counts(value: Any) -> int | dict[str, int]:
    return _each(_count)(value) if isinstance(value, Mapping) else _count(value)


def _up_to(most: int) -> Form:
    return lambda value: _count(value, most), f"a number from 1 to {most}"


def _devices(value: Any) -> tuple[str, ...]:
    if not 0 < len({CPU, *_names(value)}) <= _MOST_DEVICES or not value:
        raise ValueError
    return _names(value)


def _one_of(choices: tuple[str, ...]) -> Form:
    return lambda value: choices[choices.index(value)], " or ".join(map(repr, choices))


_FRAMES = f"a number of frames from 1 to {MAXIMUM_PERIOD}, or a dict of those by input"
_FORMS: dict[str, Form] = {
    "inputs": (_names, "a list of names"),
    "outputs": (_names, "a list of names"),
    "shapes": (_each(_shape), "a dict of shapes by input, such as {'x': [1, 3, 48, 192]} or {'x': [1, range(1, 513)]}"),
    "constants": (_each(_numbers), "a dict of numbers or arrays by input, such as {'sr': 16000}"),
    "time": (_each(operator.index), "a dict of time axes by input, such as {'audio': 1}"),
    "hop": (_counts, _FRAMES),
    "window": (_counts, _FRAMES),
    "states": (_each(_name), "a dict from each state's input to the output fed back into it, such as {'h': 'hn'}"),
    "mode": _one_of(MODES),
    "max_length": _up_to(MAXIMUM_ELEMENTS),
    "capacity": _up_to(MAXIMUM_ELEMENTS),
    "eager": (_flag, "True or False"),
    "seed": (_seed, f"a number from 0 to {_LARGEST_SEED}"),
    "weights": _one_of(WEIGHTS),
    "threads": _up_to(_MOST_THREADS),
    "group": _up_to(_LARGEST_GROUP),
    "devices": (_devices, "a list of the names of devices, such as ['cpu', 'opencl']"),
    "policy": _one_of(POLICIES),
}


def checked_options(target: str = "native", **given: Any) -> Options:
    values = {}
    for name, (convert, form) in _FORMS.items():
        try:
            values[name] = None if given.get(name) is None else convert(given[name])
        except (TypeError, ValueError, AttributeError):
            raise RingletError(f"`{name}` must be {form}, not {given[name]!r:.200}") from None
    for name in ("outputs", "time"):
        if values[name] is not None and not values[name]:
            raise RingletError(f"`{name}` is empty; name at least one, or leave it out")
    targets.named(target)
    shared = {each.name: value for each in fields(Execution) if (value := values.pop(each.name)) is not None}
    execution = Execution(**shared)
    if execution.group > _LARGEST_CPU_GROUP and not execution.accelerators:
        raise RingletError(f"`group` must be a number from 1 to {_LARGEST_CPU_GROUP} on the CPU, not {execution.group}")
    if values["eager"] and execution.accelerators:
        raise RingletError(
            "an `eager` stream runs on the CPU alone; pass eager=False (--no-eager), or leave out `devices`"
        )
    values |= {"execution": execution, "eager": bool(values["eager"]), "weights": values["weights"] or WEIGHTS[0]}
    values["seed"] = values["seed"] or 0
    return Options(**values | {name: values[name] or {} for name in ("shapes", "constants")}, target=target)  # type: ignore[arg-type]
