"""A program file that the runtime has opened."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ringlet import files
from ringlet.errors import BadFileError
from ringlet.runtime import library
from ringlet.runtime.report import EntryReport
from ringlet.runtime.tensors import Argument, describe
from ringlet.runtime.types import DTYPES, Kind, Role


@dataclass(frozen=True)
class Signature:
    function: str
    kind: Kind
    arguments: tuple[Argument, ...]
    latency: int
    startup_latency: int
    min_length: int
    max_length: int | None = None

    def with_role(self, *roles: Role) -> dict[str, tuple[int, Argument]]:
        """By name, each with its position."""
        return {
            argument.name: (index, argument) for index, argument in enumerate(self.arguments) if argument.role in roles
        }

    def by_name(self, *roles: Role) -> dict[str, Argument]:
        return {argument.name: argument for argument in self.arguments if argument.role in roles}


class Binary:
    def __init__(self, source: os.PathLike[str] | bytes) -> None:
        ffi, lib = self.ffi, self.lib = library.load()
        error = ffi.new("ringlet_error *")
        if isinstance(source, bytes):
            handle = lib.ringlet_open_memory(source, len(source), error)
        else:
            handle = lib.ringlet_open(files.encoded(source), error)
        if not handle:
            raise library.error_from(error)
        self.handle = ffi.gc(handle, lib.ringlet_close)
        self.idle_groups: dict[str, list[Any]] = defaultdict(list)  # by function
        self.signatures: list[Signature] = []
        while found := lib.ringlet_signature_at(handle, len(self.signatures)):
            arguments = tuple(self._argument(found, index) for index in range(found.argument_count))
            lengths = found.latency, found.startup_latency, found.min_length, lib.ringlet_max_length(found) or None
            self.signatures.append(
                Signature(ffi.string(found.function).decode(), Kind(found.kind), arguments, *lengths)
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Binary, (self.contents(),)

    def _argument(self, signature: Any, index: int) -> Argument:
        found = signature.arguments[index]
        name, shape = self.ffi.string(found.name).decode(), tuple(found.shape[0 : found.rank])
        time_axis, varying_axis = (axis if axis >= 0 else None for axis in (found.time_axis, found.varying_axis))
        least_shape = [self.lib.ringlet_least_size(signature, index, axis) for axis in range(found.rank)]
        least_sizes = {axis: least for axis, least in enumerate(least_shape) if least < shape[axis]}
        return Argument(name, Role(found.role), DTYPES[found.type], shape, time_axis, varying_axis, least_sizes)

    def find(self, function: str, kind: Kind) -> Signature | None:
        return next(
            (signature for signature in self.signatures if (signature.function, signature.kind) == (function, kind)),
            None,
        )

    def _section(self, getter: Any) -> bytes:
        size = self.ffi.new("size_t *")
        return bytes(self.ffi.buffer(getter(self.handle, size), size[0]))

    def contents(self) -> bytes:
        return self._section(self.lib.ringlet_tool_file)

    @cached_property
    def report(self) -> dict[str, Any]:
        try:
            return json.loads(self._section(self.lib.ringlet_tool_report))
        except ValueError:
            raise BadFileError("the program is damaged: its report cannot be read; compile it again") from None

    def report_of(self, signature: Signature) -> EntryReport:
        return self.report["functions"][signature.function][signature.kind.name]


# While this is a list, each new context records what its workers do and is added to it.
TRACED: ContextVar[list[Context] | None] = ContextVar("traced", default=None)
_TRACE_EVENTS = 1 << 20


class Context:
    """A context of the runtime."""

    def __init__(self, binary: Binary, signature: Signature, states: Mapping[str, np.ndarray] | None = None) -> None:
        ffi, lib = self.ffi, self.lib = binary.ffi, binary.lib
        self.error, name = ffi.new("ringlet_error *"), signature.function.encode()
        names = [ffi.new("char[]", state.encode()) for state in states or ()]
        initial = ffi.new("ringlet_initial_state[]", [(text,) for text in names])
        for state, array in zip(initial, (states or {}).values()):
            describe(ffi, state.value, array)
        options = ffi.new("ringlet_options *", (ffi.sizeof("ringlet_options"), initial, len(names)))
        self.report = binary.report_of(signature)
        options.hops_ahead = lib.RINGLET_ANY_HOPS_AHEAD
        if self.report["threads"] > 1 or self.report["devices"] != ["cpu"] or self.report.get("has_loops"):
            options.should_stop = library.signal_check()
        if (traced := TRACED.get()) is not None:
            options.trace_events = _TRACE_EVENTS
        handle = lib.ringlet_make_context(binary.handle, name, signature.kind, options, self.error)
        self.check(not handle)
        if traced is not None:
            traced.append(self)
        self.handle = ffi.gc(handle, lib.ringlet_destroy)

    def check(self, status: int) -> None:
        if status:
            raise library.error_from(self.error)

    def profile(self, count: int) -> list[int]:
        """The nanoseconds that each task takes in one run. A plain context's last arguments must still exist."""
        times = self.ffi.new("int64_t[]", count)
        self.lib.ringlet_tool_profile(self.handle, times, count)
        return list(times)
