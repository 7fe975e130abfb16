"""The code that `run` compiles as calls bring shapes and values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ringlet.api.job import Job
from ringlet.api.ranges import Axis, SeenShapes, Shapes, covers, ranks_of
from ringlet.errors import BadSizeError, DecisiveInputsError, NoMemoryError, RefusalError, warn
from ringlet.options import arrays_digest
from ringlet.runtime.binary import Binary
from ringlet.runtime.plain import PlainFunction

Arrays = dict[str, np.ndarray]
Call = Callable[[Mapping[str, Any]], Arrays]

_MOST_SHORTCUTS = 4096


def _key(shapes: Shapes) -> tuple[Any, ...]:
    return tuple(sorted(shapes.items()))


def _allowed_shapes(function: PlainFunction) -> Shapes:
    return {name: argument.allowed_shape for name, argument in function.inputs.items()}


class Specialisations:
    """The first shapes get code of their own. Once an axis has had another size, one program serves a range of them.

    What a range cannot serve is compiled for its exact shapes, and for the values of the inputs that decide a shape.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        # By the names and shapes of a call's inputs, in their order, where those have been checked before.
        self._shortcuts: dict[tuple[Any, ...], Call] = {}
        self._exact: dict[tuple[Any, ...], PlainFunction] = {}
        self._declared: PlainFunction | None = None
        self._decisive: set[str] = set()
        # These two go by the ranks of the inputs.
        self._seen: dict[Hashable, SeenShapes] = {}
        self._ranged: dict[Hashable, PlainFunction] = {}
        self._refused: set[frozenset[Axis]] = set()  # the axes that cannot vary together

    def declare(self, binary: Binary) -> None:
        """Code for the shapes that the file and the options give."""
        self._declared = PlainFunction(binary, binary.signatures[0])
        self._exact[_key(_allowed_shapes(self._declared))] = self._declared

    def known_call(self, inputs: Mapping[str, Any]) -> Call | None:
        """The code for inputs that need no look at the model, which may then never have to be read."""
        try:
            key = tuple((name, value.shape) for name, value in inputs.items())
            call = self._shortcuts.get(key)
        except (AttributeError, TypeError):
            return None
        if call is None and self._declared and covers(_allowed_shapes(self._declared), dict(key)):
            call = self._remember(key, self._declared)
        return call

    def _remember(self, key: tuple[Any, ...], call: Call) -> Call:
        if len(self._shortcuts) >= _MOST_SHORTCUTS:
            self._shortcuts.clear()
        self._shortcuts[key] = call
        return call

    def run(self, arrays: Arrays) -> Arrays:
        """The arrays have the model's types, and shapes that it allows."""
        function = self.function_for(arrays)
        call: Call = self._with_fallback(function) if function in list(self._ranged.values()) else function
        if self._decisive:
            return call({name: arrays[name] for name in function.inputs})
        return self._remember(tuple((name, array.shape) for name, array in arrays.items()), call)(arrays)

    def function_for(self, arrays: Arrays) -> PlainFunction:
        shapes = self._shapes_of(arrays)
        if self._decisive or _key(shapes) in self._exact:
            return self._exact_function(arrays)
        return self._ranged_function(shapes) or self._exact_function(arrays)

    def _shapes_of(self, arrays: Arrays) -> Shapes:
        """With the ranges that the options give."""
        return {name: self._job.interface.with_given_ranges(name, array.shape) for name, array in arrays.items()}

    def _exact_function(self, arrays: Arrays) -> PlainFunction:
        shapes = self._shapes_of(arrays)
        while True:
            values = {name: arrays[name] for name in self._decisive}
            key = (*_key(shapes), *([arrays_digest(values)] if values else []))
            try:
                if key not in self._exact:
                    binary = self._job.plain_binary(shapes, values)
                    self._exact[key] = PlainFunction(binary, binary.signatures[0])
                    self._shapes_seen_with(shapes)
                return self._exact[key]
            except DecisiveInputsError as refusal:
                if not refusal.names:
                    raise
                self._decisive.update(refusal.names)

    def _shapes_seen_with(self, shapes: Shapes) -> SeenShapes:
        seen = self._seen.setdefault(ranks_of(shapes), SeenShapes(self._job.interface, shapes))
        seen.note(shapes)
        return seen

    def _ranged_function(self, shapes: Shapes) -> PlainFunction | None:
        if self._job.options.execution.accelerators:  # they run every loop to its capacity
            return None
        seen, known = self._shapes_seen_with(shapes), self._ranged.get(ranks_of(shapes))
        if not seen.suits_ranges(shapes):
            return None
        if known and covers(_allowed_shapes(known), shapes):
            return known
        if seen.varying in self._refused:
            return None
        for candidate in seen.candidates():
            if not covers(candidate, shapes):
                return None
            try:
                function = self._compiled_for(candidate)
            except DecisiveInputsError:
                break
            except (RefusalError, NoMemoryError):  # tighter ranges may fit the model's tables, and the memory
                continue
            except Exception as fault:
                warn(f"Ringlet failed on a range of sizes, so each is compiled by itself: {fault!r}")
                break
            self._ranged[ranks_of(shapes)] = function
            self._shortcuts.clear()  # so that narrower code and its weights are let go of
            return function
        self._refused.add(seen.varying)
        return None

    def _compiled_for(self, ranges: Shapes) -> PlainFunction:
        binary = self._job.plain_binary(ranges, {})
        function = PlainFunction(binary, binary.signatures[0])
        function.reserve_memory()
        return function

    def _with_fallback(self, function: PlainFunction) -> Call:
        """Code for a range assumes some things about the sizes, and checks them as it runs."""

        def call(inputs: Mapping[str, Any]) -> Arrays:
            with suppress(BadSizeError):
                return function(inputs)
            arrays = function.converted(inputs)
            exact = self._exact_function(arrays)
            self._shortcuts.pop(tuple((name, array.shape) for name, array in inputs.items()), None)
            return exact({name: arrays[name] for name in exact.inputs})

        return call
