"""One model with its options, from which entries are compiled on demand."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ringlet import cache, files
from ringlet.api.ranges import Shapes
from ringlet.compiler.source import MAIN, Source
from ringlet.errors import BadFileError, DecisiveInputsError, RefusalError, warn
from ringlet.native import targets
from ringlet.native.targets import Target
from ringlet.options import Options, arrays_digest
from ringlet.runtime.binary import Binary

if TYPE_CHECKING:
    from ringlet.compiler.interface import Interface
    from ringlet.emit.entries import Entry, StreamEntry
    from ringlet.emit.file import Parts


@functools.cache
def _compiler_digest() -> str:
    """Changes whenever a file of this package does, so that the cache never outlives the compiler that filled it."""
    found = []
    for folder, children, names in os.walk(Path(__file__).parent.parent):
        children[:] = sorted(set(children) - {"__pycache__"})
        for name in sorted(names):
            status = os.stat(f"{folder}/{name}")
            found.append((name, status.st_size, status.st_mtime_ns))
    return cache.key(repr(found))


class Job:
    def __init__(self, source: Source, options: Options, built_for: Sequence[Target] = ()) -> None:
        """`built_for` takes the place of the target that the options name."""
        self.options = source.completed(options)
        self.source = source.with_accelerators(options.execution.accelerators)
        self._built_for = built_for
        self._targets = tuple(built_for) or targets.named(options.target)
        self._digest = cache.key(self.source.digest, self.options.digest)
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.source, self.options, self._built_for)

    def with_options(self, options: Options) -> Job:
        """What this job has warned of is not said again."""
        job = Job(self.source, options, self._built_for)
        job._warned = self._warned
        return job

    @cached_property
    def interface(self) -> Interface:
        from ringlet.compiler.interface import Interface

        interface = Interface(self.source, self.options)
        self._warn(interface.notices)
        return interface

    @cached_property
    def _execution_digest(self) -> str:
        if not (execution := self.options.execution).accelerators:
            return repr(execution)
        from ringlet.devices import plugin

        return cache.key(repr(execution), *(plugin.find(name).digest() for name in execution.accelerators))

    def plain_entry(self, function: str, shapes: Shapes, values: Mapping[str, np.ndarray]) -> Entry:
        from ringlet.compiler.plain import plain_entry

        return plain_entry(self.interface, function, shapes, values)

    def stream_entry(self, function: str) -> StreamEntry:
        from ringlet.compiler.streams import stream_entry

        entry = stream_entry(self.interface, function)
        self._warn(entry.warnings)
        return entry

    def _warn(self, messages: Sequence[str]) -> None:
        """Each message once, whether the code is compiled, found in the cache or saved."""
        for message in messages:
            if message not in self._warned:
                warn(message)
                self._warned.add(message)

    def entries(self, function: str, is_streamed: bool) -> list[Entry]:
        """All that a saved program can hold: a stream, and a plain function if its shapes are settled."""
        if is_streamed:
            calls = self._call_entries(function)
            return [self.stream_entry(function), *calls]
        return [self.plain_entry(function, self.interface.required_shapes(), {})]

    def _call_entries(self, function: str) -> list[Entry]:
        """One call of a per-call model, unless its shapes change from call to call."""
        from ringlet.compiler.lowering import call_shapes

        shapes = call_shapes(self.interface)
        return [self.plain_entry(function, shapes, {})] if shapes else []

    def stream_file(self, stream: Binary, notes: Mapping[str, Any]) -> Parts:
        """The file that `entries` would give, from the stream that has been compiled already."""
        from ringlet.emit.file import with_notes

        is_sequence = stream.report_of(stream.signatures[0])["mode"] == "sequence"
        calls = [] if is_sequence else self._call_entries(MAIN)
        if not calls:
            return with_notes(stream.contents(), notes)
        from ringlet.emit.build import extend_program

        return extend_program(stream.contents(), calls, self._targets, notes)

    def check(self, is_streamed: bool) -> None:
        """Refuses now what `entries` would refuse later, as far as that is possible without generating code."""
        if is_streamed or self.interface.fixed_shapes is not None:
            self.entries(MAIN, is_streamed)

    def _binary(self, purpose: str, entries: Callable[[], Sequence[Entry]]) -> Binary:
        """`purpose` tells the entries from the job's others. They are compiled only if the cache lacks their code."""
        key = cache.key(_compiler_digest(), self._digest, purpose, repr(self._targets), self._execution_digest)
        name = f"{key}.ringlet"
        if binary := self._cached(name):
            self._warn(binary.report["notices"])
            return binary
        from ringlet.emit.build import build_program

        compiled = entries()
        notes = {"external_data": self.source.external_digests(), "notices": self.interface.notices}
        parts = build_program(compiled, self._targets, notes)
        try:
            path = cache.store(name, *parts)
        except files.WriteError:  # a full disk costs only the caching
            return Binary(b"".join(parts))
        del compiled, parts  # large weights are let go of before they are read back
        return Binary(path)

    def _cached(self, name: str) -> Binary | None:
        """None too if the entry is damaged, or the model's external data has changed."""
        path = cache.find(name)
        if path is None:
            return None
        try:
            binary = Binary(path)
            external = binary.report["external_data"]
        except BadFileError:
            return None
        folder = self.source.folder or Path()
        is_current = all(files.digest(folder / file) == digest for file, digest in external.items())
        return binary if is_current else None

    def stream_binary(self) -> Binary:
        binary = self._binary("stream", lambda: [self.stream_entry(MAIN)])
        self._warn(binary.report_of(binary.signatures[0])["warnings"])
        return binary

    def shortest_banded_signal(self, smallest_square: int) -> int | None:
        """The frames from which its stream saves work over one call, if it does. The answer is cached as code is."""

        def answer() -> bytes:
            from ringlet.compiler.streams import shortest_banded_signal

            try:
                frames = shortest_banded_signal(self.interface, smallest_square)
            except RefusalError:  # it does not stream
                frames = None
            return json.dumps(frames).encode()

        name = f"{cache.key(_compiler_digest(), self._digest, str(smallest_square))}.band"
        return json.loads(cache.checked(name, answer).read_bytes())

    def plain_binary(self, shapes: Shapes, values: Mapping[str, np.ndarray]) -> Binary:
        return self._binary(
            repr((sorted(shapes.items()), arrays_digest(values))), lambda: [self.plain_entry(MAIN, shapes, values)]
        )

    def call_binary(self, shapes: Shapes, values: Mapping[str, np.ndarray]) -> Binary:
        """As `plain_binary`, but for the declared shapes it is the code that `ringlet.compile` has made."""
        is_declared = not values and self.interface.fixed_shapes == shapes
        declared = self.declared_binary() if is_declared else None
        return declared or self.plain_binary(shapes, values)

    def declared_binary(self) -> Binary | None:
        """For the shapes that the file and the options give, or None if code must wait for the first inputs."""

        def entries() -> list[Entry]:
            if (shapes := self.interface.fixed_shapes) is None:
                raise DecisiveInputsError("some shapes are open")
            return [self.plain_entry(MAIN, shapes, {})]

        try:
            return self._binary("declared", entries)
        except DecisiveInputsError:
            return None
