"""A vendor's OAAX runtime and a model compiled for it, as the code of an operation."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ringlet.errors import RingletError, blaming
from ringlet.model.code import PythonCode, numbers
from ringlet.native import systems
from ringlet.oaax import generations, manifest
from ringlet.oaax.drivers import Setup, Tensors
from ringlet.oaax.isolation import Child
from ringlet.runtime.types import TYPE_NUMBERS


class VendorCode(PythonCode):
    """Its library is loaded by the first call, and again by the first after a crash, a hang or `close`."""

    def __init__(
        self, setup: Setup, inputs: Sequence[str], outputs: Sequence[str], timeout: float, load_timeout: float
    ) -> None:
        self.name = Path(setup.model).stem
        self._setup, self._timeout, self._load_timeout = setup, timeout, load_timeout
        self._input_ports, self._output_ports = manifest.ports_of(Path(setup.model))
        self._inputs, self._outputs = list(inputs or self._input_ports), list(outputs or self._output_ports)
        for names, ports in ((self._inputs, self._input_ports), (self._outputs, self._output_ports)):
            if ports and (unknown := [name for name in names if name not in ports]):
                raise RingletError(f"{setup.model} has no {unknown[0]!r}; its manifest lists {list(ports)}")
        self._child: Child | None = None
        self._lock = threading.Lock()
        self.remake = functools.partial(VendorCode, setup, self._inputs, self._outputs, timeout, load_timeout)

    @property
    def generation(self) -> str:
        """The one that the library is driven through. Asking loads it."""
        with self._lock, blaming(self._setup.library):
            return self._living_child().generation

    def close(self) -> None:
        """Shuts the library down, which frees its device and ends any state that the model had."""
        with self._lock:
            if self._child:
                self._child.close()

    def check_counts(self, inputs: int, outputs: int) -> None:
        for side, count, names in (("inputs", inputs, self._inputs), ("outputs", outputs, self._outputs)):
            if names and count != len(names):
                raise RingletError(f"its model has the {side} {names}, and it names {count}; name one for each")

    def call(self, arguments: Sequence[np.ndarray], outputs: Sequence[str]) -> list[np.ndarray]:
        names: Sequence[str | None] = self._inputs or [None] * len(arguments)
        request = [(name, self._native(name, value)) for name, value in zip(names, arguments, strict=True)]
        if self._input_ports:  # the older generations may bind by position
            request.sort(key=lambda tensor: list(self._input_ports).index(tensor[0] or ""))
        with self._lock, blaming(self._setup.library):
            return self._results(self._living_child().run(request, self._timeout), len(outputs))

    def _living_child(self) -> Child:
        if self._child is None or not self._child.is_alive:
            self._child = Child(self._setup, self._load_timeout)
        return self._child

    def _native(self, name: str | None, value: np.ndarray) -> np.ndarray:
        array = numbers(name or "an input", value)
        if name in self._input_ports:
            return self._input_ports[name].to_native(array)
        if array.dtype not in TYPE_NUMBERS:
            raise RingletError(f"an input has the element type {array.dtype}; give it the type that the model has")
        return array

    def _results(self, reply: Tensors, count: int) -> list[np.ndarray]:
        named, wanted = dict(reply), self._outputs
        if not wanted or None in named:
            order = list(self._output_ports) or wanted
            if len(reply) != (len(order) or count):
                raise RingletError(f"its reply has the tensors {[name for name, _ in reply]}; choose with `outputs`")
            if not wanted:
                return [array for _, array in reply]
            named = {name: array for name, (_, array) in zip(order, reply)}
        if missing := [name for name in wanted if name not in named]:
            raise RingletError(f"its reply has no {missing[0]!r}; choose `outputs` from {list(named)}")
        ports = self._output_ports
        return [ports[name].to_onnx(named[name]) if ports else named[name] for name in wanted]


def operation(
    library: str | os.PathLike[str],
    model: str | os.PathLike[str],
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    *,
    generation: str | None = None,
    options: Mapping[str, int | str] | None = None,
    timeout: float = 10,
    load_timeout: float = 120,
) -> VendorCode:
    """Code for `Model.add` that runs a compiled model on an OAAX runtime library. See docs/oaax.md."""
    systems.require_linux("running another vendor's OAAX runtime")
    for path in (library, model):
        if not isinstance(path, str | os.PathLike) or not os.path.exists(path):
            raise RingletError(f"there is no file {path}; give the paths of a runtime library and of its model")
    generations.chosen(generation)
    if not all(isinstance(each, int | float) and 0 < each < math.inf for each in (timeout, load_timeout)):
        raise RingletError("`timeout` and `load_timeout` must be positive numbers of seconds")
    options = {} if options is None else options
    if not isinstance(options, Mapping) or not all(
        isinstance(key, str) and isinstance(value, int | str) for key, value in options.items()
    ):
        raise RingletError("`options` must be a dict of text or integers, by name")
    inputs, outputs = ([names] if isinstance(names, str) else names for names in (inputs, outputs))
    setup = Setup(os.path.abspath(library), os.path.abspath(model), generation, dict(options))
    return VendorCode(setup, inputs, outputs, timeout, load_timeout)
